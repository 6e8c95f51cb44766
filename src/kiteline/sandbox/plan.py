"""All that decides what a sandbox is. A turn that needs another plan gets another sandbox."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from kiteline.kernel.shapes import Shape

# In a plan's command, variables and files, these stand for the gateway's URL and the agent's token.
GATEWAY = "{kiteline:gateway}"
TOKEN = "{kiteline:token}"
WAY_OUT = "{kiteline:socket}"  # and this for the socket that leads its commands to the hub
HOME = "{kiteline:home}"  # in its variables, until the session is known

COMMAND = ".kiteline-bin/kiteline"  # in its home, if it has been granted an MCP server
GIT_SETTINGS = ".kiteline-git"  # in its home

# On the sandbox's own loopback. Any would do, as the network namespace is new.
GATEWAY_PORT, PROXY_PORT = 28137, 28138
PREAMBLE_SIZE = 400  # A runner begins a connection to the proxy with its token, padded to this.

PYTHON = os.path.realpath(sys.executable)
PACKAGE = Path(__file__).resolve().parents[1]
INBOX = "/run/kiteline/inbox"
INNER_LIBRARY = "/run/kiteline/lib"
SYSTEM_FOLDERS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt"),
    *("/nix/store", "/snap", "/home/linuxbrew", "/sys/devices/system/cpu"),
)

Keeper = Literal["systemd", "cgroups"]


class Mount(Shape, frozen=True):
    source: str
    target: str
    writable: bool = False
    overlay: tuple[str, str] | None = None  # the folder that takes its writes, and one to work in


class Limits(Shape, frozen=True):
    memory: int | None = None  # bytes
    cpus: float | None = None
    processes: int | None = None
    keeper: Keeper | None = None  # what holds bubblewrap to them


class Container(Shape, frozen=True):
    command: list[str]  # the engine's
    env: dict[str, str]  # the engine's
    image: str
    options: list[str]


class Launch(NamedTuple):
    """How an engine starts a sandbox."""

    command: list[str]  # everything before the program
    env: Mapping[str, str]
    clear: Callable[[], None]  # ends it by force if need be, and removes its traces; it blocks


class Plan(Shape, frozen=True):
    command: list[str]
    env: dict[str, str]
    workspace: str
    home: str  # a folder of the hub's, which an isolated agent sees at its HOME
    isolated: bool
    read_only: bool = False
    overlays: bool = True  # Else a private view is a copy, even where an overlay would work.
    files: dict[str, str] = {}  # settings in its home, which it cannot change
    links: dict[str, str] = {}  # in its home
    mounts: tuple[Mount, ...] = ()
    hidden: tuple[str, ...] = ()  # paths under the mounts that it must not see
    lent: tuple[Mount, ...] = ()  # a login and skills, with targets relative to its home
    forwarded: tuple[str, ...] = ()  # this machine's HOST:PORT, on the same port in the sandbox
    limits: Limits = Limits()
    container: Container | None = None

    def check_paths(self) -> None:
        """A turn may wait in the queue while another puts a link where its folder was."""
        for path in (self.workspace, *(mount.source for mount in (*self.mounts, *self.lent))):
            if os.path.realpath(path, strict=True) != path:
                raise OSError(f"{path} has been replaced by a link")


def inner_command(module: str, plan: Plan | None = None) -> list[str]:
    """Runs the `main` of a module of ours that needs nothing but the standard library."""
    library = INNER_LIBRARY if plan and plan.isolated else str(PACKAGE.parent)
    start = f"import sys; sys.path.append({library!r}); from {module} import main; main()"
    return ["python3" if plan and plan.container else PYTHON, "-I", "-S", "-c", start]


def is_within(path: str, folder: str) -> bool:
    """For absolute, normalised paths."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")
