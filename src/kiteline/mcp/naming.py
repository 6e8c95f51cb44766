"""Names for a shell, from names that may be anything. Each gets one, and no two get the same."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterable

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_TYPABLE = re.compile(r"\w[\w.-]*")


def kebab(name: str) -> str:
    return re.sub(r"(?:[^\w.]|_)+", "-", _WORD_START.sub("-", name)).strip("-.").lower()


def loosely(name: str) -> str:
    """What is left if neither case nor punctuation counts."""
    return re.sub(r"[\W_]+", "", name).casefold()


def assign(names: Iterable[str], spare: str, reserved: Collection[str] = ()) -> dict[str, str]:
    """The kebab form, where that is unambiguous. The order of the names makes no difference.

    Of `get_user` and `getUser`, each keeps its own spelling. A reserved name gets `spare` in front.
    """
    wanted = {name: kebab(name) or spare for name in names}
    wanted = {name: f"{spare}-{w}" if w in reserved else w for name, w in wanted.items()}
    claims = Counter(wanted.values())

    def choose(name: str) -> str:
        short = wanted[name]
        if short == name or (claims[short] == 1 and short not in wanted):
            return short
        if _TYPABLE.fullmatch(name) and name not in reserved:
            return name
        return f"{short}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"

    return {name: choose(name) for name in wanted}
