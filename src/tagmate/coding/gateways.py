"""Fitting an agent's requests to an endpoint that is not its maker's."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import orjson

Json = dict[str, Any]

_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def pin(body: Json, gateway: str, providers: Sequence[str]) -> None:
    """The request fails rather than go to anyone else."""
    if gateway == "vercel":
        body["providerOptions"] = {"gateway": {"only": list(providers)}}
    else:
        body["provider"] = {"only": list(providers), "allow_fallbacks": False}


def drop_tools(body: Json) -> None:
    for key in ("tools", "tool_choice", "parallel_tool_calls"):
        body.pop(key, None)


class PlainTools:
    """Codex groups tools in namespaces, and some take free text. Most servers know neither."""

    def __init__(self) -> None:
        self._real: dict[str, Json] = {}  # By the name that the server is given.

    def flatten(self, body: Json) -> None:
        body.pop("client_metadata", None)
        if body.get("tools"):
            body["tools"] = list(self._functions(body["tools"], ""))
        if isinstance(body.get("input"), list):
            body["input"] = [_plain_item(item) for item in body["input"]]

    def restore(self, event: Json) -> bool:
        """Turn the calls in an answer's event back. False if it has none."""
        items = (event.get("item") or {}, *((event.get("response") or event).get("output") or ()))
        calls = [i for i in items if i.get("type") == "function_call" and i["name"] in self._real]
        for call in calls:
            call |= self._real[call["name"]]
            if call["type"] == "custom_tool_call":
                call.pop("id", None)
                call["input"] = _text_in(call.pop("arguments", ""))
        return bool(calls)

    def _functions(self, tools: Sequence[Json], namespace: str) -> Iterator[Json]:
        for tool in tools:
            if tool["type"] == "namespace":
                yield from self._functions(tool["tools"], tool["name"])
            elif tool["type"] in ("function", "custom"):
                name = _flat(namespace, tool["name"])
                real = {"name": tool["name"]} | ({"namespace": namespace} if namespace else {})
                if tool["type"] == "custom":
                    real["type"], tool = "custom_tool_call", _as_function(tool)
                self._real[name] = real
                yield tool | {"name": name}


def _flat(namespace: str | None, name: str) -> str:
    return f"{namespace}__{name}" if namespace else name


def _as_function(tool: Json) -> Json:
    about = f"{tool.get('description', '')}\nHere, pass that text as the JSON string `input`."
    if grammar := (tool.get("format") or {}).get("definition"):
        about += f" Its grammar:\n{grammar}"
    return {"type": "function", "description": about, "parameters": _TEXT}


def _plain_item(item: Json) -> Json:
    """Ids are left out, since one says what kind of item it was made for."""
    kind = item.get("type")
    if kind in ("function_call", "custom_tool_call"):
        arguments = item.get("arguments") or orjson.dumps({"input": item.get("input")}).decode()
        call = {"name": _flat(item.get("namespace"), item["name"]), "arguments": arguments}
        return {"type": "function_call", "call_id": item["call_id"], **call}
    if kind in ("function_call_output", "custom_tool_call_output"):
        output = item["output"]
        if isinstance(output, list) and all("text" in part for part in output):
            output = "\n".join(part["text"] for part in output)
        return {"type": "function_call_output", "call_id": item["call_id"], "output": output}
    return item


def _text_in(arguments: str) -> str:
    with suppress(ValueError, LookupError, TypeError):
        return str(orjson.loads(arguments)["input"])
    return arguments
