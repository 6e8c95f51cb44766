"""What the hub and a runner write to each other."""

import re
import zlib
from typing import Any

from kiteline.kernel.shapes import Shape
from kiteline.runner.vocabulary import Answers, AnyHappening, Outcome, Reason, Terms
from kiteline.sandbox.plan import Plan

# The files in a runner's folder.
LAUNCH = "launch.json"
INBOUND = "inbound.db"
OUTBOUND = "outbound.db"
DOORBELL = "doorbell.sock"
HEARTBEAT = "heartbeat"
GUARD = "guard"

CHAT_SERVER = "kiteline-chat"  # the hub's own tools, for an agent in a chat


class Dialect(Shape, frozen=True):
    """How one agent's ACP departs from the plain kind."""

    session_meta: dict[str, Any] = {}
    mode: str | None = None  # the session mode in which it asks
    model: str | None = None  # to be chosen through the session's options
    command_in_title: bool = False
    mcp_prefix: str = "mcp__{}__"  # of the name that it gives to an MCP server's tool
    reads_prose: bool = False  # It is known to be a model, so it is told of its terms.
    runs_its_prompt: bool = False  # So a retry repeats the task, and never quotes a check's output.
    forgets_cancelled: bool = False  # A prompt that is cancelled leaves its history.


class Setup(Shape, frozen=True):
    """A runner serves turns for as long as they have the same setup."""

    session: str
    agent: str
    plan: Plan
    dialect: Dialect
    servers: list[str] = []  # the MCP servers that it reaches through the hub
    secrets: list[str] = []  # those for which it has placeholders
    vendor_hosts: list[str] = []  # those that its login needs,
    renewing_host: str | None = None  # and the one whose answers the hub has to share out


def server_arguments(server: str) -> list[str]:
    """Those of the command that is this MCP server in a sandbox."""
    return ["assistant", "mcp"] if server == CHAT_SERVER else ["mcp", "--server", server, "serve"]


def plain_name(server: str) -> str:
    """An MCP server's name for the agent. Models take only ASCII in the names of tools."""
    plain = re.sub(r"[^\w-]+", "-", server, flags=re.ASCII).strip("-")
    return server if plain == server else f"{plain or 'server'}-{zlib.crc32(server.encode()):x}"


class Launch(Shape, frozen=True):
    setup: Setup
    token: str
    resume: str | None  # the agent's own id for the session


class Order(Shape, frozen=True, tag_field="type", tag=str.lower):
    pass


class Prompt(Order, frozen=True):
    turn: int
    text: str
    silence_limit: float
    record: str  # the name under which its changes are kept
    terms: Terms


class Steer(Order, frozen=True):
    turn: int
    id: str
    text: str


class Abort(Order, frozen=True):
    turn: int
    reason: Reason


class Answer(Order, frozen=True):
    id: str
    outcome: Outcome
    answers: Answers | None = None


class Stored(Order, frozen=True):
    """The hub has stored the runner's letters up to here, so they can go."""

    seq: int


class Stop(Order, frozen=True):
    cause: str


class Taken(Shape, frozen=True, tag_field="type", tag="taken"):
    """The acknowledgement: on disk before the runner acts on the orders up to `seq`."""

    seq: int


AnyOrder = Prompt | Steer | Abort | Answer | Stored | Stop
Note = Taken | AnyHappening
