"""A strict Discord on loopback: version 10 of its REST API, its gateway and its file server.

It has one server. It refuses what Discord's documentation says is refused, but limits the rate
only when it is told to.
"""

import asyncio
import functools
import json
import math
import re
import secrets
import threading
import time
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import quote

from aiohttp import WSMsgType, web

from tests.channels.platform import Platform, Seen

TOKEN = "dummy.discord.token"
EPOCH = 1_420_070_400_000
TEXT, DIRECT, THREAD = 0, 1, 11
GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1, 1 << 9, 1 << 12, 1 << 15
PRIVILEGED = 1 << 1 | 1 << 8 | MESSAGE_CONTENT
VIEW, READ_HISTORY = 1 << 10, 1 << 16
INVITED_WITH = 309237746752
LARGEST_UPLOAD = 10 << 20
NONCE_SECONDS = 120
SIGNATURE_SECONDS = 24 * 3600

INSIDE = r"(?:\\.|[^\\])+?"
MARKUP = re.compile(
    "|".join(
        [
            r"\\(?P<escaped>[^0-9A-Za-z\s])",
            r"```(?:[A-Za-z0-9+.-]+\n)?\n*(?P<block>.+?)\n*```",
            r"(?P<ticks>`+)(?P<code>.*?[^`])(?P=ticks)(?!`)",
            r"<(?P<enclosed>[^: >]+:/[^ >]+)>",
            r"""(?P<address>https?://[^\s<]+[^<.,:;"')\]\s])""",
            r"\[(?P<words>[^\]]*)\]\(<?(?P<target>https?://[^\s)>]+)>?\)",
            r"(?P<hidden>\|\|.+?\|\||<(?:@[!&]?|#|t:|a?:\w+:)\d+(?::\w)?>)",
            rf"(?P<mark>\*\*|__|~~)(?P<styled>{INSIDE})(?P=mark)(?![*_])",
            rf"\*(?=\S)(?P<starred>(?:\*\*|\\.|[^\\*])+?)\*(?!\*)|\b_(?P<slanted>{INSIDE})_\b",
            r"^(?:#{1,3} |-# |>>> |> )",
        ]
    ),
    re.DOTALL | re.MULTILINE,
)


def displayed(content):
    """The text that a client shows for this, and its blocks of code."""
    blocks = []

    def show(found):
        if found["block"]:
            blocks.append(found["block"])
        if found["hidden"]:
            return "\ufffd"
        if found["code"]:
            return found["code"].strip()
        if found["target"]:
            return f"{found['words']} {found['target']}"
        if inner := found["styled"] or found["starred"] or found["slanted"]:
            return MARKUP.sub(show, inner)
        return found["escaped"] or found["block"] or found["enclosed"] or found["address"] or ""

    return MARKUP.sub(show, content), blocks


class Refusal(Exception):
    def __init__(self, status, code, message):
        self.status, self.body = status, {"code": code, "message": message}


def require(condition, field_name):
    if not condition:
        raise Refusal(400, 50035, f"Invalid Form Body: {field_name}")


def answer(body, status=200, **headers):
    # The library reads JSON only under exactly this type, and takes no Via for a proxy's ban.
    headers |= {"Content-Type": "application/json", "Via": "1.1 google"}
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


def check_components(rows):
    require(len(rows) <= 5, "components")
    ids = []
    for row in rows:
        require(row["type"] == 1 and 1 <= len(row["components"]) <= 5, "components")
        for button in row["components"]:
            require(button["type"] == 2 and button["style"] in (1, 2, 3, 4), "style")
            require(1 <= len(button.get("label", "")) <= 80, "label")
            require(1 <= len(button.get("custom_id", "")) <= 100, "custom_id")
            ids.append(button["custom_id"])
    require(len(ids) == len(set(ids)), "custom_id")


def notifies(body):
    allowed = body.get("allowed_mentions")
    if allowed is None:
        allowed = {"parse": ["everyone", "users", "roles"], "replied_user": True}
    kinds = {"everyone": "@everyone|@here", "users": r"<@!?\d+>", "roles": r"<@&\d+>"}
    parsed, content = allowed.get("parse", []), body.get("content") or ""
    require(all(kind in kinds and not allowed.get(kind) for kind in parsed), "allowed_mentions")
    return bool(
        any(re.search(kinds[kind], content) for kind in parsed)
        or any(f"{one}>" in content for one in allowed.get("users", []) + allowed.get("roles", []))
        or (allowed.get("replied_user") and body.get("message_reference"))
    )


