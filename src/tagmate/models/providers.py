"""Hands out models, loading each one's SDK on first use."""

import asyncio

from tagmate.core.model import Model
from tagmate.models.base import Connected, Traits
from tagmate.models.catalog import Env, Route, agent_of, cheaper_than, route_to, split_name
from tagmate.models.ollama import ollama_traits


class Providers:
    def __init__(self, env: Env) -> None:
        self._env = env
        self._routes: dict[str, Route] = {}
        self._models: dict[str, asyncio.Task[Connected]] = {}
        self._importing = asyncio.Lock()  # Threads that import the same packages can deadlock.

    def check(self, name: str) -> str:
        """The name as "provider/model". Raises ConfigError, saying what to set."""
        if agent_of(name):  # How it connects is checked by the plugin that runs it.
            return "/".join(filter(None, split_name(name)))
        return route_to(name, self._env).name

    def cheaper(self, name: str) -> str:
        return cheaper_than(name, self._env)

    async def get(self, name: str) -> Model:
        if not (route := self._routes.get(name)):
            route = self._routes[name] = route_to(name, self._env)
        loading = self._models.get(route.name)
        if not loading or (loading.done() and (loading.cancelled() or loading.exception())):
            loading = self._models[route.name] = asyncio.create_task(self._load(route))
        # Shielded, since stopping one run must not fail the others that wait here.
        return await asyncio.shield(loading)

    async def close(self) -> None:
        loading, self._models = self._models.values(), {}
        for task in loading:
            task.cancel()
        for model in await asyncio.gather(*loading, return_exceptions=True):
            if isinstance(model, Connected):
                await model.close()

    async def _load(self, route: Route) -> Connected:
        is_ollama = route.provider in ("ollama", "ollama-cloud")
        traits = await ollama_traits(route, self._env) if is_ollama else None
        async with self._importing:
            return await asyncio.to_thread(_connect, route, traits)


def _connect(route: Route, traits: Traits | None) -> Connected:
    from tagmate.models.traits import is_openai_reasoner, traits_of

    traits = traits or traits_of(route)
    responses = {
        "openai": route.api == "responses" or (route.official and not route.api),
        "azure": is_openai_reasoner(route.model) and not route.api_version,
    }
    if route.provider in ("anthropic", "gemini", "groq") or responses.get(route.provider):
        from tagmate.models.vendors import connect_vendor

        return connect_vendor(route, traits)
    from tagmate.models.chat import ChatModel

    return ChatModel(route, traits)
