"""Asking the person at the terminal."""

from typing import Any

import msgspec

from kiteline.doors.cli import text, views
from kiteline.doors.cli.terminal import Terminal
from kiteline.kernel.errors import KitelineError
from kiteline.kernel.wording import say
from kiteline.runner import questions
from kiteline.runner.vocabulary import Interaction, Question
from kiteline.tasks import grants

Response = dict[str, Any]

_ALLOW: Response = {"decision": "allow"}
_DENY: Response = {"decision": "deny"}


class Declined(Exception):
    pass


async def ask(terminal: Terminal, asked: Interaction, *, as_admin: bool) -> Response:
    """The parameters of the response."""
    terminal.err(views.request(asked, terminal.paint))
    if not asked.questions:
        return await _approve(terminal, asked, as_admin)
    return await fill_in(terminal, asked.questions)


async def fill_in(terminal: Terminal, form: list[Question]) -> Response:
    try:
        while True:
            answers = {q.id: await _answer(terminal, q) for q in form}
            terminal.err(say("[y] send  [e] edit  [n] decline") + " ")
            key = await _key(terminal, "yen")
            if key != "e":
                return {"decision": "answer", "answers": answers} if key == "y" else _DENY
    except Declined:
        return _DENY


async def confirm(terminal: Terminal, question: str) -> bool:
    terminal.err(terminal.paint(f"{question} [y/n] ", bold=True))
    return await _key(terminal, "yn") == "y"


async def _approve(terminal: Terminal, asked: Interaction, as_admin: bool) -> Response:
    always = grants.for_always(asked.action) if asked.action else []
    choices = {"y": _ALLOW, "n": _DENY}
    offer = ""
    if always:
        choices["a"] = _ALLOW | {"always": True}
        what = "this command" if always[0].exact else ", ".join(map(str, always))
        offer = f"  [a] always in this conversation ({text.one_line(what)})"
    if asked.host:
        offer = " for this turn  [a] for this conversation" + "  [f] for good" * as_admin
        choices |= {"f": _ALLOW | {"forever": True}} if as_admin else {}
    terminal.err(terminal.paint(f"[y] allow{offer}  [n] deny ", bold=True))
    return choices[await _key(terminal, "".join(choices))]


async def _key(terminal: Terminal, offered: str) -> str:
    while True:
        key = (await terminal.read_key()).lower()
        if key in ("", "\x04", "\x1b"):  # end of input, or Escape
            key = "n"
        if len(key) == 1 and key in offered:
            terminal.err(f"{key}\n")
            return key


async def _answer(terminal: Terminal, question: Question) -> list[str]:
    terminal.err(views.question(question))
    numbered = {str(n): option.value for n, option in enumerate(question.options, 1)}
    hint = (
        say("several, with commas")
        if question.multi_select
        else say("one")
        if numbered
        else questions.kind_of(question)
    )
    if question.default is not None:
        hint += say(
            "; Enter gives {value}",
            value=text.one_line(msgspec.json.encode(question.default).decode()),
        )
    elif not question.required:
        hint += say("; Enter skips")
    values = {option.value for option in question.options}
    while True:
        terminal.err(f"  ({hint}) > ")
        line = await terminal.read_line()
        if not line:
            terminal.err("\n")
            raise Declined
        typed = [part.strip() for part in (line.split(",") if question.multi_select else [line])]
        answer = [part if part in values else numbered.get(part, part) for part in typed if part]
        try:
            questions.to_content([question], {question.id: answer})
        except KitelineError as error:
            terminal.err(f"  {text.inert(str(error))}\n")
        else:
            return answer
