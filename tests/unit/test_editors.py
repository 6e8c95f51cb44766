"""Each editor's way of listing MCP servers."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kiteline.kernel.errors import KitelineError
from kiteline.mcp import editors, servers
from kiteline.mcp.editors import Definition
from kiteline.mcp.variables import Filler

URL = "https://example.com/mcp"
WEB = Definition(URL, {"Authorization": "Bearer ${env:KEY}"})
LOCAL = Definition(command=["npx", "-y", "thing"], env={"TOKEN": "${env:KEY}"})
NPX = {"command": "npx", "args": ["-y", "thing"]}


def web(placeholder, key="url"):
    return {key: URL, "headers": {"Authorization": f"Bearer {placeholder}"}}


def read(text, source="mcp.json"):
    found = editors.entries(text, source, "/project")
    return {name: editors.understand(entry, "/project", "/home") for name, entry in found.items()}


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"mcpServers": {"s": web("${KEY}") | {"type": "http"}}}, WEB),
        ({"projects": {"/project": {"mcpServers": {"s": web("${KEY}")}}, "/other": {}}}, WEB),
        ({"mcpServers": {"s": web("${env:KEY}", "serverUrl")}}, WEB),
        ({"mcpServers": {"s": web("$KEY", "httpUrl")}}, WEB),
        ({"mcpServers": {"s": web("$env:KEY", "baseUrl")}}, WEB),
        ({"MCPServers": {"s": {"URL": URL, "Headers": WEB.headers}}}, WEB),
        ({"servers": {"s": NPX | {"env": {"TOKEN": "${env:KEY}"}}}, "inputs": []}, LOCAL),
        ({"mcp": {"servers": {"s": web("${env:KEY}")}}}, WEB),
        ({"mcp": {"s": {"command": LOCAL.command, "environment": {"TOKEN": "{env:KEY}"}}}}, LOCAL),
        (
            {
                "context_servers": {
                    "s": {"command": {"path": "npx", "args": NPX["args"], "env": LOCAL.env}}
                }
            },
            LOCAL,
        ),
        ({"s": {"command": "npx -y thing", "env": LOCAL.env, "args": None}}, LOCAL),
    ],
)
def test_json(document, expected):
    assert read(json.dumps(document)) == {"s": expected}
    assert read(json.dumps(document)[1:-1] + ", // copied from a longer file") == {"s": expected}


def test_codex():
    text = f'[mcp_servers.s]\nurl = "{URL}"\nbearer_token_env_var = "KEY"\nstartup_timeout_sec = 9'
    assert read(text, "config.TOML") == read(text, "-") == {"s": WEB}


def test_placeholders_are_filled_in_or_kept_for_the_shell():
    arguments = ["${userHome}/a", "${input:api-key}", "${LEVEL:-info}", "$HOME", "pa$WORD"]
    [found] = read(json.dumps({"s": {"command": "x", "args": arguments}})).values()
    filled = map(Filler({"INPUT_API_KEY": "k"}), found.command)
    assert list(filled) == ["x", "/home/a", "k", "info", "$HOME", "pa$WORD"]


def test_other_settings_are_not_taken_for_servers():
    assert (
        read('{"statusLine": {"command": "x"}, "theme": "dark"}') == read("// nothing yet\n") == {}
    )


@given(st.text(st.sampled_from('{}[]":,/*\n \\ursl1')) | st.just("[" * 100_000))
def test_any_text_is_read_or_refused(text):
    try:
        assert isinstance(editors.entries(text, "f", "/"), dict)
    except KitelineError as error:
        assert "near line" in error.message  # noqa: PT017


@given(st.text(max_size=80) | st.text("_-. a"))
def test_any_name_becomes_one_that_is_allowed(text):
    assert servers.check_name(name := servers.as_name(text)) == servers.as_name(name)
