"""Markdown as text and entities, in which no character has to be escaped. No I/O."""

import re
from collections.abc import Iterator

from telegram import MessageEntity
from telegram.constants import MessageLimit

from kiteline.channels import markup
from kiteline.channels.splitting import utf16_length

_TYPES = {"bold": "bold", "italic": "italic", "strike": "strikethrough"}
_MENTION = re.compile(r"((?<![A-Za-z0-9])@(?:[A-Za-z0-9_]+|\Z))")  # or one in the next span
_ADDRESS_BYTES = 5000  # Telegram refuses entities that come to about 9,500 bytes in all.


def render(markdown: str) -> tuple[str, list[MessageEntity]]:
    pieces: list[str] = []
    entities: list[MessageEntity] = []
    end = 0

    def write(text: str) -> tuple[int, int]:
        nonlocal end
        pieces.append(text)
        start, end = end, end + utf16_length(text)
        return start, end - start

    for block in markup.parse(markdown):
        if pieces:
            write("\n\n")
        if isinstance(block, markup.Code):
            place = write(block.text.expandtabs(4))  # Telegram would make each tab one space.
            entities.append(MessageEntity("pre", *place, language=block.language or None))
            continue
        start = end
        for span in _with_mentions_as_code(block.spans):
            entities += _entities(span, *write(span.text))
        if block.quoted:
            entities.append(MessageEntity("blockquote", start, end - start))
    return "".join(pieces), sorted(entities, key=lambda entity: (entity.offset, -entity.length))


def fits(markdown: str) -> bool:
    text, entities = render(markdown)
    return (
        utf16_length(text) <= MessageLimit.MAX_TEXT_LENGTH
        and len(entities) <= MessageLimit.MESSAGE_ENTITIES  # Any more are silently ignored.
        and sum(len(entity.url.encode()) for entity in entities if entity.url) <= _ADDRESS_BYTES
    )


def _with_mentions_as_code(spans: list[markup.Span]) -> Iterator[markup.Span]:
    """Telegram alerts whoever an @name belongs to, unless it is in code or a link."""
    for span in spans:
        if span.url or "code" in span.styles:
            yield span
            continue
        for index, text in enumerate(_MENTION.split(span.text)):
            if text:
                yield markup.Span(text, frozenset(["code"]) if index % 2 else span.styles)


def _entities(span: markup.Span, offset: int, length: int) -> Iterator[MessageEntity]:
    if span.url:
        if span.url != span.text or "@" in span.text:  # Telegram links a bare address by itself.
            yield MessageEntity("text_link", offset, length, url=span.url)
    elif "code" in span.styles:
        yield MessageEntity("code", offset, length)
        return  # Code can have no other style.
    for style in sorted(span.styles - {"code"}):
        yield MessageEntity(_TYPES[style], offset, length)
