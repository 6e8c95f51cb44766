"""A Bot API server on loopback, as strict as Telegram's. The bot's privacy mode is off.

Where Telegram silently mends a message, as by dropping entities, this refuses it.
"""

import asyncio
import itertools
import json
import re
import struct
import time
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from aiohttp import web

from tests.channels.platform import Seen
from tests.channels.platforms.loopback import Loopback, on_loop

TOKEN = "7000:dummy-token_for-the-fake-bot-api-000"
BOT = {"id": 7000, "is_bot": True, "first_name": "Kiteline", "username": "kiteline_bot"}
STYLES = {"bold", "italic", "underline", "strikethrough", "spoiler"}
REACTIONS = {"👍", "👎", "❤", "🔥", "🎉", "👀", "🤔", "👌", "🙏", "⚡", "✍"}  # some of them
MENTION = r"(?<!\w)@[A-Za-z0-9_]{4,32}\b"


def start(request, tmp_path_factory):
    return Telegram()


class Refusal(Exception):
    def __init__(self, description, code=400, **parameters):
        prefix = {400: "Bad Request: ", 403: "Forbidden: ", 409: "Conflict: "}.get(code, "")
        self.body = {"ok": False, "error_code": code, "description": prefix + description}
        self.body |= {"parameters": parameters} if parameters else {}
        super().__init__(description)


@dataclass
class Chat:
    about: dict
    messages: dict = field(default_factory=dict)
    seen: dict = field(default_factory=dict)
    reactions: dict = field(default_factory=dict)
    closed: bool = False


def units(text):
    return len(text.encode("utf-16-le")) // 2


def read(text, entities):
    """What a person sees of a message: its text, its code, and whether it alerts anyone."""
    if not text.strip():
        raise Refusal("message text is empty")
    if units(text) > 4096:
        raise Refusal("message is too long")
    if len(entities) > 100 or sum(30 + len(e.get("url", "").encode()) for e in entities) > 9500:
        raise Refusal("ENTITIES_TOO_LONG")
    widths = itertools.accumulate((1 + (ord(character) > 0xFFFF) for character in text), initial=0)
    index = {offset: position for position, offset in enumerate(widths)}
    places = []
    for entity in entities:
        start, end = entity["offset"], entity["offset"] + entity["length"]
        if start not in index or end not in index or end <= start:
            raise Refusal("entity is outside the text, or in a middle of a UTF-16 symbol")
        if entity["type"] not in {*STYLES, "code", "pre", "text_link", "blockquote"}:
            raise Refusal("can't parse MessageEntity: Unsupported type specified")
        if entity["type"] == "text_link":
            url = urlsplit(entity["url"])
            if url.scheme != "tg" and "." not in (url.hostname or ""):
                raise Refusal(f"entity URL '{entity['url']}' is invalid: Wrong HTTP URL")
        places.append((index[start], index[end], entity))
    for (start, end, one), (other_start, other_end, other) in itertools.combinations(places, 2):
        if start < other_end and other_start < end:
            kinds = [one["type"], other["type"]]
            nested = (start - other_start) * (end - other_end) <= 0
            styled = STYLES.intersection(kinds) and not {"code", "pre"}.intersection(kinds)
            if not (nested and (styled or kinds.count("blockquote") == 1)):
                raise Refusal(f"entities {kinds} cannot overlap")
    text = re.sub(r"[\x00-\x09\x0b-\x1f]", " ", text)
    inert = [(a, b) for a, b, entity in places if entity["type"] in ("code", "pre", "text_link")]
    notifies = any(entity.get("url", "").startswith("tg:") for entity in entities) or any(
        not any(a < found.end() and found.start() < b for a, b in inert)
        for found in re.finditer(MENTION, text)
    )
    code = [text[a:b] for a, b, entity in places if entity["type"] == "pre"]
    for a, b, entity in sorted(places, key=lambda place: -place[1]):
        if entity.get("url", text[a:b]) != text[a:b]:
            text = f"{text[:b]} ({entity['url']}){text[b:]}"
    return text.strip(), code, notifies


def detected(text):
    """The entities that Telegram finds by itself."""
    return [
        {"type": kind, "offset": units(text[: found.start()]), "length": units(found[0])}
        for kind, pattern in (("bot_command", r"(?<!\S)/\w+(@\w+)?"), ("mention", MENTION))
        for found in re.finditer(pattern, text)
    ]


