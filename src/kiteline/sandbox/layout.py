"""What is mounted where. Every kind of sandbox has the same layout."""

import os
from collections.abc import Sequence
from pathlib import PurePath

from kiteline.sandbox import untrusted
from kiteline.sandbox.plan import COMMAND, INNER_LIBRARY, PACKAGE, Mount, Plan, is_within

EMPTY = ""  # as a mount's source: an empty folder


def furnish(plan: Plan, files: dict[str, str]) -> None:
    """Ready the agent's home, where an earlier run may have left links."""
    os.makedirs(plan.home, exist_ok=True)
    for name, text in files.items():
        with untrusted.reach(plan.home, name, clear=True) as path:
            untrusted.remove(path)
            path.write_text(text, "utf-8")
            if name == COMMAND:
                path.chmod(0o700)
    unmounted = {} if plan.isolated else {mount.target: mount.source for mount in plan.lent}
    for name, target in (plan.links | unmounted).items():
        with untrusted.reach(plan.home, name, clear=True) as path:
            untrusted.remove(path)
            path.symlink_to(target)


def mounts(plan: Plan, workspace_mounts: Sequence[Mount]) -> list[Mount]:
    """A folder before its contents. Also makes the mount points that lie in the agent's home."""
    home = plan.env["HOME"]
    names = [*plan.files, *(mount.target for mount in plan.lent)]
    pinned = {str(folder) for name in names for folder in PurePath(name).parents[:-1]}
    wanted = [
        Mount(plan.home, home, writable=True),
        Mount(str(PACKAGE), f"{INNER_LIBRARY}/kiteline"),
        # A mount point cannot be renamed, so the settings cannot be swapped with their folder.
        *(Mount(f"{plan.home}/{name}", f"{home}/{name}", writable=True) for name in pinned),
        *(Mount(f"{plan.home}/{name}", f"{home}/{name}") for name in plan.files),
        *(Mount(mount.source, f"{home}/{mount.target}", mount.writable) for mount in plan.lent),
        *plan.mounts,
        *workspace_mounts,
    ]
    if not any(mount.target == plan.workspace for mount in workspace_mounts):
        wanted.append(Mount(plan.workspace, plan.workspace, writable=not plan.read_only))
    wanted += [
        Mount(EMPTY if os.path.isdir(path) else os.devnull, path)
        for path in plan.hidden
        if os.path.exists(path)
    ]
    lent = (Mount(mount.source, f"{home}/{mount.target}") for mount in plan.lent)
    for mount in (*lent, *plan.mounts, Mount(plan.workspace, plan.workspace)):
        if mount.target != home and is_within(mount.target, home):
            _make_point(plan.home, os.path.relpath(mount.target, home), mount.source)
    return sorted({mount.target: mount for mount in wanted}.values(), key=lambda m: m.target)


def _make_point(home: str, relative: str, source: str) -> None:
    """Left to an engine, it would follow a link there, or make one that only root can remove."""
    with untrusted.reach(home, relative, clear=True) as path:
        wants_folder = os.path.isdir(source)
        if path.is_symlink() or path.is_dir() != wants_folder:
            untrusted.remove(path)
        if wants_folder:
            path.mkdir(exist_ok=True)
        elif not path.exists():
            path.touch()
