"""Token counts, as the agents' makers report them."""

from typing import Any

from tagmate.core.model import Usage


def anthropic_usage(counts: Any) -> Usage:
    """Its input leaves out what was cached, and ours includes it."""
    names = ("input", "output", "cache_read_input", "cache_creation_input")
    fresh, output, read, written = (_tokens(counts, name) for name in names)
    return Usage(fresh + read + written, output, read, written)


def openai_usage(counts: Any) -> Usage:
    details = counts.get("input_tokens_details")
    cached = _tokens(details, "cached"), _tokens(details, "cache_write")
    return Usage(_tokens(counts, "input"), _tokens(counts, "output"), *cached)


def _tokens(counts: Any, name: str) -> int:
    count = counts.get(f"{name}_tokens") if isinstance(counts, dict) else None
    return max(count, 0) if isinstance(count, int) else 0
