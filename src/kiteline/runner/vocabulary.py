"""What happens in a turn, in the same words whichever agent is at work."""

from typing import Any, Literal

from kiteline.kernel.shapes import Shape

Decision = Literal["allow", "deny", "cancel", "answer"]
Outcome = Literal["allow", "deny", "cancel", "answer", "timeout", "cancelled"]
SteerMode = Literal["native", "restarted", "queued", "too_late"]
Answers = dict[str, list[str]]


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
    """A right that an action takes. The target is a command, a URL or a path, if one is known."""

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


class Happening(Shape, frozen=True, tag_field="type"):
    """The data of an event. Its tag is the event's name."""

    turn: int


class Submitted(Happening, frozen=True, tag="submitted"):
    text: str
    by: str


class TurnStart(Happening, frozen=True, tag="turn_start"):
    agent: str


class Session(Happening, frozen=True, tag="session"):
    session_id: str
    fresh: bool


class Notice(Happening, frozen=True, tag="notice"):
    code: Literal["RESUME_FAILED", "HELD", "MODEL_FAILED"]
    message: str


class TextDelta(Happening, frozen=True, tag="text_delta"):
    text: str


class Text(Happening, frozen=True, tag="text"):
    """A whole message, after its fragments."""

    text: str


class ThinkingDelta(Happening, frozen=True, tag="thinking_delta"):
    text: str


class Thinking(Happening, frozen=True, tag="thinking"):
    text: str


class PlanEntry(Shape, frozen=True):
    content: str
    status: str


class Planned(Happening, frozen=True, tag="plan"):
    entries: list[PlanEntry]


class ToolCall(Happening, frozen=True, tag="tool_call"):
    call_id: str
    name: str
    title: str
    arguments: Any


class ToolResult(Happening, frozen=True, tag="tool_result"):
    call_id: str
    ok: bool
    text: str


class Interaction(Happening, frozen=True, tag="interaction"):
    """An approval, which has an action, or a question."""

    id: str
    kind: Literal["approval", "question"]
    reason: str
    tool_name: str | None = None
    call_id: str | None = None
    action: Action | None = None
    questions: list[Question] = []
    auto: bool = False  # The turn's own permissions settled it.


class Resolved(Happening, frozen=True, tag="interaction_resolved"):
    id: str
    outcome: Outcome
    by: str | None = None  # a person
    why: str | None = None  # or a rule
    answers: Answers | None = None


class Steered(Happening, frozen=True, tag="steer"):
    id: str
    text: str
    mode: SteerMode


class Used(Happening, frozen=True, tag="usage"):
    usage: Usage
    source: Literal["gateway", "agent"]


class TurnEnd(Happening, frozen=True, tag="turn_end"):
    reason: Reason


AnyHappening = (
    (Submitted | TurnStart | Session | Notice | TurnEnd)
    | (TextDelta | Text | ThinkingDelta | Thinking | Planned | ToolCall | ToolResult)
    | (Interaction | Resolved | Steered | Used)
)
