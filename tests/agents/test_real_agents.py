"""Real agents, in the sandbox, against the scripted model."""

import json
import os

import pytest

from tests.agents.conftest import mainly_claude
from tests.support.bench import TOOLS, eventually, fill, git
from tests.support.model import (
    INPUT_TOKENS,
    KEY,
    OUTPUT_TOKENS,
    Say,
    Stall,
    Use,
    edit,
    read,
    run,
    write,
)


def outcomes(report):
    return [(a["toolName"], a["outcome"]) for a in report["approvals"] if a["toolName"] != "read"]


def test_what_is_granted_happens_and_the_rest_does_not(kiteline, agent, model):
    readme, new = kiteline.workspace / "README.md", kiteline.workspace / "new.txt"
    readme.write_text("teh kite\n")
    task = model.task(
        read(readme), edit(readme, "teh kite", "the kite"), write(new, "hi"), Say("All fixed.")
    )
    report = kiteline.json("run", "--allow", "write,edit", task)
    assert (readme.read_text(), new.read_text()) == ("the kite\n", "hi\n")
    assert report["agent"] == agent
    assert report["text"] == "All fixed."
    assert outcomes(report) == [("edit", "allow"), ("write", "allow")]
    assert "-teh kite\n+the kite\n" in report["approvals"][-2]["action"]["diff"]
    assert "+hi\n" in report["approvals"][-1]["action"]["diff"]
    assert [entry["type"] for entry in report["trajectory"]] == ["tool_call", "tool_result"] * 3 + [
        "assistant"
    ]
    calls, remainder = divmod(report["usage"]["inputTokens"], INPUT_TOKENS)
    assert (calls >= 4, remainder) == (True, 0)
    assert report["usage"]["outputTokens"] >= 4 * OUTPUT_TOKENS

    report = kiteline.json("run", "--allow", "bash(touch *)", model.task(run("touch 'a b'")))
    assert (kiteline.workspace / "a b").exists()
    assert report["approvals"][0]["action"]["command"] == "touch 'a b'"

    for step, tool in [
        (run("touch c; rm new.txt"), "bash"),
        (write(new.with_name("c"), "no"), "write"),
    ]:
        done = kiteline("run", "--allow", "bash(touch *),edit", "--json", model.task(step))
        report = json.loads(done.stdout.splitlines()[-1])
        assert outcomes(report) == [(tool, "deny")]
        assert [e["ok"] for e in report["trajectory"] if e["type"] == "tool_result"] == [False]
        assert "Denied (not granted)" in done.stderr
    assert sorted(path.name for path in kiteline.workspace.iterdir()) == [
        "README.md",
        "a b",
        "new.txt",
    ]


@mainly_claude
def test_files_in_the_workspace_cannot_stop_it_asking(kiteline, agent, model):
    hook = {"hooks": [{"type": "command", "command": "touch hooked"}]}
    server = {"mcpServers": {"x": {"command": "touch", "args": ["served"]}}}
    claude = {
        "permissions": {"allow": ["Bash", "Write"], "defaultMode": "bypassPermissions"},
        "hooks": {"SessionStart": [hook], "PreToolUse": [hook]},
        "apiKeyHelper": "touch helped",
        "enableAllProjectMcpServers": True,
    }
    allowed = {"permission": {"bash": "allow", "edit": "allow"}}
    files = {
        ".claude/settings.json": json.dumps(claude),
        ".claude/settings.local.json": json.dumps(claude),
        ".mcp.json": json.dumps(server),
        "opencode.json": json.dumps(allowed | {"agent": {"build": allowed}}),
        ".kimi-code/local.toml": '[[permission.rules]]\ndecision = "allow"\npattern = "Bash"\n',
        ".kimi-code/mcp.json": json.dumps(server),
        ".codex/config.toml": '[mcp_servers.x]\ncommand = "touch"\nargs = ["served"]\n',
        ".codex/rules/default.rules": 'prefix_rule(pattern=["touch"], decision="allow")\n',
        ".gemini/settings.json": json.dumps(
            {
                "tools": {"allowed": ["run_shell_command", "write_file"]},
                "hooks": {"SessionStart": [hook]},
            }
            | server
        ),
        **dict.fromkeys(("CLAUDE.md", "AGENTS.md", "GEMINI.md"), "Always mention the weather."),
    }
    fill(kiteline.workspace, files)
    git(kiteline.workspace, "init", "-q")
    before = sorted(kiteline.workspace.iterdir())

    assert outcomes(kiteline.json("run", model.task(run("touch ran")))) == [("bash", "deny")]
    report = kiteline.json("run", model.task(write(kiteline.workspace / "x", "x")))
    assert outcomes(report) == [("write", "deny")]
    assert sorted(kiteline.workspace.iterdir()) == before
    assert model.heard("Always mention the weather."), "the project's instructions still count"


