"""Times Kiteline through its command, beside acpx, with the sandbox and durability on.

scripts/setup --group dev && scripts/install-agents acpx@0.19.1
.venv/bin/python benchmarks/run.py [SECTION...]
"""

import itertools
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

HERE = Path(__file__).resolve().parent
TOOLS = HERE.parent / ".tools"
KITELINE = str(Path(sys.executable).with_name("kiteline"))
AGENT = [str(Path(sys.executable).resolve()), str(HERE / "instant_agent.py")]
ACPX = [
    str(TOOLS / "agents/acpx/node_modules/.bin/acpx"),
    "--agent",
    shlex.join(AGENT),
    "--format",
    "quiet",
]
PYTHON = [sys.executable, "-c", "pass"]


class Rig:
    """A scratch user with a hub of their own."""

    def __init__(self, folder):
        self.home = Path(folder)
        self.workspace = self.home / "project"
        self.workspace.mkdir()
        (self.workspace / "README.md").write_text("A small folder.\n")
        (self.home / ".kiteline").mkdir()
        self.configure("")
        self.env = {"HOME": folder, "PATH": f"{TOOLS}/node/bin:/usr/bin:/bin", "KITELINE_PORT": "0"}

    def configure(self, settings):
        (self.home / ".kiteline/config.toml").write_text(
            f'default_agent = "instant"\nmax_parallel = 50\n{settings}\n'
            f"[agents.instant]\ncommand = {json.dumps(AGENT)}\nmounts = {json.dumps([str(HERE)])}\n"
        )

    def start(self, command, **options):
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        return subprocess.Popen(command, cwd=self.workspace, env=self.env, **streams | options)

    def run(self, command):
        process = self.start(command)
        out, err = process.communicate()
        assert process.returncode == 0, (command, err)
        return out

    def kiteline(self, *arguments):
        return self.run([KITELINE, *arguments])

    def race(self, rounds, **commands):
        """Median milliseconds. The commands take turns, so that noise falls on all alike."""
        times = {name: [] for name in commands}
        for _, (name, command) in itertools.product(range(rounds + 1), commands.items()):
            line = command() if callable(command) else command
            started = time.perf_counter()
            self.run(line)
            times[name].append(1000 * (time.perf_counter() - started))
        return {name: statistics.median(samples[1:]) for name, samples in times.items()}

    def processes(self, containing=""):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                ours = process.environ().get("HOME") == str(self.home)
                if ours and containing in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def close(self):
        self.kiteline("stop")
        for process in self.processes():  # acpx's
            process.kill()


def row(work, figure, beside, bar, met):
    print(f"| {work} | {figure} | {beside} | {bar} | {'met' if met else 'MISSED'} |", flush=True)


def ratio_row(work, time_ms, peer, peer_ms, limit, *, also=""):
    ratio = time_ms / peer_ms
    figure = f"{time_ms:.1f} ms, {ratio:.2f} x {peer}"
    row(work, figure, f"{peer} {peer_ms:.1f} ms{also}", f"{limit:.2g} x", ratio <= limit)


def megabytes(*processes):
    return sum(process.memory_info().rss for process in processes) / 1e6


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

if __name__ == "__main__":
    print("| Work | Kiteline | Beside it | Bar | |\n|---|---|---|---|---|")
    for section in SECTIONS:
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                rig = Rig(scratch)
                try:
                    section(rig)
                finally:
                    rig.close()
