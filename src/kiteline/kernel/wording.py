"""Messages in the caller's language. Each is written in English, and looked up in `zh.toml`."""

import functools
from contextvars import ContextVar
from pathlib import Path
from typing import Literal

Language = Literal["en", "zh"]

language: ContextVar[Language] = ContextVar("language", default="en")


def say(english: str, /, **values: object) -> str:
    template = english if language.get() == "en" else chinese().get(english, english)
    return template.format(**values)


@functools.cache
def chinese() -> dict[str, str]:
    import tomllib

    return tomllib.loads(Path(__file__).with_name("zh.toml").read_text("utf-8"))
