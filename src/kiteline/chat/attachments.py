"""The files that people send. They are fetched only for an agent, which can only read them."""

import asyncio
import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from kiteline import home
from kiteline.channels.calls import Result
from kiteline.channels.interface import MAX_FILE, MAX_TEXT, Attachment
from kiteline.chat import lines
from kiteline.chat.lines import Lines
from kiteline.chat.shapes import LOCAL, Line
from kiteline.sandbox.plan import INBOX, Plan
from kiteline.store.database import Row

MAX_FILES = 20  # of one message

_PAUSES = (1, 2, 4, 8, 16, 32, 0)


class Fetched(NamedTuple):
    path: Path
    trouble: str | None = None


def folder_of(key: str) -> str:
    folder = Path(home.INBOX, hashlib.sha256(key.encode()).hexdigest()[:24]).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return str(folder)


def plain_name(name: str) -> str:
    """Whoever sends a file names it."""
    base = re.sub(r"[^\w.-]+", "_", name.replace("\\", "/").rpartition("/")[2]).lstrip(".")
    return base.encode()[-150:].decode(errors="ignore") or "file"


async def fetch(through: Lines, delivery: Row) -> list[Fetched]:
    found = []
    for number, file in enumerate(delivery.line.files):
        path = Path(folder_of(delivery.key), f"{delivery.id}.{number}-{plain_name(file.name)}")
        if number >= MAX_FILES or (file.size or 0) > MAX_FILE:
            found.append(Fetched(path, f"the limit is {MAX_FILES} files of {MAX_FILE >> 20} MiB"))
        else:
            channel = delivery.origin.place.channel
            trouble = None if path.exists() else await _download(through, channel, file, path)
            found.append(Fetched(path, trouble))
    return found


def listed(line: Line, files: list[Fetched], plan: Plan) -> str:
    """A message's text, and where the agent finds its files."""
    notes = [
        f"[{path.name} could not be fetched: {trouble}]"
        if trouble
        else f"[Attached: {f'{INBOX}/{path.name}' if plan.isolated else path}]"
        for path, trouble in files
    ]
    return "\n".join(filter(None, [line.text, line.appendix[:MAX_TEXT], *notes]))


async def _download(through: Lines, channel: str, file: Attachment, path: Path) -> str | None:
    if channel == LOCAL:
        path.hardlink_to(lines.spool(LOCAL) / file.reference)
        return None
    draft, result = lines.spool(channel) / f"in-{path.name}", Result("later")
    for pause in _PAUSES:
        result = await through.call(channel, "download", file=file, path=str(draft))
        if result.outcome == "done":
            draft.replace(path)
            return None
        draft.unlink(missing_ok=True)
        if result.outcome == "never":
            break
        await asyncio.sleep(result.seconds or pause)
    return result.said
