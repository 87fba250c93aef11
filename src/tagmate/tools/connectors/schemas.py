"""A server's JSON Schema, cut down to what every provider accepts.

One schema that a provider refuses would fail every request in the channel. The server still
checks arguments against its own, so whatever is left out here only loosens the description.
"""

import json
import math
import re
from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]

MAX_SCHEMA = 16_000  # Characters.
_MAX_NODES = 2000
_NODE = 1000  # Characters of a reference's target that count as one more node.
_DEPTHS = (10, 5, 3, 2, 1, 0)
_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_BOUNDS = ("minimum", "maximum")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_IN_WORDS = ("format", "pattern", "default", "exclusiveMinimum", "exclusiveMaximum")


def portable(schema: Json) -> tuple[Json, dict[str, str]]:
    """The schema, and the real names of arguments that had to be renamed."""
    for depth in _DEPTHS:
        root = _as_object(_Walk(schema).node(schema, depth, ()))
        if len(json.dumps(root)) <= MAX_SCHEMA:
            break
    shown: dict[str, str] = {}
    taken = set(root["properties"])
    for real in root["properties"]:
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", real)[:64] or "_"
        stem, number = name[:58], 1
        while name != real and name in taken:
            name = f"{stem}_{(number := number + 1)}"
        taken.add(name)
        shown[real] = name
    root["properties"] = {shown[real]: value for real, value in root["properties"].items()}
    if "required" in root:
        root["required"] = [shown[real] for real in root["required"]]
    return root, {name: real for real, name in shown.items() if name != real}


class _Walk:
    def __init__(self, root: Json) -> None:
        self._root, self._left = root, _MAX_NODES

    def node(self, raw: Any, depth: int, within: tuple[str, ...]) -> Json:
        """References are written out in place, up to the point where they would repeat."""
        self._left -= 1
        if not isinstance(raw, dict) or self._left < 0:
            return {}
        if isinstance(ref := raw.get("$ref"), str):
            target = self._follow(ref) | {k: v for k, v in raw.items() if k != "$ref"}
            self._left -= len(repr(target)) // _NODE  # One large part may be named many times.
            if ref in within or len(within) > 20:
                return _leaf(target)
            return self.node(target, depth, (*within, ref))
        node = _leaf(raw)
        if depth > 0:
            self._descend(raw, node, depth - 1, within)
        return node

    def _descend(self, raw: Json, node: Json, depth: int, within: tuple[str, ...]) -> None:
        def each(nodes: Any) -> list[Json]:
            return [self.node(n, depth, within) for n in nodes] if isinstance(nodes, list) else []

        if isinstance(properties := raw.get("properties"), dict):
            node.setdefault("type", "object")
            node["properties"] = dict(zip(properties, each([*properties.values()]), strict=True))
        if isinstance(extra := raw.get("additionalProperties"), dict):
            node["additionalProperties"] = self.node(extra, depth, within)
        if "items" in node:
            node["items"] = self.node(raw.get("items"), depth, within)
        if choices := each(raw.get("anyOf") or raw.get("oneOf")):
            node["anyOf"] = choices
        listed = raw["required"] if isinstance(raw.get("required"), list) else []
        required = {name for name in listed if isinstance(name, str)}
        for part in each(raw.get("allOf")):
            required.update(part.pop("required", ()))
            if "properties" in part:
                node["properties"] = part["properties"] | node.get("properties", {})
            node.update(part | node)
        if known := [name for name in node.get("properties", ()) if name in required]:
            node["required"] = known

    def _follow(self, ref: str) -> Json:
        start, *steps = ref.split("/")
        at: Any = self._root if start == "#" else {}
        for step in steps:
            if isinstance(at, list):
                at = {str(n): item for n, item in enumerate(at)}
            at = at.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(at, dict) else {}
        return at if isinstance(at, dict) else {}


def _leaf(raw: Json) -> Json:
    """What a schema says about a value, apart from what is inside it."""
    written = raw.get("type")
    named = [str(name).lower() for name in (written if isinstance(written, list) else [written])]
    types = [name for name in _TYPES if name in named]
    node: Json = {"type": types[0] if len(types) == 1 else types} if types else {}
    if "array" in types:
        node["items"] = {}
    node |= {k: raw[k] for k in _BOUNDS if type(raw.get(k)) in (int, float) and _fits(raw[k])}
    node |= {k: raw[k] for k in _COUNTS if type(raw.get(k)) is int and 0 <= raw[k] < 2**31}
    notes = [f"{k}: {json.dumps(raw[k])[:200]}" for k in _IN_WORDS if raw.get(k) is not None]
    values = [raw["const"]] if "const" in raw else raw.get("enum")
    if isinstance(values, list) and values:
        if len(values) <= 500 and all(isinstance(value, str) for value in values):
            node |= {"type": "string", "enum": list(dict.fromkeys(values))}
        else:
            notes.append(f"one of {json.dumps(values)[:300]}")
    about = raw["description"][:1000] if isinstance(raw.get("description"), str) else ""
    if description := (f"{about} ({'; '.join(notes)})" if notes else about).strip():
        node["description"] = description
    return node


def _fits(number: float) -> bool:
    return -(2**53) < number < 2**53 and math.isfinite(number)


def _as_object(root: Json) -> Json:
    """Providers take no alternatives at the top, so these are offered together."""
    properties: Json = {}
    for part in _alternatives(root):
        for name, value in part.get("properties", {}).items():
            known = properties[name] = properties.get(name, value) or {}
            if "enum" in known and "enum" in value:
                known["enum"] = list(dict.fromkeys(known["enum"] + value["enum"]))
    kept = {key: root[key] for key in ("required", "additionalProperties") if key in root}
    return {"type": "object", "properties": properties} | kept


def _alternatives(node: Json) -> Iterable[Json]:
    yield node
    for choice in node.get("anyOf", ()):
        yield from _alternatives(choice)
