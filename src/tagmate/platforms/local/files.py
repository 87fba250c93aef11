"""Files that enter or leave a local channel. They are kept in its folder."""

import mimetypes
import re
import secrets
from pathlib import Path

from tagmate.core.chat import Channel, File
from tagmate.core.errors import PlatformError, TagmateError

MAX_FILE_BYTES = 100 * 2**20


def attach(data_dir: Path, channel: Channel, path: Path) -> File:
    """Copy a file in, so that it can still be read when the original has changed or gone."""
    try:
        with path.open("rb") as source:
            content = source.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise TagmateError(f"{path} can't be attached: {error.strerror}.") from None
    return keep_attached(data_dir, channel, path.name, content)


def keep_attached(data_dir: Path, channel: Channel, name: str, content: bytes) -> File:
    if len(content) > MAX_FILE_BYTES:
        raise TagmateError(f"{name} is larger than {MAX_FILE_BYTES // 2**20} MB.")
    file = File(secrets.token_hex(16), name, mimetypes.guess_type(name)[0] or "", len(content))
    try:
        _write(attached_path(data_dir, channel, file), content)
    except OSError as error:
        raise TagmateError(f"{name} can't be attached: {error.strerror}.") from None
    return file


def attached_path(data_dir: Path, channel: Channel, file: File) -> Path:
    if not re.fullmatch("[0-9a-f]{32}", file.id):
        raise PlatformError(f"{file.name} was not attached in this channel.")
    return _folder(data_dir, channel) / "received" / file.id


def shared_path(data_dir: Path, channel: Channel, key: str, name: str) -> Path:
    return _folder(data_dir, channel) / "shared" / key / Path(name).name


def read_attached(data_dir: Path, channel: Channel, file: File, limit: int) -> bytes:
    path = attached_path(data_dir, channel, file)
    try:
        if path.stat().st_size > limit:
            raise PlatformError(f"{file.name} is larger than {limit / 2**20:g} MB.")
        return path.read_bytes()
    except OSError as error:
        raise PlatformError(f"{file.name} can't be read: {error.strerror}.") from None


def keep_shared(data_dir: Path, channel: Channel, key: str, name: str, content: bytes) -> Path:
    path = shared_path(data_dir, channel, key, name)
    _write(path, content)
    return path


def _folder(data_dir: Path, channel: Channel) -> Path:
    return data_dir / "channels" / channel.folder


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
