"""Evening out what agents send."""

import subprocess

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kiteline.runner import acp, actions, diffs
from kiteline.runner.mail import Dialect
from kiteline.runner.transcript import Transcript
from kiteline.runner.vocabulary import Need, Text, TextDelta, ToolCall, ToolResult


def words(text):
    return {"type": "content", "content": {"type": "text", "text": text}}


def action_of(workspace, request, earlier=None, dialect=None):
    transcript = Transcript(1, dialect or Dialect(), lambda happening: None)
    if earlier:
        transcript.take({"sessionUpdate": "tool_call", "toolCallId": "c", **earlier})
    call = transcript.requested(msgspec.convert({"toolCallId": "c", **request}, acp.ToolUpdate))
    return actions.describe(call, actions.Workspace(str(workspace), workspace.joinpath))


@pytest.mark.parametrize(
    ("asked", "earlier", "need"),
    [
        (
            {"kind": "execute", "rawInput": {"command": ["/bin/bash", "-lc", "a; b"]}},
            None,
            Need("bash", "a; b"),
        ),
        (
            {"kind": "execute", "rawInput": {"command": ["rm", "a b"]}},
            None,
            Need("bash", "rm 'a b'"),
        ),
        ({"kind": "execute", "title": "pytest (shortened)"}, None, Need("bash")),
        (
            {"title": "Bash", "content": [words("a; b"), words("Running: a…")]},
            None,
            Need("bash", "a; b"),
        ),
        ({"title": "Bash", "content": [words("Running: a…")]}, None, Need("bash")),
        (
            {"title": "Bash", "content": [words("Running: a…")]},
            {"title": "Bash", "kind": "execute", "content": [words('{"command": "a; b"}')]},
            Need("bash", "a; b"),
        ),
        ({"kind": "read", "name": "mcp__x__drop"}, None, Need("mcp__x__drop")),
        ({"kind": "other", "title": "read"}, None, Need("tool:read")),
        ({"kind": "execute"}, None, Need("unknown")),
        ({}, None, Need("unknown")),
    ],
)
def test_what_a_request_needs(tmp_path, asked, earlier, need):
    assert action_of(tmp_path, asked, earlier).needs == [need]


def test_an_edit_is_judged_by_where_its_path_really_leads(tmp_path):
    workspace = tmp_path / "w"
    workspace.mkdir()
    (tmp_path / "private").write_text("a secret\n")
    (workspace / "out").symlink_to("../private")
    (workspace / "plain").symlink_to(".envrc")

    def writing(path):
        return action_of(workspace, {"kind": "edit", "rawInput": {"path": path, "content": "x"}})

    assert writing("out").needs == [Need("edit", str(tmp_path / "private"))]
    assert "secret" not in writing("out").diff
    assert writing("plain").guarded
    assert not writing("a/../b").guarded


UPDATES = st.one_of(
    st.builds(
        lambda text: {"sessionUpdate": "agent_message_chunk", "content": {"text": text}},
        st.text(max_size=3),
    ),
    st.fixed_dictionaries(
        {
            "sessionUpdate": st.sampled_from(["tool_call", "tool_call_update"]),
            "toolCallId": st.sampled_from("abc"),
        },
        optional={
            "status": st.sampled_from(["pending", "in_progress", "completed", "failed", None, 7]),
            "rawInput": st.sampled_from([{"command": "x"}, {"path": 1}, "text", None]),
            "kind": st.sampled_from(["execute", "edit", None]),
        },
    ),
)


@given(st.lists(st.tuples(UPDATES, st.booleans())))
def test_each_call_has_one_result_and_fragments_add_up_to_messages(stream):
    seen = []
    transcript = Transcript(1, Dialect(), seen.append)
    for update, read_ends in stream:
        transcript.take(update)
        if read_ends:
            transcript.flush()
    transcript.end()

    said = "".join(update["content"]["text"] for update, _ in stream if "content" in update)
    for kind in (Text, TextDelta):
        assert "".join(h.text for h in seen if isinstance(h, kind)) == said
    for call_id in "abc":
        mentioned = any(u.get("toolCallId") == call_id and u.get("status") != 7 for u, _ in stream)
        kinds = [type(h) for h in seen if getattr(h, "call_id", None) == call_id]
        assert kinds == [ToolCall, ToolResult] * mentioned


TEXTS = st.text("ab\n\r\x0c", max_size=30)


@given(TEXTS, TEXTS, st.sampled_from([1, 6000]))
def test_a_diff_is_exact(tmp_path_factory, before, after, repeats):
    before, after = f"{before}\n" * (repeats - 1) + before, f"{after}\n" * (repeats - 1) + after
    folder = tmp_path_factory.mktemp("diff")
    (folder / "f").write_bytes(before.encode())
    if diff := diffs.unified("f", before, after):
        subprocess.run(
            ["git", "apply", "-p0", "--unidiff-zero", "--whitespace=nowarn"],
            input=diff.encode(),
            cwd=folder,
            check=True,
        )
    assert (folder / "f").read_bytes() == after.encode()
