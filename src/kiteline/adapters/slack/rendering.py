"""Markdown as rich text blocks, whose text Slack takes neither for markup nor mentions. No I/O."""

import html
import json
from typing import Any

from kiteline.channels import markup
from kiteline.channels.interface import Button
from kiteline.kernel.quoting import shortened

Block = dict[str, Any]

_CHARACTERS = 4000  # what Slack advises for one message
_JSON = 10_000  # It refuses blocks at about 13,000, a limit that it does not document.
_PREVIEW = 600  # Escaped, this is within the 4,000 bytes of text that an edit may have.
_LABEL = 75


def content(markdown: str, buttons: list[Button]) -> dict[str, Any]:
    """A message's blocks, and the text that stands for them in a notification."""
    parsed = markup.parse(markdown)
    return {
        "blocks": [_rich_text(parsed), *([_actions(buttons)] if buttons else [])],
        "text": html.escape(_plain(parsed).strip()[:_PREVIEW], quote=False),
    }


def caption(name: str, block_id: str) -> list[Block]:
    return [_rich_text([markup.Prose([markup.Span(name)])]) | {"block_id": block_id}]


def fits(markdown: str) -> bool:
    parsed = markup.parse(markdown)
    return len(_plain(parsed)) <= _CHARACTERS and len(json.dumps(_rich_text(parsed))) <= _JSON


def _plain(blocks: list[markup.Prose | markup.Code]) -> str:
    return "\n".join(
        block.text if isinstance(block, markup.Code) else "".join(s.text for s in block.spans)
        for block in blocks
    )


def _rich_text(blocks: list[markup.Prose | markup.Code]) -> Block:
    return {"type": "rich_text", "elements": [_section(block) for block in blocks]}


def _section(block: markup.Prose | markup.Code) -> Block:
    if isinstance(block, markup.Code):
        return {"type": "rich_text_preformatted", "elements": [_element(markup.Span(block.text))]}
    kind = "rich_text_quote" if block.quoted else "rich_text_section"
    return {"type": kind, "elements": [_element(span) for span in block.spans]}


def _element(span: markup.Span) -> Block:
    element: Block = {"type": "text", "text": span.text}
    if span.url:
        element |= {"type": "link", "url": span.url}
    if span.styles:
        element["style"] = dict.fromkeys(sorted(span.styles), True)
    return element


def _actions(buttons: list[Button]) -> Block:
    return {
        "type": "actions",
        "elements": [
            {
                "type": "button",
                "action_id": f"button-{index}",
                "text": {
                    "type": "plain_text",
                    "text": shortened(button.label, _LABEL),
                    "emoji": False,
                },
                "value": button.value,
            }
            for index, button in enumerate(buttons)
        ],
    }
