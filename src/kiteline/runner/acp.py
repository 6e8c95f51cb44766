"""The parts of the Agent Client Protocol, version 1, that Kiteline reads.

Nearly every field is optional here, since agents leave out some that the schema requires.
"""

from typing import Any

from msgspec import field

from kiteline.kernel.shapes import Shape
from kiteline.runner.vocabulary import PlanEntry

VERSION = 1


class Block(Shape, frozen=True):
    type: str = "text"
    text: str | None = None

    def as_text(self) -> str:
        return f"[{self.type}]" if self.text is None else self.text


class Chunk(Shape, frozen=True):
    content: Block
    message_id: str | None = None


class PlanUpdate(Shape, frozen=True):
    entries: list[PlanEntry]


class ToolContent(Shape, frozen=True):
    type: str
    content: Block | None = None
    path: str | None = None
    old_text: str | None = None
    new_text: str | None = None


class Location(Shape, frozen=True):
    path: str


class ToolUpdate(Shape, frozen=True):
    tool_call_id: str
    name: str | None = None
    title: str | None = None
    kind: str | None = None
    status: str | None = None
    content: list[ToolContent] | None = None
    locations: list[Location] | None = None
    raw_input: Any = None
    raw_output: Any = None
    meta: Any = field(default=None, name="_meta")


class PermissionOption(Shape, frozen=True):
    option_id: str
    kind: str


class PermissionRequest(Shape, frozen=True):
    tool_call: ToolUpdate
    options: list[PermissionOption]

    def outcome(self, kind: str | None) -> dict[str, object]:
        """The answer that picks the option of this kind. Ids and their order differ by agent."""
        for option in self.options:
            if option.kind == kind:
                return {"outcome": {"outcome": "selected", "optionId": option.option_id}}
        return {"outcome": {"outcome": "cancelled"}}


class Choice(Shape, frozen=True):
    const: str
    title: str | None = None
    description: str | None = None


class Property(Shape, frozen=True):
    type: str = "string"
    title: str | None = None
    description: str | None = None
    default: Any = None
    minimum: float | None = None
    maximum: float | None = None
    min_length: int | None = None
    max_length: int | None = None
    enum: list[str] | None = None
    enum_names: list[str] | None = None
    one_of: list[Choice] | None = None
    any_of: list[Choice] | None = None
    items: "Property | None" = None


class Form(Shape, frozen=True):
    properties: dict[str, Property] = {}
    required: list[str] | None = None


class Elicitation(Shape, frozen=True):
    message: str
    requested_schema: Form
    tool_call_id: str | None = None


class Capabilities(Shape, frozen=True):
    load_session: bool | None = None
    session_capabilities: dict[str, Any] | None = None


class Greeting(Shape, frozen=True):
    protocol_version: int
    agent_capabilities: Capabilities = Capabilities()
    meta: Any = field(default=None, name="_meta")


class ConfigOption(Shape, frozen=True):
    id: str
    category: str | None = None


class OpenedSession(Shape, frozen=True):
    session_id: str | None = None
    config_options: list[ConfigOption] | None = None


class PromptResult(Shape, frozen=True):
    stop_reason: str = "end_turn"
    usage: dict[str, Any] | None = None
