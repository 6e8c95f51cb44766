"""Submitting, watching, steering and reporting."""

import json
import signal
import subprocess

import pytest

from tests.support.bench import eventually, steps

WORKING = (["say", "working "], ["wait_for", "go"], ["say", "done"])


def statuses(kiteline):
    return {c["conversationKey"]: c["status"] for c in kiteline.json("list")["conversations"]}


def test_the_shell_worker_runs_its_task(kiteline):
    done = kiteline.shell("echo ' héllo'; echo err >&2; touch made", "--report", "out/report.json")
    assert done.stdout == " héllo\nerr\n"
    assert (kiteline.workspace / "made").exists()
    assert json.loads((kiteline.workspace / "out/report.json").read_text()) == kiteline.json(
        "report"
    )

    failed = kiteline.shell("echo partial; exit 7", status=1)
    assert (failed.stdout, "exited with status 7" in failed.stderr) == ("partial\n", True)
    assert kiteline.shell("-", stdin="\ufeffecho one\r\necho two\r\n").stdout == "one\ntwo\n"
    assert kiteline.shell("seq 300000").stdout.split() == [str(n) for n in range(1, 300001)]


def test_the_key_comes_from_the_folder_and_new_starts_afresh(kiteline):
    recall = steps(["recall"])
    kiteline("run", "first")
    (kiteline.home / "link").symlink_to(kiteline.workspace)
    assert kiteline("run", "--cwd", "link", recall, cwd=kiteline.home).stdout == "2 prompts\n"
    assert kiteline("run", "--new", recall).stdout == "1 prompts\n"
    kiteline.shell("true")
    assert kiteline("run", "--agent", "puppet", recall).stdout == "1 prompts\n"
    assert kiteline.json("report", "--turn", 1)["text"] == "first"
    [key] = statuses(kiteline)
    assert key.startswith("kc-project-")
    eventually(lambda: len(list((kiteline.state / "homes").iterdir())) == 1)


def test_a_named_conversation_keeps_its_folder(kiteline):
    other = kiteline.home / "other"
    other.mkdir()
    kiteline.shell("true", "-c", "job")
    assert kiteline.shell("pwd", "-c", "job", cwd=other).stdout == f"{kiteline.workspace}\n"
    assert "--new" in kiteline.shell("pwd", "-c", "job", "--cwd", other, status=1).stderr
    assert kiteline.shell("pwd", "-c", "job", "--new", "--cwd", other).stdout == f"{other}\n"


def test_a_key_is_serial_and_keys_run_in_parallel_up_to_the_limit(kiteline):
    kiteline.configure("max_parallel = 2")
    for key in "aabc":
        kiteline("submit", "-c", key, steps(*WORKING))
    assert statuses(kiteline) == {"a": "running", "b": "running", "c": "queued"}
    (kiteline.workspace / "go").touch()
    for key in "abc":
        assert kiteline("watch", "-c", key).stdout == "working done\n"
    first, second = (kiteline.json("report", "-c", "a", "--turn", n) for n in (1, 2))
    assert first["endedAt"] <= second["startedAt"]
    eventually(lambda: len(kiteline.runners()) <= 2)


def test_a_submit_is_idempotent_also_across_hubs(kiteline):
    arguments = ("submit", "--request-id", "once", "--json", steps(["sneak", "echo x >> count"]))
    racing = [kiteline.start(*arguments) for _ in range(5)]
    receipts = {kiteline.finish(command).stdout for command in racing}
    kiteline("watch")
    kiteline("stop")
    assert receipts == {kiteline(*arguments).stdout}
    assert kiteline.json("watch")["turn"] == 1
    assert (kiteline.workspace / "count").read_text() == "x\n"


def test_events_rise_and_resume_from_any_point(kiteline):
    for key in "ab":
        kiteline("run", "-c", key, "--allow", "bash", steps(["say", "hi"], ["shell", "true"]))
    events = kiteline.events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    of_a = [event for event in events if event["conversationKey"] == "a"][:-1]
    assert [event["event"] for event in of_a if event["event"] != "text_delta"] == [
        *("submitted", "turn_start", "status", "session", "text", "tool_call", "interaction"),
        *("interaction_resolved", "text", "tool_result", "verdict", "status", "turn_end"),
    ]
    for index, event in enumerate(of_a):
        shown = kiteline("watch", "-c", "a", "--since", event["seq"], "--json", "--stream-deltas")
        *replayed, final = map(json.loads, shown.stdout.splitlines())
        assert (replayed, final["type"]) == (of_a[index + 1 :], "final")


def test_pruned_events_leave_a_sign_and_reports_stay(kiteline):
    kiteline("run", "old")
    last = kiteline.json("status")["lastSeq"]
    kiteline("stop")
    kiteline.configure("event_retention_days = 1e-9")
    eventually(lambda: not kiteline.events())
    assert kiteline.call("events.resume", since=last - 1)["gap"]
    assert not kiteline.call("events.resume", since=last)["gap"]
    watched = kiteline("watch", "--since", 0)
    assert (watched.stdout, "events are gone" in watched.stderr) == ("old\n", True)
    assert "gone" not in kiteline("run", "new").stderr
    assert kiteline.events()[0]["seq"] == last + 1


