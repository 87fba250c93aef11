"""The app package that Teams installs: a manifest and two icons."""

import io
import json
import re
import zipfile
from typing import Any

from PIL import Image, ImageDraw

from tagmate.core.errors import ConfigError

ACCENT = "#3B5BDB"
# Each is granted by whoever adds the app to a team or chat, and holds only there.
PERMISSIONS = (
    "ChannelMessage.Read.Group",  # Hear every message, and read history.
    "ChatMessage.Read.Chat",
    "TeamMember.Read.Group",  # Tell owners from members.
    "ChannelMember.Read.Group",
    "TeamSettings.Read.Group",  # Tell public channels from private ones.
    "ChannelSettings.Read.Group",
)


def manifest(
    app_id: str, url: str, name: str = "Tagmate", version: str = "1.0.0"
) -> dict[str, Any]:
    if not 0 < len(name := name.strip()) <= 30:
        raise ConfigError("A Teams app's name must have 1 to 30 characters.")
    if not re.fullmatch(r"https://[^\s/?#@]+\S{0,1000}", url := url.strip()):
        raise ConfigError("--url must be an https:// address.")
    if not re.fullmatch(r"[1-9][0-9]{0,8}(\.(0|[1-9][0-9]{0,8})){2}", version := version.strip()):
        raise ConfigError("--app-version must be three numbers from 1.0.0 up, such as 1.0.1.")
    bot = {
        "botId": app_id,
        "scopes": ["team", "groupChat", "personal"],
        "supportsFiles": True,
        "isNotificationOnly": False,
    }
    return {
        "$schema": "https://developer.microsoft.com/json-schemas/teams/v1.30/"
        "MicrosoftTeams.schema.json",
        "manifestVersion": "1.30",
        "version": version,
        "id": app_id,
        "developer": {"name": name, "websiteUrl": url, "privacyUrl": url, "termsOfUseUrl": url},
        "name": {"short": name},
        "description": {
            "short": "A shared AI teammate. Mention it in a channel, or send it a message.",
            "full": "An AI teammate that your organisation runs. It reads and stores the messages "
            "of the channels and chats that it is added to, and answers when it is mentioned.",
        },
        "icons": {"color": "color.png", "outline": "outline.png"},
        "accentColor": ACCENT,
        "bots": [bot],
        "supportsChannelFeatures": "tier1",
        "webApplicationInfo": {"id": app_id, "resource": f"api://botid-{app_id}"},
        "authorization": {
            "permissions": {
                "resourceSpecific": [{"name": p, "type": "Application"} for p in PERMISSIONS]
            }
        },
    }


def package(app: dict[str, Any]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", json.dumps(app, indent=2))
        archive.writestr("color.png", _icon(192, ACCENT, margin=0.22))
        archive.writestr("outline.png", _icon(32, "#FFFFFF00", margin=0.03))
    return content.getvalue()


def _icon(size: int, background: str, margin: float) -> bytes:
    """A white luggage tag, drawn large and reduced so that its edges are smooth."""
    side = size * 4
    shape = Image.new("L", (side, side))

    def at(x: float, y: float) -> tuple[float, float]:
        return side * (margin + x * (1 - 2 * margin)), side * (margin + y * (1 - 2 * margin))

    draw = ImageDraw.Draw(shape)
    draw.polygon([at(0, 0), at(0.48, 0), at(1, 0.52), at(0.52, 1), at(0, 0.48)], 255)
    draw.ellipse([at(0.15, 0.15), at(0.33, 0.33)], 0)
    icon, content = Image.new("RGBA", (size, size), background), io.BytesIO()
    icon.paste("white", mask=shape.reduce(4))
    icon.save(content, "PNG")
    return content.getvalue()
