"""Embeddings from a provider or Ollama, all of which speak OpenAI's `/embeddings`."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import orjson

from tagmate.core.errors import ConfigError, ModelError
from tagmate.core.model import Rates
from tagmate.models.catalog import Env, route_to
from tagmate.models.failures import explain

_SECONDS = 120


class RemoteEmbeddings:
    def __init__(self, name: str, env: Env) -> None:
        from tagmate.models.endpoint import Endpoint

        route = route_to(name, env)
        if route.provider in ("anthropic", "groq"):
            raise ConfigError(f"{route.title} has no embedding models. Use local ones.")
        self.name, self._route = route.name, route
        if route.provider == "gemini":
            route = replace(route, provider="compatible", url=f"{route.url}/v1beta/openai")
        self._client = Endpoint(route)

    def rates(self, input_tokens: int) -> Rates | None:
        from tagmate.models.traits import listed_rates

        return listed_rates(self._route)

    async def embed(self, texts: Sequence[str]) -> tuple[Any, int]:
        """An array with a row for each text, and the tokens billed: 0 if it does not say."""
        body = {"model": self._route.model, "input": texts}
        try:
            async with asyncio.timeout(_SECONDS), self._client.post("embeddings", body) as response:
                answer = await response.read()
        except Exception as error:
            raise explain(error, self._route, started=False) from None
        return await asyncio.to_thread(self._read, answer, len(texts))

    async def close(self) -> None:
        await self._client.close()

    def _read(self, body: bytes, count: int) -> tuple[Any, int]:
        import numpy as np

        try:
            answer = orjson.loads(body)
            data = sorted(answer["data"], key=lambda item: item.get("index") or 0)
            rows = np.array([item["embedding"] for item in data], np.float32)
            if rows.ndim == 2 and len(rows) == count and rows.size and np.isfinite(rows).all():
                return rows, int((answer.get("usage") or {}).get("prompt_tokens") or 0)
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise ModelError(f"{self._route.title} did not answer with embeddings.", billed=True)
