"""Whether a result that arrived whole reports a failure. The result itself is never touched."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec


class _Verdict(msgspec.Struct):
    ok: Any = None
    base: Any = msgspec.field(default=None, name="BaseResp")

    @property
    def is_failure(self) -> bool:
        status = self.base.get("StatusCode") if isinstance(self.base, dict) else None
        return self.ok is False or status not in (None, 0, "0", "")


def reports_failure(result: dict[str, Any]) -> bool:
    """By `isError`, or by `ok` or `BaseResp.StatusCode` at the top of any JSON that it holds."""
    if result.get("isError") is True:
        return True
    for payload in (result, result.get("structuredContent"), *texts(result)):
        with suppress(msgspec.DecodeError, RecursionError):
            is_text = isinstance(payload, str)
            read: Callable[..., _Verdict] = msgspec.json.decode if is_text else msgspec.convert
            if read(payload, type=_Verdict).is_failure:
                return True
    return False


def texts(result: dict[str, Any]) -> list[str]:
    return [block["text"] for block in blocks(result) if isinstance(block.get("text"), str)]


def blocks(result: dict[str, Any]) -> list[dict[str, Any]]:
    content = result.get("content")
    return [b for b in content if isinstance(b, dict)] if isinstance(content, list) else []


def gist(result: dict[str, Any], limit: int) -> str:
    """Its text, for a record. Other blocks are only named."""
    parts = [
        block["text"] if isinstance(block.get("text"), str) else f"[{block.get('type')}]"
        for block in blocks(result)
    ]
    whole = (
        "\n".join(parts) or msgspec.json.encode(result.get("structuredContent", result)).decode()
    )
    left_out = len(whole) - limit
    return whole if left_out <= 0 else f"{whole[:limit]}\n(… {left_out:,} characters left out)"
