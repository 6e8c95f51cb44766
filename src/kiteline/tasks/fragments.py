"""Keeping a secret out of streamed text, where no one fragment holds all of it. No I/O."""

from collections.abc import Iterable

from msgspec.structs import replace

from kiteline.kernel.redaction import Redactor
from kiteline.runner import mail
from kiteline.runner.vocabulary import TextDelta, ThinkingDelta

Fragment = TextDelta | ThinkingDelta


def screen(
    redactor: Redactor, withheld: Fragment | None, notes: Iterable[mail.Note]
) -> tuple[list[mail.Note], Fragment | None]:
    """The notes to store, and the end of the text so far, if a secret may begin with it."""
    shown: list[mail.Note] = []
    for note in notes:
        if withheld and not isinstance(note, mail.Taken):
            if isinstance(note, Fragment) and type(note) is type(withheld):
                note = replace(note, text=withheld.text + note.text)
            else:
                shown.append(withheld)
            withheld = None
        if isinstance(note, Fragment):
            text, rest = redactor.part(note.text)
            withheld = replace(note, text=rest) if rest else None
            if not text:
                continue
            note = note if text == note.text else replace(note, text=text)
        shown.append(note)
    return shown, withheld
