"""How far the bot has read. No I/O. Discord's ids grow with time, so an id is also a moment."""

import msgspec

from kiteline.kernel.shapes import Shape

_EPOCH = 1_420_070_400_000
_BITS_BELOW_TIME = 22

# Messages in two channels of a server need not arrive in the order of their ids.
_OVERLAP = 10_000 << _BITS_BELOW_TIME


def id_at(unix_ms: int) -> int:
    """Less than the id of anything made at that time or later."""
    return max(((unix_ms - _EPOCH) << _BITS_BELOW_TIME) - 1, 0)


class Cursor(Shape, frozen=True):
    """The newest message in each server and direct chat. Discord lists no bot's direct chats."""

    began: int
    servers: dict[int, int] = {}
    direct_chats: dict[int, int] = {}

    @classmethod
    def decode(cls, text: str) -> "Cursor":
        return msgspec.json.decode(text, type=cls)

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    def start_in_server(self, server: int) -> int:
        return max(self.began, self.servers.get(server, 0) - _OVERLAP)

    def start_in_direct_chat(self, chat: int) -> int:
        return self.direct_chats.get(chat, self.began)

    def advance_in_server(self, server: int, message: int) -> None:
        self.servers[server] = max(message, self.servers.get(server, 0))

    def advance_in_direct_chat(self, chat: int, message: int) -> None:
        self.direct_chats[chat] = max(message, self.direct_chats.get(chat, 0))
