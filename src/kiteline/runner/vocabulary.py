"""What happens in a turn, in the same words whichever agent is at work."""

import os
from typing import Any, Literal

from kiteline.changes.summary import Changes, Verdict
from kiteline.kernel.shapes import Shape

Decision = Literal["allow", "deny", "cancel", "answer"]
Outcome = Literal["allow", "deny", "cancel", "answer", "timeout", "cancelled"]
SteerMode = Literal["native", "restarted", "queued", "too_late"]
Reach = Literal["reached", "refused", "failed"]
Answers = dict[str, list[str]]


NoticeCode = Literal["RESUME_FAILED", "HELD", "MODEL_FAILED", "OUTPUT_LIMITED"]


class Reason(Shape, frozen=True):
    """Why a turn ended."""

    kind: Literal["completed", "aborted", "interrupted", "error", "blocked", "max-tokens"]
    message: str | None = None
    stderr: str | None = None


class Usage(Shape, frozen=True, omit_defaults=False):
    """Input counts only the tokens that were neither read from a cache nor written to one."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_read_tokens: int = 0
    cached_write_tokens: int = 0


class Need(Shape, frozen=True):
    """A right that an action takes. The target is a command, URL, path or host, if known."""

    tool: str
    target: str | None = None


class Action(Shape, frozen=True):
    """What an agent asks to do."""

    tool: str
    title: str
    needs: list[Need]
    command: str | None = None
    diff: str | None = None
    arguments: Any = None
    guarded: bool = False  # No grant covers it.


class Option(Shape, frozen=True):
    label: str
    value: str
    description: str | None = None


class Question(Shape, frozen=True):
    id: str
    question: str
    type: str = "string"
    options: list[Option] = []
    multi_select: bool = False
    required: bool = False
    default: Any = None
    minimum: float | None = None  # of a number, or of the length of a text
    maximum: float | None = None


class Terms(Shape, frozen=True):
    """What a turn is held to."""

    scope: list[str] = []
    checks: list[str] = []
    retries: int = 0
    hold: bool = False
    rework: str | None = None  # the record of held changes that it starts from


class Happening(Shape, frozen=True, tag_field="type"):
    """The data of an event. Its tag is the event's name."""

    turn: int


class Stepped(Happening, frozen=True):
    step: int  # A step is what the agent says and calls before it next learns a result.


class Opened(Happening, frozen=True, tag="opened"):
    """A manager has made sure of the conversation."""

    session: str
    cwd: str
    status: str
    fresh: bool


class Status(Happening, frozen=True, tag="status"):
    agent_status: Literal["running", "idle"]


class Submitted(Happening, frozen=True, tag="submitted"):
    text: str
    by: str


class TurnStart(Happening, frozen=True, tag="turn_start"):
    agent: str


class Session(Happening, frozen=True, tag="session"):
    session_id: str
    fresh: bool


class Notice(Happening, frozen=True, tag="notice"):
    code: NoticeCode
    message: str


class TextDelta(Stepped, frozen=True, tag="text_delta"):
    text: str


class Text(Stepped, frozen=True, tag="text"):
    """A whole message, after its fragments."""

    text: str


class ThinkingDelta(Stepped, frozen=True, tag="thinking_delta"):
    text: str


class Thinking(Stepped, frozen=True, tag="thinking"):
    text: str


class PlanEntry(Shape, frozen=True):
    content: str
    status: str


class Planned(Happening, frozen=True, tag="plan"):
    entries: list[PlanEntry]


class ToolCall(Stepped, frozen=True, tag="tool_call"):
    call_id: str
    name: str
    title: str
    arguments: Any


class ToolResult(Stepped, frozen=True, tag="tool_result"):
    call_id: str
    ok: bool
    text: str


class Interaction(Happening, frozen=True, tag="interaction"):
    """An approval, which has an action; a question; or a person's confirmation of a brief."""

    id: str
    kind: Literal["approval", "question", "confirmation"]
    reason: str
    tool_name: str | None = None
    call_id: str | None = None
    action: Action | None = None
    questions: list[Question] = []
    from_hub: bool = False  # It is the hub that waits for the answer, not the runner.
    auto: bool = False  # The turn's own permissions settled it,
    outcome: Outcome | None = None  # like this.

    @property
    def host(self) -> str | None:
        return self.reason if self.tool_name == "net" else None


def new_interaction_id() -> str:
    return f"int-{os.urandom(5).hex()}"


class Resolved(Happening, frozen=True, tag="interaction_resolved"):
    id: str
    outcome: Outcome
    by: str | None = None  # a person
    why: str | None = None  # or a rule
    answers: Answers | None = None
    auto: bool = False

    @property
    def refusal(self) -> str:
        return self.why or (f"denied by {self.by}" if self.by else self.outcome)


class Steered(Happening, frozen=True, tag="steer"):
    id: str
    text: str
    mode: SteerMode


class Used(Happening, frozen=True, tag="usage"):
    usage: Usage
    source: Literal["gateway", "agent"]


class Charged(Happening, frozen=True, tag="charge"):
    """A call to a model that has a price."""

    microcredits: int


class Dialled(Happening, frozen=True, tag="host"):
    """The first time in a turn that a host had this outcome."""

    host: str
    outcome: Reach
    why: str | None = None


class CheckStart(Happening, frozen=True, tag="check_start"):
    command: str


class Checked(Happening, frozen=True, tag="check"):
    attempt: int
    command: str
    status: int
    output: str
    duration_ms: int


class Retry(Happening, frozen=True, tag="retry"):
    attempt: int
    faults: list[str]


class Judged(Happening, frozen=True, tag="verdict"):
    """At the end of a turn, and with no `changes` after an accept, a discard or an undo."""

    verdict: Verdict
    changes: Changes | None = None
    by: str | None = None


class Failed(Happening, frozen=True, tag="error"):
    code: Literal["AGENT_ERROR", "INTERRUPTED"]
    message: str


class Final(Happening, frozen=True, tag="final"):
    """The report is there."""


class TurnEnd(Happening, frozen=True, tag="turn_end"):
    reason: Reason


AnyHappening = (
    (Submitted | TurnStart | Session | Notice | TurnEnd)
    | (TextDelta | Text | ThinkingDelta | Thinking | Planned | ToolCall | ToolResult)
    | (Opened | Status | CheckStart | Checked | Retry | Judged | Failed | Final)
    | (Interaction | Resolved | Steered | Used | Charged | Dialled)
)
