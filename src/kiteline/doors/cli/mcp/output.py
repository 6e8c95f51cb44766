"""Printing a server's result: all of it, and as it came. Only a terminal gets escapes for it."""

import base64
import binascii
import hashlib
import mimetypes
from typing import Any

import msgspec

from kiteline.doors.cli import text
from kiteline.doors.cli.invocation import ExitStatus
from kiteline.doors.cli.mcp.session import Session
from kiteline.kernel.errors import KitelineError
from kiteline.kernel.wording import say
from kiteline.mcp import results

Block = dict[str, Any]


async def print_result(session: Session, result: Block) -> ExitStatus:
    terminal, parts = session.terminal, _parts(result)
    failed = "content" in result or "structuredContent" in result or "isError" in result
    failed = failed and results.reports_failure(result)
    saved: dict[int, str] = {}
    try:
        for position, (_, block) in enumerate(parts if "save" in session.arguments else ()):
            if data := _binary(block):
                saved[position] = await _save(session, block, data)
    except KitelineError as error:  # The call cannot be made again, so its result is still printed.
        session.note(str(error))
        failed = True

    if session.as_json:
        terminal.out_json(result)
        for path in saved.values():
            session.note(say("Saved {path}", path=path))
    elif len(parts) == 1 and "contents" in result and not (terminal.shows_results or saved):
        [(_, block)] = parts  # A resource that is redirected is a file, so nothing is added to it.
        terminal.out_bytes(_binary(block) or _as_text(block, exact=True).encode())
    else:
        for position, (label, block) in enumerate(parts):
            shown = label + (
                saved.get(position) or _as_text(block, exact=not terminal.shows_results)
            )
            terminal.out(shown if shown.endswith("\n") else f"{shown}\n")
    return ExitStatus.FAILED if failed else ExitStatus.DONE


def _parts(result: Block) -> list[tuple[str, Any]]:
    """The blocks of a tool's result, of a resource or of a prompt, each with its label."""
    if isinstance(messages := result.get("messages"), list):
        said = [m if isinstance(m, dict) else {"content": m} for m in messages]
        return [(text.one_line(f"{m.get('role')}:") + " ", m.get("content")) for m in said]
    blocks = result.get("content") or result.get("contents")
    if isinstance(blocks, list):
        return [("", block) for block in blocks]
    if "structuredContent" in result:
        return [("", _Json(result["structuredContent"]))]
    return [] if "content" in result or "contents" in result else [("", _Json(result))]


class _Json(msgspec.Struct):
    value: Any


def _as_text(block: Any, *, exact: bool) -> str:
    inner = _inner(block)
    if isinstance(words := inner.get("text"), str):
        return words if exact else text.inert(words.replace("\r\n", "\n"))
    if not exact and (data := _binary(block)):
        kind = text.one_line(str(inner.get("mimeType") or "binary"))
        return say("[{type}, {size:,} bytes: --save DIR keeps it]", type=kind, size=len(data))
    encoded = msgspec.json.encode(block.value if isinstance(block, _Json) else block).decode()
    return encoded if exact else text.inert(encoded)


def _inner(block: Any) -> Block:
    """An embedded resource has its content one level down."""
    if not isinstance(block, dict):
        return {}
    return block["resource"] if isinstance(block.get("resource"), dict) else block


def _binary(block: Any) -> bytes | None:
    encoded = _inner(block).get("data") or _inner(block).get("blob")
    try:
        return base64.b64decode(encoded) if isinstance(encoded, str) else None
    except (binascii.Error, ValueError):
        return None


async def _save(session: Session, block: Block, data: bytes) -> str:
    """Named by its content, so it replaces nothing else, and the server has no say in the path."""
    kind = str(_inner(block).get("mimeType")).partition(";")[0]
    name = hashlib.sha256(data).hexdigest()[:16] + (mimetypes.guess_extension(kind) or ".bin")
    path = f"{session.path(session.arguments['save'])}/{name}"
    await session.terminal.write_file(path, data)
    return path
