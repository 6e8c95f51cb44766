"""`kiteline assistant`: an agent's own commands in a chat's sandbox."""

import asyncio

import click
import msgspec

from kiteline.chat.assistant import Assistant
from kiteline.doors.cli import stdio
from kiteline.doors.cli.actions import Arguments, show
from kiteline.doors.cli.building import command, group, plain
from kiteline.doors.cli.invocation import ExitStatus, Invocation
from kiteline.doors.toolboxes import ChatTools


def commands() -> click.Group:
    words = click.Argument(["words"], nargs=-1, metavar="TEXT")
    return group(
        "assistant",
        "For an agent in a chat: write, ask and remember.",
        plain("send", Assistant.send_message, _json, words),
        command("file", Assistant.send_file, _send_file, click.Argument(["path"])),
        plain("edit", Assistant.edit_message, _json, click.Argument(["id"]), words),
        plain("react", Assistant.add_reaction, _json, click.Argument(["emoji"])),
        plain("ask", Assistant.ask_question, _json, click.Argument(["question"])),
        plain("remember", Assistant.remember, _json, words),
        plain("forget", Assistant.forget, _json, click.Argument(["note"], type=int)),
        plain("destinations", Assistant.list_destinations, _json),
        command("mcp", "Offer all of this, and schedules, as MCP tools on stdio.", _serve),
    )


def _json(result: object) -> str:
    return msgspec.json.encode(result).decode() + "\n"


async def _send_file(invocation: Invocation, arguments: Arguments) -> ExitStatus:
    content = await invocation.terminal.read_file(path := arguments.pop("path"))
    show(
        invocation,
        _json,
        await invocation.call(Assistant.send_file, name=path, content=content, **arguments),
    )
    return ExitStatus.DONE


async def _serve(invocation: Invocation, _: Arguments) -> ExitStatus:
    reading = asyncio.Lock()

    async def read(path: str) -> bytes | None:
        """The command reads it, inside the sandbox, so no path or link leads out of that."""
        async with reading:
            return await invocation.terminal.read_file(f"./{path}" if path == "-" else path)

    return await stdio.serve_mcp(invocation.terminal, ChatTools(invocation, read))
