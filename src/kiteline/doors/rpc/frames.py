"""Reading a message by the JSON-RPC 2.0 specification. No I/O.

Parameters, results and ids stay as the bytes that came, so passing them on alters nothing.
"""

import itertools
import re
from contextlib import suppress
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Raw

from kiteline.kernel import jsonrpc
from kiteline.kernel.jsonrpc import Fault
from kiteline.kernel.routes import Json

MAX_NESTING = 100
MAX_BATCH = 256

ABSENT = Raw()
NULL = b"null"

_ID_STARTS = frozenset(b'"-0123456789n')
_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_NO_BRACKET = re.compile(r"[^][{}]+")
_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}


class Frame(msgspec.Struct, rename="camel", gc=False):
    """A request; with no id, a notification; with no method, a response."""

    jsonrpc: Literal["2.0"]
    id: Raw = ABSENT
    method: str | None = None
    params: Raw = ABSENT
    result: Raw = ABSENT
    error: Raw = ABSENT
    timeout_ms: Annotated[int, Meta(ge=1, le=86_400_000)] | None = None


class Invalid(NamedTuple):
    id: Json
    fault: Fault


class _Anything(msgspec.Struct):
    id: Raw = ABSENT


Entry = Frame | Invalid

_decode_frame = msgspec.json.Decoder(Frame).decode


def parse(text: str) -> Entry | list[Entry]:
    if len(text) > 2 * MAX_NESTING and _is_too_deep(text):
        return _too_deep(text)
    try:
        return _checked(_decode_frame(text))
    except msgspec.DecodeError:
        return _unusual(jsonrpc.mend(text.encode()))


def response(id: Json, ok: bool, body: Json) -> bytes:
    return (
        b'{"jsonrpc":"2.0","id":%b,"result":%b}' if ok else b'{"jsonrpc":"2.0","id":%b,"error":%b}'
    ) % (id, body)


def _unusual(text: bytes) -> Entry | list[Entry]:
    try:
        whole = msgspec.json.decode(text, type=Raw)
    except msgspec.DecodeError:
        return _refusal(jsonrpc.PARSE_ERROR, "Parse error")
    if bytes(whole)[:1] != b"[":
        return _entry(whole)
    entries = msgspec.json.decode(whole, type=list[Raw])
    if len(entries) > MAX_BATCH:
        return _refusal(jsonrpc.OVER_LIMIT, f"A batch holds at most {MAX_BATCH} requests.")
    return list(map(_entry, entries)) or _refusal(jsonrpc.INVALID_REQUEST, "Invalid Request")


def _too_deep(text: str) -> Entry:
    """Where its id can still be read, whoever waits for that id is told."""
    fault = Fault(jsonrpc.OVER_LIMIT, f"The message is nested more than {MAX_NESTING} deep.")
    with suppress(msgspec.DecodeError, RecursionError):
        frame = _decode_frame(text)
        if frame.method is None:
            return _checked(Frame("2.0", frame.id, error=Raw(msgspec.json.encode(fault))))
        return Invalid(_invalid(frame.id).id, fault)
    return Invalid(NULL, fault)


def _entry(raw: Raw) -> Entry:
    try:
        return _checked(_decode_frame(raw))
    except msgspec.DecodeError:
        pass
    try:
        return _invalid(msgspec.json.decode(raw, type=_Anything).id)
    except msgspec.DecodeError:
        return _invalid(ABSENT)


def _checked(frame: Frame) -> Entry:
    if frame.method is None:
        whole = bool(frame.id) and bool(frame.result) != bool(frame.error)
    else:
        whole = not frame.params or memoryview(frame.params)[0] in b"{["
    return frame if whole and (not frame.id or _is_id(frame.id)) else _invalid(frame.id)


def _is_id(raw: Raw) -> bool:
    return memoryview(raw)[0] in _ID_STARTS and len(raw) <= 256


def _invalid(id: Raw) -> Invalid:
    known = id if id and _is_id(id) else NULL
    return Invalid(known, Fault(jsonrpc.INVALID_REQUEST, "Invalid Request"))


def _refusal(code: int, message: str) -> Invalid:
    return Invalid(NULL, Fault(code, message))


def _is_too_deep(text: str) -> bool:
    if text.count("[") + text.count("{") <= MAX_NESTING:
        return False
    brackets = _NO_BRACKET.sub("", _STRING.sub("", text))
    return max(itertools.accumulate(map(_STEP.__getitem__, brackets)), default=0) > MAX_NESTING
