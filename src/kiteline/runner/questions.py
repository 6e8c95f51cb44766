"""An ACP form as questions, and answers as the form's content."""

from contextlib import suppress
from typing import Any

import msgspec

from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.wording import say
from kiteline.runner.acp import Elicitation, Property
from kiteline.runner.vocabulary import Answers, Option, Question

_TYPES = {"integer": int, "number": float}
_YES_OR_NO = [Option("yes", "true"), Option("no", "false")]


def from_form(request: Elicitation) -> list[Question]:
    form = request.requested_schema
    return [
        Question(
            id=name,
            question=field.description or field.title or name,
            type=field.type,
            options=_options(field.items or field),
            multi_select=field.type == "array",
            required=name in (form.required or ()),
            default=field.default,
            minimum=field.minimum if field.type in _TYPES else field.min_length,
            maximum=field.maximum if field.type in _TYPES else field.max_length,
        )
        for name, field in form.properties.items()
    ]


def to_content(questions: list[Question], answers: Answers) -> dict[str, Any]:
    """Raises if the answers do not fit."""
    ids = [question.id for question in questions]
    if unknown := answers.keys() - ids:
        raise _misfit(
            say("There is no question {id!r}.", id=min(unknown)),
            say("There are: {names}.", names=", ".join(ids)),
        )
    content = {}
    for question in questions:
        values = [_value(question, text) for text in answers.get(question.id, ())]
        if len(values) > 1 and not question.multi_select:
            raise _misfit(say("{id!r} takes one answer.", id=question.id), say("Give only one."))
        if values:
            content[question.id] = values if question.multi_select else values[0]
        elif question.default is not None:
            content[question.id] = question.default
        elif question.required:
            raise _misfit(say("{id!r} needs an answer.", id=question.id), say("Give one."))
    return content


def as_answers(content: dict[str, Any]) -> Answers:
    """From JSON of any type."""
    return {
        name: [
            v if isinstance(v, str) else msgspec.json.encode(v).decode()
            for v in (values if isinstance(values, list) else [values])
        ]
        for name, values in content.items()
    }


def as_typed(question: Question, line: str) -> list[str]:
    """A person's answer, in which a number may stand for an option, and commas part several."""
    values = {option.value for option in question.options}
    numbered = {str(n): option.value for n, option in enumerate(question.options, 1)}
    typed = (part.strip() for part in (line.split(",") if question.multi_select else [line]))
    return [part if part in values else numbered.get(part, part) for part in typed if part]


def _options(field: Property) -> list[Option]:
    if field.type == "boolean":
        return _YES_OR_NO
    choices = field.one_of or field.any_of or ()
    titled = [Option(c.title or c.const, c.const, c.description) for c in choices]
    labels = dict(zip(field.enum or (), field.enum_names or (), strict=False))
    return titled or [Option(labels.get(value, value), value) for value in field.enum or ()]


def _value(question: Question, text: str) -> Any:
    if question.options:
        typed = text.strip().casefold()
        matches = [o for o in question.options if o.value == text]
        matches += [
            o for o in question.options if typed in (o.value.casefold(), o.label.casefold())
        ]
        if not matches:
            labels = ", ".join(option.label for option in question.options)
            raise _misfit(
                say("{text!r} is no answer to {id!r}.", text=text, id=question.id),
                say("Choose from: {labels}.", labels=labels),
            )
        return matches[0].value == "true" if question.type == "boolean" else matches[0].value
    with suppress(msgspec.DecodeError):
        is_number = question.type in _TYPES
        value: Any = msgspec.json.decode(text, type=_TYPES[question.type]) if is_number else text
        size, least, most = value if is_number else len(value), question.minimum, question.maximum
        if (least is None or size >= least) and (most is None or size <= most):
            return value
    raise _misfit(
        say("{text!r} is no answer to {id!r}.", text=text, id=question.id),
        say("It takes: {kind}.", kind=kind_of(question)),
    )


def kind_of(question: Question) -> str:
    """What a question with no options takes, in words."""
    kinds = {"integer": say("a whole number"), "number": say("a number")}
    bounds = "…".join("" if b is None else f"{b:g}" for b in (question.minimum, question.maximum))
    if bounds == "…":
        return kinds.get(question.type, say("text"))
    return f"{kinds.get(question.type, say('text of length'))} {bounds}"


def _misfit(message: str, remedy: str) -> KitelineError:
    return KitelineError(Code.BAD_PARAMS, message, remedy)
