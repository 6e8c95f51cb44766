"""An operation's parameters as command-line options. Those with a description get one."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import click
import msgspec
import msgspec.inspect as mi

from kiteline.kernel.operations import Handler, declaration
from kiteline.kernel.wording import say
from kiteline.runner.questions import as_answers

_FLAGS = {
    "conversation_key": ("--conversation", "-c"),
    "answers": ("--answer",),
    "checks": ("--check",),
    "hosts": ("--host",),
    "agents": ("--agent",),
    "mounts": ("--mount",),
    "options": ("--option",),
    "untraced": ("--untraced", "--yes"),
}
_METAVARS = {
    "conversation_key": "KEY",
    "allow": "GRANTS",
    "cwd": "PATH",
    "since": "SEQ",
    "scope": "GLOB",
    "checks": "COMMAND",
    "brief": "FILE",
    "retries": "N",
    "budget": "CREDITS",
    "turn": "N",
    "mcp": "SERVER",
    "hosts": "HOST",
    "agents": "AGENT",
    "mounts": "PATH[:rw]",
}
_MILLISECONDS = {"": 1, "ms": 1, "s": 1000, "m": 60_000, "min": 60_000, "h": 3_600_000}


def options_of(method: Handler, *, without: Collection[str] = ()) -> list[click.Parameter]:
    options: list[click.Parameter] = []
    struct = mi.type_info(declaration(method).params)
    assert isinstance(struct, mi.StructType)
    for field in struct.fields:
        kind = field.type.types[0] if isinstance(field.type, mi.UnionType) else field.type
        if isinstance(kind, mi.Metadata) and field.name not in (*without, "env"):
            flags = _FLAGS.get(field.name, (f"--{field.name.replace('_', '-')}",))
            settings = {"metavar": _METAVARS.get(field.name), **_settings(kind.type)}
            if field.required and field.name in ("name", "role"):
                settings["required"] = True
            description = (kind.extra_json_schema or {})["description"]
            options.append(click.Option([field.name, *flags], help=description, **settings))
    return options


def _settings(kind: mi.Type) -> dict[str, Any]:
    match kind:
        case mi.BoolType():
            return {"is_flag": True}
        case mi.IntType():
            return {"type": int}
        case mi.FloatType():
            return {"type": float}
        case mi.LiteralType(values=values):
            return {"type": click.Choice(values, case_sensitive=False)}
        case mi.ListType():
            return {"multiple": True}
        case mi.DictType():
            return {
                "multiple": True,
                "callback": lambda context, option, texts: answers_in(texts),
                "metavar": "ID=ANSWER|JSON",
            }
    return {}


def answers_in(texts: Iterable[str]) -> dict[str, list[str]]:
    answers: dict[str, list[str]] = {}
    for text in texts:
        question, equals, answer = text.partition("=")
        given: dict[str, Any] = {question: answer}
        if not equals or text.lstrip().startswith("{"):
            try:
                given = msgspec.json.decode(text, type=dict[str, Any])
            except msgspec.DecodeError:
                raise click.BadParameter(
                    say("""write ID=ANSWER, or '{{"ID": ["ANSWER"]}}'.""")
                ) from None
        for question, values in as_answers(given).items():
            answers.setdefault(question, []).extend(values)
    return answers


def seconds(text: str) -> float:
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([a-z]*)", text.strip().lower())
    if not found or found[2] not in _MILLISECONDS or not float(found[1]):
        raise click.BadParameter("write milliseconds, or a time such as 30s, 10m or 2h.")
    return float(found[1]) * _MILLISECONDS[found[2]] / 1000
