"""Taking a server's own keys out of what it says."""

from collections.abc import Collection
from typing import Any

import msgspec

from kiteline.kernel import jsonrpc
from kiteline.kernel.redaction import blanked, escaped, forms_of

_PROSE = ("description", "title", "instructions")


def redact(value: object, secrets: Collection[str], *, only_prose: bool = False) -> msgspec.Raw:
    """With `only_prose`, names and schemas stay as they are, so that tools can still be called."""
    if secrets and isinstance(value, msgspec.Raw):
        value = jsonrpc.decode_value(value)  # A server may escape a key's characters in any way.
    encoded = msgspec.json.encode(value)
    found = (form for form in forms_of(secrets) if escaped(form).encode() in encoded)
    if present := sorted(found, key=len, reverse=True):
        blank = _blank_prose if only_prose else blanked
        encoded = msgspec.json.encode(blank(jsonrpc.decode_value(encoded), present))
    return msgspec.Raw(encoded)


def _blank_prose(value: Any, secrets: Collection[str], *, is_prose: bool = False) -> Any:
    if isinstance(value, dict):
        return {k: _blank_prose(v, secrets, is_prose=k in _PROSE) for k, v in value.items()}
    if isinstance(value, list):
        return [_blank_prose(item, secrets, is_prose=is_prose) for item in value]
    return blanked(value, secrets) if is_prose else value
