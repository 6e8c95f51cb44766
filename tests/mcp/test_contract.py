"""The stable contract of `kiteline mcp`: catalog, errors, settings and variables."""

import json
import re

import pytest

from tests.support.mcp_server import STANDARD, text, tool

SECRET = "sk-live-51d0c7a94be2"
CHINESE = re.compile("[\u4e00-\u9fff]")


def test_only_refresh_fetches_the_catalog(serve, kiteline):
    server = serve()
    assert kiteline.json("mcp", "describe")["servers"] == []
    kiteline.mcp("config", "set", "endpoint", server.url)
    for command in (["tools", "list"], ["tools", "show", "echo"], ["run", "echo"]):
        assert kiteline.mcp_error(*command)["code"] == "ARTIFACT_MISSING"
    assert kiteline.json("mcp", "describe")["servers"][0]["endpoint"] == server.url
    assert server.requests == []

    assert [c["status"] for c in kiteline.json("mcp", "doctor")["checks"]] == [
        "ok",
        "ok",
        "warning",
    ]
    assert kiteline.mcp_error("tools", "list")["code"] == "ARTIFACT_MISSING"
    first = kiteline.json("mcp", "refresh")
    assert first["changes"]["added"] == [known["name"] for known in STANDARD]

    server.logic.tools[:2] = [tool("echo", other={}), tool("brand_new")]
    lists = server.count("tools/list")
    assert kiteline.mcp_error("run", "brand-new")["code"] == "NOT_FOUND"
    assert kiteline.mcp_error("run", "reply")["details"]["error"]["code"] == -32602
    kiteline.mcp("run", "echo", "--message", "as it was")
    assert server.count("tools/list") == lists
    assert "tools have changed" in kiteline.mcp("doctor").stdout

    second = kiteline.json("mcp", "refresh")
    assert second["changes"] == {"added": ["brand-new"], "removed": ["reply"], "changed": ["echo"]}
    assert second["artifact"]["schemaHash"] != first["artifact"]["schemaHash"]
    server.logic.tools.reverse()
    third = kiteline.json("mcp", "refresh")
    assert third["artifact"]["schemaHash"] == second["artifact"]["schemaHash"]
    assert "Nothing has changed" in kiteline.mcp("refresh").stdout


def test_a_failed_refresh_keeps_the_catalog_and_an_old_one_brings_a_hint(serve, kiteline):
    server = serve()
    kiteline.add_server("one", server.url)
    server.close()
    failure = kiteline.mcp_error("refresh")
    assert (failure["code"], failure["details"]["stderr"]) == (
        "COMMAND_FAILED",
        "Connection refused",
    )
    assert not kiteline.json("mcp", "doctor", status=1)["ok"]

    file = kiteline.state / "mcp/one/catalog.json"
    stored = json.loads(file.read_text())
    for hours, stale in ((7 * 24 - 1, False), (7 * 24 + 1, True)):
        file.write_text(
            json.dumps(stored | {"refreshedAt": stored["refreshedAt"] - hours * 3600_000})
        )
        listed = kiteline.mcp("tools", "list", "--output", "json")
        assert json.loads(listed.stdout)["artifact"]["stale"] is stale
        assert ("kiteline mcp refresh" in listed.stderr) is stale
    file.write_text("{")
    assert "refresh" in kiteline.mcp_error("tools", "list")["remedy"]


def test_raw_arguments_come_from_the_line_a_file_or_standard_input(serve, kiteline):
    server = serve()
    kiteline.add_server("one", server.url)
    given = {"message": "近30日", "extra": [None, {"deep": None}]}
    pretty = json.dumps(given, indent=1, ensure_ascii=False)
    (kiteline.workspace / "request.json").write_text("\ufeff" + pretty.replace("\n", "\r\n"))
    kiteline.mcp("run", "echo", "--raw", pretty)
    kiteline.mcp("run", "echo", "--raw", "@request.json")
    kiteline.mcp("run", "--raw", "-", "echo", stdin=pretty)
    kiteline.mcp("run", "echo", "--raw", json.dumps(given | {"message": "x"}), "--message=近30日")
    for bad in ("[1]", "{'a': 1}", "", "@absent.json", "[" * 100_000):
        assert kiteline.mcp_error("run", "echo", "--raw", bad, status=2)["code"] == "BAD_PARAMS"
    assert server.logic.calls == [("echo", given)] * 4


