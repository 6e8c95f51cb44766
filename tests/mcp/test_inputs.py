"""Kinds of input that break commands of this sort, through the command. More are in test_flags."""

import base64
import json
import time

import pytest

from tests.support.mcp_server import STANDARD, text, tool

STRING = {"type": "string"}


@pytest.fixture(params=["http", "stdio"])
def offer(request, serve, kiteline):
    """Adds a server with these tools, on each transport."""

    def add(tools=STANDARD):
        address = [serve(tools).url] if request.param == "http" else kiteline.fake_program(tools)
        kiteline.add_server("fake", *address)

    return add


def received(kiteline, *words):
    return json.loads(kiteline.mcp("run", *words).stdout)


def test_every_parameter_is_reachable_whatever_its_name(offer, kiteline):
    names = [
        *("output", "raw", "help", "json", "timeout", "stdin", "url", "env", "server", "save"),
        *("quiet", "answer", "login", "version", "manager", "h", "no-cache", "cache", "arg-output"),
        *("userId", "user_id", "$filter", "filter", "a b", "a=b", "", "--", "名称", "HTTPHeader"),
    ]
    offer([tool("take", **dict.fromkeys(names, STRING))])
    flags = {
        f["property"]: f["flag"]
        for f in kiteline.json("mcp", "tools", "show", "take")["tool"]["flags"]
    }
    words = [word for name in names for word in (flags[name], f"for {name}")]
    assert received(kiteline, "take", *words)["arguments"] == {
        name: f"for {name}" for name in names
    }
    plain = ("timeout", "stdin", "url", "env", "server", "save", "名称")
    assert [flags[name] for name in (*plain, "HTTPHeader", "raw")] == [
        *(f"--{name}" for name in plain),
        *("--http-header", "--arg-raw"),
    ]
    for reserved in ("raw", "help", "json"):
        assert (
            f"--arg-{reserved}"
            in kiteline.mcp("run", "take", f"--{reserved}", "x", status=2).stderr
        )
    assert flags["output"] in kiteline.mcp("run", "take", "--output", "x", status=2).stderr
    assert kiteline.mcp("run", "take", "--help").stdout.startswith("Usage: kiteline mcp run take")


def test_every_tool_is_reachable_whatever_its_name(offer, kiteline):
    names = ["get_user", "getUser", "a.b", "proof.browser.navigate", "browser", "run", "refresh"]
    names += ["a b", "a/b", "--help", "查询", "lottery_info", "$(touch x)", "\x1b[31mred"]
    offer(list(map(tool, names)))
    commands = {t["name"]: t["command"] for t in kiteline.json("mcp", "tools", "list")["tools"]}
    for name in names:
        assert received(kiteline, commands[name])["tool"] == name
        assert received(kiteline, "--", name)["tool"] == name
    assert [commands[name] for name in ("a.b", "lottery_info")] == ["a.b", "lottery-info"]
    assert "get_user, getUser" in kiteline.mcp_error("run", "get-user")["remedy"]
    assert (
        "\x1b"
        not in kiteline.mcp("tools", "list").stdout + kiteline.mcp("tools", "show", "31mred").stdout
    )


def test_values_arrive_exactly_in_every_syntax(offer, kiteline):
    point = {"type": "object", "properties": {"x": {"type": "integer"}}}
    typed = tool(
        "typed",
        thread_ts=STRING,
        padded=STRING,
        dashed=STRING,
        big={"anyOf": [{"type": "integer"}, {"type": "null"}]},
        limit={"type": ["integer", "null"]},
        origin={"$ref": "#/$defs/point"},
        cells={"type": "array", "items": point},
        tags={"type": "array", "items": STRING},
        dryRun={"type": "boolean"},
        cached={"type": "boolean"},
    )
    typed["inputSchema"]["$defs"] = {"point": point}
    offer([typed])
    pairs = [
        *(("--thread-ts", "1234567890.123456"), ("--padded", " 近30日 "), ("--dashed", "--json")),
        *(("--big", "9007199254740993"), ("--limit", "5"), ("--origin", '{"x": 1}')),
        *(("--cells", '{"x":50,"y":15},{"x":2}'), ("--tags", "a,b"), ("--tags", "7")),
    ]
    expected = {"thread_ts": "1234567890.123456", "padded": " 近30日 ", "dashed": "--json"}
    expected |= {"big": 9007199254740993, "limit": 5, "origin": {"x": 1}, "tags": ["a,b", "7"]}
    expected |= {"cells": [{"x": 50, "y": 15}, {"x": 2}], "dryRun": True, "cached": False}
    for words in (
        ["--dry-run", "--no-cached", *(word for pair in pairs for word in pair)],
        ["--dryRun=true", "--cached", "false", *map("=".join, pairs)],
        ["--raw", json.dumps(expected)],
    ):
        assert received(kiteline, "typed", *words)["arguments"] == expected


def test_bad_arguments_are_refused_before_the_call_by_name(serve, kiteline):
    rows = {"type": "array", "items": {"type": "object", "required": ["id"]}}
    count = {"type": "integer", "minimum": 1}
    server = serve(
        [tool("t", ["room_id"], room_id=STRING, count=count, mode={"enum": ["a"]}, rows=rows)]
    )
    kiteline.add_server("fake", server.url)
    assert "room_id (--room-id)" in kiteline.mcp_error("run", "t", status=2)["message"]
    for words, field in [
        (["--count", "five"], "count"),
        (["--count", "1.5"], "count"),
        (["--count", "0"], "count"),
        (["--count", "1", "--count", "2"], "count"),
        (["--raw", '{"count": "5"}'], "count"),
        (["--mode", "b"], "mode"),
        (["--rows", '[{"id": 1}, {}]'], "rows[1].id"),
        (["--cuont", "1"], "--cuont"),
    ]:
        failure = kiteline.mcp_error("run", "t", "--room-id", "r", *words, status=2)
        assert (failure["details"]["field"], field in failure["message"]) == (field, True)
    kiteline.mcp("run", "t", "--room-id", "two", "words", status=2)
    kiteline.mcp("run", "t", "--room-id", status=2)
    assert server.logic.calls == []


