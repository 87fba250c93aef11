"""`prices.toml`: the operator's own rates, in US dollars for a million tokens."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter

from tagmate.config.amounts import parse_amount
from tagmate.config.policy import Section, parse_policy, parse_toml
from tagmate.core.errors import ConfigError
from tagmate.core.model import Rates

Prices = Mapping[str, Rates]  # By "provider/model" in lower case, or a pattern with `*`.


def _written(value: Any) -> Any:
    return float(parse_amount(value).number) if isinstance(value, str) else value


_Rate = Annotated[float, BeforeValidator(_written), Field(ge=0, le=10**5, strict=True)]


class _Price(Section):
    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None


def parse_prices(text: str, label: str) -> Prices:
    names = [name.lower() for name in parse_toml(text, label)]
    if stray := next((name for name in names if "/" not in name and name != "*"), None):
        raise ConfigError(
            f"{label}: {stray[:80]!r} names no model. Head each model's rates with its provider "
            'and name, in quotes: ["openai/gpt-4o"]'
        )
    tables = parse_policy(text, label, dict.fromkeys(names, TypeAdapter(_Price)))
    return {name: Rates.of(**price.model_dump()) for name, price in tables.items()}


def rates_in(prices: Prices, model: str) -> Rates | None:
    """A name beats a pattern, and a longer pattern a shorter one."""
    model = model.lower()
    matching = [name for name in prices if "*" in name and fnmatchcase(model, name)]
    return prices.get(model) or prices.get(max(matching, key=len, default=""))
