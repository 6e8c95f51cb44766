"""A plan, as a bubblewrap command line."""

import os
import shutil
from collections.abc import Sequence
from pathlib import PurePath

from kiteline.kernel.errors import Code, KitelineError
from kiteline.sandbox import untrusted
from kiteline.sandbox.plan import INNER_LIBRARY, PACKAGE, Mount, Plan, is_within

SYSTEM_FOLDERS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt"),
    *("/nix/store", "/snap", "/home/linuxbrew", "/sys/devices/system/cpu"),
)

_ISOLATION: tuple[str, ...] = (
    *("--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent", "--as-pid-1"),
    *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"),
)
if os.geteuid() == 0:
    # Root with no capabilities confuses programs: tar tries to chown, and Codex cannot nest its own
    # sandbox. Files still belong to root outside.
    _ISOLATION += ("--uid", "65534", "--gid", "65534")
_WAY_OUT = "To run with no sandbox at all, pass --sandbox none."


def executable() -> str:
    # The system's first: a folder on PATH may be one that an agent has written to.
    if found := shutil.which("bwrap", path="/usr/local/bin:/usr/bin:/bin") or shutil.which("bwrap"):
        return found
    raise KitelineError(
        Code.UNAVAILABLE,
        "The sandbox needs bubblewrap, which is not installed.",
        f"Install it: sudo apt install bubblewrap. {_WAY_OUT}",
    )


def trial(mounts: Sequence[Mount] = ()) -> list[str]:
    """A command that succeeds only where a sandbox with these mounts works."""
    return [*_bare(mounts), "/bin/sh", "-c", ":"]


def read_only(folders: Sequence[str]) -> list[str]:
    """Everything before a program that is to see the system and these folders, and change none."""
    return _bare([Mount(folder, folder) for folder in folders])


def explain(stderr: str) -> KitelineError:
    """Why the trial failed, and the fix."""
    if "uid map" in stderr or "RTM_NEWADDR" in stderr:
        fix = (
            "AppArmor keeps it from making user namespaces, as on Ubuntu 24.04. Allow that: "
            f"echo 'abi <abi/4.0>, profile bwrap {executable()} flags=(unconfined) {{ userns, }}' "
            "| sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap."
        )
    else:
        fix = (
            "It needs user namespaces: check `sysctl user.max_user_namespaces "
            "kernel.unprivileged_userns_clone`; a container has to be allowed them too."
        )
    message = f"bubblewrap cannot make a sandbox here: {stderr.strip()}."
    return KitelineError(Code.UNAVAILABLE, message, f"{fix} {_WAY_OUT}")


def command(plan: Plan, workspace_mounts: Sequence[Mount]) -> list[str]:
    """Everything before the program to run. Also readies the mount points in the agent's home."""
    home = plan.env["HOME"]
    pinned = {str(folder) for name in plan.files for folder in PurePath(name).parents[:-1]}
    mounts = [
        Mount(plan.home, home, writable=True),
        Mount(str(PACKAGE), f"{INNER_LIBRARY}/kiteline"),
        # A mount point cannot be renamed, so the settings cannot be swapped with their folder.
        *(Mount(f"{plan.home}/{name}", f"{home}/{name}", writable=True) for name in pinned),
        *(Mount(f"{plan.home}/{name}", f"{home}/{name}") for name in plan.files),
        *plan.mounts,
        *workspace_mounts,
    ]
    if not any(mount.target == plan.workspace for mount in workspace_mounts):
        mounts.append(Mount(plan.workspace, plan.workspace, writable=not plan.read_only))
    steps = [(mount.target, _options(mount)) for mount in mounts]
    steps += [
        (path, ["--tmpfs"] if os.path.isdir(path) else ["--ro-bind", os.devnull])
        for path in plan.hidden
        if os.path.exists(path)
    ]
    line = _bare(())
    for target, options in sorted(steps, key=lambda step: step[0]):  # A folder before its contents.
        line += [*options, target]
    for mount in (*plan.mounts, Mount(plan.workspace, plan.workspace)):
        if mount.target != home and is_within(mount.target, home):
            _clear_way(plan.home, os.path.relpath(mount.target, home))
    return [*line, "--chdir", plan.workspace, "--"]


def _bare(mounts: Sequence[Mount]) -> list[str]:
    more = [option for mount in mounts for option in (*_options(mount), mount.target)]
    return [executable(), *_ISOLATION, *_system(), *more]


def _options(mount: Mount) -> list[str]:
    if mount.overlay:
        return ["--overlay-src", mount.source, "--overlay", *mount.overlay]
    return ["--bind" if mount.writable else "--ro-bind", mount.source]


def _system() -> list[str]:
    options = []
    for folder in SYSTEM_FOLDERS:
        if os.path.islink(folder):
            options += ["--symlink", os.readlink(folder), folder]
        elif os.path.isdir(folder):
            options += ["--ro-bind", folder, folder]
    return options


def _clear_way(home: str, relative: str) -> None:
    """An earlier run may have left a link where bubblewrap is about to make a mount point."""
    with untrusted.reach(home, relative, clear=True) as path:
        if path.is_symlink():
            path.unlink()
