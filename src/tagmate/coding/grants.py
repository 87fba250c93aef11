"""Programs, skills and hosts that the operator grants to a channel's coding agent."""

import base64
import re
import shutil
from pathlib import Path

from tagmate.coding.definitions import Grant, path_of
from tagmate.coding.site import Mount, Site
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.runtime.plugins import Registry
from tagmate.tools.sources.definitions import fill

_UNCONFINED = "Its credentials are added only to requests from a sandbox, and there is none here."


def furnish(registry: Registry, site: Site, grant: Grant) -> None:
    """Blocks. Raises ConfigError, naming the grant."""
    try:
        _furnish(registry, site, grant)
    except (TagmateError, OSError) as error:
        raise ConfigError(f"The grant {grant.name} can't be used. {error}") from None


def _furnish(registry: Registry, site: Site, grant: Grant) -> None:
    folders = [_folder(registry, folder) for folder in grant.folders]
    site.mounts += [Mount(folder, str(folder)) for folder in folders]
    programs = [_program(registry, site, grant, name, folders) for name in grant.programs]
    skills = [_skill(registry, site, grant, path) for path in grant.skills]
    site.hosts += grant.hosts
    if headers := _headers(registry, grant):
        if not site.confined:
            raise ConfigError(_UNCONFINED)
        site.credentials += [(host, headers) for host in grant.hosts]
    for name, text in grant.env.items():
        site.env[name] = _secret(registry, text)
    listed = {
        "Programs": programs,
        "Folders, read-only": [str(folder) for folder in folders],
        "Skills, to read before you do their job": skills,
        "Hosts" + ", which you are signed in to" * bool(headers): list(grant.hosts),
    }
    lines = (f"{title}: {', '.join(items)}." for title, items in listed.items() if items)
    site.notes.append(" ".join((f"You are granted {grant.name}.", grant.about, *lines)))


def _found(registry: Registry, text: str) -> Path:
    """Never anything that would show Tagmate's own files."""
    settings = registry.settings
    path = path_of(text, settings.env).resolve()
    private = (settings.data_dir, settings.env_file.resolve(), Path.home().resolve())
    if path.is_relative_to(settings.data_dir) or any(p.is_relative_to(path) for p in private):
        raise ConfigError(f"{text} is, or holds, a home folder or Tagmate's own files.")
    if path.parts[1] in ("proc", "sys", "dev"):
        raise ConfigError(f"{text} is part of the running system.")
    return path


def _folder(registry: Registry, text: str) -> Path:
    if not (path := _found(registry, text)).is_dir():
        raise ConfigError(f"There is no folder {text}.")
    return path


def _program(registry: Registry, site: Site, grant: Grant, text: str, folders: list[Path]) -> str:
    env = registry.settings.env
    if not (found := shutil.which(str(path_of(text, env)), path=env.get("PATH"))):
        raise ConfigError(f"There is no program {text}.")
    real, place, name = _found(registry, found), Path(found).parent.resolve(), Path(found).name
    # One in a granted folder stays there, where it finds its libraries.
    if site.confined and not any(place.is_relative_to(folder) for folder in folders):
        place = Path("/grants", grant.name, "bin")
        site.mounts.append(Mount(real, str(place / name)))
    site.path += [str(place)] * (str(place) not in site.path)
    return name


def _skill(registry: Registry, site: Site, grant: Grant, text: str) -> str:
    folder = _folder(registry, text)
    if not (file := next((f for f in folder.iterdir() if f.name.lower() == "skill.md"), None)):
        raise ConfigError(f"{text} has no SKILL.md.")
    site.mounts.append(mount := Mount(folder, f"/grants/{grant.name}/skills/{folder.name}"))
    return f"{site.seen(mount)}/{file.name}"


def _headers(registry: Registry, grant: Grant) -> dict[str, str]:
    headers = {name.lower(): _secret(registry, text) for name, text in grant.headers.items()}
    if grant.username or grant.password:
        login = f"{fill(grant.username, registry.settings.env)}:{_secret(registry, grant.password)}"
        headers["authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise ConfigError(f"Its header {name} has a line break or a stray character.")
        registry.redact.add(value)
    return headers


def _secret(registry: Registry, text: str) -> str:
    """Whatever comes from a variable is kept out of chats and logs."""
    for name in re.findall(r"\$\{(\w+)\}", text):
        registry.redact.watch(name if name in registry.settings.env else name.upper())
    return fill(text, registry.settings.env)