def test_a_tool_that_reports_failure_exits_1_with_its_output_intact(serve, kiteline):
    server = serve()
    kiteline.add_server("one", server.url)
    cases = [
        (text("no") | {"isError": True}, 1),
        (text({"ok": False}), 1),
        (text({"BaseResp": {"StatusCode": 40001}}), 1),
        (text({"BaseResp": {"StatusCode": "7"}}), 1),
        (text('{"ok": false, "name": "cut \\ud83d", "rate": NaN}'), 1),
        ({"content": [], "structuredContent": {"ok": False}}, 1),
        ({"content": text("first")["content"] + text({"ok": False})["content"]}, 1),
        (text({"ok": True, "BaseResp": {"StatusCode": 0}}) | {"isError": False}, 0),
        (text({"ok": 0, "data": {"ok": False}}), 0),
        (text([{"ok": False}]), 0),
        (text('"ok": false'), 0),
    ]
    for result, status in cases:
        assert (
            kiteline.json("mcp", "run", "reply", "--result", json.dumps(result), status=status)
            == result
        )
    shown = kiteline.mcp("run", "reply", "--result", json.dumps(cases[1][0]), status=1)
    assert (shown.stdout, shown.stderr) == ('{"ok": false}\n', "")
    assert len(server.logic.calls) == len(cases) + 1


def test_a_timeout_takes_effect_at_once_and_is_not_retried(serve, kiteline):
    server = serve()
    kiteline.add_server("one", server.url)
    for bad in ("0", "300001", "1.5", "soon"):
        kiteline.mcp("config", "set", "timeout", bad, status=2)
        failure = kiteline.mcp_error("run", "echo", env={"KITELINE_MCP_TIMEOUT": bad}, status=2)
        assert "KITELINE_MCP_TIMEOUT" in failure["message"]
    kiteline.mcp("config", "set", "timeout", "200")
    assert not kiteline.json("mcp", "tools", "list")["artifact"]["currentTimeoutMatches"]
    kiteline.mcp("run", "wait", "--seconds", "0.4", env={"KITELINE_MCP_MCP_TIMEOUT": "60000"})
    failure = kiteline.mcp_error("run", "wait", "--seconds", "30")
    assert failure["code"] == "COMMAND_FAILED"
    assert failure["details"]["stderr"] == "Timed out after 200 ms"
    kiteline.mcp("config", "unset", "timeout")
    assert kiteline.json("mcp", "tools", "list")["artifact"]["currentTimeoutMatches"]
    kiteline("stop")
    assert [arguments["seconds"] for _, arguments in server.logic.calls] == [0.4, 30]


def test_a_header_is_sent_and_is_found_nowhere_else(serve, kiteline):
    server = serve([tool("echo", message={"description": f"Called with {SECRET}"})])
    server.required_headers = {"api_key": SECRET}
    said = [kiteline.mcp("config", "set", "endpoint", server.url)]
    assert kiteline.mcp_error("refresh")["code"] == "AUTH_REQUIRED"
    for misuse in (
        ["api_key", SECRET],
        ["api_key", SECRET, "--value-stdin"],
        [f"api_key: {SECRET}", "--value-stdin"],
    ):
        said.append(kiteline.mcp("config", "set", "header", *misuse, stdin="x", status=2))
    setting = ("config", "set", "header", "API_KEY", "--value-stdin")
    said.append(kiteline.mcp(*setting, stdin=f"{SECRET}\r\nX-Other: 1", status=2))
    said.append(kiteline.mcp(*setting, stdin=f"\ufeff{SECRET}\r\n"))
    for command in ("refresh", "doctor", "describe", "servers", "config show", "tools show echo"):
        said += [kiteline.mcp(*command.split(), "--output", form) for form in ("text", "json")]
    kiteline.mcp("run", "echo", "--message", "a-private-argument")

    server.required_headers = {"api_key": "another"}
    said.append(kiteline.mcp("run", "echo", "--json", status=1))
    assert not [done.args for done in said if SECRET in done.stdout + done.stderr]
    assert not re.search(f"{SECRET}|a-private-argument".encode(), kiteline.stored())
    assert kiteline.events() == []


