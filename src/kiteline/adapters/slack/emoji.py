"""Slack takes a reaction by its name only."""

import re

from kiteline.channels.interface import Never

_NAMES = {
    "👍": "+1",
    "👎": "-1",
    "👀": "eyes",
    "✅": "white_check_mark",
    "✔": "heavy_check_mark",
    "❌": "x",
    "⚠": "warning",
    "❓": "question",
    "❗": "exclamation",
    "⏳": "hourglass_flowing_sand",
    "🛑": "octagonal_sign",
    "❤": "heart",
    "🎉": "tada",
    "🔥": "fire",
    "🚀": "rocket",
    "⭐": "star",
    "✨": "sparkles",
    "⚡": "zap",
    "💯": "100",
    "💡": "bulb",
    "🐛": "bug",
    "📝": "memo",
    "🙏": "pray",
    "👏": "clap",
    "👋": "wave",
    "👌": "ok_hand",
    "🙌": "raised_hands",
    "🤝": "handshake",
    "🤔": "thinking_face",
    "🙂": "slightly_smiling_face",
    "😀": "grinning",
    "😁": "grin",
    "😄": "smile",
    "😂": "joy",
    "😢": "cry",
}
_VARIANTS = re.compile("[\ufe0f\U0001f3fb-\U0001f3ff]")  # of presentation and of skin


def name_of(emoji: str) -> str:
    if named := re.fullmatch(r":([a-z0-9_+'-]+):", emoji):
        return named[1]
    if name := _NAMES.get(_VARIANTS.sub("", emoji)):
        return name
    raise Never(f"Slack's name for {emoji} is not known. Give the name, as in :eyes:.")
