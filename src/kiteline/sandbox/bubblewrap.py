"""A plan, as a bubblewrap command line."""

import os
import shutil
from collections.abc import Mapping, Sequence

from kiteline.kernel.errors import Code, KitelineError
from kiteline.sandbox import cgroups, layout
from kiteline.sandbox.plan import SYSTEM_FOLDERS, Launch, Mount, Plan

_ISOLATION: tuple[str, ...] = (
    *("--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent", "--as-pid-1"),
    *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"),
)
if os.geteuid() == 0:
    # Root with no capabilities confuses programs: tar tries to chown, and Codex cannot nest its own
    # sandbox. Files still belong to root outside.
    _ISOLATION += ("--uid", "65534", "--gid", "65534")
_WAY_OUT = 'Or use containers: sandbox = "podman" or "docker" in config.toml.'


def executable(way_out: str = _WAY_OUT) -> str:
    # The system's first: a folder on PATH may be one that an agent has written to.
    if found := shutil.which("bwrap", path="/usr/local/bin:/usr/bin:/bin") or shutil.which("bwrap"):
        return found
    raise KitelineError(
        Code.UNAVAILABLE,
        "The sandbox needs bubblewrap, which is not installed.",
        f"Install it: sudo apt install bubblewrap. {way_out}",
    )


def trial(mounts: Sequence[Mount] = ()) -> list[str]:
    """A command that succeeds only where a sandbox with these mounts works."""
    return [*bare(mounts), "/bin/sh", "-c", ":"]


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


def launch(plan: Plan, mounts: Sequence[Mount], env: Mapping[str, str], runner: str) -> Launch:
    group = f"kiteline-{runner}-{os.urandom(4).hex()}"
    command = [*bare(layout.mounts(plan, mounts)), "--chdir", plan.workspace, "--"]
    return Launch(cgroups.enter(plan.limits, group) + command, env, lambda: cgroups.remove(group))


def reap(runner: str) -> None:
    """Its processes have died with their parent."""
    cgroups.remove(f"kiteline-{runner}-*")


def bare(mounts: Sequence[Mount]) -> list[str]:
    """Everything before a program that is to have the system and these mounts."""
    more = [option for mount in mounts for option in (*_options(mount), mount.target)]
    return [executable(), *_ISOLATION, *_system(), *more]


def _options(mount: Mount) -> list[str]:
    if mount.source == layout.EMPTY:
        return ["--tmpfs"]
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
