"""E-mail: IMAP to listen, and SMTP to send. The cursor is UIDVALIDITY:UID:TIME."""

import asyncio
import logging
import ssl
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from pathlib import Path

from aiosmtplib import SMTP

from kiteline.adapters.email import headers, proof, reading, writing
from kiteline.adapters.email.inbox import MAX_MAIL, Inbox, Stored
from kiteline.adapters.email.reading import Parent
from kiteline.adapters.email.servers import Login, Server
from kiteline.adapters.email.submission import submitting
from kiteline.channels import splitting
from kiteline.channels.interface import (
    MAX_FILE,
    Adapter,
    Attachment,
    Hub,
    Incoming,
    Never,
    Outgoing,
    SignedOut,
)
from kiteline.kernel.shapes import now

log = logging.getLogger(__name__)

_BATCH = 50
_REMEMBERED = 4000
# The library overlooks news that comes in one packet with the start of IDLE. That is likely only
# in a burst, so the waits begin short after each mail.
_SHORTEST_WAIT, _LONGEST_WAIT = 0.1, 60.0


class Email(Adapter):
    def __init__(self, settings: Mapping[str, str]) -> None:
        super().__init__(settings)
        self._address = (address := settings["EMAIL_ADDRESS"].strip()).lower()
        self._login = Login(settings["EMAIL_USERNAME"] or address, settings["EMAIL_PASSWORD"])
        self._parents: dict[tuple[str, str], Parent] = {}  # by chat and Message-ID

    async def check(self) -> str:
        if not headers.is_address(self._address):
            raise SignedOut("EMAIL_ADDRESS must be a bare address, such as bot@example.org.")
        if not self._login.password:
            raise SignedOut("EMAIL_PASSWORD is empty.")
        async with self._inbox(), self._smtp():
            return self._address

    async def listen(self, hub: Hub, cursor: str | None) -> None:
        async with self._inbox() as inbox:
            start = (
                map(int, cursor.split(":")) if cursor else (inbox.validity, inbox.last_uid, now())
            )
            validity, last, latest = start
            await hub.receive([], f"{validity}:{last}:{latest}")
            wait = _SHORTEST_WAIT
            while True:
                if (validity, last) == (inbox.validity, inbox.last_uid):
                    await inbox.wait(wait)
                    wait = min(2 * wait, _LONGEST_WAIT)
                else:
                    latest = await self._catch_up(hub, inbox, validity, last, latest)
                    validity, last, wait = inbox.validity, inbox.last_uid, _SHORTEST_WAIT
                await inbox.refresh()

    def split(self, markdown: str) -> list[str]:
        return splitting.split(markdown, lambda text: len(text) <= writing.MAX_TEXT)

    async def send(self, message: Outgoing) -> str:
        recipient = await self.direct_chat(message.chat)
        message_id = self._mint.message_id(
            message.key, recipient, message.maybe_sent_since or now()
        )
        parent = await self._parent(message)
        file = await asyncio.to_thread(Path(message.file.path).read_bytes) if message.file else b""
        data = await asyncio.to_thread(
            writing.compose, message, self._address, message_id, parent, file
        )
        async with self._smtp() as smtp:
            await smtp.sendmail(self._address, [recipient], data)
        return message_id

    async def download(self, file: Attachment, path: Path) -> None:
        validity, uid, number = map(int, file.reference.split(":"))
        async with self._inbox() as inbox:
            stored = await inbox.fetch(uid) if inbox.validity == validity else None
        if not stored:
            raise Never("The mail with that file is no longer in the inbox.")
        if len(stored.data) >= MAX_MAIL:
            raise Never(f"The mail with that file is larger than {MAX_MAIL >> 20} MiB.")
        files = await asyncio.to_thread(lambda: [*reading.attachments(reading.parse(stored.data))])
        if len(content := files[number][1]) > MAX_FILE:
            raise Never(f"The file is larger than {MAX_FILE >> 20} MiB.")
        await asyncio.to_thread(path.write_bytes, content)

    async def direct_chat(self, handle: str) -> str:
        if not (handle.isascii() and headers.is_address(handle.lower())):
            raise Never("That is not an e-mail address.")
        return handle.lower()

    async def _catch_up(self, hub: Hub, inbox: Inbox, validity: int, last: int, latest: int) -> int:
        """Pass on the mails up to `inbox.last_uid`. Returns when the latest of all arrived."""
        if is_renumbered := validity != inbox.validity or last > inbox.last_uid:
            uids = await inbox.arrived_since(latest)  # The hub drops those that it has had.
        else:
            uids = await inbox.search(f"UID {last + 1}:{inbox.last_uid}")
        messages = []
        for uid in uids:
            if uid <= inbox.last_uid and (stored := await inbox.fetch(uid)):
                latest = max(latest, min(stored.arrived, now()))
                if read := await asyncio.to_thread(self._read, stored, f"{inbox.validity}:{uid}"):
                    self._remember(*read)
                    messages.append(read[0])
            if len(messages) == _BATCH:
                cursor = None if is_renumbered else f"{validity}:{uid}:{latest}"
                await hub.receive(messages, cursor)
                messages = []
        await hub.receive(messages, f"{inbox.validity}:{inbox.last_uid}:{latest}")
        return latest

    def _read(self, stored: Stored, place: str) -> tuple[Incoming, Parent] | None:
        try:
            mail, authserv_id = reading.parse(stored.data), self.settings["EMAIL_AUTHSERV_ID"]
            verified = proof.is_proven(mail, authserv_id.strip(), self._mint, now())
            message = reading.incoming(stored.data, mail, place, verified=verified)
            if message and message.sender != self._address:
                return message, reading.as_parent(mail)
        except Exception as error:  # The parser has many, and one mail must not block the rest.
            log.warning("Skipped mail %s, which cannot be read: %s", place, type(error).__name__)
        return None

    def _remember(self, message: Incoming, parent: Parent) -> None:
        self._parents[message.chat, message.id] = parent
        if len(self._parents) > _REMEMBERED:
            del self._parents[next(iter(self._parents))]

    async def _parent(self, message: Outgoing) -> Parent | None:
        """The mail that it answers, or else the person's last in its thread."""
        if not (known := headers.message_ids(f"{message.thread} {message.answers}")):
            return None
        parent = self._parents.get((message.chat, message.answers or ""))
        if not parent:
            async with self._inbox() as inbox:
                uids = await inbox.find(message.chat, known[-1], or_replies=not message.answers)
                if uids and (stored := await inbox.fetch(uids[-1], "HEADER")):
                    parent = reading.as_parent(reading.parse(stored.data))
        parent = parent or Parent("", [])
        root = known[:1] if message.thread else []
        return Parent(parent.subject, [*dict.fromkeys(root + (parent.lineage or known))])

    @cached_property
    def _mint(self) -> proof.Mint:
        return proof.Mint(self._address, self._login.password)

    @cached_property
    def _verifying(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def _server(self, setting: str) -> tuple[Server, Login, ssl.SSLContext | None]:
        server = Server.parse(setting, self.settings[setting])
        return server, self._login, None if server.security == "plain" else self._verifying

    def _inbox(self) -> Inbox:
        return Inbox(*self._server("EMAIL_IMAP"))

    def _smtp(self) -> AbstractAsyncContextManager[SMTP]:
        return submitting(*self._server("EMAIL_SMTP"), self._address.partition("@")[2])
