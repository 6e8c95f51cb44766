"""Taking a server's own keys out of what it says."""

from collections.abc import Collection
from typing import Any

import msgspec

from kiteline.kernel import jsonrpc

REDACTED = "[secret]"

_SHORTEST = 6
_PROSE = ("description", "title", "instructions")


def redact(value: object, secrets: Collection[str], *, only_prose: bool = False) -> msgspec.Raw:
    """With `only_prose`, names and schemas stay as they are, so that tools can still be called."""
    if secrets and isinstance(value, msgspec.Raw):
        value = jsonrpc.decode_value(value)  # A server may escape a key's characters in any way.
    encoded = msgspec.json.encode(value)
    forms = {form for s in secrets if len(s) >= _SHORTEST for form in (s, _escaped(s))}
    present = sorted((f for f in forms if _escaped(f).encode() in encoded), key=len, reverse=True)

    def blank(part: Any, is_open: bool) -> Any:
        if isinstance(part, dict):
            return {
                blank(name, not only_prose): blank(item, not only_prose or name in _PROSE)
                for name, item in part.items()
            }
        if isinstance(part, list):
            return [blank(item, is_open) for item in part]
        for secret in present if is_open and isinstance(part, str) else ():
            part = part.replace(secret, REDACTED)
        return part

    if present:
        encoded = msgspec.json.encode(blank(jsonrpc.decode_value(encoded), not only_prose))
    return msgspec.Raw(encoded)


def _escaped(text: str) -> str:
    return msgspec.json.encode(text)[1:-1].decode()
