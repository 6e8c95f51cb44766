"""Killing things in mid-turn."""

import json
import random
import signal

import psutil
import pytest

from tests.support.bench import eventually, steps

BEGUN = (
    ["sneak", "echo x >> count; setsid sleep 985 >/dev/null 2>&1 &"],
    ["complain", "last words"],
    ["say", "begun"],
    ["hang"],
)


def test_no_event_is_lost_or_doubled_however_often_the_hub_is_killed(kiteline):
    running = kiteline.start("run", "--json", "--stream-deltas", steps(["count", 1500, 0.004]))
    chance = random.Random(1)
    for _ in range(4):
        target = len(kiteline.events("text_delta")) + chance.randint(1, 40)
        eventually(lambda: kiteline.events("turn_end") or len(kiteline.events()) > target)  # noqa: B023
        kiteline.hub().kill()
    *events, report = map(json.loads, kiteline.finish(running).stdout.splitlines())
    expected = "".join(f"{number} " for number in range(1500))
    assert events == kiteline.events()[:-1]
    assert "".join(e["data"]["text"] for e in events if e["event"] == "text_delta") == expected
    assert report["text"] == expected.strip()


def test_a_command_that_a_dying_hub_never_read_goes_to_the_next(kiteline):
    hub = kiteline.hub()
    hub.suspend()
    child = kiteline.start("status", "--json")
    waiting = psutil.Process(child.pid)
    eventually(lambda: waiting.net_connections("unix") and waiting.status() == "sleeping")
    hub.kill()
    assert json.loads(kiteline.finish(child).stdout)["pid"] != hub.pid


def test_the_runner_starts_a_dead_hub_again(kiteline):
    kiteline("submit", steps(["say", "begun"], ["wait_for", "go"]))
    kiteline("submit", "--allow", "bash", steps(["shell", "touch second"]))
    kiteline.await_text("begun")
    kiteline.hub().kill()
    (kiteline.workspace / "go").touch()
    eventually((kiteline.workspace / "second").exists)  # No command is run meanwhile.


def test_an_open_request_survives_the_hub(kiteline):
    terminal = kiteline.terminal("run", steps(["shell", "touch allowed"]))
    terminal.expect_exact("[n] deny")
    asked = kiteline.waiting()
    kiteline.hub().kill()
    terminal.expect_exact("[n] deny")
    assert kiteline.waiting() == asked
    terminal.send("y")
    eventually((kiteline.workspace / "allowed").exists)


def test_an_answer_that_was_acknowledged_survives_the_hub(kiteline):
    kiteline("submit", steps(["shell", "echo x >> count"]))
    asked = kiteline.waiting()
    [runner] = kiteline.runners()
    runner.suspend()
    kiteline("respond", asked["id"], "allow")
    kiteline.hub().kill()
    runner.resume()
    kiteline("watch")
    assert (kiteline.workspace / "count").read_text() == "x\n"


@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
@pytest.mark.parametrize(
    ("victim", "cause"), [("-m kiteline.runner", "The runner"), ("puppet.py", "puppet")]
)
def test_a_death_interrupts_the_turn_and_the_queue_goes_on(kiteline, sandbox, victim, cause):
    kiteline.configure(f'sandbox = "{sandbox}"')
    kiteline("submit", steps(*BEGUN))
    kiteline("submit", steps(["recall"]))
    kiteline.await_text("begun")
    eventually(lambda: kiteline.processes("sleep 985"))
    max(kiteline.processes(victim), key=lambda process: len(process.parents())).kill()

    assert kiteline("watch").stdout == "2 prompts\n"
    report = kiteline.json("report", "--turn", 1)
    message = f"{cause} was killed by SIGKILL."
    assert report["reason"] == {"kind": "interrupted", "message": message, "stderr": "last words"}
    assert report["text"] == "begun"
    assert (kiteline.workspace / "count").read_text() == "x\n"
    eventually(lambda: not kiteline.processes("sleep 985"))


def test_everything_dies_at_once(kiteline):
    kiteline("submit", steps(*BEGUN))
    kiteline("submit", "queued")
    kiteline.await_text("begun")
    doomed = [kiteline.hub(), *kiteline.runners()]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in doomed:
            process.send_signal(number)
    eventually(lambda: not kiteline.processes())
    assert kiteline("watch").stdout == "queued\n"
    assert kiteline.json("report", "--turn", 1)["reason"]["kind"] == "interrupted"
    assert (kiteline.workspace / "count").read_text() == "x\n"


def test_a_prompt_that_a_dead_runner_never_took_is_run_by_the_next(kiteline):
    kiteline("run", "first")
    [runner] = kiteline.runners()
    runner.suspend()
    kiteline("submit", "second")
    runner.kill()
    assert kiteline("watch").stdout == "second\n"
    assert len(kiteline.events("turn_start")) == 2


def test_a_stuck_runner_is_found(kiteline):
    kiteline.configure("silence_timeout_seconds = 2")
    kiteline("submit", steps(["shell", "true"]))
    kiteline.waiting()
    kiteline.runners()[0].suspend()
    [ending] = eventually(lambda: kiteline.events("turn_end"))
    assert ending["data"]["reason"] == {"kind": "interrupted", "message": "The runner was stuck."}
    assert kiteline.json("status")["waiting"] == 0


def test_a_silent_agent_is_found(kiteline):
    kiteline.configure("silence_timeout_seconds = 2")
    assert "silent for 2 s" in kiteline("run", steps(["wait_for", "never"]), status=1).stderr


def test_a_damaged_mailbox_ends_the_turn_and_not_the_hub(kiteline):
    kiteline("submit", steps(*BEGUN))
    kiteline.await_text("begun")
    [runner], hub = kiteline.runners(), kiteline.hub()
    runner.suspend()
    hub.kill()
    for file in kiteline.state.glob("runners/*/outbound.db*"):
        file.unlink()
        file.write_bytes(b"rubbish" * 1000)
    assert "damaged mailbox" in kiteline("watch", status=1).stderr
    assert kiteline("run", "next").stdout == "next\n"


def test_an_agent_that_cannot_start_says_why(kiteline):
    command = '["sh", "-c", "echo no licence >&2; exit 3"]'
    (kiteline.state / "config.toml").write_text(f"[agents.broken]\ncommand = {command}")
    failed = kiteline("run", "--agent", "broken", "x", status=1)
    assert "broken exited with status 3" in failed.stderr
    assert "no licence" in failed.stderr


def test_junk_is_passed_over_and_a_flood_is_cut_off(kiteline):
    junk = 'banner\n[1]\n{"id": 99}\n'
    junk += '{"method": "session/update", "params": {"update": {"sessionUpdate": "tool_call"}}}\n'
    assert kiteline("run", steps(["raw", junk], ["say", "cut \ud83d"])).stdout == "cut \ufffd\n"
    assert (
        "over 64 MiB" in kiteline("run", steps(["raw", "x" * 9999 + "\n", 10**7]), status=1).stderr
    )
    assert "over 64 MiB" in kiteline("run", steps(["raw", "x" * 9999, 10**7]), status=1).stderr
    assert kiteline("run", "fine").stdout == "fine\n"


def test_a_terminal_shows_nothing_twice_across_a_restart(kiteline):
    terminal = kiteline.terminal(
        "run", steps(["say", "first\n"], ["wait_for", "go"], ["say", "second"])
    )
    terminal.expect("first")
    kiteline("restart")
    (kiteline.workspace / "go").touch()
    rest = terminal.read()
    assert ("first" in rest, rest.count("second")) == (False, 1)
