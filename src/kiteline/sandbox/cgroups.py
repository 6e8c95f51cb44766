"""Limits for a bubblewrap sandbox, where the system hands out control groups.

With version 2 that is up to systemd. With version 1, root makes a group below its own.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from kiteline.sandbox.plan import Keeper, Limits

_ROOT = Path("/sys/fs/cgroup")
_PERIOD = 100_000  # microseconds
_DYING = 3  # seconds
# `tasks` moves one thread, which takes a hundredth of the time that `cgroup.procs` does.
_JOIN = 'while [ "$1" != -- ]; do echo 0 >"$1/tasks" || exit; shift; done; shift; exec "$@"'


def enter(limits: Limits, name: str) -> list[str]:
    """Everything before a command that is to be held to the limits. Empty if it cannot be."""
    if limits.keeper == "systemd":
        return _scope(limits)
    groups = _make(limits, name) if limits.keeper == "cgroups" else []
    return ["/bin/sh", "-c", _JOIN, "sh", *groups, "--"] if groups else []


def remove(pattern: str) -> None:
    """The groups of this name, or that fit it. It blocks while their last processes die."""
    deadline = time.monotonic() + _DYING
    for parent in _own_groups().values():
        for group in parent.glob(pattern):
            while group.exists() and time.monotonic() < deadline:
                try:
                    group.rmdir()
                except OSError:
                    time.sleep(0.01)  # Version 1 has no way to say that a group has emptied.


def keepers() -> list[Keeper]:
    """Those that are worth trying here."""
    if (_ROOT / "cgroup.controllers").exists():
        return ["systemd"]
    return ["cgroups"] if len(_own_groups()) == 3 else []


def _scope(limits: Limits) -> list[str]:
    properties = {
        "MemoryMax": limits.memory,
        "MemorySwapMax": limits.memory and "0",
        "CPUQuota": limits.cpus and f"{round(100 * limits.cpus)}%",
        "TasksMax": limits.processes,
    }
    whose = [] if os.geteuid() == 0 else ["--user"]
    return [
        *("/usr/bin/env", f"XDG_RUNTIME_DIR=/run/user/{os.geteuid()}", "systemd-run", *whose),
        *("--scope", "--quiet", "--collect", "--description=Kiteline sandbox"),
        *(f"--property={name}={value}" for name, value in properties.items() if value),
        "--",
    ]


def _make(limits: Limits, name: str) -> list[str]:
    settings: dict[str, dict[str, object]] = {
        "memory": {"limit_in_bytes": limits.memory, "swappiness": limits.memory and "0"},
        "cpu": {"cfs_quota_us": limits.cpus and round(limits.cpus * _PERIOD)},
        "pids": {"max": limits.processes},
    }
    groups = []
    for controller, parent in _own_groups().items():
        if wanted := {key: value for key, value in settings[controller].items() if value}:
            (group := parent / name).mkdir()
            for key, value in wanted.items():
                (group / f"{controller}.{key}").write_text(str(value))
            groups.append(str(group))
    return groups


def _own_groups() -> dict[str, Path]:
    groups = {}
    with suppress(FileNotFoundError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            for controller in {"memory", "cpu", "pids"}.intersection(controllers.split(",")):
                groups[controller] = _ROOT / controller / path.lstrip("/")
    return groups
