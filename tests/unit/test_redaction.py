"""Keeping secrets out of text that arrives in pieces, and out of shapes."""

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from kiteline.egress.swapping import Secret, Swap
from kiteline.kernel.redaction import Redactor
from kiteline.runner import vocabulary as v
from kiteline.tasks.fragments import screen

secrets = st.text('ab"', min_size=6, max_size=9)


@st.composite
def streams(draw):
    """A secret, and text with it and near misses of it, cut at random."""
    secret = draw(secrets)
    parts = st.sampled_from([secret, secret[:-1], secret[1:], "a", "b", " "])
    text = "".join(draw(st.lists(parts, max_size=8)))
    cuts = sorted(draw(st.sets(st.integers(1, max(1, len(text) - 1)))))
    pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    return secret, [piece for piece in pieces if piece]


def knowing(*values):
    redactor = Redactor()
    redactor.learn(values)
    return redactor


@given(streams(), st.data())
def test_fragments_come_out_as_the_whole_text_would(stream, data):
    secret, pieces = stream
    notes = [*(v.TextDelta(1, 1, piece) for piece in pieces), v.Final(1)]
    cut = data.draw(st.integers(0, len(notes)))
    first, withheld = screen(knowing(secret), None, notes[:cut])
    second, withheld = screen(knowing(secret), withheld, notes[cut:])
    shown = "".join(note.text for note in (first + second)[:-1])
    assert (shown, withheld) == ("".join(pieces).replace(secret, "[secret]"), None)


@given(streams())
def test_a_body_is_masked_and_keeps_its_length(stream):
    secret, pieces = stream
    swap = Swap([Secret("KEY", secret)])
    shown = b"".join(swap.body(piece.encode()) for piece in [*pieces, ""]).decode()
    assert shown == "".join(pieces).replace(secret, "*" * len(secret))


def test_a_secret_that_is_also_one_of_our_words_spoils_no_event():
    asked = v.Interaction(1, "id", "approval", "an approval", action=v.Action("x", "approval", []))
    stored = msgspec.json.encode(knowing("approval", "reason", "interaction").blank(asked))
    read = msgspec.json.decode(stored, type=v.AnyHappening)
    assert (read.kind, read.reason, read.action.title) == ("approval", "an [secret]", "[secret]")


def test_it_is_found_however_json_escapes_it():
    raw = msgspec.Raw(rb'{"\u0061b\"cdef": ["{\"quoted\": \"ab\\\"cdef\"}", 1.10]}')
    blanked = msgspec.json.encode(knowing('ab"cdef').blank(raw))
    assert blanked.startswith(rb'{"[secret]":["{\"quoted\": \"[secret]\"}",1.1')
