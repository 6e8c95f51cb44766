"""Markdown as HTML, for platforms that take it. Only adapters import this. No I/O."""

import html
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token


def _image_as_link(self: RendererHTML, tokens: Sequence[Token], index: int, *_: object) -> str:
    """To load an image would tell its host whatever the address spells out."""
    address = html.escape(str(tokens[index].attrs["src"]))
    return f'<a href="{address}">{html.escape(tokens[index].content) or address}</a>'


_MARKDOWN = MarkdownIt("commonmark", {"html": False, "breaks": True})
_MARKDOWN.enable(["table", "strikethrough"]).add_render_rule("image", _image_as_link)


def render(markdown: str) -> str:
    return str(_MARKDOWN.render(markdown))
