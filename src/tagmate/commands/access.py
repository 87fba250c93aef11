"""Who may ask and approve in a channel. It is the operator's to say."""

from collections.abc import Mapping

from tagmate.commands.changes import authorise
from tagmate.config.editing import setting
from tagmate.config.policy import Access, Approvals
from tagmate.core.chat import Role
from tagmate.core.errors import TagmateError
from tagmate.runtime.context import Scope


async def set_access(scope: Scope, values: Mapping[str, object]) -> None:
    """Keys of `[access]` and `[approvals]`. None goes back to the inherited value."""
    doing = "change access"
    await authorise(scope, Role.OPERATOR, doing)
    known, granted = scope.services.files.bundle_names(), values.get("bundles")
    for name in granted if isinstance(granted, list | tuple) else ():
        if name.lower() not in known:  # Every request here would be refused.
            choices = ", ".join(known) or "none"
            raise TagmateError(f"There is no bundle called {name[:60]!r}. Known: {choices}.")

    def change(document: object) -> None:
        for name, table in (("access", Access), ("approvals", Approvals)):
            setting(name, {k: v for k, v in values.items() if k in table.model_fields})(document)

    await scope.change_policy(doing, change, **values)
