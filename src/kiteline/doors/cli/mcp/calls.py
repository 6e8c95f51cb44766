"""The commands that get something from a server: tools, resources and prompts."""

import shlex
from typing import Any

import msgspec

from kiteline.doors.cli import options, stdio
from kiteline.doors.cli.invocation import ExitStatus
from kiteline.doors.cli.mcp import views, words
from kiteline.doors.cli.mcp.output import print_result
from kiteline.doors.cli.mcp.session import Session
from kiteline.doors.toolboxes import ManagerTools, ServerTools
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.wording import say
from kiteline.mcp.browsing import Browsing
from kiteline.mcp.calling import Calling
from kiteline.mcp.exchanges import Exchanges
from kiteline.mcp.flags import Parameters


async def run(session: Session) -> ExitStatus:
    if not session.terminal.hello.is_utf8:
        message = say("{path} is not UTF-8.", path=say("The command line"))
        raise KitelineError(Code.BAD_PARAMS, message, say("Check it, and try again."))
    wanted, *rest = session.arguments["tool_words"]
    shown = await session.call(Browsing.show_tool, tool=wanted)
    tool, parameters = shown.tool, Parameters(shown.tool.input_schema)
    own = session.command
    found = words.split(rest, parameters, f"{own} tools show {shlex.quote(tool.command)}")
    session.arguments |= found.options
    if found.options.keys() & {"json", "output"}:
        session.as_json = "json" in found.options or found.options["output"] == "json"
    if "help" in found.options:
        session.show("tool", shown, lambda _: views.tool(shown, own))
        return ExitStatus.DONE
    arguments = await _raw(session, words.alias_hint("raw", parameters))
    arguments |= {name: parameters.value(name, texts) for name, texts in found.texts.items()}
    result = await session.request(Calling.call, tool=tool.name, arguments=arguments)
    return await print_result(session, result)


async def answer(session: Session) -> ExitStatus:
    decision = "deny" if "decline" in session.arguments else "answer"
    answers = options.answers_in(session.arguments.pop("answer", ()))
    step = await session.invocation.call(
        Exchanges.proceed, id=session.arguments["id"], decision=decision, answers=answers
    )
    result = await session.follow(step, {})
    return await print_result(
        session, result if isinstance(result, dict) else msgspec.to_builtins(result)
    )


async def list_resources(session: Session) -> ExitStatus:
    session.show("resources", await session.request(Calling.list_resources), views.resources)
    return ExitStatus.DONE


async def read_resource(session: Session) -> ExitStatus:
    result = await session.request(Calling.read_resource, uri=session.arguments["uri"])
    return await print_result(session, result)


async def list_prompts(session: Session) -> ExitStatus:
    session.show("prompts", await session.request(Calling.list_prompts), views.prompts)
    return ExitStatus.DONE


async def get_prompt(session: Session) -> ExitStatus:
    arguments = await _raw(session)
    for word in session.arguments.get("values", ()):
        name, equals, value = word.partition("=")
        if not equals:
            message = say("A prompt's arguments are written NAME=VALUE.")
            raise KitelineError(Code.BAD_PARAMS, message, say("Quote a value that has spaces."))
        arguments[name] = value
    name = session.arguments["name"]
    result = await session.request(Calling.get_prompt, name=name, arguments=arguments)
    return await print_result(session, result)


async def serve(session: Session) -> ExitStatus:
    invocation, terminal, selection = session.invocation, session.terminal, session.selection
    if selection.name or session.profile.server:
        definitions = await session.call(Browsing.definitions)
        return await stdio.serve_mcp(terminal, ServerTools(invocation, selection, definitions))
    return await stdio.serve_mcp(terminal, ManagerTools(invocation, selection.cwd, selection.env))


async def _raw(session: Session, hint: str | None = None) -> dict[str, Any]:
    source: str = session.arguments.get("raw", "{}")
    if source in ("-", "@-"):
        source = await session.terminal.read_text("-")
    elif source.startswith("@"):
        source = await session.terminal.read_text(session.path(source[1:]))
    try:
        return msgspec.json.decode(source, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise KitelineError(
            Code.BAD_PARAMS,
            say("--raw is not one JSON object: {error}.", error=error),
            hint or say("Give JSON in single quotes, @FILE, or - for standard input."),
        ) from None
