"""A channel's folder, laid over `channels/default/` and read again whenever it changes."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from tagmate.config.budget import Budget, parse_budget
from tagmate.config.installation import WHERE, InstallationFiles
from tagmate.config.policy import (
    Access,
    Approvals,
    Llm,
    Rule,
    Schemas,
    Section,
    Time,
    parse_policy,
)
from tagmate.config.settings import Settings
from tagmate.config.text import (
    MAX_FILE_BYTES,
    Found,
    find_files,
    read_found,
    read_text,
    stamp,
    version_of,
    write_text,
)
from tagmate.core.chat import Channel, Person
from tagmate.core.errors import Changed, ConfigError

DEFAULT = "default"
FILES = {"channel.md": "CHANNEL.md", "tools.toml": "tools.toml", "budget.md": "BUDGET.md"}
_BUNDLED = ("tools", "mcp_server", "source")
_STRICTEST_FIRST: tuple[Rule, ...] = ("deny", "ask", "allow")
_ACCESS, _APPROVALS, _TIME = Access(), Approvals(), Time()

S = TypeVar("S", bound=Section)


@dataclass(frozen=True, slots=True)
class Layer:
    """What one folder says."""

    instructions: str = ""
    sections: Mapping[str, Any] = field(default_factory=dict)
    bundles: tuple["Layer", ...] = ()  # Those that its `[access]` grants.

    def listed(self, name: str) -> list[Any]:
        """The entries of a list such as `[[source]]`, its bundles' first."""
        return [entry for layer in (*self.bundles, self) for entry in layer.sections.get(name, ())]


@dataclass(frozen=True, slots=True)
class ChannelConfig:
    inherited: Layer
    own: Layer
    llm: Llm  # With the installation's settings filled in.
    budget: Budget

    @property
    def instructions(self) -> str:
        layers = (*self.inherited.bundles, self.inherited, *self.own.bundles, self.own)
        return "\n\n".join(dict.fromkeys(filter(None, (layer.instructions for layer in layers))))

    @property
    def access(self) -> Access:
        return self.table("access", _ACCESS)

    @property
    def approvals(self) -> Approvals:
        return self.table("approvals", _APPROVALS)

    @property
    def zone(self) -> str:
        """Empty unless someone has set one."""
        return self.table("time", _TIME).zone

    def localised(self, person: Person) -> Person:
        """With the channel's zone, if their platform gives none."""
        return person if person.timezone else replace(person, timezone=self.zone)

    def table(self, name: str, base: S) -> S:
        """A table of `tools.toml`, key by key: the channel's over the default's over `base`."""
        return _overlay(name, base, self.inherited, self.own)

    def rule(self, tool: str) -> Rule | None:
        """The channel's file beats its bundles, and they the default's. Else the stricter wins."""
        own, inherited = self.own, self.inherited
        for peers in ((own,), own.bundles, (inherited,), inherited.bundles):
            if found := [rule for layer in peers for rule in _rules_for(layer, tool.lower())]:
                return min(found, key=_STRICTEST_FIRST.index)
        return None


def _said(layer: Layer) -> Iterator[str]:
    return (n for n, v in layer.sections.items() if n != "limits" or v.model_fields_set)


def _rules_for(layer: Layer, tool: str) -> list[Rule]:
    """A name beats a pattern."""
    rules = layer.sections.get("tools")
    if not rules:
        return []
    if tool in rules:
        return [rules[tool]]
    found = _matching(rules, tool)
    # A connector's tool answers to its own name too, so a rule on that can restrict it.
    if (
        tool.startswith("mcp__")
        and (rule := rules.get(tool.split("__", 2)[-1], "allow")) != "allow"
    ):
        found.append(rule)
    return found


def _matching(rules: Mapping[str, Rule], tool: str) -> list[Rule]:
    return [
        rule for pattern, rule in rules.items() if "*" in pattern and fnmatchcase(tool, pattern)
    ]


def _overlay(name: str, base: S, *layers: Layer) -> S:
    for layer in layers:
        if table := layer.sections.get(name):
            base = base.model_copy(update={k: getattr(table, k) for k in table.model_fields_set})
    return base