class Telegram(Loopback):
    kind = "telegram"

    def __init__(self):
        self.people, self.chats, self.files = {}, {}, {}
        self.updates, self.next_update, self.allowed, self.poll = [], 500_000, [], None
        self.unanswered, self.webhook, self.numbers = set(), False, itertools.count(1)
        super().__init__(
            [
                web.post("/bot{token}/{method}", self._call),
                web.get("/file/bot{token}/documents/{id}", self._download),
            ]
        )
        self.settings = {"TELEGRAM_BOT_TOKEN": TOKEN, "TELEGRAM_API_URL": self.url}
        self.wrong_settings = self.settings | {"TELEGRAM_BOT_TOKEN": "7000:not-the-token"}

    # What people do

    def _user(self, person):
        user = {"id": 100_000 + len(self.people), "is_bot": False, "first_name": person}
        return self.people.setdefault(person, user)

    @on_loop
    def handle(self, person):
        return str(self._user(person)["id"])

    @on_loop
    def new_chat(self, person="first", *, group=False):
        about = {"id": self._user(person)["id"], "type": "private", "first_name": person}
        if group:
            about = {"id": -(10**12) - len(self.chats), "type": "supergroup", "title": "A group"}
        self.chats.setdefault(str(about["id"]), Chat(about))
        return str(about["id"])

    def _add(self, chat, sender, thread, content):
        room = self.chats[chat]
        number = len(room.messages) + 1
        message = {"message_id": number, "date": int(time.time()), "chat": room.about}
        message |= {"from": sender} if sender else {}
        if thread:
            opening = room.messages[int(thread)]
            message |= {"message_thread_id": int(thread), "is_topic_message": True}
            message |= {"reply_to_message": opening}
        room.messages[number] = message | content
        return room.messages[number]

    def _update(self, kind, content):
        if not self.allowed or kind in self.allowed:
            self.updates.append({"update_id": self.next_update, kind: content})
            self.next_update += 1
            self._announce()

    def _keep(self, name, data, as_photo):
        self.files[file_id := f"file{next(self.numbers)}"] = data
        file = {"file_id": file_id, "file_unique_id": file_id, "file_size": len(data)}
        if not as_photo:
            return {"document": file | {"file_name": name}}
        small = {"file_id": "thumbnail", "file_unique_id": "thumbnail", "width": 9, "height": 9}
        return {"photo": [small, file | {"width": 800, "height": 800}]}

    @on_loop
    def say(self, chat, text, *, person="first", mention=False, thread=None, file=None, **more):
        """`more` is further fields of the message. Returns its id."""
        text = f"@{BOT['username']} {text}" if mention else text
        content = {"text": text, "entities": detected(text)}
        if file:
            content = {"caption": text, "caption_entities": detected(text)}
            content |= self._keep(*file, as_photo=file[0].endswith(".jpg"))
        message = self._add(chat, self._user(person), thread, content | more)
        self._update("message", message)
        return str(message["message_id"])

    @on_loop
    def deliver(self, kind, content):
        self._update(kind, content)

    @on_loop
    def new_thread(self, chat):
        self.chats[chat].about["is_forum"] = True
        topic = {"forum_topic_created": {"name": "A topic", "icon_color": 7322096}}
        message = self._add(chat, self._user("first"), None, topic)
        message |= {"message_thread_id": message["message_id"], "is_topic_message": True}
        self._update("message", message)
        return str(message["message_id"])

    @on_loop
    def press(self, chat, message_id, label, *, person="first"):
        message = self.chats[chat].messages[int(message_id)]
        rows = message["reply_markup"]["inline_keyboard"]
        [data] = [key["callback_data"] for row in rows for key in row if key["text"] == label]
        self.unanswered.add(query := str(next(self.numbers)))
        press = {"id": query, "from": self._user(person), "chat_instance": chat, "data": data}
        self._update("callback_query", press | {"message": message})

    def _seen(self, chat):
        return list(self.chats[chat].seen.values())

    @on_loop
    def reactions(self, chat, message_id):
        return self.chats[chat].reactions.get(int(message_id), [])

    @on_loop
    def shut_out(self, chat):
        self.chats[chat].closed = True

    # What the bot does

    async def _call(self, request):
        form, name = await request.post(), request.match_info["method"]
        self.calls.append(name)
        try:
            if request.match_info["token"] != TOKEN:
                raise Refusal("Unauthorized", 401)
            if not (method := getattr(self, f"api_{name.lower()}", None)):
                raise Refusal("Not Found", 404)
            result = method(form)
            result = await result if asyncio.iscoroutine(result) else result
        except Refusal as refusal:
            return web.json_response(refusal.body, status=refusal.body["error_code"])
        return web.json_response({"ok": True, "result": result})

    async def _download(self, request):
        data = self.files.get(request.match_info["id"])
        if request.match_info["token"] != TOKEN or data is None:
            return web.json_response(Refusal("Not Found", 404).body, status=404)
        return web.Response(body=data)

    def api_getme(self, form):
        return BOT

    async def api_getupdates(self, form):
        if self.webhook:
            raise Refusal("can't use getUpdates method while webhook is active", 409)
        if "allowed_updates" in form:
            self.allowed = json.loads(form["allowed_updates"])
        if (offset := int(form.get("offset", 0))) < 0:
            self.updates = self.updates[offset:]
        self.poll = form
        self._announce()
        with suppress(TimeoutError):
            async with asyncio.timeout(int(form.get("timeout", 0))):
                while self.poll is form:
                    self.updates = [u for u in self.updates if u["update_id"] >= offset]
                    if self.updates:
                        break
                    await self.changed.wait()
        if self.poll is not form:
            raise Refusal("terminated by other getUpdates request", 409)
        return self.updates[: min(100, int(form.get("limit", 100)))]

    def _chat(self, form):
        if not (chat := self.chats.get(form["chat_id"])):
            if any(str(user["id"]) == form["chat_id"] for user in self.people.values()):
                raise Refusal("bot can't initiate conversation with a user", 403)
            raise Refusal("chat not found")
        if chat.closed:
            private = chat.about["type"] == "private"
            raise Refusal("bot was blocked by the user" if private else "bot was kicked", 403)
        thread = int(form.get("message_thread_id", 0))
        if thread and "forum_topic_created" not in chat.messages.get(thread, {}):
            raise Refusal("message thread not found")
        return chat

    def _post(self, form, content, **shown):
        chat = self._chat(form)
        if self.pause is not None:
            wait, self.pause = self.pause, None
            raise Refusal(f"Too Many Requests: retry after {wait}", 429, retry_after=wait)
        if reply := json.loads(form.get("reply_parameters", "{}")):
            if earlier := chat.messages.get(reply["message_id"]):
                earlier = {k: v for k, v in earlier.items() if k != "reply_to_message"}
                content = content | {"reply_to_message": earlier}
            elif not reply.get("allow_sending_without_reply"):
                raise Refusal("message to be replied not found")
        thread = form.get("message_thread_id")
        message = self._add(form["chat_id"], BOT, thread, content)
        number = message["message_id"]
        chat.seen[number] = Seen(str(number), thread=thread, **shown)
        self._announce()
        return message

    def _written(self, form):
        if "parse_mode" in form:
            raise Refusal("can't parse entities: this server has no parse modes")
        content = {"text": form.get("text", ""), "entities": json.loads(form.get("entities", "[]"))}
        text, code, notifies = read(content["text"], content["entities"])
        keys = []
        if "reply_markup" in form:
            content["reply_markup"] = json.loads(form["reply_markup"])
            keys = [key for row in content["reply_markup"]["inline_keyboard"] for key in row]
        if not all(1 <= len(key["callback_data"].encode()) <= 64 for key in keys):
            raise Refusal("BUTTON_DATA_INVALID")
        labels = [key["text"] for key in keys]
        return content, {"text": text, "code": code, "notifies": notifies, "buttons": labels}

    def api_sendmessage(self, form):
        content, shown = self._written(form)
        return self._post(form, content, **shown)

    def api_editmessagetext(self, form):
        chat, number = self._chat(form), int(form["message_id"])
        content, shown = self._written(form)
        if number not in chat.messages:
            raise Refusal("message to edit not found")
        if number not in chat.seen or chat.seen[number].file:
            raise Refusal("message can't be edited")
        rest = {k: v for k, v in chat.messages[number].items() if k != "reply_markup"}
        if rest | content == chat.messages[number]:
            raise Refusal("message is not modified: specified new message content is the same")
        chat.messages[number] = rest | content
        chat.seen[number] = Seen(str(number), thread=chat.seen[number].thread, **shown)
        self._announce()
        return chat.messages[number]

    def _send_file(self, form, kind):
        with form[kind].file as stream:
            name, data = form[kind].filename, stream.read()
        if not data:
            raise Refusal("file must be non-empty")
        if len(data) > (10 if kind == "photo" else 50) << 20:
            raise Refusal("Request Entity Too Large", 413)
        if kind == "photo" and data.startswith(b"\x89PNG"):
            short, long = sorted(struct.unpack(">II", data[16:24]))
            if short + long > 10_000 or long > 20 * short:
                raise Refusal("PHOTO_INVALID_DIMENSIONS")
        elif kind == "photo" and not data.startswith(b"\xff\xd8"):
            raise Refusal("IMAGE_PROCESS_FAILED")
        content = self._keep(name, data, as_photo=kind == "photo")
        return self._post(form, content, text="", file=(name, data))

    def api_sendphoto(self, form):
        return self._send_file(form, "photo")

    def api_senddocument(self, form):
        return self._send_file(form, "document")

    def api_getfile(self, form):
        if (data := self.files.get(file_id := form["file_id"])) is None:
            raise Refusal("invalid file_id")
        if len(data) > 20 << 20:
            raise Refusal("file is too big")
        file = {"file_id": file_id, "file_unique_id": file_id, "file_size": len(data)}
        return file | {"file_path": f"documents/{file_id}"}

    def api_sendchataction(self, form):
        self._chat(form)
        if form["action"] != "typing":
            raise Refusal("wrong parameter action in request")
        return True

    def api_setmessagereaction(self, form):
        chat, number = self._chat(form), int(form["message_id"])
        emoji = [reaction.get("emoji") for reaction in json.loads(form["reaction"])]
        if number not in chat.messages:
            raise Refusal("message to react not found")
        if len(emoji) > 1 or not REACTIONS.issuperset(emoji):
            raise Refusal("REACTION_INVALID")
        chat.reactions[number] = emoji
        return True

    def api_answercallbackquery(self, form):
        if form["callback_query_id"] not in self.unanswered:
            raise Refusal("query is too old and response timeout expired or query ID is invalid")
        self.unanswered.remove(form["callback_query_id"])
        return True
