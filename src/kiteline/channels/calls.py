"""What the hub and an adapter's module say to each other."""

from typing import Literal

from kiteline.kernel.shapes import Shape


class Enrolment(Shape, frozen=True):
    adapter: str
    settings: dict[str, str]
    cursor: str | None


class Result(Shape, frozen=True):
    """What came of a call. Unless it is `done`, `said` is the reason."""

    outcome: Literal["done", "later", "never", "signed out"]
    said: str = ""
    seconds: float | None = None
    parts: list[str] = []  # Nothing was sent, as the text takes these.