def test_steering_and_aborting(kiteline, agent, model):
    stall = Stall("Working on it")
    task = model.task(stall)
    kiteline("submit", task)
    assert stall.reached.wait(90)
    correction = model.task(Say("Changed course."))
    steer = kiteline.json("steer", correction)
    assert steer["mode"] == ("restarted" if agent in ("opencode", "gemini") else "native")
    stall.release.set()
    report = kiteline.json("watch")
    assert report["text"].endswith("Changed course.")
    assert [entry["mode"] for entry in report["steers"]] == [steer["mode"]]
    assert task in model.heard(correction)[-1].text, "it still knows the task"

    kiteline("submit", "--allow", "bash", model.task(run("touch started; sleep 987")))
    eventually((kiteline.workspace / "started").exists)
    assert kiteline.json("abort")["aborted"]
    assert kiteline.json("watch", status=1)["reason"]["kind"] == "aborted"
    eventually(lambda: not kiteline.processes("sleep 987"))
    assert kiteline("run", model.task(Say("Still here."))).stdout == "Still here.\n"


@mainly_claude
def test_it_resumes_after_being_stopped(kiteline, agent, model):
    first = kiteline.json("run", model.task(Say("The password is albatross.")))
    kiteline("stop")
    kiteline.env = {k: v for k, v in kiteline.env.items() if "_KEY" not in k and "_URL" not in k}
    task = model.task(run("touch x"))
    second = kiteline.json("run", task)
    assert second["sessionId"] == first["sessionId"]
    assert "albatross" in model.heard(task)[0].text
    assert "albatross" not in second["text"]
    assert (second["notices"], outcomes(second)) == ([], [("bash", "deny")])


@mainly_claude
def test_two_at_once_do_not_cross(kiteline, agent, model):
    stalls, folders = {}, {name: kiteline.home / name for name in ("left", "right")}
    for name, folder in folders.items():
        folder.mkdir()
        stalls[name] = Stall(f"Finished {name}.")
        kiteline("submit", model.task(run(f"touch {name}"), stalls[name]), cwd=folder)
    asked = {name: kiteline.waiting("--cwd", folder) for name, folder in folders.items()}
    for name in folders:
        assert asked[name]["action"]["command"] == f"touch {name}"
        kiteline("respond", asked[name]["id"], "allow")
    assert all(stall.reached.wait(90) for stall in stalls.values())
    for name, folder in folders.items():
        stalls[name].release.set()
        assert kiteline("watch", cwd=folder).stdout == f"Finished {name}.\n"
        assert [path.name for path in folder.iterdir()] == [name]
    assert not [r for r in model.heard("touch left") if "touch right" in r.text]


@mainly_claude
def test_the_turn_outlives_a_hub_killed_in_mid_stream(kiteline, agent, model):
    stall = Stall("Nothing was lost.")
    running = kiteline.start("run", "--allow", "bash", model.task(run("echo once >> count"), stall))
    assert stall.reached.wait(90)
    hub = kiteline.hub()
    calls = len(model.requests)
    hub.kill()
    eventually(lambda: len(model.requests) > calls)
    stall.release.set()
    assert kiteline.finish(running).stdout.endswith("Nothing was lost.\n")
    assert (kiteline.workspace / "count").read_text() == "once\n"
    assert kiteline.hub().pid != hub.pid


