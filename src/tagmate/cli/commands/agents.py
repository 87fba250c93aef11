"""`tagmate agents`: the hub where coding agents talk."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from tagmate.cli import collector, common
from tagmate.core.errors import TagmateError

if TYPE_CHECKING:
    from tagmate.config.settings import Settings
    from tagmate.hub.projects import Project
    from tagmate.hub.rules import Rules
    from tagmate.store.database import Tx

T = TypeVar("T")

Client = Annotated[Literal["claude", "codex"], typer.Argument(case_sensitive=False)]
Named = Annotated[str, typer.Argument(help="A project's folder, name or id.")]
Folder = Annotated[
    Path,
    typer.Option(
        "--project", metavar="FOLDER", exists=True, file_okay=False, help="A folder in the project."
    ),
]
Everywhere = Annotated[bool, typer.Option("--global", help="For all your projects.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")]
OneWay = Annotated[bool, typer.Option("--one-way", help="Only the first reaching the second.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="The hub where coding agents talk.", no_args_is_help=True)
    for command in (install, uninstall, mcp, link, unlink, links):
        group.command()(command)
    group.command("list")(list_agents)
    token = typer.Typer(help="Tokens for the hub over HTTP.", no_args_is_help=True)
    token.command("new")(new_token)
    token.command("list")(list_tokens)
    token.command("revoke")(revoke_token)
    group.add_typer(token, name="token")
    app.add_typer(group, name="agents")


def mcp(
    ctx: typer.Context,
    project: Folder = Path(),
    data_dir: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Use this DATA_DIR.")
    ] = None,
) -> None:
    """Serve the hub's tools to one MCP client, on standard input and output."""
    from tagmate.hub import folders, session, stdio

    settings = session.hub_settings(ctx.find_root().obj, data_dir)
    collector.settle()
    common.run(stdio.serve(settings, folders.project_root(str(project))))


def install(
    ctx: typer.Context,
    client: Client = "claude",
    project: Folder = Path(),
    everywhere: Everywhere = False,
    dry_run: DryRun = False,
) -> None:
    """Set up Claude Code or Codex to use the hub."""
    if _set_up(ctx, client, project, everywhere, dry_run, install=True):
        trusted = " Codex reads a project's settings once you trust the project."
        common.say(
            f"Start a new session to use it.{trusted * (client == 'codex' and not everywhere)}"
        )


def uninstall(
    ctx: typer.Context,
    client: Client = "claude",
    project: Folder = Path(),
    everywhere: Everywhere = False,
    dry_run: DryRun = False,
) -> None:
    """Undo `agents install`. Messages and notes stay."""
    _set_up(ctx, client, project, everywhere, dry_run, install=False)


def link(ctx: typer.Context, first: Named, second: Named, one_way: OneWay = False) -> None:
    """Let two projects' agents find, read and message each other."""
    from tagmate.hub import projects
    from tagmate.platforms.local.names import shell_user

    def work(tx: "Tx", rules: "Rules") -> str:
        a, b = (named_project(tx, rules, name) for name in (first, second))
        projects.link(tx, shell_user(), a, b, both_ways=not one_way)
        return f"{a.name} {'->' if one_way else '<->'} {b.name}"

    common.show(in_hub(ctx, work))


def unlink(ctx: typer.Context, first: Named, second: Named, one_way: OneWay = False) -> None:
    """Isolate two projects again."""
    from tagmate.hub import projects
    from tagmate.platforms.local.names import shell_user

    def work(tx: "Tx", rules: "Rules") -> str:
        a, b = (named_project(tx, None, name) for name in (first, second))
        gone = projects.unlink(tx, shell_user(), a, b, both_ways=not one_way)
        return f"Unlinked {a.name} from {b.name}." if gone else "There was no such link."

    common.show(in_hub(ctx, work))


def links(ctx: typer.Context) -> None:
    """List the links between projects."""
    from tagmate.hub import projects

    found = in_hub(ctx, lambda tx, _: projects.all_links(tx))
    pairs = {(a.id, b.id) for a, b in found}
    lines = (
        f"{a.name} {'<->' if (b.id, a.id) in pairs else '->'} {b.name}"
        for a, b in found
        if (b.id, a.id) not in pairs or (a.name, a.id) < (b.name, b.id)
    )
    common.show("\n".join(lines), "No projects are linked.")


def list_agents(ctx: typer.Context) -> None:
    """List the projects and their agents, and what is wrong with any agent's file."""
    from tagmate.hub import agents, projects

    def work(tx: "Tx", rules: "Rules") -> list[str]:
        homes = {p.id: f"{p.name} (proj_{p.id}) {p.path}" for p in projects.all_projects(tx)}
        lines = []
        for key, title in (homes | {"": "global"}).items():
            found = agents.agents_of(tx, key)
            lines += [title] * bool(key or found)
            for agent in found:
                state = f"{agent.profile.visibility}, DMs {agent.profile.dm_policy}"
                lines.append(f"  {agent.name}\t{agent.problem or state}")
        return lines

    print(common.printable("\n".join(in_hub(ctx, work))) or "No project has used the hub yet.")


