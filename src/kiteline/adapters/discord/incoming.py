"""Discord's messages and presses as the hub's. No I/O."""

import re
import textwrap

import discord
from msgspec.structs import replace

from kiteline.adapters.discord.buttons import value_of
from kiteline.channels.interface import Attachment, Incoming

_LEADING_MENTION = re.compile(r"\s*<@[!&]?(\d+)>[,:]?\s*")


def is_from_a_person(message: discord.Message) -> bool:
    return (
        not message.author.bot
        and message.webhook_id is None
        and message.type in (discord.MessageType.default, discord.MessageType.reply)
        and bool(message.content or message.attachments or message.message_snapshots)
    )


def from_message(message: discord.Message, bot: int) -> Incoming:
    # Discord offers the bot's own role under the bot's name, and people pick either.
    role = message.guild and message.guild.self_role
    names = {bot, role.id} if role else {bot}
    named = {user.id for user in message.mentions} | set(message.raw_role_mentions)
    answered = message.reference and message.reference.resolved
    if isinstance(answered, discord.Message):
        named.add(answered.author.id)
    text = message.content
    if (leading := _LEADING_MENTION.match(text)) and int(leading[1]) in names:
        text = text[leading.end() :]
    # Quoted, so that a forwarded command is not obeyed.
    forwarded = [textwrap.indent(s.content, "> ") for s in message.message_snapshots]
    return replace(
        _placed(message.id, message.channel, message.author),
        text="\n".join(filter(None, [text, *forwarded])),
        mentioned=bool(names & named),
        opens=str(message.id) if isinstance(message.channel, discord.TextChannel) else None,
        files=[
            Attachment(file.filename, f"{message.channel.id}/{message.id}/{file.id}", file.size)
            for file in attachments_of(message)
        ],
    )


def from_press(press: discord.Interaction) -> Incoming:
    custom_id = str(dict(press.data or {}).get("custom_id", ""))
    placed = _placed(press.id, press.channel, press.user)
    return replace(placed, text=value_of(custom_id), mentioned=True)


def attachments_of(message: discord.Message) -> list[discord.Attachment]:
    forwarded = [file for snapshot in message.message_snapshots for file in snapshot.attachments]
    return message.attachments + forwarded


def chat_of(channel: discord.abc.Snowflake) -> int:
    return channel.parent_id if isinstance(channel, discord.Thread) else channel.id


def _placed(
    event: int, channel: discord.abc.Snowflake | None, sender: discord.User | discord.Member
) -> Incoming:
    assert channel is not None
    thread = channel if isinstance(channel, discord.Thread) else None
    named = thread.parent if thread else channel
    return Incoming(
        id=str(event),
        chat=str(chat_of(channel)),
        sender=str(sender.id),
        text="",
        is_group=getattr(channel, "guild", None) is not None,
        chat_name=f"#{named.name}" if isinstance(named, discord.abc.GuildChannel) else "",
        sender_name=sender.display_name,
        thread=str(thread.id) if thread else None,
    )
