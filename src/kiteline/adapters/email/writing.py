"""The mails that the bot sends. No I/O."""

import email.policy
import mimetypes
from email.message import EmailMessage
from email.utils import formatdate

from kiteline.adapters.email import headers
from kiteline.adapters.email.reading import REPLY, Parent
from kiteline.channels import hypertext
from kiteline.channels.interface import Outgoing
from kiteline.kernel.quoting import shortened

MAX_TEXT = 200_000

_MAX_REFERENCES = 20
# To refold a long Message-ID would turn it into encoded words, which no program matches.
_POLICY = email.policy.SMTP.clone(cte_type="7bit", refold_source="none")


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
        mail["Subject"] = shortened(title, 70)
    mail["Auto-Submitted"] = "auto-replied" if parent else "auto-generated"
    mail["X-Auto-Response-Suppress"] = "OOF, AutoReply"  # Exchange's way to say the same
    mail.set_content(text)
    if text:
        mail.add_alternative(hypertext.render(text), subtype="html")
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
