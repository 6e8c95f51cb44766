"""The two things that git is asked: which ignored files it tracks, and for a patch."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kiteline.changes.blobs import Blobs
from kiteline.changes.snapshot import Change, Entry
from kiteline.kernel.errors import KitelineError
from kiteline.sandbox import engines
from kiteline.sandbox.plan import Container

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin"
_ENV = {"PATH": _SYSTEM_PATH, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
_NUMSTAT = re.compile(rb"([\d-]+)\t([\d-]+)\t(?:\0([^\0]+)\0)?([^\0]+)\0")


class FileDiff(NamedTuple):
    old_path: bytes | None  # if renamed
    additions: int
    deletions: int
    binary: bool


def executable() -> str | None:
    return shutil.which("git", path=_SYSTEM_PATH)


def top_of(workspace: str) -> str:
    """The top of the repository that a workspace lies in, or else the workspace itself."""
    folders = map(str, (Path(workspace), *Path(workspace).parents[:-1]))
    return next((folder for folder in folders if os.path.lexists(f"{folder}/.git")), workspace)


def tracked_but_ignored(
    workspace: str, repository: Sequence[str], container: Container | None
) -> list[bytes]:
    """A repository's settings can run code, so git sees a workspace only from inside a sandbox."""
    options = ["-C", workspace, "-c", "safe.directory=*", "-c", "core.fsmonitor=false"]
    listed = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]
    try:
        sandbox, env = engines.reader(container, repository)
        command = [*sandbox, "git", *options, *listed]
        listing = subprocess.run(command, env=env or _ENV, capture_output=True, timeout=60)
    except (KitelineError, subprocess.TimeoutExpired):
        return []
    return listing.stdout.split(b"\0")[:-1]


def patch(
    changes: Sequence[Change], blobs: Blobs, folder: Path
) -> tuple[bytes, dict[bytes, FileDiff]]:
    """A patch that `git apply` takes, and its figures by path.

    This works in a scratch repository of the changed files alone, far from the workspace.
    """
    git = executable()
    changes = [change for change in changes if change.kept]
    if git is None or not changes:
        return b"", {}
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        command = [git, "--git-dir", scratch, "-c", "core.fsync=none", "-c", "core.quotePath=false"]
        subprocess.run([*command, "init", "-q", "--bare", "--template="], env=_ENV, check=True)
        importing = [
            *command,
            "-c",
            "core.protectNTFS=false",
            "-c",
            "pack.compression=0",
            "fast-import",
            "--quiet",
        ]
        with subprocess.Popen(importing, env=_ENV, stdin=subprocess.PIPE) as process:
            assert process.stdin
            for side in ("before", "after"):
                process.stdin.write(
                    b"commit refs/heads/%s\ncommitter <> 0 +0000\ndata 0\n" % side.encode()
                )
                for change in changes:
                    if entry := getattr(change, side):
                        process.stdin.write(_file(change.path, entry, blobs.get(entry.digest)))
        compare = [*command, "diff-tree", "-r", "-M", "before", "after"]
        text, figures = (
            subprocess.run([*compare, *options], env=_ENV, capture_output=True, check=True).stdout
            for options in (["--patch", "--binary"], ["--numstat", "-z"])
        )
    return text, {
        path: FileDiff(
            old or None, int(plus.strip(b"-") or 0), int(minus.strip(b"-") or 0), plus == b"-"
        )
        for plus, minus, old, path in _NUMSTAT.findall(figures)
    }


def _file(path: bytes, entry: Entry, data: bytes) -> bytes:
    mode = 0o120000 if entry.mode >> 12 == 0o12 else 0o100755 if entry.mode & 0o100 else 0o100644
    quoted = re.sub(rb'["\\\n]', lambda found: b"\\%03o" % found[0][0], path)
    return b'M %o inline "%s"\ndata %d\n%s\n' % (mode, quoted, len(data), data)
