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
        if len(content) > MAX_FILE_BYTES:
            raise TagmateError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MB.")
        key = secrets.token_hex(16)
        _write(_folder(data_dir, channel) / "received" / key, content)
    except OSError as error:
        raise TagmateError(f"{path} can't be attached: {error.strerror}.") from None
    return File(key, path.name, mimetypes.guess_type(path.name)[0] or "", len(content))


def read_attached(data_dir: Path, channel: Channel, file: File, limit: int) -> bytes:
    if not re.fullmatch("[0-9a-f]{32}", file.id):
        raise PlatformError(f"{file.name} was not attached in this channel.")
    path = _folder(data_dir, channel) / "received" / file.id
    try:
        if path.stat().st_size > limit:
            raise PlatformError(f"{file.name} is larger than {limit / 2**20:g} MB.")
        return path.read_bytes()
    except OSError as error:
        raise PlatformError(f"{file.name} can't be read: {error.strerror}.") from None


def keep_shared(data_dir: Path, channel: Channel, key: str, name: str, content: bytes) -> Path:
    path = _folder(data_dir, channel) / "shared" / key / Path(name).name
    _write(path, content)
    return path


def _folder(data_dir: Path, channel: Channel) -> Path:
    return data_dir / "channels" / channel.folder


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
