"""Placeholders for secrets: swapping them in a request, and masking what comes back. No I/O.

A secret goes only where credentials go. In a path or a body, a host would store or publish it.
"""

import base64
import binascii
import re
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import quote

from kiteline.kernel.hosts import Host, Rule
from kiteline.kernel.redaction import unfinished
from kiteline.kernel.shapes import Shape

Headers = list[tuple[bytes, bytes]]

_PARAMETER = re.compile(rb"([?&][\w.-]*(?:key|token|secret|password|auth)=)([^&]*)", re.IGNORECASE)
_PLAIN = "http://"


class Secret(Shape, frozen=True):
    name: str
    value: str
    hosts: list[str] = []  # Those that begin with http:// may have it with no TLS.
    agents: list[str] = []  # none for every agent

    @property
    def variable(self) -> str:
        return re.sub(r"\W", "_", self.name)

    @property
    def placeholder(self) -> str:
        return f"kiteline-secret-{self.name}-placeholder"

    def is_for(self, agent: str) -> bool:
        return bool(self.hosts) and (not self.agents or agent in self.agents)

    def goes_to(self, host: Host, *, encrypted: bool = True) -> bool:
        """An agent must not be able to have it sent in the clear by asking for http."""
        is_safe = encrypted or any(address.is_loopback for address in host.literals)
        bound = (Rule.parse(text) for text in self.hosts if is_safe or text.startswith(_PLAIN))
        return any(rule.spells(host) for rule in bound)


def binding(text: str) -> str:
    """A host as a secret keeps it. Raises ValueError."""
    rule = Rule.parse(text)
    if rule.name == "*":
        raise ValueError("A secret cannot go to every host. Name them")
    return _PLAIN * text.strip().lower().startswith(_PLAIN) + str(rule)


class Swap:
    """For one connection. Masks are as long as what they hide, so lengths stay true."""

    def __init__(self, secrets: Iterable[Secret]) -> None:
        self._values = {s.placeholder.encode(): s.value.encode() for s in secrets}
        self._hidden = set(self._values.values())
        self._withheld = b""

    def __bool__(self) -> bool:
        return bool(self._values)

    def target(self, target: bytes) -> bytes:
        def swap(found: re.Match[bytes]) -> bytes:
            if (value := self._values.get(found[2])) is None:
                return found[0]
            return found[1] + self._hide(quote(value, safe="").encode())

        path, mark, query = target.partition(b"?")
        return path + _PARAMETER.sub(swap, mark + query)

    def headers(self, headers: Headers) -> Headers:
        return [(name, self._header(value)) for name, value in headers]

    def mask(self, data: bytes) -> bytes:
        for value in sorted(self._hidden, key=len, reverse=True):
            data = data.replace(value, b"*" * len(value))
        return data

    def body(self, data: bytes) -> bytes:
        """What can be passed on so far. Empty data ends the body."""
        masked = self.mask(self._withheld + data)
        cut = len(masked) - (unfinished(masked, self._hidden) if data else 0)
        self._withheld = masked[cut:]
        return masked[:cut]

    def _header(self, value: bytes) -> bytes:
        scheme, _, encoded = value.partition(b" ")
        if scheme.lower() == b"basic":
            with suppress(binascii.Error):
                login = base64.b64decode(encoded, validate=True)
                if (real := self._fill(login)) != login:
                    return b"%s %s" % (scheme, self._hide(base64.b64encode(real)))
        return self._fill(value)

    def _fill(self, text: bytes) -> bytes:
        for placeholder, value in self._values.items():
            text = text.replace(placeholder, value)
        return text

    def _hide(self, form: bytes) -> bytes:
        self._hidden.add(form)
        return form
