"""Patterns for the names of operations and events, in which `*` stands for anything."""

import fnmatch
import functools
import re
from collections.abc import Callable
from typing import Annotated

from msgspec import Meta

Pattern = Annotated[str, Meta(pattern=r"\A[\w.*-]{1,128}\Z")]
Patterns = Annotated[tuple[Pattern, ...], Meta(max_length=100)]


@functools.lru_cache(maxsize=1024)
def matcher(patterns: tuple[str, ...]) -> Callable[[str], object]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)").match
