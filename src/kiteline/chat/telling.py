"""What an agent is told: the messages, and of its group. No I/O."""

import html
import re
from collections.abc import Sequence

from kiteline.chat.shapes import Line

_OUR_TAGS = re.compile(r"<(?=/?(?:message|overheard|memory)\b)", re.IGNORECASE)
_GUIDE = (
    'You are "{group}", an assistant in a chat. The end of your turn is sent there as your reply, '
    "in Markdown, so keep it short and do not send it twice. A <message> is for you to answer; "
    "what is <overheard> is only background. With the kiteline-chat tools, or the commands "
    "`kiteline assistant` and `kiteline schedules`, you can send files and further messages, ask a "
    "question, schedule tasks, and remember things beyond this conversation."
)


def messages(overheard: Sequence[Line], said: Sequence[Line]) -> str:
    """One person's one message stands bare, unless an agent would take it for its own command."""
    if not overheard and len(said) == 1 and not (said[0].speaker or said[0].text.startswith("/")):
        return said[0].text
    return "\n".join(
        [
            *(_quoted("overheard", line) for line in overheard),
            *(_quoted("message", s) for s in said),
        ]
    )


def briefing(
    group: str,
    instructions: str,
    memory: Sequence[str],
    destinations: Sequence[str],
    *,
    guide: bool,
) -> str:
    notes = "".join(f"{n}. {_OUR_TAGS.sub('&lt;', note)}\n" for n, note in enumerate(memory, 1))
    parts = [
        _GUIDE.format(group=group) * guide,
        f"You may also write to: {', '.join(destinations)}." * bool(destinations and guide),
        instructions,
        f"<memory>\n{notes}</memory>" * bool(notes),
    ]
    return "\n\n".join(filter(None, parts))


def _quoted(tag: str, line: Line) -> str:
    """Nobody can close the tag, and so speak as another."""
    speaker = f' from="{html.escape(line.speaker)}"' if line.speaker else ""
    return f"<{tag}{speaker}>{_OUR_TAGS.sub('&lt;', line.text)}</{tag}>"
