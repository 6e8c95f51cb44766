"""Following a workspace through one turn after another, from a snapshot to a record."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from kiteline.changes import git, record, scope, snapshot, tracing
from kiteline.changes.ignoring import Outer, Rules, folders_above
from kiteline.changes.mirror import Mirror
from kiteline.changes.snapshot import Change, Snapshot
from kiteline.changes.summary import Changes, FileChange, FileStatus, Origin, Verdict
from kiteline.changes.views import View
from kiteline.changes.walk import Walk
from kiteline.sandbox import untrusted, visibility
from kiteline.sandbox.plan import Container
from kiteline.sandbox.untrusted import printable

MAX_REPORTED_PATCH = 1 << 20


class Baseline(msgspec.Struct, frozen=True):
    """On disk, so that the hub can finish for a runner that dies."""

    record_id: str
    began: int
    scope: list[str]
    outer: Outer
    wanted: list[bytes]
    snapshot: Snapshot


class Found(NamedTuple):
    changes: list[Change]
    new_folders: set[bytes]
    gone_folders: dict[bytes, int]  # with their modes
    out_of_scope: set[bytes]


class Tracker:
    def __init__(self, workspace: str, folder: Path, container: Container | None = None) -> None:
        self._container = container
        self.mirror = Mirror.of(workspace)
        self.view = View(workspace, folder / "view")
        self._workspace = workspace
        self._folder = folder
        self._baseline_file = folder / "baseline"
        self._of_copy = Mirror(folder)  # only for its snapshot, as a copy's files have other times
        self._tracked: tuple[object, list[bytes]] = (None, [])

    def begin(self, record_id: str, patterns: list[str], *, overlay: bool) -> Baseline:
        """With a scope, this also readies the view."""
        self._baseline_file.unlink(missing_ok=True)
        if patterns:
            self.view.reset(overlay=overlay)
        in_copy = bool(patterns) and self.view.is_copy
        top = git.top_of(self._workspace)
        wanted = [*self._tracked_but_ignored(top), *map(os.fsencode, scope.named_paths(patterns))]
        outer = Outer.of(self._workspace, top)
        cache = self._of_copy if in_copy else self.mirror
        earlier = cache.latest(since=self.mirror.pruned_at() if in_copy else 0)
        with self.mirror.blobs().session() as blobs:
            walk = Walk(blobs, earlier, ignoring_as=None)
            taken = walk.run(
                self.view.root if in_copy else self._workspace, Rules.at_root(outer, wanted)
            )
        if taken != earlier:
            cache.remember(taken)
        baseline = Baseline(record_id, time.time_ns(), patterns, outer, wanted, taken)
        self._baseline_file.write_bytes(msgspec.msgpack.encode(baseline))
        return baseline

    def last_baseline(self, record_id: str) -> Baseline | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            baseline = msgspec.msgpack.decode(self._baseline_file.read_bytes(), type=Baseline)
            return baseline if baseline.record_id == record_id else None
        return None

    def find(self, baseline: Baseline) -> Found:
        before, layered = baseline.snapshot, bool(baseline.scope) and not self.view.is_copy
        rules = Rules.at_root(baseline.outer, baseline.wanted)
        with self.mirror.blobs().session() as blobs:
            walk = Walk(blobs, Snapshot() if layered else before, ignoring_as=before)
            after = walk.run(self._root(baseline), rules)
            if walk.met_a_lock and baseline.scope:  # A view is ours to unlock.
                untrusted.unlock_tree(self.view.root)
                after = walk.run(self._root(baseline), rules)
        if layered:
            after = self.view.merged(before, after)
        changes = sorted(snapshot.differences(before, after), key=lambda change: change.path)
        holding = folders_above(change.path for change in changes)
        outside = [
            c.path
            for c in changes
            if baseline.scope and not scope.contains(baseline.scope, os.fsdecode(c.path))
        ]
        return Found(
            changes,
            new_folders={folder for folder in holding if folder + b"/" not in before.folders},
            gone_folders={
                folder: before.folders[folder + b"/"].mode
                for folder in holding
                if folder + b"/" not in after.folders
            },
            out_of_scope=set(outside),
        )

    def keep(
        self, baseline: Baseline, found: Found, windows: Sequence[tracing.Window], verdict: Verdict
    ) -> Changes:
        """Make the record of a turn that changed something."""
        root, private = self._root(baseline), bool(baseline.scope)
        times = {change.path: _changed_at(root, change.path) for change in found.changes}
        outside = set(found.out_of_scope)
        with self.mirror.blobs().session() as blobs:
            patch, figures = git.patch(found.changes, blobs, self._folder)
            # The two halves of a rename are never parted.
            for new, old in ((path, d.old_path) for path, d in figures.items() if d.old_path):
                # A file that moved with its folder has no time of its own for it.
                times[new] = times[new if times[new] > baseline.began else old]
                outside |= set() if outside.isdisjoint((new, old)) else {new, old}
            origins = {
                path: tracing.origin(os.fsdecode(path), at, windows, private=private)
                for path, at in times.items()
            }
            for end, paths in () if private else self.mirror.moves_since(baseline.began):
                origins |= {path: "untraced" for path in paths if 0 < times.get(path, 0) <= end}
            for path, diff in figures.items():
                origins[diff.old_path or path] = origins[path]
            summary = _summarise(found, origins, patch, figures)
            manifest = record.Manifest(
                workspace=self._workspace,
                changes=found.changes,
                new_folders=found.new_folders,
                gone_folders=found.gone_folders,
                untraced={path for path, origin in origins.items() if origin == "untraced"},
                out_of_scope=outside,
                live=set() if private else set(origins),
                summary=summary,
                verdict=verdict,
            )
            record.create(baseline.record_id, manifest, patch, blobs)
        return summary

    def _root(self, baseline: Baseline) -> str:
        return self.view.root if baseline.scope else self._workspace

    def _tracked_but_ignored(self, top: str) -> list[bytes]:
        """Asked of git again only when its index has changed."""
        linked_to = visibility.repository_of(top)
        try:
            stamp = os.stat(f"{top}/.git" + ("" if linked_to else "/index")).st_ctime_ns
        except OSError:
            return []
        if linked_to or stamp != self._tracked[0]:
            listed = git.tracked_but_ignored(self._workspace, [top, *linked_to], self._container)
            self._tracked = stamp, listed
        return self._tracked[1]


def _changed_at(root: str, path: bytes) -> int:
    """A deletion leaves its time on the nearest folder that is still there."""
    while True:
        try:
            return os.lstat(os.fsencode(root) + b"/" + path).st_ctime_ns
        except OSError:
            if not path:
                return 0
            path = os.path.dirname(path)


def _status(change: Change) -> FileStatus:
    if change.after is None:
        return "deleted"
    return "modified" if change.before else "added"


def _summarise(
    found: Found, origins: dict[bytes, Origin], patch: bytes, figures: dict[bytes, git.FileDiff]
) -> Changes:
    by_path = {change.path: change for change in found.changes}
    renamed = {diff.old_path for diff in figures.values()}
    files = []
    for path, change in by_path.items():
        if path in renamed:
            continue
        diff = figures.get(path, git.FileDiff(None, 0, 0, False))
        before, after = by_path[diff.old_path or path].before, change.after
        modes = (
            (f"{before.mode:o}", f"{after.mode:o}")
            if before and after and before.mode != after.mode
            else (None, None)
        )
        files.append(
            FileChange(
                path=printable(path),
                status="renamed" if diff.old_path else _status(change),
                origin=origins[path],
                additions=diff.additions,
                deletions=diff.deletions,
                binary=diff.binary,
                old_path=printable(diff.old_path) if diff.old_path else None,
                old_mode=modes[0],
                new_mode=modes[1],
                out_of_scope=not found.out_of_scope.isdisjoint((path, diff.old_path)),
                too_large=not change.kept,
            )
        )
    return Changes(
        files,
        additions=sum(file.additions for file in files),
        deletions=sum(file.deletions for file in files),
        patch=printable(patch[:MAX_REPORTED_PATCH]),
        patch_truncated=len(patch) > MAX_REPORTED_PATCH,
    )
