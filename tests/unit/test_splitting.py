"""Long replies, by any way of counting."""

import html

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kiteline.channels.splitting import split, utf16_length

COUNTS = [len, utf16_length, lambda text: len(text.encode()), lambda text: len(html.escape(text))]

words = st.text("ab<é你🪁", min_size=1, max_size=30)
lines = st.lists(words, min_size=1, max_size=6).map(" ".join)
prose = st.lists(lines, min_size=1, max_size=4).map("\n".join)
code = st.lists(lines | lines.map("  {}".format), min_size=1, max_size=6).map("\n".join)
fences = st.sampled_from(["```", "````", "~~~"])
blocks = st.lists(st.tuples(st.just(""), prose) | st.tuples(fences, code), max_size=6)


def written(fence, text):
    return f"{fence}py\n{text}\n{fence}" if fence else text


def content(markdown):
    """Each character that is not a space, with whether it is code."""
    tokens = MarkdownIt("commonmark").parse(markdown)
    return [(c, t.type == "fence") for t in tokens for c in "".join(t.content.split())]


@given(blocks, st.sampled_from(COUNTS), st.integers(70, 400))
def test_every_part_fits_and_nothing_is_lost_or_leaves_its_fence(blocks, count, limit):
    markdown = "\n\n".join(written(*block) for block in blocks)
    parts = split(markdown, lambda text: count(text) <= limit)
    assert all(part.strip() and count(part) <= limit for part in parts)
    assert [c for part in parts for c in content(part)] == content(markdown)
    for block in (written(*block) for block in blocks if block[0]):
        assert count(block) > limit or any(block in part for part in parts)
    assert len(parts) <= 1 or count(markdown) > limit


@given(st.text("`~a \n\r\u200d\u0301", max_size=120), st.integers(1, 30))
def test_any_text_ends_in_parts_that_fit(text, limit):
    parts = split(text, lambda part: len(part) <= limit)
    assert all(len(part) <= limit for part in parts)
    assert "".join(parts).count("a") >= text.count("a")


def test_a_word_and_an_emoji_stay_whole():
    family = "👩\u200d👩\u200d👧"
    assert split("see https://example.com/a", lambda text: len(text) <= 22)[1].startswith("https")
    assert split(family * 3, lambda text: len(text) <= 7) == [family] * 3


def test_the_work_grows_with_the_text():
    def looked_at(size):
        lengths = []
        split("word " * size, lambda text: lengths.append(len(text)) or len(text) <= 2000)
        return sum(lengths)

    assert looked_at(100_000) < 11 * looked_at(10_000)
