"""Additions to a user's file that can be taken out again. No I/O. None stands for no file."""

import json
import re
import tomllib
from dataclasses import dataclass
from typing import Any, Protocol

_BOM = "\ufeff"


class Patch(Protocol):
    """Both raise ValueError for a file that they cannot make sense of."""

    def apply(self, text: str | None) -> str: ...

    def remove(self, text: str, original: str | None) -> str | None:
        """From a file that the user has edited since."""


@dataclass(frozen=True)
class Whole:
    """A file of our own."""

    content: str

    def apply(self, text: str | None) -> str:
        return self.content

    def remove(self, text: str, original: str | None) -> str | None:
        return text  # The user has made it their own, so it is theirs to come back to.


@dataclass(frozen=True)
class Block:
    """Lines between two marks, at the end of the file."""

    content: str
    comment: str = "<!-- {} -->"

    def apply(self, text: str | None) -> str:
        text = self.remove(text or "", "") or ""
        block = f"{self._mark('begin')}\n{self.content.strip()}\n{self._mark('end')}\n"
        return text + ("\n" + block if text else block).replace("\n", _newline_of(text))

    def remove(self, text: str, original: str | None) -> str | None:
        if text.count(self._mark("begin")) != text.count(self._mark("end")):
            raise ValueError("one of the two marks around Kiteline's part is missing")
        block = rf"(\r?\n)?{re.escape(self._mark('begin'))}.*?{re.escape(self._mark('end'))}"
        rest = re.sub(rf"{block}(\r?\n\Z)?", "", text, flags=re.DOTALL)
        return rest if rest or original is not None else None

    def _mark(self, side: str) -> str:
        return self.comment.format(f"kiteline manager: {side}")


@dataclass(frozen=True)
class TomlBlock(Block):
    comment: str = "# {}"

    def apply(self, text: str | None) -> str:
        return _valid_toml(super().apply(text))


@dataclass(frozen=True)
class TomlSetting:
    """A top-level setting. The user's own value is commented out, to be put back."""

    name: str
    value: str

    def apply(self, text: str | None) -> str:
        text = self.remove(text or "", "") or ""
        bom, body = (_BOM, text[1:]) if text.startswith(_BOM) else ("", text)
        table = re.search(r"(?m)^[ \t]*\[|\Z", body)
        top, rest = body[: table.start()], body[table.start() :]  # type: ignore[union-attr]
        top = re.sub(rf"(?m)^(?=[ \t]*{self.name}[ \t]*=)", "# kiteline manager was: ", top)
        return _valid_toml(f"{bom}{self._line}{_newline_of(text)}{top}{rest}")

    def remove(self, text: str, original: str | None) -> str | None:
        rest = re.sub(rf"{re.escape(self._line)}\r?\n?|# kiteline manager was: ", "", text)
        return rest if rest or original is not None else None

    @property
    def _line(self) -> str:
        return f'{self.name} = "{self.value}"  # kiteline manager'


@dataclass(frozen=True)
class JsonSetting:
    """A value under two keys. A list is added to what is there."""

    section: str
    name: str
    value: str | list[str]

    def apply(self, text: str | None) -> str:
        document, section = self._parse(text)
        if isinstance(self.value, list):
            present = section.setdefault(self.name, [])
            if not isinstance(present, list):
                raise ValueError(f"{self.section}.{self.name} is not a list")
            present += [item for item in self.value if item not in present]
        else:
            section.pop(self.name, None)  # Last, as the last rule that matches wins.
            section[self.name] = self.value
        return _dump(document)

    def remove(self, text: str, original: str | None) -> str | None:
        (document, section), (_, before) = self._parse(text), self._parse(original)
        current = section.get(self.name)
        if isinstance(self.value, list) and isinstance(current, list):
            added = set(self.value).difference(before.get(self.name, ()))
            section[self.name] = [item for item in current if item not in list(added)]
        elif current == self.value:
            section[self.name] = before.get(self.name)
        if not (section.get(self.name) or self.name in before):
            section.pop(self.name, None)
        if not section:
            del document[self.section]
        return _dump(document) if document or original is not None else None

    def _parse(self, text: str | None) -> tuple[dict[str, Any], dict[str, Any]]:
        document = json.loads((text or "").removeprefix(_BOM).strip() or "{}")
        if not (
            isinstance(document, dict) and isinstance(document.setdefault(self.section, {}), dict)
        ):
            raise ValueError(f"{self.section} is not an object")
        return document, document[self.section]


def _dump(document: object) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def _newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _valid_toml(text: str) -> str:
    tomllib.loads(text.removeprefix(_BOM))
    return text