def test_a_watcher_that_leaves_never_aborts_the_work(kiteline):
    assert "goes on" in kiteline("run", "--timeout", "300", steps(*WORKING), status=124).stderr
    assert kiteline.json("watch", "--timeout", "0.1s", status=124)["type"] == "timeout"
    for number, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        watcher = kiteline.start("watch", "--json")
        watcher.stdout.readline()
        watcher.send_signal(number)
        kiteline.finish(watcher, status)
    (kiteline.workspace / "go").touch()
    assert kiteline("watch").stdout == kiteline("watch").stdout == "working done\n"


def test_ctrl_c_in_run_aborts_its_own_turn_and_no_other(kiteline):
    first = kiteline.start("run", steps(*WORKING))
    kiteline.await_text("working")
    second = kiteline.start("run", "queued behind")
    eventually(lambda: len(kiteline.events("submitted")) == 2)
    for command in (second, first):
        assert first.poll() is None
        command.send_signal(signal.SIGINT)
        assert "aborted" in kiteline.finish(command, 1).stderr
    assert kiteline.json("report", "--turn", 1)["text"] == "working"


def test_abort_ends_the_command_and_queued_turns_still_run(kiteline):
    kiteline("submit", "--agent", "shell", "--allow", "bash", "echo begun; sleep 986")
    kiteline.await_text("begun")
    kiteline("submit", "--allow", "bash", "echo next")
    assert kiteline.json("abort", "--reason", "enough")["turn"] == 1
    assert kiteline.json("report", "--turn", 1)["reason"] == {
        "kind": "aborted",
        "message": "enough",
    }
    assert kiteline("watch").stdout == "next\n"
    assert not kiteline.processes("sleep 986")
    assert not kiteline.json("abort")["aborted"]


def test_an_agent_that_ignores_an_abort_is_killed(kiteline):
    kiteline("submit", steps(["say", "begun"], ["hang"]))
    kiteline.await_text("begun")
    kiteline("abort")
    assert kiteline.json("report")["reason"]["kind"] == "aborted"
    assert kiteline("run", steps(["recall"])).stdout == "2 prompts\n"


@pytest.mark.parametrize(
    ("flags", "step", "mode", "text"),
    [
        (["--steers"], ["await_correction"], "native", "corrected: go left"),
        ([], ["wait_for", "never"], "restarted", "go left"),
    ],
)
def test_steering(kiteline, flags, step, mode, text):
    kiteline.configure(puppet=flags)
    kiteline("submit", steps(["say", "begun"], step))
    kiteline.await_text("begun")
    assert kiteline.json("steer", "--text", "go left")["mode"] == mode
    report = kiteline.json("watch")
    assert (report["turn"], report["text"].endswith(text)) == (1, True)
    assert [(steer["mode"], steer["text"]) for steer in report["steers"]] == [(mode, "go left")]
    assert "No turn is running" in kiteline("steer", "again", status=1).stderr


def test_steering_a_queued_turn_amends_its_task(kiteline):
    kiteline.configure("max_parallel = 1")
    kiteline("submit", "-c", "ahead", steps(*WORKING))
    kiteline("submit", "task")
    assert kiteline.json("steer", "and more")["mode"] == "queued"
    (kiteline.workspace / "go").touch()
    report = kiteline.json("watch")
    assert (report["text"], len(report["steers"])) == ("task\n\nand more", 1)


def test_closing_stops_everything_and_keeps_the_reports(kiteline):
    kiteline("submit", steps(*WORKING))
    kiteline("submit", "queued")
    kiteline.await_text("working")
    assert kiteline.json("close")["abortedTurns"] == [1, 2]
    eventually(lambda: not kiteline.runners() and not list((kiteline.state / "homes").iterdir()))
    assert statuses(kiteline) == {}
    assert kiteline.json("list", "--closed")["conversations"][0]["status"] == "closed"
    assert kiteline.json("report", "--turn", 1)["text"] == "working"
    assert kiteline("run", steps(["recall"])).stdout == "1 prompts\n"


@pytest.mark.parametrize("flags", [[], ["--loads"], ["--forgetful"]])
def test_an_idle_agent_is_stopped_and_then_resumed_or_said_to_have_forgotten(kiteline, flags):
    kiteline.configure("idle_timeout_seconds = 0.2", puppet=flags)
    kiteline("run", "first")
    eventually(lambda: not kiteline.runners())
    second = kiteline("run", "--quiet", steps(["recall"]))
    forgot = flags == ["--forgetful"]
    assert second.stdout == ("1 prompts\n" if forgot else "2 prompts\n")
    assert ("has forgotten" in second.stderr) == forgot
    assert [n["code"] for n in kiteline.json("report")["notices"]] == ["RESUME_FAILED"] * forgot


def test_a_turn_that_stops_short_fails_and_keeps_its_usage(kiteline):
    result = {
        "stopReason": "max_tokens",
        "usage": {"inputTokens": 5, "outputTokens": 9, "cachedReadTokens": None},
    }
    report = kiteline.json("run", steps(["finish_with", result]), status=1)
    assert (report["reason"]["kind"], report["usage"]["outputTokens"]) == ("max-tokens", 9)


def test_a_reader_that_goes_away_gets_no_traceback(kiteline):
    command = kiteline.start(
        "run", "--agent", "shell", "--allow", "bash", "seq 100000", stderr=subprocess.PIPE
    )
    command.stdout.close()
    assert "Traceback" not in command.stderr.read()
    assert command.wait() == 141