def buttons_of(message):
    return [button for row in message["components"] for button in row["components"]]


@dataclass
class Channel:
    id: str
    type: int
    parent: str | None = None
    person: dict | None = None
    name: str = "general"
    denied: int = 0
    messages: dict = field(default_factory=dict)


@dataclass
class Session:
    intents: int
    outbox: asyncio.Queue
    events: list = field(default_factory=list)

    def dispatch(self, name, data):
        self.events.append(json.dumps({"op": 0, "t": name, "s": len(self.events) + 1, "d": data}))
        self.outbox.put_nowait(self.events[-1])


def on_its_loop(method):
    @functools.wraps(method)
    def blocking(self, *arguments, **options):
        async def call():
            return method(self, *arguments, **options)

        return self.wait_for(call())

    return blocking


class Discord(Platform):
    kind = "discord"

    def __init__(self):
        self.last_id = 0
        self.server, self.role, self.joined = self.new_id(), self.new_id(), self.timestamp()
        self.bot = self.new_user("kiteline") | {"bot": True}
        self.people, self.channels, self.sessions, self.sockets = {}, {}, {}, {}
        self.nonces, self.files, self.reacted, self.presses = {}, {}, {}, {}
        self.notifying, self.acknowledged, self.typed_in = set(), [], []
        self.answered = Counter()  # by status
        self.token, self.has_content_intent, self.sessions_left = TOKEN, True, 1000
        self.is_down, self.is_server_available, self.pause = False, True, None
        self.seconds_skipped = 0  # Nonces and signatures age by this much more.
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        self.wait_for(self.serve())
        self.settings = {
            "DISCORD_BOT_TOKEN": TOKEN,
            "DISCORD_API_URL": f"http://{self.address}/api/v10",
        }
        self.wrong_settings = self.settings | {"DISCORD_BOT_TOKEN": "dummy.wrong.token"}

    def wait_for(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(30)

    async def serve(self):
        app = web.Application(middlewares=[self.guard], client_max_size=25 << 20)
        messages = "/api/v10/channels/{channel}/messages"
        app.add_routes(
            [
                web.get("/", self.gateway),
                web.get("/attachments/{file}/{name}", self.get_file),
                web.get("/api/v10/users/@me", self.get_bot),
                web.get("/api/v10/oauth2/applications/@me", self.get_application),
                web.get("/api/v10/gateway/bot", self.get_gateway),
                web.post("/api/v10/users/@me/channels", self.open_direct_chat),
                web.post("/api/v10/interactions/{press}/{token}/callback", self.acknowledge),
                web.get("/api/v10/channels/{channel}", self.get_channel),
                web.post("/api/v10/channels/{channel}/typing", self.show_typing),
                web.get(messages, self.get_history),
                web.post(messages, self.create_message),
                web.get(messages + "/{message}", self.get_message),
                web.patch(messages + "/{message}", self.edit_message),
                web.post(messages + "/{message}/threads", self.start_thread),
                web.put(messages + "/{message}/reactions/{emoji}/@me", self.add_reaction),
            ]
        )
        self.runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0).start()
        self.address = f"127.0.0.1:{self.runner.addresses[0][1]}"

    def close(self):
        self.go_down()
        self.wait_for(self.runner.cleanup())
        self.wait_for(self.loop.shutdown_default_executor())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    # What people do and see

    @on_its_loop
    def handle(self, person):
        return self.user(person)["id"]

    @on_its_loop
    def new_chat(self, person="first", *, group=False):
        if not group:
            return self.direct_chat(self.user(person)).id
        return self.add_channel(Channel(self.new_id(), TEXT), "CHANNEL_CREATE").id

    @on_its_loop
    def new_thread(self, chat, *, announced=True):
        thread = Channel(self.new_id(), THREAD, chat)
        return self.add_channel(thread, "THREAD_CREATE" if announced else None).id

    @on_its_loop
    def say(self, chat, text, *, person="first", mention=False, thread=None, file=None, **more):
        """`more` is any other field of Discord's message."""
        if thread and thread not in self.channels:
            self.add_channel(Channel(thread, THREAD, chat), "THREAD_CREATE")
        content = f"<@{self.bot['id']}> {text}" if mention else text
        channel, files = self.channels[thread or chat], [file] if file else []
        return self.post(channel, self.user(person), content, files, **more)["id"]

    @on_its_loop
    def press(self, chat, message_id, label, *, person="first"):
        [message] = [one for one in self.messages_in(chat) if one["id"] == message_id]
        button = next(one for one in buttons_of(message) if one["label"] == label)
        channel, user = self.channels[message["channel_id"]], self.user(person)
        press = {
            "id": self.new_id(),
            "application_id": self.bot["id"],
            "type": 3,
            "version": 1,
            "token": secrets.token_hex(),
            "attachment_size_limit": LARGEST_UPLOAD,
            "channel": self.describe(channel),
            "message": self.present(message),
            "data": {"component_type": 2, "custom_id": button["custom_id"]},
        }
        if channel.type == DIRECT:
            press["user"] = user
        else:
            press |= {"guild_id": self.server, "member": self.member(user)}
        self.presses[press["id"]] = press["token"], time.monotonic() + 3
        self.dispatch("INTERACTION_CREATE", press)
        return press["id"]

    @on_its_loop
    def seen(self, chat):
        return [
            Seen(
                message["id"],
                *displayed(message["content"]),
                thread=message["channel_id"] if message["channel_id"] != chat else None,
                file=next((self.files[file["id"]] for file in message["attachments"]), None),
                buttons=[button["label"] for button in buttons_of(message)],
                notifies=message["id"] in self.notifying,
            )
            for message in self.messages_in(chat)
            if message["author"] == self.bot
        ]

    @on_its_loop
    def reactions(self, chat, message_id):
        return list(self.reacted.get(message_id, []))

    # What goes wrong

    @on_its_loop
    def go_down(self):
        self.is_down = True
        self.sessions.clear()
        for transport in self.sockets.values():
            transport.abort()

    @on_its_loop
    def come_back(self):
        self.is_down = False

    @on_its_loop
    def drop_gateway(self, *, resumable):
        if not resumable:
            self.sessions.clear()
        for transport in self.sockets.values():
            transport.abort()

    @on_its_loop
    def set_server_available(self, is_available):
        self.is_server_available = is_available
        if is_available:
            self.dispatch("GUILD_CREATE", self.describe_server(), GUILDS)
        else:
            self.dispatch("GUILD_DELETE", {"id": self.server, "unavailable": True}, GUILDS)

    @on_its_loop
    def throttle(self, seconds):
        self.pause = seconds

    @on_its_loop
    def shut_out(self, chat):
        self.channels[chat].denied |= VIEW

    @on_its_loop
    def hide_history(self, chat):
        self.channels[chat].denied |= READ_HISTORY

    # Its state

    def new_id(self):
        self.last_id = max(self.last_id + 1, (time.time_ns() // 1_000_000 - EPOCH) << 22)
        return str(self.last_id)

    def timestamp(self):
        return datetime.now(UTC).isoformat()

    def clock(self):
        return time.time() + self.seconds_skipped

    def new_user(self, name):
        return {"id": self.new_id(), "username": name, "discriminator": "0", "avatar": None}

    def user(self, person):
        if person not in self.people:
            self.people[person] = self.new_user(person)
        return self.people[person]

    def member(self, user):
        roles = [self.role] if user == self.bot else []
        return {"user": user, "roles": roles, "flags": 0, "joined_at": self.joined}

    def direct_chat(self, user):
        known = (channel for channel in self.channels.values() if channel.person == user)
        return next(known, None) or self.add_channel(Channel(self.new_id(), DIRECT, person=user))

    def add_channel(self, channel, event=None):
        self.channels[channel.id] = channel
        if event and self.is_server_available:
            self.dispatch(event, self.describe(channel), GUILDS)
        return channel

    def denied(self, channel):
        return self.channels[channel.parent or channel.id].denied

    def messages_in(self, chat):
        places = [one for one in self.channels.values() if chat in (one.id, one.parent)]
        messages = [message for place in places for message in place.messages.values()]
        return sorted(messages, key=lambda message: int(message["id"]))

    def describe(self, channel):
        last = next(reversed(channel.messages), None)
        common = {"id": channel.id, "type": channel.type, "last_message_id": last}
        if channel.type == DIRECT:
            return common | {"recipients": [channel.person]}
        common |= {"guild_id": self.server, "name": channel.name, "parent_id": channel.parent}
        if channel.type == TEXT:
            rule = {"id": self.bot["id"], "type": 1, "allow": "0", "deny": str(channel.denied)}
            return common | {"position": 0, "permission_overwrites": [rule]}
        return common | {
            "owner_id": self.bot["id"],
            "message_count": len(channel.messages),
            "member_count": 1,
            "thread_metadata": {
                "archived": False,
                "auto_archive_duration": 1440,
                "archive_timestamp": self.joined,
            },
        }

    def describe_server(self):
        channels = self.channels.values()
        own_role = {"id": self.role, "name": "kiteline", "permissions": str(INVITED_WITH)}
        return {
            "id": self.server,
            "name": "server",
            "unavailable": False,
            "roles": [
                {"id": self.server, "name": "@everyone", "permissions": "0"},
                own_role | {"managed": True, "tags": {"bot_id": self.bot["id"]}},
            ],
            "members": [self.member(self.bot)],
            "channels": [self.describe(one) for one in channels if one.type == TEXT],
            "threads": [
                self.describe(one)
                for one in channels
                if one.type == THREAD and not self.denied(one) & VIEW
            ],
        }

    def post(self, channel, author, content, files, nonce=None, /, **more):
        named = set(re.findall(r"<@!?(\d+)>", content))
        message = {
            "id": self.new_id(),
            "type": 0,
            "channel_id": channel.id,
            "author": author,
            "content": content,
            "timestamp": self.timestamp(),
            "mentions": [one for one in (self.bot, *self.people.values()) if one["id"] in named],
            "attachments": [self.store(name, data) for name, data in files],
            "components": [],
        } | more
        channel.messages[message["id"]] = message
        live = message | ({"nonce": nonce} if nonce else {})
        if channel.type == DIRECT:
            self.dispatch("MESSAGE_CREATE", self.present(live), DIRECT_MESSAGES)
        elif self.is_server_available and not self.denied(channel) & VIEW:
            for session in self.sessions.values():
                if session.intents & GUILD_MESSAGES:
                    shown = self.present(live, session.intents & MESSAGE_CONTENT)
                    session.dispatch("MESSAGE_CREATE", shown | {"guild_id": self.server})
        return message

    def store(self, name, data):
        self.files[file_id := self.new_id()] = name.replace(" ", "_"), data
        return {"id": file_id, "filename": self.files[file_id][0], "size": len(data)}

    def present(self, message, may_read=True):
        is_exempt = self.channels[message["channel_id"]].type == DIRECT or self.bot in (
            message["author"],
            *message["mentions"],
        )
        if not (is_exempt or (may_read and self.has_content_intent)):
            return message | {"content": "", "attachments": [], "components": []}
        expiry, signed = int(self.clock() + SIGNATURE_SECONDS), []
        for file in message["attachments"]:
            path = f"attachments/{file['id']}/{quote(file['filename'])}"
            url = f"http://{self.address}/{path}?ex={expiry:x}"
            signed.append(file | {"url": url, "proxy_url": url})
        return message | {"attachments": signed}

    def dispatch(self, name, data, intent=0):
        for session in self.sessions.values():
            if session.intents & intent == intent:
                session.dispatch(name, data)

    # The gateway

    async def gateway(self, request):
        require((request.query["v"], request.query["encoding"]) == ("10", "json"), "v")
        socket, outbox = web.WebSocketResponse(max_msg_size=4096), asyncio.Queue()
        await socket.prepare(request)
        self.sockets[socket] = request.transport
        writer = asyncio.create_task(self.write(socket, outbox, request.query.get("compress")))
        outbox.put_nowait(json.dumps({"op": 10, "d": {"heartbeat_interval": 41250}}))
        try:
            async for frame in socket:
                if frame.type is WSMsgType.TEXT and (code := self.obey(frame.json(), outbox)):
                    await socket.close(code=code)
        finally:
            writer.cancel()
            del self.sockets[socket]
        if socket.close_code in (1000, 1001):
            self.sessions = {k: one for k, one in self.sessions.items() if one.outbox is not outbox}
        return socket

    async def write(self, socket, outbox, compression):
        stream = zlib.compressobj()
        with suppress(ConnectionError):
            while text := await outbox.get():
                if compression == "zlib-stream":
                    packed = stream.compress(text.encode()) + stream.flush(zlib.Z_SYNC_FLUSH)
                    await socket.send_bytes(packed)
                else:
                    await socket.send_str(text)

    def obey(self, command, outbox):
        """Returns the code with which to close, if any."""
        operation, data = command["op"], command["d"]
        if operation == 1:
            return outbox.put_nowait(json.dumps({"op": 11}))
        if operation not in (2, 6):
            return 4001
        if any(session.outbox is outbox for session in self.sessions.values()):
            return 4005
        if data["token"] != self.token:
            return 4004
        return self.identify(data, outbox) if operation == 2 else self.resume(data, outbox)

    def identify(self, data, outbox):
        if "intents" not in data:
            return 4013
        if data["intents"] & PRIVILEGED & ~(MESSAGE_CONTENT * self.has_content_intent):
            return 4014
        self.sessions_left -= 1
        session = self.sessions[session_id := secrets.token_hex()] = Session(
            data["intents"], outbox
        )
        ready = {
            "v": 10,
            "user": self.bot,
            "guilds": [{"id": self.server, "unavailable": True}],
            "session_id": session_id,
            "resume_gateway_url": f"ws://{self.address}",
            "application": {"id": self.bot["id"], "flags": 0},
        }
        session.dispatch("READY", ready)
        if session.intents & GUILDS and self.is_server_available:
            session.dispatch("GUILD_CREATE", self.describe_server())
        return None

    def resume(self, data, outbox):
        if not (session := self.sessions.get(data["session_id"])):
            return outbox.put_nowait(json.dumps({"op": 9, "d": False}))
        session.outbox = outbox
        for event in session.events[data["seq"] :]:
            outbox.put_nowait(event)
        return session.dispatch("RESUMED", {})

    # The REST API

    @web.middleware
    async def guard(self, request, handler):
        if self.is_down:
            if request.transport:
                request.transport.abort()
            return web.Response(status=503)
        needs_token = request.path.startswith("/api/") and "/interactions/" not in request.path
        try:
            if needs_token and request.headers.get("Authorization") != f"Bot {self.token}":
                raise Refusal(401, 0, "401: Unauthorized")
            response = await handler(request)
        except Refusal as refusal:
            response = answer(refusal.body, refusal.status)
        except ConnectionError:  # Its client was killed.
            return web.Response(status=400)
        self.answered[response.status] += 1
        return response

    def channel_at(self, request):
        if not (channel := self.channels.get(request.match_info["channel"])):
            raise Refusal(404, 10003, "Unknown Channel")
        if channel.type != DIRECT and self.denied(channel) & VIEW:
            raise Refusal(403, 50001, "Missing Access")
        return channel

    def message_at(self, request):
        if not (message := self.channel_at(request).messages.get(request.match_info["message"])):
            raise Refusal(404, 10008, "Unknown Message")
        return message

    async def get_bot(self, request):
        return answer(self.bot)

    async def get_application(self, request):
        return answer(
            {
                "id": self.bot["id"],
                "name": "kiteline",
                "description": "",
                "icon": None,
                "bot_public": False,
                "bot_require_code_grant": False,
                "owner": self.user("first"),
                "verify_key": "",
                "flags": self.has_content_intent << 19,
            }
        )

    async def get_gateway(self, request):
        limit = {"total": 1000, "remaining": self.sessions_left, "reset_after": 3_600_000}
        return answer({"url": f"ws://{self.address}", "shards": 1, "session_start_limit": limit})

    async def get_channel(self, request):
        return answer(self.describe(self.channel_at(request)))

    async def open_direct_chat(self, request):
        wanted = str((await request.json())["recipient_id"])
        for user in self.people.values():
            if user["id"] == wanted:
                return answer(self.describe(self.direct_chat(user)))
        raise Refusal(400, 50033, "Invalid Recipient(s)")

    async def get_history(self, request):
        channel, query = self.channel_at(request), request.query
        limit = int(query.get("limit", 50))
        require(1 <= limit <= 100, "limit")
        require(len({"before", "after", "around"} & set(query)) <= 1, "after")
        after, before = int(query.get("after", 0)), int(query.get("before", 1 << 64))
        found = [one for one in channel.messages.values() if after < int(one["id"]) < before]
        page = found[:limit] if "after" in query else found[-limit:]
        is_hidden = self.denied(channel) & READ_HISTORY
        return answer([] if is_hidden else [self.present(one) for one in reversed(page)])

    async def get_message(self, request):
        if self.denied(self.channel_at(request)) & READ_HISTORY:
            raise Refusal(403, 50001, "Missing Access")
        return answer(self.present(self.message_at(request)))

    async def get_file(self, request):
        if int(request.query.get("ex", "0"), 16) < self.clock():
            return web.Response(status=404)
        return web.Response(body=self.files[request.match_info["file"]][1])

    async def read_form(self, request):
        if request.content_type == "application/json":
            return await request.json(), []
        parts = {
            part.name: (part.filename, await part.read())
            async for part in await request.multipart()
        }
        body = json.loads(parts.pop("payload_json")[1])
        if any(len(data) > LARGEST_UPLOAD for _, data in parts.values()):
            raise Refusal(413, 40005, "Request entity too large")
        return body, [(name, bytes(data)) for name, data in parts.values()]

    def check_message(self, body, has_files):
        content, components = body.get("content") or "", body.get("components") or []
        # The documentation does not say how it counts, so this is the stricter way.
        require(len(content.encode("utf-16-le")) <= 2 * 2000, "content")
        check_components(components)
        if not (content.strip() or components or has_files):
            raise Refusal(400, 50006, "Cannot send an empty message")
        return content.strip(), components

    async def create_message(self, request):
        body, files = await self.read_form(request)
        channel, nonce = self.channel_at(request), body.get("nonce")
        if (pause := self.pause) is not None:
            self.pause = None
            refusal = {"message": "Rate limited.", "retry_after": pause, "global": False}
            return answer(refusal, 429, **{"Retry-After": str(math.ceil(pause))})
        if channel.denied & VIEW:
            raise Refusal(403, 50007, "Cannot send messages to this user")
        content, components = self.check_message(body, files)
        require(not isinstance(nonce, str) or len(nonce) <= 25, "nonce")
        earlier, until = self.nonces.get(nonce, (None, 0))
        if body.get("enforce_nonce") and self.clock() < until:
            return answer(self.present(earlier) | {"nonce": nonce})
        alerts, reply = notifies(body), self.reply_fields(channel, body.get("message_reference"))
        message = self.post(
            channel, self.bot, content, files, nonce, components=components, **reply
        )
        if alerts:
            self.notifying.add(message["id"])
        if nonce:
            self.nonces[nonce] = message, self.clock() + NONCE_SECONDS
        return answer(self.present(message) | {"nonce": nonce})

    def reply_fields(self, channel, reference):
        if not reference:
            return {}
        if self.denied(channel) & READ_HISTORY:
            raise Refusal(403, 160002, "Cannot reply without permission to read message history")
        if str(reference["message_id"]) in channel.messages:
            return {"type": 19, "message_reference": reference}
        require(reference.get("fail_if_not_exists") is False, "message_reference")
        return {}

    async def edit_message(self, request):
        body, message = await request.json(), self.message_at(request)
        if message["author"] != self.bot:
            raise Refusal(403, 50005, "Cannot edit a message authored by another user")
        content, components = self.check_message(message | body, message["attachments"])
        if notifies(body):
            self.notifying.add(message["id"])
        message.update(content=content, components=components)
        return answer(self.present(message))

    async def start_thread(self, request):
        body, message = await request.json(), self.message_at(request)
        if (channel := self.channel_at(request)).type != TEXT:
            raise Refusal(400, 50024, "Cannot execute action on this channel type")
        require(1 <= len(body["name"]) <= 100, "name")
        require(body["auto_archive_duration"] in (60, 1440, 4320, 10080), "auto_archive_duration")
        if message["id"] in self.channels:
            raise Refusal(400, 160004, "A thread has already been created for this message")
        thread = Channel(message["id"], THREAD, channel.id, name=body["name"])
        return answer(self.describe(self.add_channel(thread, "THREAD_CREATE")), 201)

    async def add_reaction(self, request):
        message, emoji = self.message_at(request), request.match_info["emoji"]
        if emoji.isascii():
            raise Refusal(400, 10014, "Unknown Emoji")
        self.reacted.setdefault(message["id"], {})[emoji] = True
        return web.Response(status=204)

    async def show_typing(self, request):
        self.typed_in.append(self.channel_at(request).id)
        return web.Response(status=204)

    async def acknowledge(self, request):
        press, body = request.match_info["press"], await request.json()
        token, deadline = self.presses.get(press, (None, 0))
        if press in self.acknowledged:
            raise Refusal(400, 40060, "Interaction has already been acknowledged")
        if token != request.match_info["token"] or time.monotonic() > deadline:
            raise Refusal(404, 10062, "Unknown interaction")
        require(body["type"] in (4, 5, 6, 7, 9), "type")
        self.acknowledged.append(press)
        if "with_response" not in request.query:
            return web.Response(status=204)
        return answer({"interaction": {"id": press, "type": 3}})


def start(request, tmp_path_factory):
    return Discord()
