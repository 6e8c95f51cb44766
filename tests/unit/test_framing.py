"""The byte-level protocols: the command's frames, the sandbox's link, JSON-RPC and usage."""

import asyncio
import json
import os
import random
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kiteline import wire
from kiteline.egress.meter import Meter, Tokens
from kiteline.kernel import jsonrpc
from kiteline.sandbox.link import WINDOW, Link


@given(st.integers(0, 255), st.lists(st.binary()))
def test_a_frame_comes_back_whole(kind, fields):
    frame = wire.frame(kind, *fields)
    assert wire.parse_header(frame[: wire.HEADER_SIZE]) == (kind, len(frame) - wire.HEADER_SIZE)
    assert wire.parse_fields(frame[wire.HEADER_SIZE :]) == fields


@given(st.text(st.sampled_from(["\ud83d", "\ude00", "\\", "u", "d", "8", "😀", '"'])))
def test_half_a_surrogate_pair_becomes_a_replacement_character(text):
    message = jsonrpc.parse(json.dumps({"method": "m", "params": text}).encode())
    assert message.params == text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


@pytest.mark.parametrize(
    "line", [b"", b"\xff", b"[]", b"{}", b'{"id": []}', b'{"params":' + b"[" * 10**6]
)
def test_what_is_not_json_rpc_is_no_message(line):
    assert jsonrpc.parse(line) is None


async def stream_on(channel):
    ours, joined = socket.socketpair()
    channel.attach_socket(joined.detach())
    return await asyncio.open_connection(sock=ours)


def test_a_stalled_channel_holds_up_no_other_and_loses_nothing():
    async def scenario():
        loop, opened = asyncio.get_running_loop(), asyncio.Queue()
        (a_in, b_out), (b_in, a_out) = os.pipe(), os.pipe()
        inside, outside = Link(loop, a_in, a_out, print), Link(loop, b_in, b_out, opened.put_nowait)
        pairs = []
        for seed in range(3):
            _, writer = await stream_on(inside.open())
            reader, far_writer = await stream_on(far := await opened.get())
            writer.write(data := random.Random(seed).randbytes(20 * WINDOW))
            writer.write_eof()
            pairs.append((data, reader, far, (writer, far_writer)))
        for data, reader, _, writers in reversed(pairs):
            assert await reader.read() == data
            assert len(pairs[0][2].outlet.backlog) <= WINDOW
            for writer in writers:
                writer.close()
        while len(inside.channels) + len(outside.channels) > 2:
            await asyncio.sleep(0)
        inside.close()
        outside.close()

    asyncio.run(scenario())


@pytest.mark.parametrize(
    "frames",
    [
        b"\x09" + bytes(8),
        b"\x01" + bytes(4) + (WINDOW + 1).to_bytes(4),
        (b"\x01" + bytes(4) + WINDOW.to_bytes(4) + bytes(WINDOW)) * 2,
        b"".join(b"\x00" + number.to_bytes(4) + bytes(4) for number in range(1, 1000)),
    ],
    ids=["unknown kind", "huge frame", "past its window", "too many channels"],
)
def test_a_far_end_that_breaks_the_rules_is_cut_off(frames):
    async def scenario():
        ours, theirs = socket.socketpair()
        link = Link(
            asyncio.get_running_loop(), os.dup(ours.fileno()), ours.detach(), lambda c: None
        )
        reader, writer = await asyncio.open_connection(sock=theirs)
        writer.write(frames)
        assert await reader.read() == b""
        assert link.closed
        writer.close()

    asyncio.run(scenario())


STREAMS = [
    [
        {
            "message": {
                "usage": {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 1}
            }
        },
        {"delta": {"text": 'about "usage": 9'}},
        {"usage": {"output_tokens": 7}},
    ],
    [
        {"usage": None},
        {
            "usage": {
                "prompt_tokens": 100,
                "completion_tokens": 7,
                "prompt_tokens_details": {"cached_tokens": 40},
            }
        },
    ],
    [{"usage": {"prompt_tokens": 100, "completion_tokens": 7, "prompt_cache_hit_tokens": 40}}],
    [{"choices": [{"usage": {"prompt_tokens": 100, "completion_tokens": 7, "cached_tokens": 40}}]}],
    [
        {
            "response": {
                "usage": {
                    "input_tokens": 100,
                    "output_tokens": 7,
                    "input_tokens_details": {"cached_tokens": 40},
                }
            }
        }
    ],
    [
        {"usageMetadata": {"promptTokenCount": 100}},
        {
            "usageMetadata": {
                "promptTokenCount": 100,
                "cachedContentTokenCount": 40,
                "candidatesTokenCount": 4,
                "thoughtsTokenCount": 3,
            }
        },
    ],
]


@given(st.sampled_from(STREAMS), st.sampled_from(["\n", "\r\n"]), st.integers(1, 200))
def test_usage_is_the_same_however_the_stream_is_cut(events, newline, size):
    data = "".join(f"data: {json.dumps(event)}{newline * 2}" for event in events).encode()
    meter = Meter(streamed=True)
    pieces = [data[start : start + size] for start in range(0, len(data), size)]
    readings = [reading for piece in [*pieces, b""] if (reading := meter.feed(piece))]
    assert Tokens(*map(sum, zip(*readings, strict=True))) == Tokens(60, 7, 40)
