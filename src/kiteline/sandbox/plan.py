"""All that decides what a sandbox is. A turn that needs another plan gets another sandbox."""

import os
import sys
from pathlib import Path

from kiteline.kernel.shapes import Shape

# In a plan's command, variables and files, these stand for the gateway's URL and the agent's token.
GATEWAY = "{kiteline:gateway}"
TOKEN = "{kiteline:token}"
WAY_OUT = "{kiteline:socket}"  # and this for the socket that leads its commands to the hub

COMMAND = ".kiteline-bin/kiteline"  # in its home, if it has been granted an MCP server

PYTHON = os.path.realpath(sys.executable)
PACKAGE = Path(__file__).resolve().parents[1]
INNER_LIBRARY = "/run/kiteline/lib"


class Mount(Shape, frozen=True):
    source: str
    target: str
    writable: bool = False
    overlay: tuple[str, str] | None = None  # the folder that takes its writes, and one to work in


class Plan(Shape, frozen=True):
    command: list[str]
    env: dict[str, str]
    workspace: str
    home: str  # a folder of the hub's, which an isolated agent sees at its HOME
    isolated: bool
    read_only: bool = False
    overlays: bool = True  # Else a private view is a copy, even where an overlay would work.
    files: dict[str, str] = {}  # settings in its home, which it cannot change
    mounts: tuple[Mount, ...] = ()
    hidden: tuple[str, ...] = ()  # paths under the mounts that it must not see

    def check_paths(self) -> None:
        """A turn may wait in the queue while another puts a link where its folder was."""
        for path in (self.workspace, *(mount.source for mount in self.mounts)):
            if os.path.realpath(path, strict=True) != path:
                raise OSError(f"{path} has been replaced by a link")


def inner_command(module: str, *, isolated: bool) -> list[str]:
    """Runs the `main` of a module of ours that needs nothing but the standard library."""
    library = INNER_LIBRARY if isolated else str(PACKAGE.parent)
    start = f"import sys; sys.path.append({library!r}); from {module} import main; main()"
    return [PYTHON, "-I", "-S", "-c", start]


def is_within(path: str, folder: str) -> bool:
    """For absolute, normalised paths."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")