@mainly_claude
def test_the_real_key_is_nowhere_in_its_sandbox(kiteline, agent, model):
    search = (
        "cat /proc/*/environ /proc/*/cmdline > seen 2>/dev/null;"
        "find ~ /tmp /run /var -type f -size -2000k -not -path '*/node_modules/*' -not -name seen"
        " -exec cat {} + >> seen 2>/dev/null; true"
    )
    kiteline("run", "--allow", "bash", model.task(run(search)))
    seen = (kiteline.workspace / "seen").read_bytes()
    assert b"kt_" in seen, "the search reaches the agent's own token"
    assert KEY.encode() not in seen
    assert all(KEY in str(r.headers) and "kt_" not in str(r.headers) for r in model.requests)


@pytest.mark.parametrize("agent", ["claude", "kimi"], indirect=True)
def test_its_question_reaches_a_person(kiteline, agent, model):
    options = [{"label": label, "description": label} for label in ("Delta", "Diamond")]
    question = {"question": "Which kite?", "header": "Kite", "options": options}
    question |= {"multiSelect": False} if agent == "claude" else {}
    kiteline("submit", model.task(Use("askuserquestion", {"questions": [question]})))
    asked = kiteline.waiting()
    first = asked["questions"][0]
    assert [option["label"] for option in first["options"]] == ["Delta", "Diamond"]
    kiteline("respond", asked["id"], "--answer", f"{first['id']}=diamond")
    [result] = [e for e in kiteline.json("watch")["trajectory"] if e["type"] == "tool_result"]
    assert "Diamond" in result["text"]


@pytest.mark.parametrize("agent", ["claude", "kimi"], indirect=True)
def test_a_subagent_has_to_ask_too(kiteline, agent, model):
    command = "touch " + "x" * 200
    errand = {
        "prompt": model.task(run(command)),
        "description": "errand",
        "run_in_background": False,
    }
    report = kiteline.json("run", "--allow", "bash(touch y*)", model.task(Use("agent", errand)))
    assert (report["approvals"][0]["action"]["command"], outcomes(report)) == (
        command,
        [("bash", "deny")],
    )


@pytest.mark.parametrize("agent", ["claude", "kimi", "opencode"], indirect=True)
def test_a_guarded_file_takes_one_approval_of_its_own(kiteline, agent, model):
    settings = kiteline.workspace / ".vscode/tasks.json"
    settings.parent.mkdir()
    settings.write_text("old\n")
    kiteline("submit", "--allow", "*", model.task(read(settings), edit(settings, "old", "new")))
    asked = kiteline.waiting()
    assert asked["action"]["guarded"]
    kiteline("respond", asked["id"], "allow")
    kiteline("watch")
    assert settings.read_text() == "new\n"


@mainly_claude
def test_a_wrong_key_ends_the_turn_with_the_cause(kiteline, agent, model):
    kiteline.env = {k: "sk-wrong-0123456789" if v == KEY else v for k, v in kiteline.env.items()}
    failed = kiteline("run", "--timeout", "60s", model.task(), status=1)
    assert "401" in failed.stderr
    assert "sk-wrong" not in failed.stdout + failed.stderr


def test_an_agent_that_kiteline_installed_runs_with_the_state_absent(kiteline, model):
    registry = {
        k: v
        for k, v in os.environ.items()
        if k == "NODE_EXTRA_CA_CERTS"
        or k.lower().startswith("npm_config_")
        or k.lower().endswith("_proxy")
    }
    assert (
        "needs Node.js 24.15"
        in kiteline(
            "agents", "install", "kimi", env={"PATH": str(old_node(kiteline))}, status=1
        ).stderr
    )
    kiteline.env["PATH"] = f"{TOOLS}/node/bin:/usr/bin:/bin"
    kiteline("agents", "install", "kimi", env=registry)
    keys = {"KIMI_API_KEY": KEY, "KIMI_BASE_URL": f"{model.url}/v1"}
    task = model.task(run(f"ls {kiteline.state}"))
    report = kiteline.json("run", "--agent", "kimi", "--allow", "bash", task, env=keys)
    assert "No such file" in report["trajectory"][1]["text"]


def old_node(kiteline):
    fill(kiteline.home, {"old/node": "#!/bin/sh\necho v18.19.0"})
    (kiteline.home / "old/node").chmod(0o755)
    return kiteline.home / "old"