def test_a_stored_header_goes_only_to_its_origin(serve, kiteline):
    own, other = serve(), serve()
    kiteline.env["TEAM"] = "blue"
    kiteline.mcp("add", "one", own.url)
    kiteline.mcp("config", "set", "header", "Authorization", "--value-stdin", stdin=SECRET)
    kiteline.mcp("config", "set", "header-env", "X-Team", "TEAM")
    kiteline.mcp("refresh")
    assert {(h["Authorization"], h["X-Team"]) for _, h in own.requests} == {(SECRET, "blue")}

    kiteline.mcp("run", "echo", env={"KITELINE_MCP_URL": other.url})
    assert "Not sent" in kiteline.mcp("config", "set", "endpoint", other.url).stdout
    kiteline.mcp("run", "echo")
    assert len(other.logic.calls) == 2
    assert {(h["Authorization"], h["X-Team"]) for _, h in other.requests} == {(None, None)}

    kiteline.mcp("config", "set", "endpoint", own.url)
    own.route = lambda handler, body: (307, {"Location": other.url}, "")
    assert "not followed" in kiteline.mcp_error("run", "echo")["message"]
    assert len(other.logic.calls) == 2


def test_variables_hold_for_the_calling_process_alone(serve, kiteline):
    server, other = serve(), serve([tool("elsewhere")])
    first = {"KITELINE_MCP_HEADERS": '{"x-a": "from the shell"}', "KITELINE_MCP_API_KEY": "k"}
    kiteline.mcp("add", "one", server.url, env=first)  # This command also starts the hub.
    kiteline.mcp("config", "set", "header", "X-A", "--value-stdin", stdin="stored")
    kiteline.mcp("refresh")

    def sent(**env):
        kiteline.mcp("run", "echo", env=env)
        headers = server.requests[-1][1]
        return headers.get_all("X-A"), headers["api_key"]

    assert sent(**first) == (["from the shell"], "k")
    assert sent() == (["stored"], None)
    kiteline.mcp("config", "unset", "header", "x-a")
    assert sent() == (None, None)
    kiteline.mcp("config", "set", "header-env", "X-A", "MINE")
    assert [sent(MINE=value)[0] for value in ("1", "2")] == [["1"], ["2"]]
    assert "MINE" in kiteline.mcp_error("run", "echo")["message"]
    kiteline.mcp("config", "unset", "header-env", "X-A")
    assert server.clashes == 0

    def marked(**env):
        tools = kiteline.json("mcp", "tools", "list", env=env)["tools"]
        return [entry["name"] for entry in tools if entry["autoApproved"]]

    assert marked(KITELINE_MCP_AUTO_APPROVE='["echo", "absent"]') == ["echo"]
    assert marked() == []
    for name in ("KITELINE_MCP_AUTO_APPROVE", "KITELINE_MCP_HEADERS", "KITELINE_MCP_URL"):
        failure = kiteline.mcp_error("run", "echo", env={name: SECRET})
        assert (name in failure["message"], SECRET in str(failure)) == (True, False)

    elsewhere = {"KITELINE_MCP_URL": other.url}
    kiteline.mcp("refresh", env=elsewhere)
    assert kiteline.mcp("tools", "list", env=elsewhere).stdout.startswith("elsewhere")
    assert kiteline.mcp("tools", "list").stdout.startswith("echo")


