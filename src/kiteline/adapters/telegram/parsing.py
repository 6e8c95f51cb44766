"""Telegram's updates as the hub's messages. No I/O."""

import re
from collections.abc import Sequence

from telegram import CallbackQuery, Chat, Message, MessageEntity, Update, User

from kiteline.channels.interface import Attachment, Incoming

UPDATES = (Update.MESSAGE, Update.CHANNEL_POST, Update.CALLBACK_QUERY)


def incoming(update: Update, bot: User) -> Incoming | None:
    """None for what says nothing, such as someone's joining."""
    if update.callback_query:
        return _press(update.callback_query)
    message = update.message or update.channel_post
    return _said(message, bot) if message else None


def _press(query: CallbackQuery) -> Incoming | None:
    if not (query.message and query.data):
        return None
    return Incoming(
        id=f"press-{query.id}",
        chat=str(query.message.chat.id),
        sender=str(query.from_user.id),
        text=query.data,
        is_group=query.message.chat.type != Chat.PRIVATE,
        mentioned=True,
        chat_name=query.message.chat.effective_name or "",
        sender_name=query.from_user.full_name,
        thread=_topic(query.message) if isinstance(query.message, Message) else None,
        verified=not query.from_user.is_bot,
    )


def _said(message: Message, bot: User) -> Incoming | None:
    text = message.text or message.caption or (message.sticker and message.sticker.emoji) or ""
    files = _files(message)
    # Anonymous admins and channels all have the same few stand-ins as `from_user`.
    sender = message.sender_chat or message.from_user or message.chat
    if not (text or files) or sender.id == bot.id:
        return None
    text = _as_typed(text, message.entities or message.caption_entities)
    name = re.escape(f"@{bot.username}")
    text = re.sub(rf"^{name}\b[,:]?\s*", "", text, flags=re.IGNORECASE)
    return Incoming(
        id=str(message.message_id),
        chat=str(message.chat.id),
        sender=str(sender.id),
        text=re.sub(rf"^(/\w+){name}\b", r"\1", text, flags=re.IGNORECASE),
        is_group=message.chat.type != Chat.PRIVATE,
        mentioned=_names(message, bot) or _replies_to(message, bot),
        chat_name=message.chat.effective_name or "",
        sender_name=(sender.full_name if isinstance(sender, User) else sender.title) or "",
        thread=_topic(message),
        files=files,
        verified=isinstance(sender, User) and not sender.is_bot,
    )


def _topic(message: Message) -> str | None:
    """Outside a forum, a chain of replies has a thread's id too, but nothing can be sent to it."""
    return str(message.message_thread_id) if message.is_topic_message else None


def _names(message: Message, bot: User) -> bool:
    entities = message.parse_entities() | message.parse_caption_entities()
    return any(
        entity.user.id == bot.id
        if entity.user
        else entity.type in (MessageEntity.MENTION, MessageEntity.BOT_COMMAND)
        and text.lower().endswith(f"@{bot.username}".lower())
        for entity, text in entities.items()
    )


def _replies_to(message: Message, bot: User) -> bool:
    """Whatever is said in a topic counts as a reply to the notice that opened it."""
    earlier = message.reply_to_message
    return bool(earlier and not earlier.forum_topic_created and earlier.from_user == bot)


def _as_typed(text: str, entities: Sequence[MessageEntity]) -> str:
    """With the marks of code and the addresses of links, which Telegram takes out of the text."""
    units = text.encode("utf-16-le", "surrogatepass")
    for entity in sorted(entities, key=lambda entity: -entity.offset):
        if entity.type == MessageEntity.CODE:
            before, after = "`", "`"
        elif entity.type == MessageEntity.PRE:
            before, after = f"```{entity.language or ''}\n", "\n```"
        elif entity.type == MessageEntity.TEXT_LINK:
            before, after = "", f" ({entity.url})"
        else:
            continue
        start, end = 2 * entity.offset, 2 * (entity.offset + entity.length)
        marked = before.encode("utf-16-le") + units[start:end] + after.encode("utf-16-le")
        units = units[:start] + marked + units[end:]
    return units.decode("utf-16-le", "replace")


def _files(message: Message) -> list[Attachment]:
    largest = max(message.photo, key=lambda size: size.width * size.height, default=None)
    return [
        Attachment(getattr(file, "file_name", None) or name, file.file_id, file.file_size)
        for file, name in (
            (largest, "photo.jpg"),
            (message.document, "document"),
            (message.audio, "audio"),
            (message.video, "video.mp4"),
            (message.video_note, "video.mp4"),
            (message.voice, "voice.ogg"),
        )
        if file
    ]
