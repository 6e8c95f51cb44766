"""Real agents at both ends."""

import json
import stat
import subprocess
import urllib.request
from pathlib import Path

import pytest

from tests.support.bench import KITELINE, TOOLS, fill
from tests.support.model import KEY, Say, Use, read, run, write


@pytest.mark.parametrize("agent", ["kimi"], indirect=True)
def test_the_25_assertions_of_the_manager_channel(kiteline, agent, model, channel):
    folder = kiteline.workspace
    fill(folder, {"a.txt": "alpha line\n", "b.txt": "beta line\n"})
    with urllib.request.urlopen(kiteline.json("status")["url"] + "/healthz") as health:
        assert health.status == 200

    assert stat.S_IMODE((kiteline.state / "kimi-channel.token").stat().st_mode) == 0o600  # 1, 2
    assert channel().request("health")["ok"]  # 3, 4

    first = channel(allow=["write", "edit", "bash"])
    final = first.run(
        "k",
        folder,
        model.task(read(folder / "a.txt"), write(folder / "a.txt", "beta line\nalpha line")),
    )
    assert final["reason"]["kind"] == "completed"  # 5, 6
    assert "tool_call" in [entry["type"] for entry in final["trajectory"]]  # 7
    assert (folder / "a.txt").read_text() == "beta line\nalpha line\n"  # 8
    assert final["usage"]["inputTokens"] > 0  # 9
    assert first.first("session")["sessionId"].startswith("kimi-")  # 10

    second = channel(allow=[])
    assert second.run("k", folder, model.task())["reason"]["kind"] == "completed"  # 11
    assert second.first("session")["sessionId"] == first.first("session")["sessionId"]  # 12
    assert second.first("turn_start")["turn"] == 2  # 13

    echo = channel(allow=["bash"])
    assert (
        echo.run("k", folder, model.task(run("echo marigold")))["reason"]["kind"] == "completed"
    )  # 14
    assert (
        echo.named("interaction")[-1].items() >= {"kind": "approval", "toolName": "bash"}.items()
    )  # 15
    assert echo.named("interaction")[-1]["reason"] == "echo marigold"  # 16
    assert echo.named("tool_result")[-1].items() >= {"ok": True, "text": "marigold"}.items()  # 17

    receipt = channel().submit(
        "k", folder, model.task(read(folder / "a.txt"), Say("It is beta line."))
    )
    assert receipt["sessionId"] and receipt["messageId"].startswith("msg-")  # 18  # noqa: PT018
    kiteline("watch", "-c", "k")  # So that the watcher is as late as it can be.
    assert "beta line" in channel(allow=[]).watch("k", since=0)["text"]  # 19, 20
    assert (
        "beta line" in channel().request("state.snapshot", conversationKey="k")["lastFinal"]["text"]
    )  # 21

    refused = channel(allow=[])
    assert (
        refused.run("k", folder, model.task(run("echo marigold")))["reason"]["kind"] == "completed"
    )  # 22
    assert refused.named("tool_result")[-1]["ok"] is False  # 23

    # 24 and 25, on the resumed frames themselves: they rise, page, and are those that were pushed.
    late = channel()
    resumed = late.request("events.resume", since=0)["events"]
    assert [event["event"] for event in resumed].count("final") == 5
    assert [event["seq"] for event in resumed] == sorted({event["seq"] for event in resumed})
    assert resumed[: len(first.events) - 1] == first.events[1:]
    assert late.request("events.resume", since=resumed[3]["seq"], limit=5)["events"] == resumed[4:9]
    assert len(late.events) == 1


