"""Codex's sign-in and models, as an `Account`."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson

from tagmate.backends.codex import catalog, launch


def models() -> Sequence[str]:
    return list(catalog.bundled())


def login(folder: Path, relay: str) -> tuple[Sequence[str], Mapping[str, str]]:
    """By a code, since the browser may be on another machine."""
    command = [str(catalog.program()), "login", "--device-auth", *launch.overrides(launch.QUIET)]
    return command + ["--experimental_issuer", relay] * bool(relay), {"CODEX_HOME": str(folder)}


def holder(credential: Any) -> str:
    claims = credential["tokens"]["id_token"].split(".")[1]
    who = orjson.loads(base64.urlsafe_b64decode(claims + "=="))
    plan = who.get("https://api.openai.com/auth", {}).get("chatgpt_plan_type")
    return f"{who.get('email') or 'A ChatGPT account'}" + f" ({plan})" * bool(plan)