def new_token(
    ctx: typer.Context,
    project: Named = ".",
    agent: Annotated[str, typer.Option(help="Tie it to this agent, which is added if new.")] = "",
    remote: Annotated[
        bool, typer.Option("--remote", help="Add the project by name: it has no folder here.")
    ] = False,
) -> None:
    """Make a token for the hub over HTTP, and print it, this once."""
    from tagmate.hub import names, projects, registering, tokens
    from tagmate.platforms.local.names import shell_user

    def work(tx: "Tx", rules: "Rules") -> tuple[str, int, str]:
        if remote and not names.slug(project):
            raise TagmateError("Name the remote project: tagmate agents token new NAME --remote.")
        path = f"remote:{names.slug(project)}"
        home = (
            projects.save_project(tx, path, project)
            if remote
            else named_project(tx, rules, project)
        )
        registering.provision(tx, home, rules)
        return home.name, *tokens.issue(tx, shell_user(), home, agent)

    name, number, token = in_hub(ctx, work)
    url = common.public_url(hub_settings_for(ctx, quiet=True)) + tokens.PATH
    print(token)
    common.say(f"Token {number}, for {name}. `tagmate serve` takes it as a bearer token at {url}")


def list_tokens(ctx: typer.Context) -> None:
    """List the tokens by number."""
    from datetime import UTC, datetime

    from tagmate.hub import tokens

    for row in (found := in_hub(ctx, lambda tx, _: tokens.all_tokens(tx))):
        made = datetime.fromtimestamp(row.created_at, UTC)
        common.show(f"{row.id}\t{row.name}\t{row.agent or 'any agent'}\t{made:%Y-%m-%d}")
    if not found:
        common.say("There are no tokens.")


def revoke_token(
    ctx: typer.Context, number: Annotated[int, typer.Argument(min=1, max=2**53)]
) -> None:
    """Revoke a token, at once."""
    from tagmate.hub import tokens
    from tagmate.platforms.local.names import shell_user

    in_hub(ctx, lambda tx, _: tokens.revoke(tx, shell_user(), number))
    print(f"Revoked token {number}.")


def hub_settings_for(ctx: typer.Context, *, quiet: bool = False) -> "Settings":
    from tagmate.hub.session import hub_settings

    settings = hub_settings(ctx.find_root().obj)
    if os.environ.get("DATABASE_URL") and not (settings.database_url or quiet):
        common.say(
            "The hub ignores this shell's DATABASE_URL, which may be the project's. If it is "
            f"Tagmate's, put it in {settings.env_file}."
        )
    return settings


def in_hub(ctx: typer.Context, work: Callable[["Tx", "Rules"], T]) -> T:
    from tagmate.hub.session import open_hub

    async def main() -> T:
        async with open_hub(hub_settings_for(ctx)) as hub:
            return await hub.db.write(work, hub.rules)

    return common.run(main())


def named_project(tx: "Tx", rules: "Rules | None", written: str) -> "Project":
    """A known name comes before a folder. With `rules`, a new folder is registered."""
    from tagmate.hub import folders, projects, registering

    path = common.expanded(written)
    if any(known.is_called(written) for known in projects.all_projects(tx)) or not path.is_dir():
        return projects.find_project(tx, written)
    root = folders.project_root(str(path))
    if rules is None:
        return projects.find_project(tx, root)
    untouched = rules.model_copy(update={"agent_tools": ()})  # Naming it must not edit its files.
    return registering.register(tx, registering.Folders(root), untouched)[0]


def _set_up(
    ctx: typer.Context, client: str, folder: Path, everywhere: bool, dry_run: bool, *, install: bool
) -> bool:
    """Whether anything was changed."""
    from tagmate.hub import folders, projects, rules
    from tagmate.hub.install import Setup, apply, claude, codex

    settings, root = hub_settings_for(ctx), Path(folders.project_root(str(folder)))
    if root == Path.home().resolve() and not everywhere:
        raise TagmateError("This is your home folder. Run it in a project, or add --global.")
    named = settings.env_file.is_file() and settings.env_file != settings.data_dir / ".env"
    setup = Setup(root, everywhere, settings.data_dir, settings.env_file if named else None)
    if client == "codex":
        changes = codex.plan(setup, install=install)
    else:
        used = []
        if everywhere and not install and (settings.database_url or settings.database.exists()):
            used = [Path(p.path) for p in in_hub(ctx, lambda tx, _: projects.all_projects(tx))]
        tools = rules.load_rules(settings.data_dir).agent_tools
        changes = claude.plan(setup, tools, used, install=install)
    if not dry_run:
        apply(changes)
    for planned in changes:
        verb = (
            "change"
            if planned.before and planned.after
            else "create"
            if planned.after
            else "remove"
        )
        done = f"Would {verb}" if dry_run else f"{verb.title()}d"
        common.show(f"{done} {planned.path}\n{planned.shown}")
    if not changes:
        print("Nothing to change.")
    return bool(changes) and not dry_run
