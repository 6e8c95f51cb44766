"""Finding the guarded files: those that the user's own tools, git among them, would run later."""

import os
import re
import stat
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

from kiteline.sandbox import untrusted

TOOL_FILES = frozenset(
    {
        *(".claude", ".codex", ".gemini", ".kimi-code", ".dsh", ".agents", ".mcp.json"),
        *(".opencode", "opencode.json", "opencode.jsonc", ".cursor", ".windsurf"),
        *(".vscode", ".idea", ".zed", ".devcontainer", ".devcontainer.json"),
        *(".nvim.lua", ".nvimrc", ".exrc", ".dir-locals.el"),
        *(".envrc", "mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml"),
        *(".husky", ".githooks", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml"),
    }
)
GIT_FILES = frozenset({"config", "config.worktree", "hooks", "commondir"})
# Git goes by a folder's contents, whatever it is called.
GIT_SIGNS = ({"objects", "refs"}, {"HEAD", "commondir"})

# Packages ship their authors' editor settings, and no tool of the user's reads those.
_DEPENDENCIES = re.compile(r"(^|/)(node_modules|site-packages)(/|$)")
_LISTABLE = stat.S_IRUSR | stat.S_IXUSR
# Bulky parts of guarded folders. The agent sees neither, and cannot change them.
LEFT_OUT = ("node_modules", "worktrees")
# The lines that init, clone, push and editors write, none of which can run anything.
_HARMLESS_SETTING = re.compile(
    r"""\[(core|user|(remote|branch)\ "[\w./@+-]+")\]
    | (repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|name|email|fetch
       |merge|rebase|vscode-merge-base)\ =\ [^\\\r]*
    | (url|remote)\ =\ [\w/.](?!.*::)[\w.@:/~+-]* |""",
    re.X,
)


class Findings(NamedTuple):
    """Paths relative to the workspace."""

    tool_files: set[str]
    git_files: set[str]
    git_folders: set[str]
    referrers: dict[str, str]  # for tool files that are guarded only as another file leads to them

    @property
    def roots(self) -> set[str]:
        return self.tool_files | self.git_files


class _Listing(NamedTuple):
    changed: int
    folders: tuple[str, ...] = ()
    tool_files: tuple[str, ...] = ()
    git_files: tuple[str, ...] = ()
    is_git: bool = False


def is_guarded(relative: str) -> bool:
    """By name alone, as for a file that an agent asks to write."""
    names = set(PurePath(relative).parts)
    return ".git" in names or not (TOOL_FILES.isdisjoint(names) or _DEPENDENCIES.search(relative))


def is_harmless_git_file(
    workspace: str, relative: str, earlier: str, git_folders: Collection[str]
) -> bool:
    """Whether a git file, new or changed from the text `earlier`, is just git's routine work."""
    path = os.path.join(workspace, relative)
    folder, name = os.path.split(path)
    if name == "hooks" and untrusted.is_folder(path):
        untrusted.unlock(path)
        with os.scandir(path) as hooks:
            return all(
                h.name.endswith(".sample") and h.is_file(follow_symlinks=False) for h in hooks
            )
    text = untrusted.read_text(path)
    if text is None:
        return False
    if name in (".git", "commondir"):  # Pointers. What they lead to is checked in its own right.
        target = text.removeprefix("gitdir: ").removesuffix("\n")
        real = target.isprintable() and os.path.realpath(os.path.join(folder, target))
        return any(real == f"{workspace}/{known}" for known in git_folders)
    return name.startswith("config") and _risky_settings(text) <= _risky_settings(earlier)


def _risky_settings(text: str) -> set[tuple[str, str]]:
    section, risky = "", set()
    for line in text.split("\n"):
        line = line.strip(" \t")
        if line.startswith("["):
            section = line
        if not (_HARMLESS_SETTING.fullmatch(line) and _HARMLESS_SETTING.fullmatch(section)):
            risky.add((section, line))
    return risky


class Survey:
    """Walks a workspace. After the first time, it lists only the folders that have changed."""

    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._listings: dict[str, _Listing] = {}
        self._since = time.time_ns() - untrusted.CLOCK_TICK_NS

    def run(self) -> Findings:
        found = Findings(set(), set(), set(), {})
        settled = time.time_ns() - untrusted.CLOCK_TICK_NS
        earlier, self._listings = self._listings, {}
        pending = [""]
        while pending:
            folder = pending.pop()
            with suppress(OSError):
                status = os.lstat(f"{self._workspace}/{folder}")
                listing = earlier.get(folder)
                # The change time, unlike the modification time, cannot be set back.
                if listing is None or listing.changed != status.st_ctime_ns:
                    listing = self._list(folder, status)
                if listing.changed < settled:
                    self._listings[folder] = listing
                pending += listing.folders
                found.tool_files.update(listing.tool_files)
                found.git_files.update(listing.git_files)
                if listing.is_git and folder:
                    found.git_folders.add(folder)
        self._follow_references(found)
        return found

    def _list(self, folder: str, status: os.stat_result) -> _Listing:
        path = f"{self._workspace}/{folder}"
        if status.st_mode & _LISTABLE != _LISTABLE and status.st_ctime_ns > self._since:
            with suppress(PermissionError):
                untrusted.unlock(path)  # It was locked while an agent was at work.
        with os.scandir(path) as entries:
            is_folder = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
        names = is_folder.keys()
        is_git = os.path.basename(folder) == ".git" or any(names >= signs for signs in GIT_SIGNS)
        git_files = names & GIT_FILES if is_git else set()
        if is_folder.get(".git") is False:
            git_files.add(".git")
        tool_files = set() if _DEPENDENCIES.search(folder) else names & TOOL_FILES
        folders = {name for name in names if is_folder[name]} - git_files - tool_files
        prefix = f"{folder}/" if folder else ""
        folders_, tools, gits = (
            tuple(prefix + name for name in group) for group in (folders, tool_files, git_files)
        )
        return _Listing(status.st_ctime_ns, folders_, tools, gits, is_git)

    def _follow_references(self, found: Findings) -> None:
        """Add what guarded links lead to, and what git's settings name."""
        known = found.roots
        for root in sorted(known):
            for target in map(os.path.realpath, self._references(root, root in found.git_files)):
                relative = target.removeprefix(f"{self._workspace}/")
                covered = any(
                    str(path) in known for path in (relative, *PurePath(relative).parents)
                )
                if relative != target and os.path.exists(target) and not covered:
                    known.add(relative)
                    found.tool_files.add(relative)
                    found.referrers[relative] = root

    def _references(self, root: str, of_git: bool) -> Iterator[str]:
        path = f"{self._workspace}/{root}"
        git_folder, name = os.path.split(path)
        for file, status in untrusted.files_under(self._workspace, root, LEFT_OUT):
            if stat.S_ISLNK(status.st_mode) and name != ".git":
                yield f"{self._workspace}/{file}"
        settings = untrusted.read_text(path) if of_git and name.startswith("config") else None
        bases = {"path": git_folder, "hookspath": os.path.dirname(git_folder)}
        for line in (settings or "").split("\n"):
            key, _, value = (part.strip(' \t\r"') for part in line.partition("="))
            if key.lower() in bases and value and value.isprintable():
                yield os.path.join(bases[key.lower()], os.path.expanduser(value))