def test_what_a_schema_leaves_in_doubt_is_left_to_the_server(serve, kiteline):
    canary = serve()
    doubtful = {
        "remote": ({"$ref": canary.url}, "x"),
        "letters": ({"type": "string", "pattern": r"^\p{L}+$"}, "é"),
        "slow": ({"type": "string", "pattern": "^(a+)+$"}, "a" * 60 + "!"),
        "cents": ({"type": "number", "multipleOf": 0.01}, 0.07),
        "nullable": ({"type": "string", "nullable": True}, None),
        "broken": ({"type": "text", "required": True}, "x"),
    }
    server = serve(
        [*(tool(name, v=schema) for name, (schema, _) in doubtful.items()), {"name": "bare"}]
    )
    kiteline.add_server("fake", server.url)
    for name, (_, value) in doubtful.items():
        assert received(kiteline, name, "--raw", json.dumps({"v": value}))["arguments"] == {
            "v": value
        }
    assert received(kiteline, "bare")["tool"] == "bare"
    assert canary.requests == []


def test_every_page_of_a_large_catalog_is_fetched(offer, kiteline):
    offer([tool(f"tool_{number}") for number in range(1004)])
    assert len(kiteline.mcp("tools", "list").stdout.splitlines()) == 1004
    assert received(kiteline, "tool-1003")["tool"] == "tool_1003"


def test_a_result_is_printed_whole_and_unaltered(offer, kiteline):
    offer()
    picture = {
        "type": "image",
        "mimeType": "image/png",
        "data": base64.b64encode(b"\x89PNG").decode(),
    }
    words = ["返回首页", '{"status":"error","data":{}}', " padded \r\n", "\x1b[2J", "", "last"]
    blocks = [*({"type": "text", "text": each} for each in words), picture, {"type": "hologram"}]
    result = {
        "content": blocks,
        "structuredContent": {"id": 2**63 + 1, "none": None},
        "x-new": [1.5],
    }
    call = ("run", "reply", "--result", json.dumps(result))

    as_json = kiteline.mcp(*call, "--output", "json")
    assert (json.loads(as_json.stdout), as_json.stderr) == (result, "")
    assert "返回首页" in as_json.stdout
    with (kiteline.folder / "out").open("wb") as file:
        kiteline.mcp(*call, stdout=file)
    *lines, image, odd = (
        (kiteline.folder / "out").read_bytes().decode().removesuffix("\n").split("\n")
    )
    assert lines == [each.removesuffix("\n") for each in words]
    assert [json.loads(image), json.loads(odd)] == blocks[-2:]
    assert base64.b64decode(picture["data"]) not in kiteline.stored()

    saved = kiteline.mcp(*call, "--save", "pictures").stdout.splitlines()[-2]
    [file] = (kiteline.workspace / "pictures").iterdir()
    assert (saved, file.suffix, file.read_bytes()) == (str(file), ".png", b"\x89PNG")
    assert picture["data"] in kiteline.mcp(*call, "--save", file, status=1).stdout
    on_screen = kiteline.terminal("mcp", *call).read()
    assert ("\x1b[2J" in on_screen, "image/png, 4 bytes" in on_screen) == (False, True)
    for only in ({"content": [], "structuredContent": {"a": 1}}, {"a": 1}):
        assert kiteline.mcp("run", "reply", "--result", json.dumps(only)).stdout == '{"a":1}\n'


def test_a_slow_reader_gets_all_of_a_large_result(offer, kiteline):
    offer()
    child = kiteline.start("mcp", "run", "big", "--size", 10_000_000)
    first = child.stdout.read(1)
    time.sleep(0.5)  # Meanwhile the pipe is full.
    assert kiteline.mcp("run", "reply", "--result", json.dumps(text("free"))).stdout == "free\n"
    assert (len(first + child.stdout.read()), child.wait()) == (10_000_001, 0)
    with open("/dev/full", "w") as full:
        assert (
            "cannot be written: No space"
            in kiteline.mcp("run", "echo", stdout=full, status=1).stderr
        )


def test_numbers_keep_their_digits_and_a_cut_character_costs_nothing_else(offer, kiteline):
    offer()
    numbers = "[1234567890123456.78,0.1234567890123456789012,19.90,1e999,-0.0,1E5,0.5]"
    result = f'{{"content":[],"structuredContent":{numbers}}}'
    assert kiteline.mcp("run", "literal", "--arg-json", result, "--json").stdout == f"{result}\n"
    assert kiteline.mcp("run", "literal", "--arg-json", result).stdout == f"{numbers}\n"
    cut = json.dumps(text("half of \ud83d"))
    assert kiteline.mcp("run", "literal", "--arg-json", cut).stdout == "half of \ufffd\n"
    assert "not UTF-8" in kiteline.mcp("run", "echo", "--message", "caf\udce9", status=2).stderr
    failure = kiteline.mcp_error("run", "refuse")
    assert failure["details"]["error"] == {"code": -32000, "message": "Not today"}