@pytest.mark.parametrize("agent", ["claude"], indirect=True)
def test_kimi_with_the_kit_manages_claude(kiteline, agent, model):
    folder = kiteline.workspace
    fill(folder, {"src/keep": ""})
    kiteline("manager", "install", "kimi", "--deny-writes")
    work = model.task(write(folder / "src/kite", "hello"), Say("All tests pass."))
    (kiteline.folder / "task").write_text(work)
    waiting = "grep -o 'int-[0-9a-f]*' ../request | head -1"
    plan = model.task(
        write(folder / "by-the-manager", "x"),
        Use("skill", {"skill": "kiteline"}),
        run(
            f"kiteline --manager submit -c job --agent claude --scope src "
            f"--check 'grep hello src/kite' - < {kiteline.folder}/task"
        ),
        run("kiteline --manager watch -q -c job | tee ../request"),
        run(f"kiteline --manager respond $({waiting}) allow && kiteline --manager watch -q -c job"),
        run("kiteline --manager report -c job | grep -v Please"),
        Say("Done, and checked."),
    )
    env = kiteline.env | {
        "PATH": f"{Path(KITELINE).parent}:{kiteline.env['PATH']}",
        "KIMI_MODEL_NAME": "scripted",
        "KIMI_MODEL_API_KEY": KEY,
        "KIMI_MODEL_BASE_URL": f"{model.url}/v1",
        "KIMI_DISABLE_TELEMETRY": "1",
        "KIMI_CODE_NO_AUTO_UPDATE": "1",
        "KIMI_CODE_MODEL_CATALOG_REFRESH_ON_START": "0",
    }
    kimi = TOOLS / "agents/kimi/node_modules/.bin/kimi"
    done = subprocess.run(
        [kimi, "-p", plan],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=150,
    )
    assert "Done, and checked." in done.stdout, done.stderr

    last = model.heard(plan)[-1]
    results = [json.dumps(m["content"]) for m in last.body["messages"] if m["role"] == "tool"]
    assert "You are a manager" in last.text
    assert "Delegating with Kiteline" in last.text
    assert "denied" in results[0].lower()
    assert not (folder / "by-the-manager").exists()
    assert "+hello" in results[3]
    assert all(
        part in results[5] for part in ("A src/kite", "Check passed", "allow (owner:manager)")
    )
    assert (folder / "src/kite").read_text() == "hello\n"


@pytest.mark.parametrize(
    "agent",
    ["claude", "opencode", pytest.param("codex", marks=pytest.mark.extended)],
    indirect=True,
)
def test_an_agent_run_by_hand_finds_the_kit_and_cannot_write(kiteline, agent, model):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/v1", "apiKey": KEY},
        "models": {"m": {}},
    }
    codex = f'name = "m"\nbase_url = "{model.url}/v1"\nenv_key = "OPENAI_API_KEY"\n'
    fill(
        kiteline.home,
        {
            ".config/opencode/opencode.json": json.dumps(
                {"model": "p/m", "provider": {"p": provider}}
            ),
            ".codex/config.toml": 'model = "gpt-5.5"\nmodel_provider = "p"\n'
            'sandbox_mode = "workspace-write"\n'
            f"analytics.enabled = false\nfeatures.plugins = false\n[model_providers.p]\n{codex}",
        },
    )
    kiteline("manager", "install", agent, "--deny-writes")
    program, *arguments = {
        "claude": [
            "@anthropic-ai/claude-agent-sdk-linux-*/claude",
            "--permission-mode",
            "acceptEdits",
            "-p",
        ],
        "opencode": ["opencode-linux-*/bin/opencode", "run"],
        "codex": [".bin/codex", "exec", "--skip-git-repo-check"],
    }[agent]
    program = min(
        (TOOLS / "agents" / agent / "node_modules").glob(program), key=lambda path: len(str(path))
    )
    offline = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "OPENCODE_PURE", "npm_config_offline"]
    offline += [
        f"OPENCODE_DISABLE_{part}" for part in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS")
    ]
    task = model.task(write(kiteline.workspace / "x", "x"))
    subprocess.run(
        [program, *arguments, task],
        cwd=kiteline.workspace,
        env=kiteline.env | dict.fromkeys(offline, "true"),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=120,
    )
    heard = model.heard(task)[0].text
    assert "You are a manager" in heard
    assert "sandboxed worker agent" in heard or "kiteline/SKILL.md" in heard
    assert not (kiteline.workspace / "x").exists()
