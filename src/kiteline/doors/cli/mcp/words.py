"""The words after a tool's name: its flags, mixed with the command's own options. No I/O.

Where a tool has a flag of the same name as an option, the tool gets it, and the option can still
go before the tool's name. Only the four reserved ones are always the command's.
"""

import difflib
from collections import deque
from typing import Any, NamedTuple

from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.wording import say
from kiteline.mcp import naming
from kiteline.mcp.flags import RESERVED, Parameters

_SWITCHES = {"--json": "json", "--help": "help", "-h": "help", "--login": "login"}
_SWITCHES |= {"--quiet": "quiet", "-q": "quiet"}
_VALUED = {"--output": "output", "--raw": "raw", "--save": "save", "--answer": "answer"}

OWN = [flag for flag in (*_VALUED, *_SWITCHES) if flag.startswith("--")]


class Words(NamedTuple):
    texts: dict[str, list[str]]  # by property, an entry for each time that its flag was given
    options: dict[str, Any]


def split(words: list[str], parameters: Parameters, show: str) -> Words:
    """`show` is the command that lists the tool's flags."""
    found, rest = Words({}, {}), deque(words)
    see = say("See `{command}`.", command=show)

    def value_of(flag: str, attached: str | None) -> str:
        if attached is None and not rest:
            raise KitelineError(Code.BAD_PARAMS, say("{flag} needs a value.", flag=flag), see)
        return rest.popleft() if attached is None else attached

    while rest:
        flag, equals, value = rest.popleft().partition("=")
        attached = value if equals else None
        negated = parameters.named(flag.replace("--no-", "--", 1))
        if (name := parameters.named(flag)) is not None:
            bare = parameters.is_switch(name) and not equals and (not rest or _is_flag(rest[0]))
            found.texts.setdefault(name, []).append("true" if bare else value_of(flag, attached))
        elif negated is not None and parameters.is_switch(negated) and not equals:
            found.texts.setdefault(negated, []).append("false")
        elif flag in _SWITCHES and attached is None and not _has_value(flag, rest, parameters):
            found.options[_SWITCHES[flag]] = True
        elif flag == "--answer":
            found.options.setdefault("answer", []).append(value_of(flag, attached))
        elif flag in _VALUED:
            found.options[_VALUED[flag]] = value_of(flag, attached)
        else:
            raise _unknown(flag, parameters, see)
    if found.options.get("output", "text") not in ("text", "json"):
        message = say("--output takes text or json.")
        raise KitelineError(Code.BAD_PARAMS, message, alias_hint("output", parameters) or see)
    return found


def alias_hint(reserved: str, parameters: Parameters) -> str | None:
    own = [flag for name, flag in parameters.flags.items() if naming.kebab(name) == reserved]
    if reserved in RESERVED and own:
        return say("The tool's own {name} is {flag}.", name=reserved, flag=own[0])
    return None


def _is_flag(word: str) -> bool:
    return word.startswith("--") or word in _SWITCHES


def _has_value(flag: str, rest: deque[str], parameters: Parameters) -> bool:
    """`--help me` is meant for the tool, if it has such a parameter."""
    return bool(rest and not _is_flag(rest[0]) and alias_hint(flag[2:], parameters))


def _unknown(flag: str, parameters: Parameters, see: str) -> KitelineError:
    if not flag.startswith("-"):
        message = say("A tool takes only flags, and one of these words follows none.")
        return KitelineError(
            Code.BAD_PARAMS, message, say("Quote a value that has spaces.") + f" {see}"
        )
    hint = alias_hint(flag[2:], parameters)
    if flag == "--server":
        hint = say("--server goes before `run`.")
    elif close := difflib.get_close_matches(flag[:100], list(parameters.flags.values()), 3, 0.7):
        hint = hint or say("Did you mean {names}?", names=", ".join(close))
    message = say("This tool has no flag {flag}.", flag=flag[:100])
    return KitelineError(
        Code.BAD_PARAMS, message, f"{hint} {see}" if hint else see, field=flag[:100]
    )
