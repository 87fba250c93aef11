"""Projects, and the links that let one reach another."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from sqlalchemy import bindparam, delete, insert, select

from tagmate.core.chat import Person, Role
from tagmate.core.errors import TagmateError
from tagmate.governance import audit
from tagmate.governance.access import require
from tagmate.hub.names import plain, slug, storable
from tagmate.hub.tables import links, projects
from tagmate.store.database import Tx, upsert

_RESERVED = ("global", "project", "all", "")
_BY_NAME = select(projects).order_by(projects.c.name)
_LINKED, _LINKING = (
    _BY_NAME.join(links, theirs == projects.c.id).where(ours == bindparam("here"))
    for ours, theirs in ((links.c.source, links.c.target), (links.c.target, links.c.source))
)


class Project(NamedTuple):
    id: str
    name: str
    path: str

    def is_called(self, written: str) -> bool:
        return plain(written) in (self.name, self.id, f"proj_{self.id}")


def project_id(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:8]


def save_project(tx: Tx, path: str, name: str = "") -> Project:
    """Its name is its folder's, with some of its id added if that is taken. It never changes."""
    key, path = project_id(path), storable(path)
    if known := load_project(tx, key):
        if known.path != path:  # Eight digits can collide, and must not join two projects.
            raise TagmateError(f"Another project has the id of {path}. Rename its folder.")
        return known
    base = slug(name or PurePath(path).name)[:40]
    taken = {*_RESERVED, *(project.name for project in all_projects(tx))}
    spellings = base, *(f"{base or 'project'}-{key[:length]}" for length in (4, 8))
    project = Project(key, next(s for s in spellings if s not in taken), path)
    tx.run(insert(projects), project._asdict())
    return project


def load_project(tx: Tx, key: str) -> Project | None:
    row = tx.one(select(projects).where(projects.c.id == key))
    return Project(*row) if row else None


def all_projects(tx: Tx) -> list[Project]:
    return [Project(*row) for row in tx.all(_BY_NAME)]


def find_project(tx: Tx, written: str) -> Project:
    """For the operator, who may name any: by name, id or path."""
    known = all_projects(tx)
    for project in known:
        if project.is_called(written) or project.path == written:
            return project
    raise TagmateError(
        f"No project is called {written[:200]!r}. Give its folder, name or id. "
        f"Known: {', '.join(p.name for p in known[:30]) or 'none yet'}. "
        "A project is known once an agent's session has started in it."
    )


def linked_projects(tx: Tx, key: str) -> list[Project]:
    """Those that this one's agents can reach."""
    return [Project(*row) for row in tx.all(_LINKED, {"here": key})]


def linking_projects(tx: Tx, key: str) -> list[Project]:
    """Those whose agents can reach this one."""
    return [Project(*row) for row in tx.all(_LINKING, {"here": key})]


def all_links(tx: Tx) -> list[tuple[Project, Project]]:
    known = {project.id: project for project in all_projects(tx)}
    pairs = [(known[source], known[target]) for source, target in tx.all(select(links))]
    return sorted(pairs, key=lambda pair: (pair[0].name, pair[1].name))


def link(tx: Tx, by: Person, source: Project, target: Project, *, both_ways: bool = True) -> None:
    """Replaces any link between the two, so one way narrows a link that went both ways."""
    require(by, Role.OPERATOR, "link projects")
    if source == target:
        raise TagmateError(f"Both of those are {source.name}. Name two projects.")
    pairs = _both(source, target)
    _remove(tx, pairs)
    tx.run(upsert(links).on_conflict_do_nothing(), pairs if both_ways else pairs[:1])
    _record(tx, by, "link" if both_ways else "link one way", source, target)


def unlink(tx: Tx, by: Person, source: Project, target: Project, *, both_ways: bool = True) -> bool:
    """Whether there was such a link."""
    require(by, Role.OPERATOR, "unlink projects")
    if removed := _remove(tx, _both(source, target)[: 1 + both_ways]):
        _record(tx, by, "unlink" if both_ways else "unlink one way", source, target)
    return removed


def _both(a: Project, b: Project) -> list[dict[str, str]]:
    return [{"source": a.id, "target": b.id}, {"source": b.id, "target": a.id}]


def _remove(tx: Tx, pairs: Sequence[dict[str, str]]) -> bool:
    return sum(tx.run(delete(links).filter_by(**pair)) for pair in pairs) > 0


def _record(tx: Tx, by: Person, change: str, source: Project, target: Project) -> None:
    audit.record(tx, "settings", by.id, None, change=f"hub {change}", of=[source.name, target.name])
