"""The operator's files in DATA_DIR itself, read again whenever they change."""

from collections.abc import Callable
from dataclasses import dataclass

from tagmate.config.budget import Budget, parse_budget
from tagmate.config.prices import Prices, parse_prices
from tagmate.config.settings import Settings
from tagmate.config.text import find_files, read_found, stamp

FILES = {"budget.md": "BUDGET.md", "prices.toml": "prices.toml"}
WHERE = "DATA_DIR"


@dataclass(frozen=True, slots=True)
class Installation:
    budget: Budget  # For all channels together. Only its `model_fields_set` apply.
    prices: Prices


class InstallationFiles:
    def __init__(self, settings: Settings, on_change: Callable[[str], None]) -> None:
        self._settings, self._on_change = settings, on_change
        self._cached: tuple[object, Installation] | None = None

    def load(self) -> Installation:
        """Raises ConfigError, naming the file and line."""
        found = find_files(self._settings.data_dir, WHERE, FILES)
        now = [stamp(entry) for entry in found.values()]
        if self._cached is None or self._cached[0] != now:
            self._on_change("")
            written = parse_budget(*read_found(found, WHERE, "BUDGET.md"))
            values = {"max_tokens_per_day": self._settings.tagmate_tokens_per_day}
            budget = Budget.model_construct(None, **values | written.model_dump(exclude_unset=True))
            prices = parse_prices(*read_found(found, WHERE, "prices.toml"))
            self._cached = now, Installation(budget, prices)
        return self._cached[1]
