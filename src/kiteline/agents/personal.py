"""What makes an agent the user's own: their instructions, their skills and their name in git.

None of their settings come along, as those hold hooks and credentials.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from kiteline.agents import outlets
from kiteline.agents.recipes import Belongings
from kiteline.changes import git
from kiteline.kernel import subprocesses
from kiteline.sandbox import untrusted, visibility
from kiteline.sandbox.plan import Mount
from kiteline.sandbox.visibility import Bounds

# The manager's kit would tell a worker to hand its work on.
_CHARTER = re.compile(
    r"<!-- kiteline manager: begin -->.*?<!-- kiteline manager: end -->", re.DOTALL
)
_MANAGERS_SKILL = "kiteline"
_MAX_SKILLS = 500


def instructions(
    belongings: Belongings, shell: Mapping[str, str], bounds: Bounds
) -> dict[str, str]:
    """By their place in the agent's home."""
    found = {}
    for name in belongings.instructions:
        path = _shareable(_locate(name, belongings, shell, bounds), bounds)
        if path and (text := untrusted.read_text(path)):
            found[name] = _CHARTER.sub("", text.removeprefix("\ufeff"))
    return found


def skills(belongings: Belongings, shell: Mapping[str, str], bounds: Bounds) -> Iterator[Mount]:
    """Each by itself, as many are links to a folder elsewhere."""
    for name in belongings.skills:
        folder = Path(_locate(name, belongings, shell, bounds))
        for manifest in sorted(folder.glob("[!.]*/SKILL.md"))[:_MAX_SKILLS]:
            skill, real = manifest.parent.name, _shareable(str(manifest.parent), bounds)
            if real and skill != _MANAGERS_SKILL and skill.isprintable():
                yield Mount(real, f"{name}/{skill}")


async def git_identity(workspace: str, shell: Mapping[str, str], bounds: Bounds) -> str:
    """As git's settings. Git is asked, since the name may depend on the folder."""
    env = {name: shell[name] for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL") if name in shell}
    settings = env.get("XDG_CONFIG_HOME") or f"{bounds.home}/.config"
    places = (f"{bounds.home}/.gitconfig", f"{settings}/git/config", env.get("GIT_CONFIG_GLOBAL"))
    if not ((program := git.executable()) and any(map(os.path.exists, filter(None, places)))):
        return ""
    query = ["config", "--includes", "--show-scope", "-z", "--get-regexp", r"^user\.(name|email)$"]
    with suppress(OSError):
        env |= {"HOME": bounds.home}
        answer = await subprocesses.run([program, "-C", workspace, *query], env=env, limit=5)
        entries = re.findall(r"global\0user\.(\w+)\n([^\0]*)\0", answer.output)
        return "".join(f"[user]\n{key} = {outlets.quoted(value)}\n" for key, value in entries)
    return ""


def _locate(name: str, belongings: Belongings, shell: Mapping[str, str], bounds: Bounds) -> str:
    folder, _, rest = name.partition("/")
    moved = shell.get(belongings.moved_by.get(folder, ""))
    return os.path.join(moved or os.path.join(bounds.home, folder), rest)


def _shareable(path: str, bounds: Bounds) -> str | None:
    """Its real path. The user's links may lead to a repository in which agents work."""
    real = bounds.resolve(path) if os.path.exists(path) else None
    if real is None or visibility.is_credential(real, bounds):
        return None
    return None if visibility.objection(real, bounds, writing=False) else real
