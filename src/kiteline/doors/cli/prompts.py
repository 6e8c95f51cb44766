"""Asking the person at the terminal."""

import asyncio
from collections.abc import Awaitable
from typing import Any

import msgspec

from kiteline.doors.cli import text, views
from kiteline.doors.cli.invocation import Invocation
from kiteline.doors.cli.terminal import Terminal
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.roles import Role
from kiteline.kernel.wording import say
from kiteline.runner import questions
from kiteline.runner.vocabulary import Interaction, Question
from kiteline.tasks import grants
from kiteline.tasks.interactions import Interactions

Response = dict[str, Any]

_ALLOW: Response = {"decision": "allow"}
_DENY: Response = {"decision": "deny"}


class Declined(Exception):
    pass


async def put(invocation: Invocation, asked: Interaction, *, unless: Awaitable[object]) -> None:
    """Ask, and give the answer, unless something else happens first."""
    terminal = invocation.terminal
    terminal.err(views.request(asked, terminal.paint))
    asking = asyncio.ensure_future(
        fill_in(terminal, asked.questions)
        if asked.questions
        else _approve(terminal, asked, invocation.caller.has(Role.ADMIN))
    )
    elsewhere = asyncio.ensure_future(unless)
    try:
        await asyncio.wait([asking, elsewhere], return_when=asyncio.FIRST_COMPLETED)
    finally:
        asking.cancel()
        elsewhere.cancel()
    if not asking.done():
        terminal.err("(no longer open)\n")
        await asyncio.wait([asking])
        return
    try:
        await invocation.call(Interactions.respond, interaction_id=asked.id, **asking.result())
    except KitelineError as error:
        if error.code is not Code.NOT_FOUND:
            raise
        terminal.err("(someone else answered first)\n")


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
    hint = (
        say("several, with commas")
        if question.multi_select
        else say("one")
        if question.options
        else questions.kind_of(question)
    )
    if question.default is not None:
        hint += say(
            "; Enter gives {value}",
            value=text.one_line(msgspec.json.encode(question.default).decode()),
        )
    elif not question.required:
        hint += say("; Enter skips")
    while True:
        terminal.err(f"  ({hint}) > ")
        line = await terminal.read_line()
        if not line:
            terminal.err("\n")
            raise Declined
        answer = questions.as_typed(question, line)
        try:
            questions.to_content([question], {question.id: answer})
        except KitelineError as error:
            terminal.err(f"  {text.inert(str(error))}\n")
        else:
            return answer
