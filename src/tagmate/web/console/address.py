"""Where the console is. A server notes it in DATA_DIR, for whatever makes a sign-in link."""

from pathlib import Path

from tagmate.config.settings import Settings
from tagmate.config.text import read_text


def address_file(settings: Settings) -> Path:
    return settings.data_dir / "console.url"


def address(settings: Settings) -> str:
    """With no slash at its end. Empty if no console is listening."""
    path = address_file(settings)
    return settings.tagmate_console_url or read_text(path, str(path)).strip()
