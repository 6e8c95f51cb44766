"""Buttons as Discord's components, and back. A button holds its value, so it outlives a process."""

import discord

from kiteline.channels.interface import Button
from kiteline.kernel.quoting import shortened

_LONGEST_LABEL = 80


def view_of(buttons: list[Button]) -> discord.ui.View:
    view = discord.ui.View(timeout=None)
    for position, button in enumerate(buttons):
        label = shortened(button.label.strip() or button.value, _LONGEST_LABEL)
        # Discord refuses two buttons with one id.
        view.add_item(discord.ui.Button(label=label, custom_id=f"{position}:{button.value}"))
    view.stop()  # Or the library keeps it for ever, to call it back.
    return view


def value_of(custom_id: str) -> str:
    return custom_id.partition(":")[2]
