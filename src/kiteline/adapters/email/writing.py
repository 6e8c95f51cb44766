"""The mails that the bot sends. No I/O."""

import email.policy
import html
import mimetypes
from collections.abc import Sequence
from email.message import EmailMessage
from email.utils import formatdate

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

from kiteline.adapters.email import headers
from kiteline.adapters.email.reading import REPLY, Parent
from kiteline.channels.interface import Outgoing

MAX_TEXT = 200_000

_MAX_REFERENCES = 20
# To refold a long Message-ID would turn it into encoded words, which no program matches.
_POLICY = email.policy.SMTP.clone(cte_type="7bit", refold_source="none")


def _image_as_link(self: RendererHTML, tokens: Sequence[Token], index: int, *_: object) -> str:
    """To load an image would tell its host whatever the address spells out."""
    address = html.escape(str(tokens[index].attrs["src"]))
    return f'<a href="{address}">{html.escape(tokens[index].content) or address}</a>'


_MARKDOWN = MarkdownIt("commonmark", {"html": False, "breaks": True})
_MARKDOWN.enable(["table", "strikethrough"]).add_render_rule("image", _image_as_link)


def compose(
    message: Outgoing, sender: str, message_id: str, parent: Parent | None, file: bytes = b""
) -> bytes:
    text = message.text.encode(errors="replace").decode()
    file_name = _inert(message.file.name) if message.file else ""
    mail = EmailMessage(_POLICY)
    mail["From"], mail["To"], mail["Date"] = sender, message.chat, formatdate(usegmt=True)
    mail.set_raw("Message-ID", message_id)
    if parent:
        mail["Subject"] = f"Re: {_inert(REPLY.sub('', parent.subject))[:500]}".strip()
        root, *later = parent.lineage
        mail.set_raw("In-Reply-To", parent.lineage[-1])
        mail.set_raw("References", "\n ".join([root, *later[1 - _MAX_REFERENCES :]]))
    else:
        title = _inert(text.strip().partition("\n")[0].strip("#*` ")) or file_name or "Kiteline"
        mail["Subject"] = title if len(title) <= 70 else f"{title[:69]}…"
    mail["Auto-Submitted"] = "auto-replied" if parent else "auto-generated"
    mail["X-Auto-Response-Suppress"] = "OOF, AutoReply"  # Exchange's way to say the same
    mail.set_content(text)
    if text:
        mail.add_alternative(_MARKDOWN.render(text), subtype="html")
    if message.file:
        guess, compression = mimetypes.guess_type(file_name)
        if not guess or compression or guess.startswith("message/"):  # Those may not be base64.
            guess = "application/octet-stream"
        family, _, subtype = guess.partition("/")
        mail.add_attachment(file, maintype=family, subtype=subtype, filename=file_name or "file")
    return mail.as_bytes()


def _inert(text: str) -> str:
    """The library decodes what looks like an encoded word, and that may hold a line break."""
    return headers.one_line(text).replace("=?", "= ?")
