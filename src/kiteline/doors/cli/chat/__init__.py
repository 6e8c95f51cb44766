"""The commands for chats, agent groups, channels and schedules, and an agent's own."""

import click

from kiteline.doors.cli.chat import assistant, channels, chats, groups, schedules

FOR_SANDBOXES = ("assistant", "schedules")


def commands() -> list[click.Command]:
    return [module.commands() for module in (chats, groups, channels, schedules, assistant)]
