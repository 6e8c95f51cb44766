"""Turns and queries, beside acpx."""

import itertools
import json
import shlex
import subprocess
import time

from rig import AGENT, KITELINE, PYTHON, TOOLS, megabytes, ratio_row, row

ACPX = [
    str(TOOLS / "agents/acpx/node_modules/.bin/acpx"),
    "--agent",
    shlex.join(AGENT),
    "--format",
    "quiet",
]


def queries(rig):
    rig.kiteline("run", "hello")
    names = ("status", "list", "report")
    times = rig.race(100, python=PYTHON, **{name: [KITELINE, name] for name in names})
    acpx = rig.race(5, acpx=[*ACPX, "status"])["acpx"]
    for name in names:
        also = f"; acpx {acpx:.0f} ms" if name == "status" else ""
        ratio_row(f"`{name}`", times[name], "Python", times["python"], 2, also=also)


def warm_run(rig):
    times = rig.race(100, python=PYTHON, run=[KITELINE, "run", "hello"])
    rig.run([*ACPX, "sessions", "new", "--name", "warm"])
    acpx = rig.race(5, acpx=[*ACPX, "prompt", "-s", "warm", "hello"])["acpx"]
    ratio_row(
        "Warm `run`", times["run"], "Python", times["python"], 4, also=f"; acpx {acpx:.0f} ms"
    )


def large_repository(rig):
    ways = {
        "": [],
        ", with `--scope`": ["--scope", "src/1/**"],
        ", with `--scope` and no overlay": ["--scope", "src/1/**"],
    }

    def measure(way, rounds):
        rig.configure('private_view = "copy"' if "no overlay" in way else "")
        command = [KITELINE, "run", "-c", f"way{way}", *ways[way], "hello"]
        started = time.perf_counter()
        rig.run(command)
        first = time.perf_counter() - started
        time.sleep(3)  # Neither git nor Kiteline trusts the times of what has only just changed.
        return first, rig.race(rounds, status=["git", "status"], run=command)

    rig.run(["git", "init", "-q"])
    small = {way: measure(way, 10)[1]["run"] for way in ways}
    for number in range(50_000):
        file = rig.workspace / f"src/{number % 50}/{number % 5000}/{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{number}\n")
    identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]
    for arguments in (["add", "."], [*identity, "commit", "-qm", "files"], ["gc", "-q"]):
        rig.run(["git", *arguments])
    for way in ways:
        first, times = measure(way, 10)
        also = f"; {small[way]:.0f} ms in a small folder; the first turn {first:.1f} s"
        ratio_row(
            f"Added by 50,000 files{way}",
            times["run"] - small[way],
            "`git status`",
            times["status"],
            3,
            also=also,
        )


def new_conversation(rig):
    keys = map(str, itertools.count())
    times = rig.race(
        15, run=lambda: [KITELINE, "run", "-c", next(keys), "hello"], acpx=[*ACPX, "exec", "hello"]
    )
    ratio_row("New conversation to first answer", times["run"], "acpx", times["acpx"], 1 / 3)


def fragments(rig):
    keys = [f"stream-{number}" for number in range(50)]
    for key in keys:
        rig.kiteline("run", "-c", key, "hello")
    [hub] = rig.processes("kiteline.hub")
    for work, count, rate in [
        ("Fragments, 50 conversations, offered at 25,000/s", 5000, 500),
        ("The same, as fast as the agents can write", 5000, 0),
        ("The same, ten times as many", 50_000, 0),
    ]:
        start, seq = time.time() + 2, json.loads(rig.kiteline("status", "--json"))["lastSeq"]
        outputs = {key: rig.home / f"{key}.out" for key in keys}
        watchers = []
        for key, path in outputs.items():
            with path.open("wb") as output:
                command = [
                    KITELINE,
                    "run",
                    "-c",
                    key,
                    "--stream-deltas",
                    f"stream {count} {rate} {start}",
                ]
                watchers.append(rig.start(command, stdout=subprocess.DEVNULL, stderr=output))
        assert not any(watcher.wait() for watcher in watchers)
        seconds = time.time() - start
        expected = [str(number) for number in range(count)]
        assert all(path.read_text().split() == expected for path in outputs.values()), "lost some"
        events = json.loads(rig.kiteline("status", "--json"))["lastSeq"] - seq
        speed = len(keys) * count / seconds
        figure = f"{speed:,.0f}/s, none lost, as {events / seconds:,.0f} events/s"
        figure += f"; hub {megabytes(hub):.0f} MB"
        row(work, figure, "", "20,000/s", speed >= 20_000)


def idle(rig):
    rig.env["OPENAI_API_KEY"] = "unused"  # So that the hub loads its cipher, as in real use.
    rig.kiteline("run", "hello")
    rig.run([*ACPX, "sessions", "new", "--name", "idle"])
    rig.run([*ACPX, "prompt", "-s", "idle", "hello"])
    time.sleep(2)
    [hub], [runner] = rig.processes("kiteline.hub"), rig.processes("kiteline.runner")
    helpers = rig.processes("kiteline.sandbox.tether")
    before = [sum(process.cpu_times()[:2]) for process in (hub, runner, *helpers)]
    time.sleep(10)
    cpu = sum(sum(process.cpu_times()[:2]) for process in (hub, runner, *helpers)) - sum(before)
    acpx = f"acpx {megabytes(*rig.processes('__queue-owner')):.0f} MB a session"
    row("Idle hub", f"{megabytes(hub):.0f} MB", "", "80 MB", megabytes(hub) <= 80)
    figure = f"{megabytes(runner):.1f} MB, and {megabytes(*helpers):.0f} MB for its sandbox"
    row("Idle runner", figure, acpx, "25 MB", megabytes(runner) <= 25)
    row("CPU in 10 idle seconds", f"{cpu * 1000:.0f} ms", "", "none", cpu < 0.005)


SECTIONS = (queries, warm_run, large_repository, new_conversation, fragments, idle)
