"""The content of the events that the bot sends. No I/O."""

import json
from typing import Any

from kiteline.channels import hypertext

Content = dict[str, Any]

# An event may have 65,536 bytes. The rest is for a relation, and for the ids, hashes and
# signatures that the server adds.
MAX_CONTENT = 60_000


def text(markdown: str) -> Content:
    markdown = markdown.encode(errors="replace").decode()
    return {
        "msgtype": "m.text",  # An m.notice would not make anyone's phone ring for an approval.
        "body": markdown,
        "format": "org.matrix.custom.html",
        "formatted_body": hypertext.render(markdown).strip(),
        "m.mentions": {},  # Without it, a name or @room in the body alerts people.
    }


def fits(markdown: str) -> bool:
    return (
        len(markdown) <= MAX_CONTENT
        and len(json.dumps(text(markdown), ensure_ascii=False).encode()) <= MAX_CONTENT
    )


def file(name: str, caption: str, url: str, media_type: str, size: int) -> Content:
    family = media_type.partition("/")[0]
    is_shown = family in ("image", "audio", "video") and media_type != "image/svg+xml"
    return (text(caption) if caption else {"body": name, "m.mentions": {}}) | {
        "msgtype": f"m.{family}" if is_shown else "m.file",
        "filename": name,
        "url": url,
        "info": {"mimetype": media_type, "size": size},
    }


def placed(content: Content, thread: str | None, answers: str | None) -> Content:
    if not (thread or answers):
        return content
    relation: Content = {"m.in_reply_to": {"event_id": answers or thread}}
    if thread:
        relation |= {"rel_type": "m.thread", "event_id": thread, "is_falling_back": True}
    return content | {"m.relates_to": relation}


def replacement(event_id: str, markdown: str) -> Content:
    new = text(markdown)
    return {
        "msgtype": "m.text",
        "body": f"* {new['body'][:200]}",  # Short, so that whatever fitted once fits here too.
        "m.mentions": {},
        "m.new_content": new,
        "m.relates_to": {"rel_type": "m.replace", "event_id": event_id},
    }


def reaction(event_id: str, emoji: str) -> Content:
    return {"m.relates_to": {"rel_type": "m.annotation", "event_id": event_id, "key": emoji}}


def notice(words: str) -> Content:
    return {"msgtype": "m.notice", "body": words, "m.mentions": {}}
