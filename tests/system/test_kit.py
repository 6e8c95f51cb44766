"""Installing and uninstalling the manager's kit."""

import json
import tomllib

import pytest

from tests.support.bench import fill

USERS_FILES = {
    "kimi": {
        ".kimi-code/AGENTS.md": "Be brief.",
        ".kimi-code/config.toml": '# mine\r\n[permission]\r\nmode = "x"\r\n',
    },
    "claude": {
        ".claude/CLAUDE.md": "\ufeffBe brief.\n",
        ".claude/settings.json": '{"permissions":{"deny":["Edit"]},\t"é":1}',
    },
    "codex": {
        ".codex/AGENTS.md": "Be brief.\n",
        ".codex/config.toml": 'sandbox_mode = "workspace-write"\n[a]\nb = 1\n',
    },
    "opencode": {
        ".config/opencode/AGENTS.md": "Be brief.\n",
        ".config/opencode/opencode.json": '{"permission": {"edit": "ask"}}',
    },
}
DENIES = {
    "kimi": lambda text: (
        [r["pattern"] for r in tomllib.loads(text)["permission"]["rules"]] == ["Write", "Edit"]
    ),
    "claude": lambda text: (
        json.loads(text)["permissions"]["deny"] == ["Edit", "Write", "NotebookEdit"]
    ),
    "codex": lambda text: tomllib.loads(text) == {"sandbox_mode": "read-only", "a": {"b": 1}},
    "opencode": lambda text: json.loads(text)["permission"] == {"edit": "deny"},
}


def files(kiteline):
    paths = [path for path in kiteline.home.rglob("*") if kiteline.state not in path.parents]
    return {path: path.read_bytes() for path in paths if path.is_file()}


@pytest.mark.parametrize("agent", list(USERS_FILES))
def test_it_keeps_what_is_there_and_restores_it_to_the_byte(kiteline, agent):
    fill(kiteline.home, USERS_FILES[agent])
    instructions, settings = (kiteline.home / name for name in USERS_FILES[agent])
    before = files(kiteline)
    assert (
        "+# You are a manager"
        in kiteline("manager", "install", agent, "--dry-run", "--deny-writes").stdout
    )
    assert files(kiteline) == before

    assert "--deny-writes" in kiteline("manager", "install", agent).stdout
    assert settings.read_bytes() == before[settings]
    kiteline("manager", "install", agent, "--deny-writes")
    assert DENIES[agent](settings.read_text())
    assert instructions.read_bytes().startswith(before[instructions])
    assert (instructions.parent / "skills/kiteline/SKILL.md").exists()
    assert kiteline.json("manager", "install", agent)["files"] == []

    kiteline("manager", "uninstall", agent)
    assert files(kiteline) == before


@pytest.mark.parametrize("agent", list(USERS_FILES))
def test_in_an_empty_home_it_leaves_no_file(kiteline, agent):
    kiteline("manager", "install", agent, "--deny-writes")
    kiteline("manager", "uninstall", agent)
    assert files(kiteline) == {}


def test_edits_made_since_are_kept(kiteline):
    fill(kiteline.home, USERS_FILES["claude"])
    kiteline("manager", "install", "claude", "--deny-writes")
    instructions, settings = (kiteline.home / name for name in USERS_FILES["claude"])
    instructions.write_text(instructions.read_text() + "Be kind.\n")
    settings.write_text(settings.read_text().replace('"Write"', '"Write", "Bash"'))
    kiteline("manager", "install", "claude")
    kiteline("manager", "uninstall", "claude")
    assert instructions.read_text().split() == ["\ufeffBe", "brief.", "Be", "kind."]
    assert json.loads(settings.read_text()) == {"permissions": {"deny": ["Edit", "Bash"]}, "é": 1}


def test_a_file_that_it_cannot_read_stops_it_before_any_change(kiteline):
    fill(kiteline.home, {".claude/settings.json": "{ // mine\n}"})
    before = files(kiteline)
    assert (
        "settings.json cannot be edited"
        in kiteline("manager", "install", "claude", "--deny-writes", status=1).stderr
    )
    assert files(kiteline) == before


def test_a_terminal_is_offered_the_deny_rules(kiteline):
    terminal = kiteline.terminal("manager", "install", "kimi")
    terminal.expect("own write tools")
    terminal.send("y")
    assert "config.toml" in terminal.read()