def test_a_data_folder_is_a_world_of_its_own(serve, kiteline):
    own = {"KITELINE_MCP_DATA_DIR": "data"}
    kiteline.mcp("config", "set", "endpoint", serve().url, env=own)
    kiteline.mcp("refresh", env=own)
    assert (kiteline.workspace / "data/default/catalog.json").exists()
    assert kiteline.mcp_error("tools", "list")["code"] == "NOT_FOUND"


def test_several_servers_are_told_apart_by_name(serve, kiteline):
    for name in ("one", "two"):
        kiteline.add_server(name, serve([tool(f"find_{name}"), tool("other")]).url)
    assert "one, two" in kiteline.mcp_error("tools", "list", status=2)["message"]
    assert kiteline.mcp_error("--server", "three", "refresh")["remedy"] == "There are: one, two."
    assert kiteline.mcp_error("add", "one", "http://localhost/mcp")["code"] == "CONFLICT"
    for bad in (
        ["../up", "http://localhost/"],
        ["x", "localhost:3001"],
        ["x", "http://u:p@localhost/"],
        ["x", "--", "absent"],
    ):
        kiteline.mcp("add", *bad, status=2)
    kiteline.mcp("--server", "TWO", "run", "find-two")
    found = kiteline.json("mcp", "tools", "search", "Find")["tools"]
    assert [(t["server"], t["command"]) for t in found] == [
        ("one", "find-one"),
        ("two", "find-two"),
    ]
    assert kiteline.json("mcp", "tools", "search", "find", "nothing")["tools"] == []
    kiteline.mcp("remove", "one")
    kiteline.mcp("run", "find_two")
    assert [path.name for path in (kiteline.state / "mcp").iterdir()] == ["two"]


@pytest.mark.parametrize("words", [["echo"], ["tools"], ["tool", "echo"], ["agent"], ["run"]])
def test_only_the_fixed_commands_are_taken(kiteline, words):
    assert kiteline.mcp_error(*words, status=2)["code"] == "BAD_PARAMS"


def test_its_own_messages_come_in_chinese_and_the_servers_do_not(serve, kiteline):
    kiteline.add_server("one", serve().url)
    chinese = {"KITELINE_MCP_LANG": "zh_CN"}
    for words in (
        ["run", "absent"],
        ["run", "echo", "--x"],
        ["nonsense"],
        ["run", "big", "--size", "x"],
    ):
        for env in (chinese, {}):
            said = kiteline.start("mcp", *words, env=env).communicate()[1]
            assert bool(CHINESE.search(said)) is bool(env), said
    for words in (["--help"], ["skills", "show"], ["doctor"]):
        assert CHINESE.search(kiteline.mcp(*words, env=chinese).stdout)
    assert "The tool echo." in kiteline.mcp("tools", "list", env=chinese).stdout


def test_a_role_decides_what_a_token_may_do(serve, kiteline):
    server = serve()
    kiteline.add_server("one", server.url + f"?key={SECRET}")

    def as_role(role, **more):
        return {
            "KITELINE_TOKEN": kiteline.call("token.create", name=role, role=role)["token"]
        } | more

    kiteline.mcp("tools", "list", env=as_role("viewer"))
    kiteline.mcp("run", "echo", env=as_role("operator"))
    assert SECRET not in kiteline.mcp("servers").stdout
    for words, env in [
        (["run", "echo"], as_role("member")),
        (["add", "shell", "--", "sh"], as_role("operator")),
        (["config", "unset", "endpoint"], as_role("operator")),
        (["run", "echo"], as_role("operator", KITELINE_MCP_URL=server.url)),
        (["tools", "list"], as_role("operator", KITELINE_MCP_DATA_DIR="/")),
    ]:
        assert "takes the role" in kiteline.mcp(*words, env=env, status=1).stderr
    assert len(server.logic.calls) == 1
