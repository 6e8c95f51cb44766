"""What a shell may complete after `mcp`: servers, tools, a tool's flags, and their values."""

import click
from click.shell_completion import CompletionItem

from kiteline.doors.cli.actions import Arguments
from kiteline.doors.cli.completion import Source
from kiteline.doors.cli.invocation import Invocation
from kiteline.doors.cli.mcp.session import Session
from kiteline.doors.cli.mcp.words import OWN
from kiteline.mcp.browsing import Browsing
from kiteline.mcp.profile import Profile
from kiteline.mcp.roster import Roster


class ToolCommand(click.Command):
    """After the tool's name, a word that begins with a dash is the tool's to complete."""

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        if ctx.params.get("tool_words"):
            return self.params[0].shell_complete(ctx, incomplete)
        return super().shell_complete(ctx, incomplete)


def server_names(profile: Profile) -> Source:
    async def suggest(invocation: Invocation, typed: Arguments) -> dict[str, str]:
        roll = await Session(invocation, profile, {}).call(Roster.list_servers)
        return {server.name: server.endpoint or server.command or "" for server in roll.servers}

    return suggest


def tool_words(profile: Profile) -> Source:
    async def suggest(invocation: Invocation, typed: Arguments) -> dict[str, str]:
        session, words = Session(invocation, profile, typed), typed.get("tool_words")
        if not words:
            listing = await session.call(Browsing.list_tools)
            return {tool.command: tool.description for tool in listing.tools}
        flags = (await session.call(Browsing.show_tool, tool=words[0])).tool.flags
        last = next((flag for flag in flags if flag.flag == words[-1]), None)
        if last and last.type != "boolean" and not typed["partial"].startswith("--"):
            return {choice: "" for choice in last.choices if isinstance(choice, str)}
        return {flag.flag: flag.description or flag.type for flag in flags} | dict.fromkeys(OWN, "")

    return suggest
