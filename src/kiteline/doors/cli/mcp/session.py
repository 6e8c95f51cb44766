"""One `mcp` command at work: its server, and the steps of a request on the way to its result."""

import difflib
import os
import shlex
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from kiteline.doors.cli import options, prompts, text, views
from kiteline.doors.cli.actions import Arguments
from kiteline.doors.cli.invocation import Invocation
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.operations import declaration
from kiteline.kernel.roles import Role
from kiteline.kernel.wording import say
from kiteline.mcp.choosing import Selection
from kiteline.mcp.elicitation import Inquiry
from kiteline.mcp.exchanges import Exchanges, Step
from kiteline.mcp.profile import Profile
from kiteline.mcp.protocol import Progress

R = TypeVar("R")


class Session:
    def __init__(self, invocation: Invocation, profile: Profile, arguments: Arguments) -> None:
        self.invocation = invocation
        self.terminal = invocation.terminal
        self.profile = profile
        self.arguments = arguments
        self.as_json = invocation.as_json
        self._unasked: set[str] = set()
        hello = self.terminal.hello
        self.selection = Selection(arguments.get("server"), profile, hello.env, hello.folder)

    @property
    def command(self) -> str:
        """How this server was addressed, for a hint."""
        name = self.selection.name
        return self.profile.command + (f" --server {shlex.quote(name)}" if name else "")

    async def call(self, method: Callable[..., Awaitable[R]], **params: Any) -> R:
        return await self.invocation.call(method, server=self.selection, **params)

    async def request(self, method: Callable[..., Awaitable[Step[R]]], **params: Any) -> R:
        if "sign_in" in declaration(method).params.__struct_fields__:
            params["sign_in"] = self.terminal.interactive or "login" in self.arguments
        answers = options.answers_in(self.arguments.get("answer", ()))
        if "answer" in self.arguments and self.invocation.caller.role is Role.AGENT:
            message = "A server's questions go to whoever supervises the turn."
            raise KitelineError(Code.BAD_PARAMS, message, "Leave out --answer.")
        self._unasked = set(answers)
        result = await self.follow(await self.call(method, **params), answers)
        if self._unasked:
            self.note(
                say("The server did not ask for: {names}.", names=", ".join(sorted(self._unasked)))
            )
        return result

    async def follow(self, step: Step[R], answers: dict[str, list[str]]) -> R:
        left_waiting = False
        try:
            while step.result is None:
                response = await self._attend(step, answers)
                if step.inquiry and not response:
                    left_waiting = True
                    raise self._input_required(step.id, step.inquiry)
                step = await self.invocation.call(Exchanges.proceed, id=step.id, **response)
            return step.result
        finally:
            if step.result is None and not left_waiting:
                with suppress(KitelineError):
                    await self.invocation.call(Exchanges.cancel, id=step.id)

    def show(self, kind: str, result: R, view: Callable[[R], str]) -> None:
        """As JSON, a result of ours begins with the name and version of its form."""
        if self.as_json:
            body = msgspec.json.encode(result)
            name = msgspec.json.encode(self.profile.schema(kind))
            self.terminal.out_bytes(b'{"schema":%s,%s\n' % (name, body[1:]))
        else:
            self.terminal.out(view(result))

    def note(self, line: str | None) -> None:
        if line:
            self.terminal.err(text.inert(line) + "\n")

    def path(self, given: str) -> str:
        hello = self.terminal.hello
        if given == "~" or given.startswith("~/"):
            given = hello.env.get("HOME", "~") + given[1:]
        return os.path.normpath(os.path.join(hello.folder, given))

    async def _attend(self, step: Step[Any], answers: dict[str, list[str]]) -> prompts.Response:
        """The response to its question, if it has one and there is one to be had."""
        if step.progress and "quiet" not in self.arguments:
            self.note(_progress_line(step.progress))
        if step.visit:
            self.note(say("Sign in at this address: {url}", url=step.visit))
            self.terminal.browse(step.visit)
        await self.terminal.flush()
        if not (inquiry := step.inquiry):
            return {}
        own = {q.id: answers[q.id] for q in inquiry.questions if q.id in answers}
        self._unasked -= own.keys()
        open_ids = [q.id for q in inquiry.questions if q.id not in own]
        for name in self._unasked:  # A mistyped answer must not give way to a default.
            if close := difflib.get_close_matches(name, open_ids, 1, 0.8):
                message = say("There is no question {id!r}.", id=name)
                raise KitelineError(
                    Code.BAD_PARAMS, message, say("Did you mean {names}?", names=close[0])
                )
        lacking = [
            q for q in inquiry.questions if q.required and q.default is None and q.id not in own
        ]
        if "answer" in self.arguments and not (lacking or inquiry.url) and (own or not answers):
            return {"decision": "answer", "answers": own}
        if not self.terminal.interactive:
            return {}
        self.terminal.err(self.terminal.paint(_asking(inquiry), bold=True) + "\n")
        if inquiry.questions:
            return await prompts.fill_in(self.terminal, inquiry.questions)
        agreed = await prompts.confirm(self.terminal, say("Go on?"))
        return {"decision": "answer" if agreed else "deny"}

    def _input_required(self, id: str, inquiry: Inquiry) -> KitelineError:
        asked = [question for question in inquiry.questions if question.required]
        flags = [f"--answer {shlex.quote(f'{q.id}=…')}" for q in asked or inquiry.questions[:1]]
        command = " ".join([self.profile.command, "answer", id, *flags])
        return KitelineError(
            Code.INPUT_REQUIRED,
            "\n".join([_asking(inquiry), *(views.question(q).rstrip() for q in inquiry.questions)]),
            say("The call is waiting. Answer with: {command}   (or --decline)", command=command),
            id=id,
            **msgspec.to_builtins(inquiry),
        )


def _asking(inquiry: Inquiry) -> str:
    lines = [say("The server asks: {message}", message=inquiry.message)]
    if inquiry.url:
        lines.append(say("Open this address first: {url}", url=inquiry.url))
    return text.prose("\n".join(lines))


def _progress_line(progress: Progress) -> str:
    count = f"{progress.progress:g}" + (f"/{progress.total:g}" if progress.total else "")
    is_counted = progress.progress or progress.total or not progress.message
    return text.one_line(f"[{count}] " * bool(is_counted) + (progress.message or ""), 200)
