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
from tagmate.models.transport import openai_client

_SECONDS = 120


class RemoteEmbeddings:
    def __init__(self, name: str, env: Env) -> None:
        route = route_to(name, env)
        if route.provider in ("anthropic", "groq"):
            raise ConfigError(f"{route.title} has no embedding models. Use local ones.")
        self.name, self._route, self._client = route.name, route, None

    def rates(self, input_tokens: int) -> Rates | None:
        from tagmate.models.traits import listed_rates

        return listed_rates(self._route)

    async def embed(self, texts: Sequence[str]) -> tuple[Any, int]:
        """An array with a row for each text, and the tokens billed: 0 if it does not say."""
        client = self._client or await asyncio.to_thread(self._connect)
        self._client = client
        body = orjson.dumps({"model": self._route.model, "input": texts})
        try:
            answer = await client.post(
                "/embeddings", content=body, cast_to=bytes, options={"timeout": _SECONDS}
            )
        except Exception as error:
            raise explain(error, self._route, started=False) from None
        return await asyncio.to_thread(self._read, answer, len(texts))

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    def _connect(self) -> Any:
        route = self._route
        if route.provider == "gemini":
            route = replace(route, provider="compatible", url=f"{route.url}/v1beta/openai")
        return openai_client(route)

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
