"""Whether a result that arrived whole reports a failure. The result itself is never touched."""

import json
from contextlib import suppress
from typing import Any

import msgspec


def reports_failure(result: dict[str, Any]) -> bool:
    """By `isError`, or by `ok` or `BaseResp.StatusCode` at the top of any JSON that it holds."""
    payloads = (result, result.get("structuredContent"), *map(_json_in, blocks(result)))
    return result.get("isError") is True or any(map(_is_failure, payloads))


def _is_failure(payload: Any) -> bool:
    match payload:
        case {"ok": False}:
            return True
        case {"BaseResp": {"StatusCode": status}}:
            return status not in (None, 0, "0", "")
    return False


def _json_in(block: dict[str, Any]) -> Any:
    text = block.get("text")
    if isinstance(text, str) and ('"ok"' in text or '"BaseResp"' in text):
        with suppress(ValueError, RecursionError):
            return json.loads(text)  # Unlike msgspec, it takes NaN and a character cut in half.
    return None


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
