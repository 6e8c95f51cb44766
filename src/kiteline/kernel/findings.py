"""What a doctor reports."""

from collections.abc import Awaitable, Callable
from typing import Literal

from kiteline.kernel.errors import KitelineError
from kiteline.kernel.shapes import Shape

Grade = Literal["ok", "warning", "failed"]


class Finding(Shape, frozen=True):
    name: str
    status: Grade
    detail: str
    remedy: str | None = None


class Diagnosis(Shape, frozen=True):
    ok: bool
    checks: list[Finding]

    @classmethod
    def of(cls, checks: list[Finding]) -> "Diagnosis":
        return cls(all(check.status != "failed" for check in checks), checks)


async def examine(
    name: str, check: Callable[[], Awaitable[str]], grade: Grade = "failed"
) -> Finding:
    try:
        return Finding(name, "ok", await check())
    except KitelineError as error:
        return Finding(name, grade, error.message, error.remedy)
