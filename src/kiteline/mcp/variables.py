"""The caller's environment variables: those that override settings, and those that fill them in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.wording import Language, say
from kiteline.mcp.profile import Profile

T = TypeVar("T")

DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS = 90_000, 300_000
NAME = "[A-Za-z_][A-Za-z0-9_]*"

# Not `${NAME}`, which a command may mean for a shell of its own.
_PLACEHOLDER = re.compile(rf"\$\{{env:({NAME})(?::-([^}}]*))?\}}")


@dataclass(frozen=True)
class Overrides:
    """They hold for one process, and are never stored."""

    profile: Profile
    shell: Mapping[str, str]

    def name(self, suffix: str) -> str:
        """`KITELINE_MCP_URL` and `KITELINE_MCP_MCP_URL` are the same variable."""
        prefix = self.profile.prefix
        full, short = prefix + suffix, prefix + suffix.removeprefix("MCP_")
        usual, other = (short, full) if prefix.endswith("_MCP_") else (full, short)
        return other if self.shell.get(other) and not self.shell.get(usual) else usual

    def text(self, suffix: str) -> str | None:
        return self.shell.get(self.name(suffix), "").strip() or None

    @property
    def language(self) -> Language:
        stated = (self.text("LANG") or "").lower()[:2]
        return "en" if stated == "en" else "zh" if stated in ("zh", "cn") else self.profile.language

    @property
    def timeout_ms(self) -> int | None:
        text = self.text("MCP_TIMEOUT")
        return None if text is None else milliseconds(text, self.name("MCP_TIMEOUT"))

    @property
    def auto_approve(self) -> list[str] | None:
        return self._json("AUTO_APPROVE", list[str], '["tool", "another"]')

    @property
    def headers(self) -> dict[str, str]:
        stated = self._json("MCP_HEADERS", dict[str, str], '{"Name": "value"}') or {}
        key = self.text("API_KEY")
        return stated | ({"api_key": key} if key else {})

    def _json(self, suffix: str, shape: type[T], example: str) -> T | None:
        text = self.text(suffix)
        try:
            return None if text is None else msgspec.json.decode(text, type=shape)
        except (msgspec.DecodeError, RecursionError):
            raise KitelineError(
                Code.BAD_CONFIG,
                say("{name} does not hold the JSON that it should.", name=self.name(suffix)),
                say("Write it like this: {example}", example=example),
            ) from None


def milliseconds(text: str, subject: str) -> int:
    return whole_number(text, subject, MAX_TIMEOUT_MS, say("Give milliseconds, such as 120000."))


def whole_number(text: str, subject: str, most: int, remedy: str) -> int:
    if re.fullmatch(r"\d{1,9}", text.strip()) and 1 <= int(text) <= most:
        return int(text)
    message = say(
        "{subject} has to be a whole number from 1 to {most}.", subject=subject, most=most
    )
    raise KitelineError(Code.BAD_PARAMS, message, remedy)


class Filler:
    """Fills in `${env:NAME}` and `${env:NAME:-default}`, and remembers what it took."""

    def __init__(self, shell: Mapping[str, str]) -> None:
        self._shell = shell
        self.taken: dict[str, str] = {}

    def __call__(self, template: str) -> str:
        return _PLACEHOLDER.sub(self._value, template)

    def _value(self, found: re.Match[str]) -> Any:
        name, default = found.groups()
        if value := self._shell.get(name):
            self.taken[name] = value
            return value
        if default is None:
            raise KitelineError(
                Code.BAD_CONFIG,
                say("This server needs the variable {name}, which is not set.", name=name),
                say("Export it in the shell that runs the command."),
            )
        return default


def placeholder(name: str, default: str | None = None) -> str:
    return f"${{env:{name}}}" if default is None else f"${{env:{name}:-{default}}}"


def names_in(template: str) -> list[str]:
    """Of the variables that it cannot do without."""
    return [found[1] for found in _PLACEHOLDER.finditer(template) if found[2] is None]


def check_name(name: str) -> str:
    if re.fullmatch(NAME, name):
        return name
    raise KitelineError(
        Code.BAD_PARAMS,
        say("That is no name for a variable."),
        say("Give the name alone, such as MY_KEY, with no $ and no value."),
    )
