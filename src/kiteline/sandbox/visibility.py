"""Which of the host's files a sandbox gets, beside its workspace.

The user's toolchains are there, read-only, so that their tests run. Nothing else of their home is.
"""

import functools
import glob
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from kiteline.home import CONFIG
from kiteline.kernel.errors import Code, KitelineError
from kiteline.sandbox import untrusted
from kiteline.sandbox.plan import SYSTEM_FOLDERS, Mount, is_within

# Under the home folder. Not all of ~/.cargo, ~/.m2 or ~/.gradle, as those hold credentials too.
_TOOLCHAINS = (
    *(".pyenv", ".local/share/uv/python", ".local/share/uv/tools", ".local/pipx/venvs"),
    *(".local/share/pipx/venvs", ".local/share/virtualenvs", ".cache/pypoetry/virtualenvs"),
    *(".virtualenvs", "miniconda3", "miniforge3", "anaconda3", "micromamba"),
    *(".nvm", ".volta", ".local/share/fnm", ".bun/bin", ".deno/bin"),
    *(".rustup", ".cargo/bin", ".cargo/registry", "go/pkg/mod", ".rbenv", ".ghcup"),
    *(".sdkman/candidates", ".m2/repository", ".asdf", ".tool-versions", ".local/share/mise"),
)
_MARKS_OF_AN_INSTALLATION = (
    "pyvenv.cfg",
    "conda-meta",
    "lib/python3*/os.py",
    "pkg/tool",
    "release",
)
# Under the home folder: folders of credentials, and then files.
_CREDENTIALS = (
    *(".ssh", ".gnupg", ".aws", ".kube", ".docker", ".azure", ".config/gcloud", ".config/gh"),
    *(".password-store", ".local/share/keyrings", "Library/Keychains"),
)
_LOGINS = (
    *(".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json"),
    *(".kimi-code/credentials", ".local/share/opencode/auth.json", ".config/git/credentials"),
    *(".cargo/credentials.toml", ".m2/settings.xml", ".gradle/gradle.properties"),
)
# Wherever they lie.
_CREDENTIAL_NAMES = {
    *(".ssh", ".gnupg", ".aws", ".kube", ".docker", ".azure", ".gcloud", ".netrc", ".npmrc"),
    *(".pypirc", ".pgpass", ".git-credentials", ".env", ".env.local", ".env.production"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"),
}
_MAX_LINKS = 40
_NEVER_MOUNTED = ("/proc", "/sys", "/dev", "/etc", "/run/kiteline")


class Bounds(NamedTuple):
    """Real paths that no sandbox gets."""

    home: str
    state: str
    is_agents: Callable[[str], bool] = lambda folder: False  # They have had it to write in.

    def resolve(self, path: str) -> str | None:
        """Its real path. None if a link that an agent may have made leads out of its folder."""
        done, names, links = "/", path.split("/")[::-1], 0
        while names and links < _MAX_LINKS:
            step = os.path.normpath(os.path.join(done, names.pop()))
            if not os.path.islink(step):
                done = step
                continue
            theirs = [str(folder) for folder in Path(step).parents if self.is_agents(str(folder))]
            if not all(is_within(os.path.realpath(step), folder) for folder in theirs):
                return None
            target, links = os.readlink(step), links + 1
            done = "/" if os.path.isabs(target) else done
            names += target.split("/")[::-1]
        return None if names else done

    def private(self, names: Iterable[str]) -> set[str]:
        """Paths in the home folder, and those that they lead to."""
        paths = [f"{self.home}/{name}" for name in names]
        return {*paths, *(os.path.realpath(path) for path in paths if os.access(path, os.F_OK))}


def objection(real: str, bounds: Bounds, *, writing: bool) -> str | None:
    """Why a sandbox may not have this path."""
    home, state = bounds.home, bounds.state
    if is_within(home, real):
        return "contains your home folder"
    if is_within(real, state) or (writing and is_within(state, real)):
        return f"overlaps the hub's state, {state}"
    if any(is_within(system, real) for system in SYSTEM_FOLDERS) or any(
        is_within(real, system) for system in _NEVER_MOUNTED
    ):
        return "is a system folder"
    folders = bounds.private(_CREDENTIALS)
    if any(is_within(real, folder) or (writing and is_within(folder, real)) for folder in folders):
        return "holds credentials"
    if writing and is_within(settings := os.path.realpath(f"{state}/{CONFIG}"), real):
        return f"holds the hub's settings, {settings}"
    return None


def is_credential(path: str, bounds: Bounds) -> bool:
    known = bounds.private((*_CREDENTIALS, *_LOGINS))
    names = path.lower().split("/")
    return not _CREDENTIAL_NAMES.isdisjoint(names) or any(is_within(path, c) for c in known)


def credentials_in(folders: Iterable[str]) -> Iterator[str]:
    """At their top. A link needs no cover, as it leads only to what the sandbox has anyway."""
    paths = (os.path.join(folder, name) for folder in folders for name in _CREDENTIAL_NAMES)
    return (path for path in paths if os.access(path, os.F_OK) and not os.path.islink(path))


def check_workspace(folder: str, roots: Iterable[str], bounds: Bounds) -> str:
    """The real path of `folder`, if an agent may work there."""

    def refusal(reason: str, remedy: str) -> KitelineError:
        return KitelineError(Code.CWD_NOT_ALLOWED, f"The workspace {real} {reason}.", remedy)

    real = os.path.realpath(folder)
    if not os.path.isdir(real):
        raise refusal("is not a folder", "Check --cwd.")
    if reason := objection(real, bounds, writing=True):
        raise refusal(reason, "Work in a project's own folder.")
    allowed = [os.path.realpath(os.path.expanduser(root)) for root in roots]
    if not any(is_within(real, root) for root in allowed):
        raise refusal(
            f"is outside the allowed roots ({', '.join(allowed)})",
            "Add it to workspace_roots in config.toml.",
        )
    return real


def resolve_folder(folder: str, workspace: str) -> str | None:
    """The real path of a folder of programs. None if an agent could have chosen where it leads."""
    real = os.path.realpath(folder)
    renamed = os.path.basename(real) not in (os.path.basename(folder.rstrip("/")), "bin")
    way = [] if real == folder else Path(folder).parents
    steps = [real, *(os.path.realpath(step) for step in way)]
    return None if renamed or any(is_within(step, workspace) for step in steps) else real


def toolchains(home: str, program_folders: Iterable[str]) -> Iterator[str]:
    """Well-known toolchains, and these folders with the installations that they belong to."""
    for name in _TOOLCHAINS:
        yield os.path.join(home, name)
    for folder in program_folders:
        yield folder
        yield installation_of(folder)
        python = f"{folder}/python3"  # In a virtual environment, a link to the real one.
        if os.path.islink(python) and (base := installation_of(python)) != os.path.realpath(python):
            yield base


def installation_of(path: str) -> str:
    """The folder that a program, or a folder of programs, needs in order to run."""
    real = os.path.realpath(path)
    packages, found, _ = f"{real}/".partition("/node_modules/")
    if found:
        return f"{packages}/node_modules"
    programs = real if os.path.isdir(real) else os.path.dirname(real)
    prefix, name = os.path.split(programs)
    if name == "bin":
        if any(glob.glob(mark, root_dir=prefix) for mark in _MARKS_OF_AN_INSTALLATION):
            return prefix
        if os.path.isdir(f"{prefix}/lib/node_modules"):
            return f"{prefix}/lib/node_modules"
    return real


def repository_of(workspace: str) -> list[str]:
    """For a linked git worktree, the repository that it belongs to, so that git can read it."""
    pointer = (untrusted.read_text(f"{workspace}/.git") or "").removeprefix("gitdir:").strip()
    entry = Path(workspace, pointer).resolve()
    # The repository has to point back, or a crafted `.git` file could mount any repository.
    claimed = (untrusted.read_text(entry / "gitdir") or "").strip()
    if pointer and entry.parent.name == "worktrees" and claimed == f"{workspace}/.git":
        return [str(entry.parents[1])]
    return []


def read_only_mounts(
    paths: Iterable[str], present: Iterable[str], bounds: Bounds
) -> tuple[Mount, ...]:
    """Mounts for those of `paths` that exist, are not `present` already, and give nothing away."""
    home, state = bounds.home, bounds.state
    covered = [*present, state]
    mounts = []
    for path in sorted({os.path.normpath(path) for path in paths}):
        if not os.access(path, os.F_OK) or any(is_within(path, folder) for folder in covered):
            continue
        real = os.path.realpath(path)
        if not (is_within(home, real) or is_within(real, state) or real == "/tmp"):
            mounts.append(Mount(real, path))
            covered.append(path)
    return tuple(mounts)


def hidden_paths(mounts: Iterable[Mount], bounds: Bounds) -> set[str]:
    """What has to be covered, since a folder that the sandbox gets contains it."""
    home, state = bounds.home, bounds.state
    private = [state, *bounds.private((*_CREDENTIALS, *_LOGINS))]
    return {
        mount.target + path.removeprefix(mount.source)
        for mount in mounts
        for path in private
        if path.startswith(mount.source)
        and is_within(path, mount.source)
        # The agent's own home already covers a home that lies in a system folder.
        and not (is_within(home, mount.source) and is_within(path, home))
    }


@functools.cache
def private_to_root() -> tuple[str, ...]:
    """A sandbox has its user's rights to files, and root's reach /etc/shadow and host keys."""
    found = []
    for parent, folders, files in os.walk("/etc") if os.geteuid() == 0 else ():
        for name in (*folders, *files):
            if not os.lstat(f"{parent}/{name}").st_mode & stat.S_IROTH:
                found.append(f"{parent}/{name}")
                folders[:] = [folder for folder in folders if folder != name]
    return tuple(found)
