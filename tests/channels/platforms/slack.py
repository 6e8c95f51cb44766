"""Slack's Web API and Socket Mode on loopback, as strict as the real ones.

What is said while nobody is connected reaches the history only. An envelope that is not
acknowledged is sent three times more, though at shorter intervals than Slack's.
"""

import asyncio
import html
import itertools
import json
import re
import time
from dataclasses import dataclass, field
from decimal import Decimal

from aiohttp import WSMsgType, web

from tests.channels.platform import Seen
from tests.channels.platforms.loopback import Loopback, on_loop

BOT_TOKEN, APP_TOKEN = "xoxb-dummy-for-the-fake", "xapp-dummy-for-the-fake"
BOT = {"user": "U0BOT", "bot_id": "B0BOT"}
EMOJI = {"+1": "👍", "-1": "👎", "eyes": "👀", "heart": "❤", "kite": "🪁", "tada": "🎉", "x": "❌"}
EMOJI |= {"white_check_mark": "✅", "fire": "🔥", "rocket": "🚀", "thinking_face": "🤔"}
SCOPES = {
    "chat.postMessage": "chat:write",
    "chat.update": "chat:write",
    "conversations.history": "channels:history groups:history im:history mpim:history",
    "conversations.info": "channels:read groups:read im:read mpim:read",
    "conversations.open": "im:write",
    "conversations.replies": "channels:history groups:history im:history mpim:history",
    "files.completeUploadExternal": "files:write",
    "files.getUploadURLExternal": "files:write",
    "files.info": "files:read",
    "reactions.add": "reactions:write",
    "users.conversations": "channels:read groups:read im:read mpim:read",
    "users.info": "users:read",
}


def start(request, tmp_path_factory):
    return Slack()


class Refusal(Exception):
    def __init__(self, error, wait=None):
        super().__init__(error)
        self.error, self.wait = error, wait


def require(condition, error="invalid_blocks"):
    if not condition:
        raise Refusal(error)


@dataclass
class Chat:
    about: dict
    messages: dict = field(default_factory=dict)
    seen: dict = field(default_factory=dict)
    reactions: dict = field(default_factory=dict)


def read(text, blocks):
    """What a person sees of a message."""
    require(text or blocks, "no_text")
    require(len(text.encode()) <= 4000, "msg_too_long")
    require(len(json.dumps(blocks)) <= 13_000, "msg_blocks_too_long")
    require(len(blocks) <= 50)
    lines, code, labels, notifies = [], [], [], bool(re.search(r"<[@!]", text))
    for block in blocks:
        require(block["type"] in ("rich_text", "actions") and block["elements"])
        require(len(block.get("block_id", "")) <= 255)
        if block["type"] == "actions":
            buttons = block["elements"]
            require(len({button["action_id"] for button in buttons}) == len(buttons) <= 25)
            for button in buttons:
                require(button["type"] == "button" and button["text"]["type"] == "plain_text")
                require(0 < len(button["text"]["text"]) <= 75 and 0 < len(button["value"]) <= 2000)
                labels.append(button["text"]["text"])
            continue
        for section in block["elements"]:
            require(re.fullmatch("rich_text_(section|quote|preformatted)", section["type"]))
            require(section["elements"])
            lines.append("".join(map(shown, section["elements"])))
            notifies |= any(e["type"] not in ("text", "link") for e in section["elements"])
            code += lines[-1:] if section["type"] == "rich_text_preformatted" else []
    text = "\n".join(lines) if blocks else html.unescape(text)
    return {"text": text, "code": code, "buttons": labels, "notifies": notifies}


def shown(element):
    if element["type"] in ("user", "usergroup", "broadcast"):
        return "@someone"
    require(element["type"] in ("text", "link") and element.get("text") != "")
    require(set(element) <= {"type", "text", "url", "style"})
    require(set(element.get("style", {})) <= {"bold", "italic", "strike", "code"})
    if element["type"] == "text":
        return element["text"]
    require(re.fullmatch(r"\w+:\S+", url := element["url"]))
    return url if element.get("text", url) == url else f"{element['text']} ({url})"


def typed(text):
    """A person's text as Slack passes it on."""
    text = re.sub(r"https?://[^\s]*[\w/]", r"<\g<0>>", html.escape(text, quote=False))
    used = {name: emoji for name, emoji in EMOJI.items() if emoji in text}
    for name, emoji in used.items():
        text = text.replace(emoji, f":{name}:")
    emoji = [{"type": "emoji", "name": n, "unicode": f"{ord(e):x}"} for n, e in used.items()]
    section = {"type": "rich_text_section", "elements": emoji}
    return {"text": text, "blocks": [{"type": "rich_text", "elements": [section]}]}


