"""Paths, commands and grants in a line of a brief.

Code spans are taken at their word. Where prose leaves doubt, the reading is the narrower one.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kiteline.tasks import commands
from kiteline.tasks.briefs.outline import Line

_SPAN = re.compile(r"`([^`]+)`")
_CLAUSE_END = re.compile(
    r"[;。]|\. | [\u2013\u2014-] |[,(] ?(?=(?:no|not|never) |不|除)"
    r"|[( ](?=(?:but|except|excluding) )"
)
_NOTHING_ELSE = re.compile(r"(?i)\b(?:and |but )?(?:nothing|nowhere) else\b")
_FORBIDDING = re.compile(
    r"(?i)(?<![\w/.-])(?:no|not|never|nothing|none|except|excluding|without|avoid|forbidden|denied"
    r"|unchanged|untouched|alone|read[- ]only|cannot|\w+n['\u2019]t)(?![\w/-]|\.\w)"
    r"|不|禁止|除|勿|只读"
)
_PATH = re.compile(r"(?!and/or|e\.g|i\.e)!?[\w.*{}\[\]@/\\+,-]+")
_LOOKS_LIKE_A_PATH = re.compile(r"[/*]|\w\.[a-z]\w*\Z|\A\.\w")
_PASSES = re.compile(
    r"(?i) ?(?: (?:must|should|still))?(?: pass(?:es)?| succeeds?| is green| exits? 0|通过)\W*\Z"
)
_PROGRAM = re.compile(
    r"(?:\w+=\S* )*(?:\./\S+|pytest|python[\d.]*|uv|poetry|tox|nox|ruff|mypy|pyright|make|just|npm"
    r"|npx|pnpm|yarn|bun|node|deno|tsc|eslint|cargo|go|mvn|gradle|dotnet|bundle|rake|rspec|ctest"
    r"|cmake|sh|bash|git|grep|test|diff|cmp|cd|true|false)(?: |\Z)"
)
_NOT_TO_RUN = re.compile(r"(?i)(?:not|never|n't) (?:run|use)\b|不要")
_GREP = re.compile(r"(?:git )?grep [^|;&]*\Z")
_FINDS_NOTHING = re.compile(r"nothing|no (?:match|result|output|hit)|empty")
_SENTENCE = re.compile(r" (?:the|that|sure|is|are|should|must) |\w\.\Z")
_NARROWED = r"(?:write|edit|bash|fetch)\([^`]+?\)"
_GRANT = re.compile(rf"(?i){_NARROWED}|read|write|edit|bash|fetch|\*|mcp__[\w*-]+")


class Clause(NamedTuple):
    words: list[str]
    spans: list[str]
    forbids: bool


def in_context(lines: list[Line]) -> Iterator[Line]:
    forbidden = False
    for line in lines:
        if not line.is_code and line.text.rstrip("*_").endswith(":") and "`" not in line.text:
            forbidden = bool(_FORBIDDING.search(_NOTHING_ELSE.sub("", line.text)))
        else:
            yield line._replace(forbidden=forbidden)


def paths_in(line: Line) -> Iterator[str]:
    """What a clause forbids comes with a `!`."""
    for words, spans, forbids in _clauses(line):
        is_list = forbids == line.forbidden and len(line.text.split()) <= line.text.count(",") + 1
        bare = [w for w in words if _LOOKS_LIKE_A_PATH.search(w) or (is_list and w.isascii())]
        for path in spans or filter(_PATH.fullmatch, bare):
            if not path.endswith("()"):
                yield f"!{path}" if forbids else path


def commands_in(line: Line) -> Iterator[str]:
    if line.forbidden or _NOT_TO_RUN.search(line.text.partition("`")[0]):
        return
    if line.is_code:
        yield line.text
    elif spans := [span.removeprefix("$ ") for span in _SPAN.findall(line.text)]:
        rest = _PASSES.sub("", _SPAN.sub("", line.text)).strip(" .:").lower()
        alone = len(spans) == 1 and rest in ("", "run")
        for span in spans:
            if _GREP.match(span) and _FINDS_NOTHING.search(rest):
                yield f"! {span}"
            elif alone or _PROGRAM.match(span):
                yield span
    else:
        command = _PASSES.sub("", line.text.removeprefix("$ "))
        if _PROGRAM.match(command) and not _SENTENCE.search(command):
            yield command


def grants_in(line: Line) -> Iterator[str]:
    if not line.is_code and "`" not in line.text:
        line = line._replace(text=re.sub(rf"(?i)\b{_NARROWED}", r"`\g<0>`", line.text))
    for words, spans, forbids in _clauses(line):
        if forbids:
            continue
        named = [name for word in words for name in re.split("[,/]", word.lower()) if name]
        is_list = all(_GRANT.fullmatch(name) or name in ("and", "allow") for name in named)
        # In a sentence, or beside commands, "bash" is only the way to run those.
        narrowed = any(_PROGRAM.match(span) and span != "bash" for span in spans)
        whole = is_list and not narrowed
        yield from (n for n in named if n in ("write", "edit") or (whole and _GRANT.fullmatch(n)))
        for span in spans:
            listed = re.split(r",(?![^(]*\))", span.removeprefix("--allow ").strip("'\""))
            if all(_GRANT.fullmatch(grant.strip()) for grant in listed):
                yield from (g for g in map(str.strip, listed) if not (narrowed and g == "bash"))
            elif _PROGRAM.match(span) and len(commands.split(span) or ()) == 1:
                yield f"bash({span})"


def _clauses(line: Line) -> Iterator[Clause]:
    if line.is_code:
        yield Clause([], [line.text], line.forbidden)
        return
    spans = iter(_SPAN.findall(line.text))
    marked = _NOTHING_ELSE.sub("", _SPAN.sub(" \0 ", line.text.replace("\0", "")))
    for clause in _CLAUSE_END.split(marked):
        words = [word.rstrip(".,:)").strip("\"'(") for word in clause.replace("\0", "").split()]
        its_spans = [next(spans).strip() for _ in range(clause.count("\0"))]
        yield Clause(
            list(filter(None, words)), its_spans, line.forbidden or bool(_FORBIDDING.search(clause))
        )
