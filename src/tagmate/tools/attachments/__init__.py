"""Files that people attach are fetched into the workspace and shown to the model, once."""

from tagmate.runtime.plugins import Registry
from tagmate.tools.attachments.briefing import Attachments
from tagmate.tools.workspace.documents import Reader


def register(registry: Registry) -> None:
    registry.briefing(Attachments(Reader(registry.clean)).brief)
