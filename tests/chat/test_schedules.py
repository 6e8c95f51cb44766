"""Schedules, from the shell and from an agent."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.bench import SHELL, eventually, steps


def add(kiteline, *arguments):
    return kiteline.json("schedules", "add", *arguments)["id"]


def ended(kiteline, id, count):
    def runs():
        return [r for r in kiteline.json("schedules", "show", id)["runs"] if r["endedAt"]]

    return eventually(lambda: len(found := runs()) >= count and found)


def test_a_series_goes_on_through_failures_until_it_is_paused(kiteline):
    id = add(
        kiteline, "--every", "1s", *SHELL, "echo >> ticks; echo broken; [ $(wc -l < ticks) = 2 ]"
    )
    first, second, *_ = [run for run in ended(kiteline, id, 3) if run["outcome"] != "skipped"]
    assert (first["outcome"], second["outcome"]) == ("failed", "ok")
    assert ("broken" in first["detail"], (second["due"] - first["due"]) % 1000) == (True, 0)
    assert kiteline.json("schedules", "pause", id)["due"] is None
    assert "schedule.failed" in kiteline("events", "schedule.*", "--no-wait").stdout
    changed = kiteline.json("schedules", "update", id, "--cron", "0 9 * * 1-5", "--zone", "berlin")
    assert (changed["state"], changed["timing"]["zone"]) == ("paused", "Europe/Berlin")
    assert " 09:00:00 CE" in kiteline("schedules", "resume", id).stdout
    kiteline("schedules", "cancel", id)
    assert "No schedules" in kiteline("schedules", "list").stdout


def test_what_was_missed_runs_once_or_is_skipped(kiteline):
    ids = {how: add(kiteline, "--every", "1h", "--missed", how, "late") for how in ("once", "skip")}
    kiteline("stop")
    with closing(sqlite3.connect(kiteline.state / "kiteline.db")) as database, database:
        database.execute("UPDATE schedules SET due = due - 5 * 3600 * 1000")
    assert [[r["outcome"] for r in ended(kiteline, id, 1)] for id in ids.values()] == [
        ["ok"],
        ["missed"],
    ]
    assert [s["state"] for s in kiteline.json("schedules", "list")["schedules"]] == ["active"] * 2


def test_a_run_outlives_the_hub_and_is_not_overlapped(kiteline):
    id = add(kiteline, "--after", "1s", steps(["say", "begun"], ["wait_for", "go"]))
    kiteline.await_text("begun")
    kiteline.hub().kill()
    kiteline("schedules", "run", id)
    (kiteline.workspace / "go").touch()
    assert [run["outcome"] for run in ended(kiteline, id, 2)] == ["ok", "skipped"]
    assert kiteline.json("schedules", "show", id)["state"] == "done"


def test_a_script_decides_whether_the_agent_is_woken(kiteline):
    id = add(kiteline, "--cron", "@daily", "look")
    scripts = [
        ("""echo noise; echo '{"wakeAgent": false}'; echo warning >&2; echo""", "quiet", ""),
        (
            """echo '{"wakeAgent": true, "data": {"new": 3}}'""",
            "ok",
            'look\nThe script found: {"new":3}',
        ),
        ("echo done", "failed", "last line has to be"),
        ("echo cause >&2; exit 4", "failed", "cause"),
        ("yes", "failed", "over 1 MiB"),
        (f"ls {kiteline.state}", "failed", "No such file"),
    ]
    for count, (script, outcome, detail) in enumerate(scripts, 1):
        kiteline("schedules", "update", id, "--script", script)
        kiteline("schedules", "run", id)
        run = ended(kiteline, id, count)[-1]
        assert (run["outcome"], detail in run["detail"]) == (outcome, True), run
    assert len([e for e in kiteline.events("turn_start") if e["data"]["agent"] == "puppet"]) == 1


def test_an_agent_schedules_for_its_own_chat_and_its_script_is_asked_about(kiteline):
    theirs = add(kiteline, "--after", "1h", "not the agent's")
    tools = ["add --after 1s remind", "add --every 1s often", "list --json", f"cancel {theirs}"]
    said = kiteline(
        "chat", "send", steps(*(["sneak", f"kiteline schedules {t}"] for t in tools))
    ).stdout
    assert ("too often" in said, "no schedule" in said, "not the agent's" in said) == (
        True,
        True,
        False,
    )
    eventually(lambda: ">remind</message>" in kiteline.json("chat", "log")["messages"][-1]["text"])

    script = steps(["sneak", "kiteline schedules add --after 1h --script 'rm -r x' later"])
    [asked] = kiteline.json("chat", "send", script, status=3)["interactions"]
    assert asked["action"]["command"] == "rm -r x"
    kiteline("respond", asked["id"], "deny")
    assert "not allowed" in kiteline("watch", "-c", "chat:main/local:main").stdout
    assert "later" not in json.dumps(kiteline.json("schedules", "list"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x"], "one way of saying when"),
        (["--at", "2001-01-01 09:00", "x"], "has passed"),
        (["--after", "1h", "--agent", "nobody", "x"], "no agent"),
        (["--after", "1h", "--chat", "nowhere:1", "x"], "in no channel"),
        (["--after", "1h"], "No text"),
    ],
)
def test_a_mistake_is_refused_at_once(kiteline, arguments, message):
    assert message in kiteline("schedules", "add", *arguments, status=2).stderr
    assert kiteline.json("schedules", "list") == {"schedules": []}


def test_a_task_cannot_start_itself_again_at_once(kiteline):
    kiteline("groups", "set", "main", "--cwd", ".")
    again = steps(["sneak", 'kiteline schedules add --after 1s "$(cat task)"'])
    (kiteline.workspace / "task").write_text(again)

    kiteline("chat", "send", again)

    second = eventually(lambda: kiteline.json("schedules", "list")["schedules"][1:])[0]
    assert second["due"] - second["timing"]["at"] > 55_000


def test_a_run_that_waits_is_cancelled_with_its_schedule(kiteline):
    kiteline("groups", "set", "main", "--cwd", ".")
    task = steps(["sneak", "kiteline schedules add --after 1s doomed"], ["wait_for", "go"])
    sending = kiteline.start("chat", "send", task)
    [due] = eventually(
        lambda: [s for s in kiteline.json("schedules", "list")["schedules"] if s["runs"]]
    )

    kiteline("schedules", "cancel", due["id"])
    (kiteline.workspace / "go").touch()
    sending.communicate()
    kiteline("chat", "send", "hello")

    assert len(kiteline.events("turn_end")) == 2
