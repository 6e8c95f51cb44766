"""A plan, as a command line for Podman or Docker.

Only files and standard streams cross into the container, so it may be in a virtual machine.
"""

import csv
import io
import os
import resource
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from kiteline.kernel.errors import Code, KitelineError
from kiteline.sandbox import layout
from kiteline.sandbox.plan import Container, Launch, Limits, Mount, Plan

CONTAINERFILE = Path(__file__).with_name("Containerfile")

_LABEL = "kiteline.runner"
_ISOLATION = (
    *("--rm", "--interactive", "--pull=never", "--cap-drop=ALL", "--read-only", "--entrypoint="),
    "--security-opt=no-new-privileges",
    "--security-opt=label=disable",  # SELinux would have the user's own files relabelled.
    "--log-driver=none",  # A log would keep all that passes on the link.
    *(f"--tmpfs={folder}:rw,exec,mode=1777" for folder in ("/tmp", "/var/tmp")),
)
# An engine would pass on its own proxies, passwords and all.
_PROXIES = [f"{scheme}_proxy" for scheme in ("http", "https", "ftp", "all", "no")]
_MOST = 1 << 15  # Podman lowers its own limit on processes to this.


def launch(
    plan: Plan, mounts: Sequence[Mount], env: Mapping[str, str], folder: Path, runner: str
) -> Launch:
    """The variables go by a file, as anyone on the machine can read a command line."""
    assert plan.container
    env = dict.fromkeys([*_PROXIES, *map(str.upper, _PROXIES)], "") | dict(env)
    lines = {name: f"{name}={value}" for name, value in env.items()}
    file = folder.absolute() / "variables"
    file.write_text("".join(f"{line}\n" for line in lines.values() if "\n" not in line), "utf-8")
    options = [
        *(f"--env={line}" for line in lines.values() if "\n" in line),
        *(f"--env-file={file}", f"--workdir={plan.workspace}", f"--label={_LABEL}={runner}"),
        *(
            f"--name=kiteline-{runner}-{(tag := os.urandom(4).hex())}",
            f"--label={_LABEL}.run={tag}",
        ),
        *limited(plan.limits),
    ]
    container, empty = plan.container, file.with_name("empty")
    empty.mkdir(exist_ok=True)  # Podman would fill a tmpfs with the very files that it is to cover.
    laid_out = [
        replace(m, source=str(empty)) if m.source == layout.EMPTY else m
        for m in layout.mounts(plan, mounts)
    ]
    command = run(container, laid_out, options)
    return Launch(command, container.env, lambda: _remove(container, f"{_LABEL}.run={tag}"))


def run(
    container: Container,
    mounts: Sequence[Mount] = (),
    options: Sequence[str] = (),
    *,
    network: bool = False,
) -> list[str]:
    """Everything before the program to run."""
    return [
        *(*container.command, "run", *_ISOLATION, *container.options, *options),
        *([] if network else ["--network=none"]),
        # An engine's own defaults may be more than it is allowed to set.
        _ulimit("nofile", resource.RLIMIT_NOFILE),
        _ulimit("nproc", resource.RLIMIT_NPROC),
        *map(_option, mounts),
        container.image,
    ]


def reap(container: Container, runner: str) -> None:
    """Whatever a runner has left, however it ended."""
    _remove(container, f"{_LABEL}={runner}")


def explain(container: Container, kind: str, output: str) -> KitelineError:
    """Why a trial failed, and the fix."""
    said = output.strip()[-600:]
    if any(words in said.lower() for words in ("image not known", "no such image")):
        message = f"{kind} does not have the image {container.image}."
        remedy = f"Run `kiteline sandbox build`, or `{kind} pull` the image that config.toml names."
        return KitelineError(Code.UNAVAILABLE, message, remedy)
    fixes = {
        "python3": f"The image {container.image} needs python3, of version 3.11 or later.",
        "permission denied while trying to connect": "Join the group docker, or use Podman.",
        "connect": "Start it: Docker Desktop, `systemctl start docker`, `podman machine start`.",
        "uidmap": "Install uidmap, and give yourself a range in /etc/subuid and /etc/subgid.",
        "cgroup": "Take `cpus` out of [limits] in config.toml, or delegate that controller.",
        "": f"See that `{kind} run --rm {container.image} true` works.",
    }
    remedy = next(fix for sign, fix in fixes.items() if sign in said.lower())
    return KitelineError(Code.UNAVAILABLE, f"{kind} cannot make a sandbox here: {said}", remedy)


def limited(limits: Limits) -> list[str]:
    flags = {
        "memory": limits.memory,
        "memory-swap": limits.memory,
        "cpus": limits.cpus,
        "pids-limit": limits.processes,
    }
    return [f"--{name}={value}" for name, value in flags.items() if value]


def _ulimit(name: str, kind: int) -> str:
    hard = resource.getrlimit(kind)[1]
    most = hard if 0 < hard < _MOST else _MOST
    return f"--ulimit={name}={most}:{most}"


def _option(mount: Mount) -> str:
    """As a line of CSV, so that a comma in a file's name cannot add to it."""
    fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
    csv.writer(line := io.StringIO()).writerow(fields + ["readonly"] * (not mount.writable))
    return f"--mount={line.getvalue().removesuffix(csv.excel.lineterminator)}"


def _remove(container: Container, label: str) -> None:
    def engine(*arguments: str) -> list[str]:
        command = [*container.command, *arguments]
        done = subprocess.run(command, env=container.env, capture_output=True, timeout=30)
        return done.stdout.decode().split()

    with suppress(OSError, subprocess.TimeoutExpired):
        if left := engine("ps", "--all", "--quiet", f"--filter=label={label}"):
            engine("kill", *left)  # Podman's `rm` would first wait for ten seconds.
            engine("rm", "--force", *left)
