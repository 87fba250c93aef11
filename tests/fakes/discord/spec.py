"""Checking requests against Discord's OpenAPI file, where it is at hand."""

import json
from functools import cache
from pathlib import Path

PLATFORM_DATA = Path(__file__).parents[4] / "shared" / "platform-data"
SPEC = PLATFORM_DATA / "discord-openapi" / "openapi.json"


@cache
def _document():
    return json.loads(SPEC.read_bytes())


@cache
def _validator(route):
    """For {"path": …, "query": …, "body": …}. None if there is no such route."""
    from jsonschema import Draft202012Validator

    method, path = route.split()
    item = _document()["paths"].get(path, {})
    if not (operation := item.get(method.lower())):
        return None
    parameters = [*item.get("parameters", ()), *operation.get("parameters", ())]
    parts = {
        where: {
            "properties": {p["name"]: p["schema"] for p in parameters if p["in"] == where},
            "additionalProperties": False,
        }
        for where in ("path", "query")
    }
    content = operation.get("requestBody", {}).get("content", {})
    parts["body"] = content["application/json"]["schema"] if content else {"type": "null"}
    if "$ref" in parts["body"]:  # Discord would ignore a misspelt field without a word.
        parts["body"] = parts["body"] | {"unevaluatedProperties": False}
    return Draft202012Validator({"properties": parts, "components": _document()["components"]})


def faults(route, path, query, body):
    if not SPEC.exists():
        return []
    if not (validator := _validator(route)):
        return [f"{route} is not in the API"]
    query = query | ({"limit": int(query["limit"])} if "limit" in query else {})
    errors = validator.iter_errors({"path": path, "query": query, "body": body})
    return [f"{route}: {error.json_path}: {error.message[:200]}" for error in errors]
