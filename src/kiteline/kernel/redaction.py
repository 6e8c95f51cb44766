"""Taking secret values out of what is stored or shown. No I/O."""

import functools
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, AnyStr, Literal, TypeVar, get_origin

import msgspec

from kiteline.kernel import jsonrpc

T = TypeVar("T")

REDACTED = "[secret]"
SHORTEST = 6  # Blanking anything shorter would garble ordinary text.

_TOKEN = re.compile(r"(?=.*[0-9])[\w.~+=-][\w.~+/=-]{19,}", re.ASCII)
_CREDENTIAL = re.compile("(token|secret|key|password|access|refresh)$", re.IGNORECASE)


class Redactor:
    """Knows every secret value of the hub. It forgets none, since one may still be good."""

    def __init__(self) -> None:
        self._values: list[str] = []
        self._encoded: list[bytes] = []
        self.catch_up: Callable[[], object] = lambda: None  # with values that others renew

    def learn(self, values: Iterable[str]) -> None:
        if new := forms_of(values).difference(self._values):
            self._values = sorted([*self._values, *new], key=len, reverse=True)
            self._encoded = [escaped(value).encode() for value in self._values]

    def blank(self, value: T) -> T:
        """Text, a shape, or anything that JSON holds."""
        self.catch_up()
        if not self._values:
            return value
        is_raw = isinstance(value, msgspec.Raw)  # Its author may have escaped it in any way.
        plain = jsonrpc.decode_value(value) if is_raw else value  # type: ignore[arg-type]
        encoded = msgspec.json.encode(plain)
        present = [v for v, e in zip(self._values, self._encoded, strict=True) if e in encoded]
        result: T = blanked(plain, present) if present else value
        return result

    def blank_bytes(self, data: bytes) -> bytes:
        for value in self._values:
            data = data.replace(value.encode(), REDACTED.encode())
        return data

    def part(self, fragment: str) -> tuple[str, str]:
        """Of text that is still arriving: what can be shown now, and what has to wait."""
        text = self.blank(fragment)
        cut = len(text) - unfinished(text, self._values)
        return text[:cut], text[cut:]


def forms_of(values: Iterable[str]) -> set[str]:
    """Each as it is, and as it stands in JSON that is quoted."""
    return {form for value in values if len(value) >= SHORTEST for form in (value, escaped(value))}


def escaped(text: str) -> str:
    return msgspec.json.encode(text)[1:-1].decode()


def blanked(value: Any, secrets: Collection[str]) -> Any:
    """`secrets` has the longest first."""
    match value:
        case str():
            return functools.reduce(lambda text, s: text.replace(s, REDACTED), secrets, value)
        case list() | tuple():
            return [blanked(item, secrets) for item in value]
        case dict():
            return {blanked(k, secrets): blanked(item, secrets) for k, item in value.items()}
        case msgspec.Struct():
            free = {name: blanked(getattr(value, name), secrets) for name in _free(type(value))}
            return msgspec.structs.replace(value, **free)
    return value


def unfinished(data: AnyStr, secrets: Iterable[AnyStr]) -> int:
    """How much of the end of `data` may be the beginning of a secret."""
    longest = 0
    for secret in secrets:
        start = data.find(secret[:1], max(0, len(data) - len(secret) + 1))
        while start >= 0 and not secret.startswith(data[start:]):
            start = data.find(secret[:1], start + 1)
        longest = max(longest, len(data) - start if start >= 0 else 0)
    return longest


def looks_like_a_token(text: str) -> bool:
    return bool(_TOKEN.fullmatch(text))


def tokens_in(document: object, name: str = "") -> Iterator[str]:
    """The credentials in JSON that another program wrote, by their names and their looks."""
    if isinstance(document, dict):
        for key, item in document.items():
            yield from tokens_in(item, key)
    elif isinstance(document, str) and _CREDENTIAL.search(name) and looks_like_a_token(document):
        yield document


@functools.cache
def _free(shape: type[msgspec.Struct]) -> list[str]:
    """A field with fixed choices tells no secret, and would not be read again if it changed."""
    return [f.name for f in msgspec.structs.fields(shape) if get_origin(f.type) is not Literal]
