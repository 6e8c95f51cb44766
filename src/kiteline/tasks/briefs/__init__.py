"""Briefs: eight items in Markdown, three of which are enforced."""

from importlib.resources import files

from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.shapes import Shape
from kiteline.tasks.briefs import outline, prose


class Brief(Shape, frozen=True):
    missing: list[str]
    scope: list[str]
    checks: list[str]
    allow: list[str]


def template() -> str:
    return files(__name__).joinpath("template.md").read_text("utf-8")


def read(text: str) -> Brief:
    items = outline.items_of(text)
    scope, checks, allow = (
        list(
            dict.fromkeys(found for line in prose.in_context(items[item]) for found in reader(line))
        )
        for item, reader in (
            ("Scope", prose.paths_in),
            ("Acceptance", prose.commands_in),
            ("Permissions", prose.grants_in),
        )
    )
    if items["Scope"] and not scope:
        raise KitelineError(
            Code.BAD_PARAMS,
            "The brief's Scope names no path, so it cannot be enforced.",
            "Put each path or pattern in backticks, such as `src/**`, or `**` for all.",
        )
    return Brief([item for item, lines in items.items() if not lines], scope, checks, allow)
