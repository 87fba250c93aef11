"""The reactions that mean something to Tagmate, for platforms that send them as characters."""

import re

EMOJI = {
    "+1": "👍",
    "-1": "👎",
    "ballot_box_with_check": "☑\ufe0f",
    "eyes": "👀",
    "heart": "❤\ufe0f",
    "heavy_check_mark": "✔\ufe0f",
    "raised_hands": "🙌",
    "tada": "🎉",
    "white_check_mark": "✅",
}
_NAMES = {emoji[0]: name for name, emoji in EMOJI.items()}


def emoji_name(emoji: str) -> str:
    """Whatever its skin tone. Any other emoji is its own name."""
    return _NAMES.get(re.sub("[\ufe0f\U0001f3fb-\U0001f3ff]", "", emoji), emoji)