class ChannelFiles:
    def __init__(self, settings: Settings, schemas: Schemas) -> None:
        self._home, self._root = settings.data_dir, settings.channels_dir
        self._schemas = schemas
        self._llm = Llm(
            model=settings.llm_model,
            thinking=settings.llm_thinking,
            fallback_model=settings.llm_fallback_model,
            background_model=settings.llm_background_model,
        )
        self._budget = Budget()
        self._layers: dict[str, tuple[object, Layer]] = {}
        self._configs: dict[str, ChannelConfig] = {}
        # Told, on any thread, of each folder that is read anew, by its path within DATA_DIR.
        self.watchers: list[Callable[[str], object]] = []
        self.installation = InstallationFiles(settings, self._changed)

    def of(self, channel: Channel) -> ChannelConfig:
        """A private thread has its parent's, and can add only instructions."""
        config = self.load(channel.policy_folder)
        if not channel.parent:
            return config
        own = self._cached(f"channels/{channel.folder}")
        if stray := next(_said(own), None):
            raise ConfigError(
                f"channels/{channel.folder} sets [{stray}], but a private thread has its parent's "
                f"rules and limits. Move it to channels/{channel.policy_folder}."
            )
        instructions = f"{config.own.instructions}\n\n{own.instructions}".strip()
        return replace(config, own=replace(config.own, instructions=instructions))

    def load(self, folder: str) -> ChannelConfig:
        """Raises ConfigError, naming the file and line, if either folder can't be read."""
        layers = self.layer(DEFAULT), self.layer(folder)
        known = self._configs.get(folder)
        if known and known.inherited is layers[0] and known.own is layers[1]:
            return known
        llm = self._llm
        for layer in layers:
            if chosen := layer.sections.get("llm"):
                llm = _keep_to_own_provider(_overlay("llm", llm, layer), chosen)
        budget = _overlay("limits", self._budget, *layers)
        config = self._configs[folder] = ChannelConfig(*layers, llm, budget)
        return config

    def layer(self, folder: str) -> Layer:
        layer = self._cached(f"channels/{folder}")
        if (access := layer.sections.get("access")) and access.bundles:
            return replace(layer, bundles=tuple(self._bundle(n, folder) for n in access.bundles))
        return layer

    def bundle_names(self) -> dict[str, str]:
        """Each bundle's folder, by its name in lower case."""
        return {path.name.lower(): path.name for path in sorted(self._home.glob("bundles/*/"))}

    def _bundle(self, name: str, folder: str) -> Layer:
        if name not in (known := self.bundle_names()):
            raise ConfigError(
                f"channels/{folder}/tools.toml grants the bundle {name}, but there is no folder "
                f"bundles/{name}. Known: {', '.join(known) or 'none'}."
            )
        where = f"bundles/{known[name]}"
        layer = self._cached(where)
        if stray := next((n for n in _said(layer) if n not in _BUNDLED), None):
            raise ConfigError(
                f"{where} has [{stray}]. A bundle holds only instructions, [tools], "
                "[[mcp_server]] and [[source]]."
            )
        return layer

    def _cached(self, where: str) -> Layer:
        found = self._find(where)
        now = [stamp(entry) for entry in found.values()]
        cached = self._layers.get(where)
        if cached is None or cached[0] != now:
            self._changed(where)
            cached = self._layers[where] = now, self._read(where, found)
        return cached[1]

    def edit_policy(self, folder: str, change: Callable[[Any], None], seen: str = "") -> None:
        """Let `change` alter `tools.toml` as a tomlkit document. Comments are kept."""
        import tomlkit

        with FileLock(self._root / ".lock"):
            self.layer(folder)  # A broken file is reported, never overwritten.
            entry = self._find(f"channels/{folder}").get("tools.toml")
            path = Path(entry.path) if entry else self._root / folder / "tools.toml"
            label = f"channels/{folder}/{path.name}"
            document = tomlkit.parse(_as_seen(read_text(path, label), label, seen))
            change(document)
            text = tomlkit.dumps(document)
            parse_policy(text, label, self._schemas)
            write_text(path, text)

    def edit_budget(
        self, folder: str | None, change: Callable[[str, str], str], seen: str = ""
    ) -> None:
        """Rewrite a channel's `BUDGET.md`, or the installation's, as `change(text, label)`."""
        label = self._file(folder, "BUDGET.md")[1]
        self.replace(folder, "BUDGET.md", lambda text: change(text, label), seen)

    def text(self, folder: str | None, name: str) -> str:
        """One of a channel's files as it is written or, with no folder, the installation's."""
        return self._file(folder, name)[0]

    def replace(
        self, folder: str | None, name: str, change: Callable[[str], str], seen: str = ""
    ) -> None:
        """Only by a text that can be used and, if `seen` is given, only that version."""
        with FileLock(self._root / ".lock"):
            text, label, path = self._file(folder, name)
            text = change(_as_seen(text, label, seen))
            if len(text.encode()) > MAX_FILE_BYTES:
                raise ConfigError(f"{label} can hold {MAX_FILE_BYTES // 1024} KB at most.")
            if name == "BUDGET.md":
                parse_budget(text, label)
            elif name == "tools.toml" and (
                access := parse_policy(text, label, self._schemas).get("access")
            ):
                for bundle in access.bundles:
                    self._bundle(bundle, str(folder))
            write_text(path, text)

    def _file(self, folder: str | None, name: str) -> tuple[str, str, Path]:
        where = WHERE if folder is None else f"channels/{folder}"
        home = self._home if folder is None else self._root / folder
        text, label = read_found(find_files(home, where, FILES), where, name)
        return text, label, home / Path(label).name

    def move(self, old: str, new: str) -> None:
        """A channel got a new id. Its rules and limits must follow it."""
        if (self._root / old).is_dir() and not (self._root / new).exists():
            (self._root / old).rename(self._root / new)

    def _changed(self, where: str) -> None:
        for watcher in self.watchers:
            watcher(where)

    def _find(self, where: str) -> Found:
        return find_files(f"{self._home}/{where}", where, FILES)

    def _read(self, where: str, found: Found) -> Layer:
        sections = parse_policy(*read_found(found, where, "tools.toml"), self._schemas)
        sections["limits"] = parse_budget(*read_found(found, where, "BUDGET.md"))
        return Layer(read_found(found, where, "CHANNEL.md")[0].strip(), sections)


def _as_seen(text: str, label: str, seen: str) -> str:
    if seen and seen != version_of(text):
        raise Changed(
            f"{label} was changed after you opened it, so nothing was saved. "
            "Keep a copy of your edit, and load it again."
        )
    return text


def _keep_to_own_provider(llm: Llm, chosen: Llm) -> Llm:
    """A channel that picks its own model inherits no helper models: they may be elsewhere."""
    if chosen.model is None:
        return llm
    own = {name: getattr(chosen, name) for name in ("fallback_model", "background_model")}
    # Only a provider's embedder is dropped: "off" and the local ones send nothing anywhere.
    if re.match(r"[\w-]+/", (llm.embedding_model or "").strip()):
        own["embedding_model"] = chosen.embedding_model
    return llm.model_copy(update=own)
