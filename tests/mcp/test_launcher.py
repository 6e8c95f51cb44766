"""A vendor's own command, with Feigua Zhitou's command lines against a fake of its server."""

import json
import re
import subprocess

import pytest

from tests.support.mcp_server import Logic, text, tool

KEY = "fg-7c1e52aa90d4"
STRING = {"type": "string"}
TOOLS = [
    tool("lottery_info", ["uid", "roomid"], uid=STRING, roomid=STRING),
    tool("live_detail_history_live", ["uid"], uid=STRING, queryTimes=STRING),
]


class Feigua(Logic):
    def call(self, name, arguments):
        if arguments["uid"] == "offline":
            return text({"ok": False, "message": "监视器不在线"})
        if arguments["uid"] == "expired":
            return text({"BaseResp": {"StatusCode": 10008}})
        data = [{"gmv": {"unit": "元", "value": "12.50"}, "asked": arguments}]
        return text({"ok": True, "BaseResp": {"StatusCode": 0}, "data": data})


@pytest.fixture
def bash(kiteline):
    kiteline.env["PATH"] += f":{kiteline.home}/.local/bin"

    def run(script, status=0):
        child = subprocess.Popen(
            ["bash", "-ec", script],
            cwd=kiteline.workspace,
            env=kiteline.env,
            encoding="utf-8",
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )
        return kiteline.finish(child, status)

    return run


def test_the_feigua_command_lines_work(serve, kiteline, bash):
    server = serve(TOOLS, logic=Feigua)
    server.required_headers = {"api_key": KEY}
    kiteline.mcp("launcher", "feiguazhitou-mcp-cli")

    def cli(line, status=0):
        return bash(f"feiguazhitou-mcp-cli {line}", status).stdout

    assert re.fullmatch(r"feiguazhitou-mcp-cli [\d.]+\n", cli("--version"))
    contract = json.loads(cli("describe --output json"))
    assert contract["defaults"] == {"endpoint": "http://127.0.0.1:19528/mcp", "timeoutMs": 90000}
    suffixes = [
        "MCP_URL",
        "API_KEY",
        "MCP_HEADERS",
        "AUTO_APPROVE",
        "MCP_TIMEOUT",
        "DATA_DIR",
        "LANG",
    ]
    assert list(contract["environment"]) == [f"FEIGUAZHITOU_CLI_{name}" for name in suffixes]
    failure = json.loads(cli("tools list --output json", 1))
    assert (failure["schema"], failure["error"]["code"]) == (
        "feiguazhitou-mcp-cli.error/v1",
        "ARTIFACT_MISSING",
    )
    assert failure["error"]["remedy"] == "请运行 `feiguazhitou-mcp-cli refresh`。"
    assert "Run `" in bash("FEIGUAZHITOU_CLI_LANG=en feiguazhitou-mcp-cli tools list", 1).stderr

    quick_start = f"""
        export FEIGUAZHITOU_CLI_MCP_URL="{server.url}" FEIGUAZHITOU_CLI_API_KEY="{KEY}"
        export FEIGUAZHITOU_CLI_AUTO_APPROVE='["lottery_info"]' KITELINE_MCP_TIMEOUT=not-its-own
        feiguazhitou-mcp-cli refresh --output json >/dev/null
        feiguazhitou-mcp-cli doctor --output text >/dev/null
        feiguazhitou-mcp-cli tools list --output json
    """
    listed = json.loads(bash(quick_start).stdout)["tools"]
    assert [(entry["command"], entry["autoApproved"]) for entry in listed] == [
        *(("lottery-info", True), ("live-detail-history-live", False))
    ]

    cli(f"config set endpoint {server.url}")
    bash(f"printf '%s' {KEY} | feiguazhitou-mcp-cli config set header api_key --value-stdin")
    cli("config set timeout 120000")
    assert json.loads(cli("doctor --output json"))["ok"]
    cli("refresh --output json")
    shown = json.loads(cli("tools show lottery_info --output json"))
    assert shown["tool"]["inputSchema"] == TOOLS[0]["inputSchema"]
    assert shown["artifact"]["currentTimeoutMatches"]

    request = {"uid": "7", "roomid": "7300000000000000001"}
    (kiteline.workspace / "request.json").write_text(json.dumps(request))
    for raw in (f"'{json.dumps(request)}'", "@request.json", "- <request.json"):
        result = json.loads(cli(f"run lottery-info --raw {raw} --output json"))
        assert result == server.logic.call("lottery_info", request)
    cli('run live-detail-history-live --uid "7" --query-times "近30日" --output json')
    assert server.logic.calls[-1][1] == {"uid": "7", "queryTimes": "近30日"}
    assert "监视器不在线" in cli("run live-detail-history-live --uid offline --output json", 1)
    assert "10008" in cli("run live-detail-history-live --uid expired --output json", 1)

    cli("config unset header api_key")
    cli("config set header-env api_key FEIGUAZHITOU_CLI_API_KEY")
    cli("run live-detail-history-live --uid 7", 1)
    bash(
        f"FEIGUAZHITOU_CLI_API_KEY={KEY} feiguazhitou-mcp-cli run live-detail-history-live --uid 7"
    )

    assert cli("skills protocol").startswith("feiguazhitou-mcp-cli.skills/v1\n")
    assert (
        json.loads(cli("skills list --output json"))["skills"][0]["name"] == "feiguazhitou-mcp-cli"
    )
    assert "`feiguazhitou-mcp-cli refresh`" in cli("skills show feiguazhitou-mcp-cli")
    for refused in (
        "lottery-info",
        "agent",
        "tools",
        "tool lottery-info",
        "add x URL",
        "--server x refresh",
    ):
        cli(refused, 2)
    assert (kiteline.json("mcp", "servers")["servers"], server.clashes) == ([], 0)


def test_a_launcher_has_a_profile_of_its_own_or_shares_a_server(serve, kiteline, bash):
    server = serve()
    profile = f'Prefix = "ACME"\nendpoint = "{server.url}"\ndata-dir = "it\'s data"\n'
    (kiteline.workspace / "acme.toml").write_text("\ufeff" + profile.replace("\n", "\r\n"))
    kiteline.mcp("launcher", "acme", "--profile", "acme.toml")
    bash("acme refresh && ACME_API_KEY=k acme run echo")
    assert server.requests[-1][1]["api_key"] == "k"
    assert (kiteline.workspace / "it's data/acme/catalog.json").exists()

    kiteline.add_server("local", *kiteline.fake_program())
    kiteline.mcp("launcher", "mine")
    assert bash("mine run pid").stdout == kiteline.mcp("run", "pid").stdout

    (kiteline.workspace / "taken").write_text("#!/bin/sh\n")
    assert kiteline.mcp_error("launcher", "taken", "--dir", ".")["code"] == "CONFLICT"
    kiteline.mcp("launcher", "bad", "--prefix", "no spaces", status=2)