class Slack(Loopback):
    kind = "slack"

    def __init__(self):
        self.people, self.chats, self.files, self.contents = {}, {}, {}, {}
        self.tickets, self.sockets, self.unacknowledged = set(), [], {}
        self.numbers, self.clock = itertools.count(1), 0
        self.scopes = {scope for scopes in SCOPES.values() for scope in scopes.split()}
        self.page_size, self.retry_seconds, self.retries = 100, 3, 0
        self.refusals = {}  # for each method, what its next calls meet: a Refusal, or None
        super().__init__(
            [
                web.route("*", "/api/{method}", self._call),
                web.get("/link", self._socket),
                web.post("/upload/{id}", self._upload),
                web.get("/files/{id}", self._download),
            ]
        )
        self.settings = {
            "SLACK_BOT_TOKEN": BOT_TOKEN,
            "SLACK_APP_TOKEN": APP_TOKEN,
            "SLACK_API_URL": f"{self.url}/api/",
        }
        self.wrong_settings = self.settings | {"SLACK_BOT_TOKEN": "xoxb-not-the-token"}

    # What people do

    def _user(self, person):
        return self.people.setdefault(person, f"U{len(self.people) + 1:08}")

    @on_loop
    def handle(self, person):
        return self._user(person)

    def _direct(self, user):
        about = {"id": f"D{user[1:]}", "is_im": True, "user": user}
        return self.chats.setdefault(about["id"], Chat(about)).about["id"]

    @on_loop
    def new_chat(self, person="first", *, group=False):
        if not group:
            return self._direct(self._user(person))
        chat = f"C{next(self.numbers):08}"
        self.chats[chat] = Chat({"id": chat, "is_channel": True, "name": "a-channel"})
        return chat

    def _tick(self):
        self.clock = max(self.clock + 1, time.time_ns() // 1000)
        return f"{self.clock // 10**6}.{self.clock % 10**6:06}"

    def _add(self, chat, thread, content):
        messages = self.chats[chat].messages
        message = {"type": "message", "ts": self._tick()} | content
        if thread:
            parent = messages[thread]
            parent |= {"thread_ts": thread, "latest_reply": message["ts"]}
            message |= {"thread_ts": thread, "parent_user_id": parent.get("user")}
        messages[message["ts"]] = message
        event = message | {"channel": chat, "event_ts": message["ts"]}
        direct = self.chats[chat].about.get("is_im")
        if not direct and f"<@{BOT['user']}>" in message["text"]:
            self._event(event | {"type": "app_mention"})
        self._event(event | {"channel_type": "im" if direct else "channel"})
        return message

    def _event(self, event):
        self._push("events_api", {"type": "event_callback", "event": event})

    def _push(self, kind, payload, attempt=0):
        if not self.sockets:
            return
        key = f"envelope-{next(self.numbers)}"
        envelope = {"envelope_id": key, "type": kind, "payload": payload, "retry_attempt": attempt}
        self.sockets[-1].put_nowait(json.dumps(envelope))
        self.unacknowledged[key] = self.loop.call_later(
            self.retry_seconds, self._expire, key, kind, payload, attempt
        )

    def _expire(self, key, kind, payload, attempt):
        del self.unacknowledged[key]
        if kind == "events_api" and attempt < 3:
            self.retries += 1
            self._push(kind, payload, attempt + 1)

    def _keep(self, name, size):
        key = f"F{next(self.numbers):08}"
        self.files[key] = {"id": key, "name": name, "size": size}
        self.files[key]["url_private"] = f"{self.url}/files/{key}"
        return self.files[key]

    @on_loop
    def say(self, chat, text, *, person="first", mention=False, thread=None, file=None, **more):
        """`more` is further fields of the message. Returns its id."""
        content = typed(text) | {"user": self._user(person)}
        if mention:
            content["text"] = f"<@{BOT['user']}> {content['text']}"
        if file:
            content |= {"subtype": "file_share", "files": [self._keep(file[0], len(file[1]))]}
            self.contents[content["files"][0]["id"]] = file[1]
        return self._add(chat, thread, content | more)["ts"]

    @on_loop
    def deliver(self, chat, message):
        """In Slack's own markup."""
        self._add(chat, None, message)

    def new_thread(self, chat):
        return self.say(chat, "A thread")

    @on_loop
    def press(self, chat, message_id, label, *, person="first"):
        message = self.chats[chat].messages[message_id]
        buttons = [e for b in message["blocks"] if b["type"] == "actions" for e in b["elements"]]
        [button] = [button for button in buttons if button["text"]["text"] == label]
        who = {"user": {"id": self._user(person)}, "channel": {"id": chat}, "message": message}
        actions = [button | {"action_ts": self._tick()}]
        self._push("interactive", {"type": "block_actions", "actions": actions} | who)

    @on_loop
    def ask_to_reconnect(self):
        for socket in self.sockets:
            socket.put_nowait(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))

    def _seen(self, chat):
        return list(self.chats[chat].seen.values())

    @on_loop
    def reactions(self, chat, message_id):
        return [EMOJI[name] for name in self.chats[chat].reactions.get(message_id, [])]

    @on_loop
    def shut_out(self, chat):
        self.chats[chat].about["is_archived"] = True

    # What the bot does

    async def _socket(self, request):
        if request.query.get("ticket") not in self.tickets or len(self.sockets) >= 10:
            return web.Response(status=401)
        self.tickets.remove(request.query["ticket"])
        socket, frames = web.WebSocketResponse(), asyncio.Queue()
        await socket.prepare(request)

        async def write():
            while True:
                await socket.send_str(await frames.get())

        frames.put_nowait(json.dumps({"type": "hello"}))
        self.sockets.append(frames)
        writing = asyncio.create_task(write())
        try:
            async for frame in socket:
                key = frame.json()["envelope_id"] if frame.type == WSMsgType.TEXT else None
                if timer := self.unacknowledged.pop(key, None):
                    timer.cancel()
        finally:
            self.sockets.remove(frames)
            writing.cancel()
            await asyncio.gather(writing, return_exceptions=True)
        return socket

    async def _upload(self, request):
        file, data = self.files.get(request.match_info["id"]), await request.read()
        if not file or len(data) != file["size"]:
            return web.Response(status=400)
        self.contents[file["id"]] = data
        return web.Response(text=f"OK - {len(data)}")

    async def _download(self, request):
        if request.headers.get("Authorization") != f"Bearer {BOT_TOKEN}":
            return web.Response(text="<html>Sign in</html>", content_type="text/html")
        file = self.files[request.match_info["id"]]
        if "moved_to" in file:
            return web.Response(status=302, headers={"Location": file["moved_to"]})
        return web.Response(body=self.contents[file["id"]])

    async def _call(self, request):
        name, is_json = request.match_info["method"], request.content_type == "application/json"
        form = {**request.query, **await (request.json() if is_json else request.post())}
        token = request.headers.get("Authorization", "").removeprefix("Bearer ").strip()
        wanted = APP_TOKEN if name == "apps.connections.open" else BOT_TOKEN
        method = getattr(self, f"api_{name.replace('.', '_').lower()}", None)
        self.calls.append(name)
        try:
            require(method, "unknown_method")
            require(token in (APP_TOKEN, BOT_TOKEN), "invalid_auth" if token else "not_authed")
            require(token == wanted, "not_allowed_token_type")
            require(self.scopes.issuperset(SCOPES.get(name, "").split()), "missing_scope")
            if self.refusals.get(name) and (refusal := self.refusals[name].pop(0)):
                raise refusal
            body = {"ok": True} | method(form)
        except Refusal as refusal:
            body = {"ok": False, "error": refusal.error}
            if refusal.wait is not None:
                headers = {"Retry-After": str(refusal.wait)}
                return web.json_response(body, status=429, headers=headers)
        return web.json_response(body, headers={"x-oauth-scopes": ",".join(self.scopes)})

    def _chat(self, chat, *, to_write=False):
        require(chat in self.chats, "channel_not_found")
        require(not (to_write and self.chats[chat].about.get("is_archived")), "is_archived")
        return self.chats[chat]

    def _page(self, form, name, items, key):
        require(0 < (limit := int(form.get("limit", 100))) < 1000, "invalid_limit")
        keys = [item[key] for item in items]
        require(not form.get("cursor") or form["cursor"] in keys, "invalid_cursor")
        first = keys.index(form["cursor"]) if form.get("cursor") else 0
        end = first + min(limit, self.page_size)
        following = {"next_cursor": keys[end] if end < len(keys) else ""}
        return {name: items[first:end], "has_more": end < len(keys), "response_metadata": following}

    def _messages(self, form, messages):
        oldest = Decimal(form.get("oldest", 0))
        messages = [m for m in messages if Decimal(m["ts"]) > oldest or m["ts"] == form.get("ts")]
        if form.get("include_all_metadata") not in ("1", "true"):
            messages = [{k: v for k, v in m.items() if k != "metadata"} for m in messages]
        return self._page(form, "messages", messages, "ts")

    def _post(self, chat, thread, content, **more):
        room = self._chat(chat, to_write=True)
        if self.pause is not None:
            wait, self.pause = self.pause, None
            raise Refusal("ratelimited", wait)
        require(not thread or thread in room.messages, "thread_not_found")
        appearance = read(content["text"], content["blocks"])
        ts = self._add(chat, thread, BOT | content)["ts"]
        room.seen[ts] = Seen(ts, thread=thread, **appearance, **more)
        self._announce()
        return {"channel": chat, "ts": ts}

    def api_auth_test(self, form):
        return {"user": "kiteline", "user_id": BOT["user"], "bot_id": BOT["bot_id"]}

    def api_apps_connections_open(self, form):
        self.tickets.add(ticket := str(next(self.numbers)))
        return {"url": f"{self.url.replace('http', 'ws')}/link?ticket={ticket}"}

    def api_users_info(self, form):
        names = [person for person, user in self.people.items() if user == form["user"]]
        require(names, "user_not_found")
        return {"user": {"id": form["user"], "name": names[0], "real_name": names[0]}}

    def api_users_conversations(self, form):
        types = form.get("types", "public_channel").split(",")
        chats = [chat.about for chat in self.chats.values()]
        chats = [c for c in chats if ("im" if c.get("is_im") else "public_channel") in types]
        return self._page(form, "channels", chats, "id")

    def api_conversations_info(self, form):
        return {"channel": self._chat(form["channel"]).about}

    def api_conversations_open(self, form):
        require(form["users"] in self.people.values(), "user_not_found")
        return {"channel": {"id": self._direct(form["users"])}}

    def api_conversations_history(self, form):
        messages = reversed(self._chat(form["channel"]).messages.values())
        return self._messages(form, [m for m in messages if m.get("thread_ts", m["ts"]) == m["ts"]])

    def api_conversations_replies(self, form):
        messages = self._chat(form["channel"]).messages
        require(form["ts"] in messages, "thread_not_found")
        thread = [m for m in messages.values() if m.get("thread_ts", m["ts"]) == form["ts"]]
        return self._messages(form, thread)

    def api_chat_postmessage(self, form):
        content = {"text": form.get("text", ""), "blocks": form.get("blocks", [])}
        if metadata := form.get("metadata"):
            require(re.fullmatch(r"[\w-]+", metadata["event_type"]), "invalid_metadata_schema")
            require(isinstance(metadata["event_payload"], dict), "invalid_metadata_format")
            content["metadata"] = metadata
        return self._post(form["channel"], form.get("thread_ts"), content)

    def api_chat_update(self, form):
        chat, ts = self._chat(form["channel"], to_write=True), form["ts"]
        require(ts in chat.messages, "message_not_found")
        require(ts in chat.seen, "cant_update_message")
        content = {"text": form.get("text", ""), "blocks": form.get("blocks", [])}
        chat.seen[ts] = Seen(ts, thread=chat.seen[ts].thread, **read(**content))
        chat.messages[ts] |= content
        change = {"type": "message", "subtype": "message_changed", "message": chat.messages[ts]}
        self._event(change | {"channel": form["channel"], "ts": self._tick(), "hidden": True})
        self._announce()
        return {"ts": ts}

    def api_reactions_add(self, form):
        chat = self._chat(form["channel"], to_write=True)
        require(form["timestamp"] in chat.messages, "message_not_found")
        require(form["name"] in EMOJI, "invalid_name")
        names = chat.reactions.setdefault(form["timestamp"], [])
        require(form["name"] not in names, "already_reacted")
        names.append(form["name"])
        return {}

    def api_files_info(self, form):
        require(form["file"] in self.files, "file_not_found")
        return {"file": self.files[form["file"]]}

    def api_files_getuploadurlexternal(self, form):
        require(int(form["length"]) > 0, "missing_argument")
        key = self._keep(form["filename"], int(form["length"]))["id"]
        return {"file_id": key, "upload_url": f"{self.url}/upload/{key}"}

    def api_files_completeuploadexternal(self, form):
        [key] = [file["id"] for file in json.loads(form["files"])]
        require(key in self.contents and "shared" not in self.files[key], "file_not_found")
        file, blocks = self.files[key], json.loads(form.get("blocks", "[]"))
        content = {"text": "", "blocks": blocks, "files": [file], "subtype": "file_share"}
        attached = (file["name"], self.contents[key])
        self._post(form["channel_id"], form.get("thread_ts"), content, file=attached)
        file["shared"] = True
        return {"files": [{"id": key}]}
