"""Importing servers through the command. The editors' formats are in tests/unit/test_editors."""

import json

from tests.support.bench import fill

SECRET = "sk-live-51d0c7a94be2"


def outcomes(report):
    return {server["name"]: server["outcome"] for server in report["servers"]}


def test_a_file_as_an_editor_saves_it(serve, kiteline):
    server = serve()
    _, command, *arguments = kiteline.fake_program()
    saved = f"""\ufeff// My servers
    {{
      "mcpServers": {{
        "飞瓜 智投": {{ /* the desktop client */
          "url": "{server.url}",
          "headers": {{"api_key": "{SECRET}", "Authorization": "Bearer ${{env:KEY}}",}},
          "autoApprove": ["echo"], "someFutureField": 1,
        }},
        "local": {{
          "command": "{command}", "args": {json.dumps(arguments)},
          "env": {{"ROOT": "${{workspaceFolder}}", "PORT": 8080, "TOKEN": "{SECRET}"}}
        }},
        "off": {{"command": "x", "disabled": true}},
        "odd": {{"command": "x", "args": ["${{command:pick}}"]}},
      }},
    }}""".replace("\n", "\r\n")
    (kiteline.workspace / "mcp.json").write_text(saved)
    expected = {"飞瓜-智投": "added", "local": "added", "off": "disabled", "odd": "failed"}
    assert outcomes(kiteline.json("mcp", "import", "mcp.json", "--dry-run", status=1)) == expected
    assert kiteline.json("mcp", "servers")["servers"] == []
    said = kiteline.mcp("import", "mcp.json", status=1).stdout
    assert ("needs KEY" in said, "cannot fill in ${command:pick}" in said) == (True, True)
    assert "Not carried over: someFutureField" in said
    assert SECRET.encode() not in kiteline.stored() + said.encode()

    web = ("--server", "飞瓜-智投")
    assert "variable KEY" in kiteline.mcp_error(*web, "refresh")["message"]
    server.required_headers = {"api_key": SECRET, "Authorization": "Bearer abc"}
    kiteline.mcp(*web, "refresh", env={"KEY": "abc"})
    assert kiteline.json("mcp", *web, "tools", "show", "echo")["tool"]["autoApproved"]
    kiteline.mcp("--server", "local", "refresh")
    seen = json.loads(kiteline.mcp("--server", "local", "run", "environment").stdout)
    assert [seen[name] for name in ("ROOT", "PORT", "TOKEN")] == [
        str(kiteline.workspace),
        "8080",
        SECRET,
    ]

    again = ("mcp", "import", "-", "--only", "local", "--only", "off")
    assert outcomes(kiteline.json(*again, stdin=saved)) == {"local": "kept", "off": "added"}
    assert set(outcomes(kiteline.json(*again, "--replace", stdin=saved)).values()) == {"added"}


def test_with_no_file_it_looks_where_editors_keep_theirs(kiteline):
    assert kiteline.mcp_error("import")["code"] == "NOT_FOUND"
    fill(kiteline.workspace, {".vscode/mcp.json": '{"servers": {"one": {"command": "project"}}}'})
    fill(
        kiteline.home,
        {
            ".cursor/mcp.json": '{"mcpServers": {"one": {"command": "user"}}}',
            ".codex/config.toml": '[mcp_servers.two]\ncommand = "codex"',
            ".claude.json": f'{{\n"key": {SECRET}',
        },
    )
    done = kiteline.mcp("import")
    assert (
        ".claude.json is not valid JSON or TOML, near line 2" in done.stderr,
        SECRET in done.stderr,
    ) == (True, False)
    listed = kiteline.json("mcp", "servers")["servers"]
    assert [(s["name"], s["command"]) for s in listed] == [("one", "project"), ("two", "codex")]
