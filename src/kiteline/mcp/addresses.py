"""Endpoints and headers: what is allowed, and what of them may be shown. No error quotes either."""

import re
from collections.abc import Mapping

from yarl import URL

from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.wording import say
from kiteline.mcp.variables import Filler

_ORIGIN_PART = re.compile(r"(?:\$\{[^}]*\}|://|[^/?#])*")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]{1,200}", re.ASCII)
_PROTOCOLS_OWN = re.compile(
    r"host|connection|content-length|transfer-encoding|mcp-(session-id|method|name|param-.*)"
)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_KEY_IN_COMMAND = re.compile(
    r"(?:key|token|secret|password|bearer|authorization)[=:\s]+(?:(?:bearer|basic) )?([^\s&]+)"
    r"|://[^/\s:]*:([^/\s]+)@",
    re.IGNORECASE,
)
HIDDEN = "…"
_MAX_VALUE = 32 << 10


def check_url(text: str, shell: Mapping[str, str]) -> str:
    """Placeholders in the origin are filled in now, since headers are bound to it."""
    text = _ORIGIN_PART.sub(lambda found: Filler(shell)(found[0]), text.strip(), count=1)
    try:
        url = URL(text)
        valid = url.scheme in ("http", "https") and url.host and url.port
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s\x00-\x1f\x7f]", text):
        example = "http://127.0.0.1:3001/mcp"
        raise KitelineError(
            Code.BAD_PARAMS,
            say("The endpoint is no HTTP address."),
            say("Write it like this: {example}", example=example),
        )
    if url.user or url.password:
        raise KitelineError(
            Code.BAD_PARAMS,
            say("The endpoint has a user or a password in it."),
            say("Leave that out, and set an Authorization header."),
        )
    return text


def origin(url: str) -> str:
    parsed = URL(url)
    return str(parsed.origin().with_port(None) if parsed.is_default_port() else parsed.origin())


def shown(url: str) -> str:
    """Some services take their key in the query."""
    base, mark, query = url.partition("?")
    return base + mark + re.sub("=[^&]+", f"={HIDDEN}", query)


def keys_in(command: list[str]) -> list[str]:
    """What looks like a key among a command's arguments."""
    found = (first or second for first, second in _KEY_IN_COMMAND.findall(" ".join(command[1:])))
    return [key for key in found if not key.startswith(("-", "/", "${env:"))]


def shown_command(command: list[str]) -> list[str]:
    keys = "|".join(map(re.escape, sorted(keys_in(command), key=len, reverse=True)))
    return command[:1] + [re.sub(keys, HIDDEN, word) if keys else word for word in command[1:]]


def check_header_name(name: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise KitelineError(
            Code.BAD_PARAMS,
            say("That is no name for a header."),
            say("Give the name alone, such as Authorization, with no colon and no value."),
        )
    if _PROTOCOLS_OWN.fullmatch(name.lower()):
        message = say("The header {name} is set by the protocol itself.", name=name)
        raise KitelineError(Code.BAD_PARAMS, message, say("Leave it out."))
    return name


def check_header_value(name: str, value: str) -> str:
    value = value.strip()
    if not value or _CONTROL.search(value) or len(value) > _MAX_VALUE:
        raise KitelineError(
            Code.BAD_PARAMS,
            say("The value for {name} is empty, too long, or more than one line.", name=name),
            say("Give one line of text, of up to 32 KiB."),
        )
    return value
