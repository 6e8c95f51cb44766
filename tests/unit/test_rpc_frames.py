"""Seeded properties of the reading of JSON-RPC messages."""

import json

from hypothesis import given
from hypothesis import strategies as st

from kiteline.doors.rpc import frames
from kiteline.doors.rpc.frames import Frame, Invalid
from kiteline.kernel.patterns import matcher

TEXT = st.text(st.characters(codec="utf-8") | st.sampled_from('[]{}"\\'), max_size=8)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
MESSAGES = JSON | st.fixed_dictionaries(
    {"jsonrpc": st.sampled_from(["2.0", "2.0", "2.0", "1.0", 2])},
    optional={"id": JSON, "method": TEXT | JSON, "params": JSON},
)


def is_request(message):
    """The specification's section 4, spelt out."""
    return (
        isinstance(message, dict)
        and message.get("jsonrpc") == "2.0"
        and isinstance(message.get("method"), str)
        and isinstance(message.get("params", {}), dict | list)
        and not isinstance(message.get("id"), bool | dict | list)
    )


def check(entry, message):
    if not is_request(message):
        assert entry.fault.code == -32600
        assert json.loads(bytes(entry.id)) in (
            None,
            isinstance(message, dict) and message.get("id"),
        )
        return
    assert entry.method == message["method"]
    for name in ("id", "params"):
        raw = bytes(getattr(entry, name))
        assert (json.loads(raw) if raw else ...) == message.get(name, ...)


@given(
    MESSAGES.filter(lambda m: not isinstance(m, list)), st.booleans(), st.sampled_from([None, 1])
)
def test_a_message_is_a_request_just_when_the_specification_says_so(message, is_ascii, indent):
    check(frames.parse(f" {json.dumps(message, ensure_ascii=is_ascii, indent=indent)}\n"), message)


@given(st.lists(MESSAGES, min_size=1, max_size=5))
def test_each_entry_of_a_batch_is_judged_alone(messages):
    for entry, message in zip(frames.parse(f"\n{json.dumps(messages)}"), messages, strict=True):
        check(entry, message)


@given(MESSAGES, st.data())
def test_a_damaged_message_is_a_parse_error_just_when_it_is_no_json(message, data):
    text = json.dumps(message, ensure_ascii=False)
    cut = data.draw(st.integers(0, len(text)))
    text = text[:cut] + data.draw(TEXT) + text[cut + data.draw(st.integers(0, 2)) :]
    parsed = frames.parse(text)
    try:
        json.loads(text)
    except ValueError:
        assert parsed.fault.code == -32700
    else:
        assert not (isinstance(parsed, Invalid) and parsed.fault.code == -32700)


@given(st.integers(90, 110), st.sampled_from(["[%s]", '{"a":%s}']), TEXT)
def test_nesting_is_counted_outside_strings_alone(depth, layer, text):
    params = json.dumps(text * 60)
    for _ in range(depth):
        params = layer % params
    parsed = frames.parse(f'{{"jsonrpc": "2.0", "method": "m", "params": {params}}}')
    assert isinstance(parsed, Frame) is (depth + 1 <= frames.MAX_NESTING)


@given(st.none() | st.integers() | TEXT, st.booleans(), JSON)
def test_a_response_carries_its_id_and_its_body(id, ok, body):
    sent = frames.response(json.dumps(id).encode(), ok, json.dumps(body).encode())
    assert json.loads(sent) == {"jsonrpc": "2.0", "id": id, "result" if ok else "error": body}


def test_patterns_match_whole_names_and_take_no_time():
    fits = matcher(("module.*", "a.b", "*a" * 60 + "b"))
    names = ["module.ready", "a.b", "modules.x", "aXb", "a.bc", "a" * 120]
    assert [name for name in names if fits(name)] == ["module.ready", "a.b"]
    assert not matcher(())("")


def test_half_a_surrogate_pair_costs_only_itself():
    frame = frames.parse(json.dumps({"jsonrpc": "2.0", "id": 1, "result": "a\ud83d"}))
    assert json.loads(bytes(frame.result)) == "a\ufffd"
