"""CommonMark, rewritten so that Discord shows the same text. No I/O.

Discord underlines `__x__`, hides `||x||`, reads `<@1>` as a person and has no tables. So the text
is parsed, and written again with only the markup that both read alike and all else escaped.
"""

import re
from itertools import zip_longest

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.tree import SyntaxTreeNode

_DEEPEST = 40
_STYLES = {"strong": "**", "em": "*", "s": "~~"}
_SPECIAL = re.compile(r"[\\*_~|`\[<]|:(?=//)")
_OPENS_A_BLOCK = re.compile(r"^( *)(\d+(?=\. )|(?=[#>+-]))", re.MULTILINE)
_ADDRESS = re.compile(r"https?://[^\s<>`]+")
_LANGUAGE = re.compile(r"[A-Za-z0-9+.-]{0,30}")
_ZERO_WIDTH_SPACE = "\u200b"


def _bare_address(state: StateInline, silent: bool) -> bool:
    """Takes an address whole, or `/__init__.py` in it would turn bold."""
    if silent or state.linkLevel or not state.src.startswith("://", state.pos):
        return False
    scheme = "https" if state.pending.endswith("https") else "http"
    start = state.pos - len(scheme)
    found = state.pending.endswith(scheme) and _ADDRESS.match(state.src, start, state.posMax)
    if not found:
        return False
    address = found[0]
    while address[-1] in ".,:;!?\"'*_~]" or (
        address[-1] == ")" and address.count(")") > address.count("(")
    ):
        address = address[:-1]
    if not _ADDRESS.fullmatch(address):
        return False
    state.pending = state.pending.removesuffix(scheme)
    state.push("address", "", 0).content = address
    state.pos = start + len(address)
    return True


_PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": _DEEPEST})
# A link's definition stays as text, since its use may be in another part.
_PARSER.enable(["strikethrough", "table"]).disable("reference")
_PARSER.inline.ruler.after("text", "address", _bare_address)


def render(markdown: str) -> str:
    tokens = _PARSER.parse(markdown)
    inline = [child for token in tokens for child in token.children or []]
    # Past its limit, the parser drops text.
    if all(token.level < _DEEPEST - 1 for token in tokens + inline):
        source = re.split(r"\r\n?|\n", markdown)
        blocks = [_block(node, source, "") for node in SyntaxTreeNode(tokens).children]
        if text := "\n\n".join(blocks).strip():
            return text
    return _escaped(markdown).strip()


def _block(node: SyntaxTreeNode, source: list[str], indent: str) -> str:
    """`indent` is for each line of prose but the first. In code, Discord would show it."""
    match node.type:
        case "paragraph":
            return _inline(node.children[0]).replace("\n", f"\n{indent}")
        case "heading":
            title = _inline(node.children[0]).replace("\n", " ")
            return f"{'#' * min(int(node.tag[1]), 3)} {title}"
        case "fence" | "code_block":
            return _code(node.content.removesuffix("\n"), node.info.strip())
        case "table":
            return _code(_aligned(source[slice(*node.map or (0, 0))]), "")
        case "hr":
            return "─" * 12
        case "blockquote":
            quoted = "\n\n".join(_block(child, source, "") for child in node.children)
            # Discord has one level of quotation.
            return "\n".join(f"> {line.removeprefix('> ')}" for line in quoted.split("\n"))
        case "list_item":
            marker = f"{node.info}. " if node.info else "- "
            deeper = indent + " " * len(marker)
            return marker + f"\n{deeper}".join(_block(c, source, deeper) for c in node.children)
        case _:
            return f"\n{indent}".join(_block(item, source, indent) for item in node.children)


def _code(code: str, info: str) -> str:
    if not _LANGUAGE.fullmatch(info):
        return f"{_escaped(info)}\n{_code(code, '')}"
    # Three backticks end a block wherever they are, and nothing escapes them.
    code = re.sub("``(?=`)", f"``{_ZERO_WIDTH_SPACE}", code)
    return f"```{info}\n{code}\n```" if code.strip() else _escaped(info)


def _aligned(lines: list[str]) -> str:
    """From a table's source, since the parser drops cells that have no heading."""
    rows = [
        [cell.strip() for cell in re.split(r"(?<!\\)\|", line.lstrip("> \t").strip().strip("|"))]
        for line in (lines[0], *lines[2:])
    ]
    widths = [min(max(map(len, column)), 40) for column in zip_longest(*rows, fillvalue="")]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _inline(parent: SyntaxTreeNode, styles: frozenset[str] = frozenset()) -> str:
    return "".join(_span(node, styles) for node in parent.children)


def _span(node: SyntaxTreeNode, styles: frozenset[str]) -> str:
    match node.type:
        case "softbreak" | "hardbreak":
            return "\n"
        case "address":
            return f"<{node.content}>"
        case "code_inline" if "`" in node.content:
            return f"`` {re.sub('`(?=`)', '`' + _ZERO_WIDTH_SPACE, node.content)} ``"
        case "code_inline":
            return f"`{node.content}`"
        case "link" | "image":
            return _link(node, styles)
        case "strong" | "em" | "s":
            mark, inner = _STYLES[node.type], _inline(node, styles | {node.type})
            # Discord ends a style at its next mark, even one inside code or an address.
            clashes = any(
                mark[0] in part.content
                for part in node.walk()
                if part.type in ("code_inline", "address")
            )
            return inner if clashes or node.type in styles else f"{mark}{inner}{mark}"
        case _:
            return _escaped(node.content)


def _link(node: SyntaxTreeNode, styles: frozenset[str]) -> str:
    """With its address in sight, so that the words cannot disguise where it leads."""
    address = str(node.attrs.get("href") or node.attrs.get("src") or "")
    shown = f"<{address}>" if _ADDRESS.fullmatch(address) else _escaped(address)
    if title := node.attrs.get("title"):
        shown += f" {_escaped(str(title))}"
    words = _inline(node, styles)
    if words in ("", _escaped(address)):
        return shown
    return f"{words} ({shown})" if shown else words


def _escaped(text: str) -> str:
    return _OPENS_A_BLOCK.sub(r"\1\2\\", _SPECIAL.sub(r"\\\g<0>", text))
