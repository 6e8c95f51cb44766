"""Reading a request. No I/O."""

from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from kiteline.kernel.shapes import Shape

VERSION = 1
MAX_MESSAGE = 1 << 20

Key = Annotated[str, Meta(min_length=1, max_length=200)]
Count = Annotated[int, Meta(ge=0)]


class Refusal(Exception):
    def __init__(self, code: str, message: str, details: object = None) -> None:
        self.error = {"code": code, "message": message} | ({"details": details} if details else {})
        self.request_id: str | None = None


class Health(Shape, frozen=True):
    pass


class Ensure(Shape, frozen=True):
    conversation_key: Key
    cwd: str | None = None
    stream_deltas: bool | None = None


class Submit(Shape, frozen=True):
    conversation_key: Key
    text: Annotated[str, Meta(min_length=1, max_length=1_000_000)]


class Steer(Submit, frozen=True):
    pass


class Abort(Shape, frozen=True):
    conversation_key: Key
    reason: str | None = None


class Respond(Shape, frozen=True):
    interaction_id: Key
    decision: Annotated[str, Meta(min_length=1, max_length=32)]
    answer: Any = None


class Snapshot(Shape, frozen=True):
    conversation_key: str | None = None


class Resume(Shape, frozen=True):
    since: Count | None = None
    conversation_key: str | None = None
    limit: Count | None = None


METHODS: dict[str, type[Shape]] = {
    "health": Health,
    "session.ensure": Ensure,
    "prompt.submit": Submit,
    "prompt.steer": Steer,
    "prompt.abort": Abort,
    "interaction.respond": Respond,
    "state.snapshot": Snapshot,
    "events.resume": Resume,
}


class Request(NamedTuple):
    id: str
    params: Shape


def parse(text: str) -> Request:
    """Raises a Refusal for the first fault, in the protocol's order."""
    try:
        frame = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        raise Refusal("BAD_FRAME", "A frame is one JSON object.") from None
    try:
        return _check(frame)
    except Refusal as refusal:
        refusal.request_id = frame["id"] if isinstance(frame.get("id"), str) else None
        raise


def _check(frame: dict[str, Any]) -> Request:
    request_id, method, params = frame.get("id"), frame.get("method"), frame.get("params")
    if not (isinstance(request_id, str) and 1 <= len(request_id) <= 128):
        raise Refusal("BAD_FRAME", "`id` is a string of 1 to 128 characters.")
    if frame.get("v") != VERSION or frame["v"] is True:
        raise Refusal("BAD_VERSION", f"`v` has to be {VERSION}.", {"expected": VERSION})
    if frame.get("t", "req") != "req":
        raise Refusal("BAD_FRAME", '`t` has to be "req".')
    if not (isinstance(method, str) and method in METHODS):
        raise Refusal("UNKNOWN_METHOD", "There is no such method.", {"methods": list(METHODS)})
    try:
        return Request(
            request_id, msgspec.convert({} if params is None else params, METHODS[method])
        )
    except msgspec.ValidationError as error:
        raise Refusal("BAD_PARAMS", f"{error}.") from None


def answers_in(answer: Any) -> dict[str, list[str]]:
    """What is malformed is dropped."""
    items = answer.get("answers") if isinstance(answer, dict) else answer
    answers = {}
    for item in items if isinstance(items, list) else ():
        if isinstance(item, dict) and isinstance(item.get("id"), str) and item["id"]:
            selected = item.get("selected")
            given = [*(selected if isinstance(selected, list) else ()), item.get("custom") or None]
            answers[item["id"]] = [choice for choice in given if isinstance(choice, str)]
    return answers
