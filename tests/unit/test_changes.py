"""Scopes, snapshots and moves, against simple models of them."""

import itertools
import os
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kiteline.changes import globs, placing, record, scope, walk
from kiteline.changes.summary import Verdict
from kiteline.changes.tracker import Tracker
from kiteline.kernel.errors import KitelineError
from kiteline.sandbox import untrusted
from tests.support.bench import fill, git, tree

PATTERNS = st.lists(st.sampled_from(["a", "b", "*", "a*", "*b", "**"]), min_size=1, max_size=3).map(
    "/".join
)
PATHS = [
    "/".join(names) for n in range(1, 5) for names in itertools.product(["a", "b", "ab"], repeat=n)
]


@given(PATTERNS, PATTERNS)
def test_two_patterns_meet_just_if_a_path_fits_both(one, other):
    assert globs.may_meet(one, other) == any(
        globs.fits(one, p) and globs.fits(other, p) for p in PATHS
    )


@pytest.mark.parametrize(
    ("typed", "inside", "outside"),
    [
        (["src"], "src/a/b.py", "src2/a"),
        (["./src/"], "src/a/b.py", "a/src/b"),
        (["/w/src/*.{ts,py}"], "src/a.py", "src/a/b.py"),
        (["src\\a.py"], "src/a.py", "src/b.py"),
        (["app/[id]/*"], "app/[id]/page", "app/i/page"),
        ([".", "!src/vendor"], "src/a", "src/vendor/a"),
        (["!*.lock"], "src/a", "uv.lock"),
    ],
)
def test_a_scope_as_people_type_it(typed, inside, outside):
    patterns = scope.parse(typed, "/w")
    assert (scope.contains(patterns, inside), scope.contains(patterns, outside)) == (True, False)


def test_scopes_overlap_across_nested_workspaces():
    assert scope.overlap(["web/src"], "/w", ["**/*.js"], "/w/web")
    assert not scope.overlap(["api"], "/w", ["**"], "/w/web")


@pytest.fixture
def tracker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("w", "runner"):
        (tmp_path / name).mkdir()
    tracker = Tracker(str(tmp_path / "w"), tmp_path / "runner")
    with tracker.mirror.in_use():
        yield tracker


def churn(folder, chance):
    for _ in range(8):
        path = "/".join(chance.choices("abc", k=chance.randint(1, 3)))
        with untrusted.reach(str(folder), path, clear=True) as place:
            untrusted.remove(place)
            if chance.random() < 0.2:
                place.symlink_to(chance.choice(["a", "..", "/"]))
            elif chance.random() < 0.7:
                place.write_bytes(chance.randbytes(chance.randint(0, 2)))
                place.chmod(chance.choice([0o644, 0o755, 0o600]))


def files(folder):
    return {name: entry for name, entry in tree(folder).items() if entry[1] is not True}


def recorded_turn(tracker, folder, chance):
    baseline = tracker.begin("turn", [], overlay=True)
    before = files(folder)
    churn(folder, chance)
    tracker.keep(baseline, tracker.find(baseline), [], Verdict())
    return before, files(folder)


def test_any_turn_can_be_undone_and_applied_again(tracker, tmp_path):
    folder, chance = tmp_path / "w", random.Random(3)
    for _ in range(40):
        before, after = recorded_turn(tracker, folder, chance)
        with record.opened("turn", str(folder)) as kept:
            for forward, expected in ((False, before), (True, after)):
                kept.move(kept.paths, forward=forward)
                assert files(folder) == expected


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), SystemExit()])
def test_a_move_that_fails_is_taken_back_and_one_cut_short_is_finished(
    tracker, tmp_path, monkeypatch, fault
):
    folder, chance, write, calls = (
        tmp_path / "w",
        random.Random(4),
        placing.write,
        itertools.count(),
    )
    fill(folder, dict.fromkeys(map("/".join, itertools.product("abc", "abc")), "old"))
    before, after = recorded_turn(tracker, folder, chance)

    def fail_second(*arguments, **options):
        if next(calls) == 1:
            raise fault
        write(*arguments, **options)

    monkeypatch.setattr(placing, "write", fail_second)
    with pytest.raises((KitelineError, SystemExit)), record.opened("turn", str(folder)) as kept:
        kept.move(kept.paths, forward=False)
    with record.opened("turn", str(folder)) as kept:
        kept.finish()
    assert files(folder) == (after if isinstance(fault, OSError) else before)


def test_an_edit_made_while_a_move_is_under_way_stops_it(tracker, tmp_path, monkeypatch):
    folder, write = tmp_path / "w", placing.write
    fill(folder, {"a": "old", "b": "old"})
    baseline = tracker.begin("turn", [], overlay=True)
    fill(folder, {"a": "new", "b": "new"})
    tracker.keep(baseline, tracker.find(baseline), [], Verdict())

    def write_and_meddle(*arguments, **options):
        write(*arguments, **options)
        fill(folder, {"b": "mine"})

    monkeypatch.setattr(placing, "write", write_and_meddle)
    with (
        pytest.raises(KitelineError, match="later edits"),
        record.opened("turn", str(folder)) as kept,
    ):
        kept.move(kept.paths, forward=False)
    assert [(folder / name).read_text() for name in "ab"] == ["new", "mine"]


def test_a_second_core_misses_no_change(tracker, tmp_path, monkeypatch):
    monkeypatch.setattr(walk, "_MARKS_WORTH_A_FORK", 0)
    monkeypatch.setattr(walk, "CLOCK_TICK_NS", 0)
    folder, chance = tmp_path / "w", random.Random(6)
    names = [f"{number % 20}/{number}" for number in range(100)]
    fill(folder, dict.fromkeys(names, ""))
    for size in range(1, 10):
        baseline = tracker.begin("turn", [], overlay=True)
        fill(folder, dict.fromkeys(edited := chance.sample(names, 7), "x" * size))
        assert [change.path.decode() for change in tracker.find(baseline).changes] == sorted(edited)


def test_what_is_ignored_is_what_git_ignores(tracker, tmp_path):
    folder, chance = tmp_path / "w", random.Random(5)
    rules = [
        "a",
        "/b",
        "c/",
        "!a",
        "!c/",
        "*.x",
        "!b.x",
        "a/**",
        "**/c/b.x",
        "b/*",
        "!b/c",
        "[ab]",
        "\\",
        "# a",
    ]
    git(folder, "init", "-q")
    for names in itertools.product("abc", "abc", ["a", "b.x", "d"]):
        folder.joinpath(*names[:2]).mkdir(parents=True, exist_ok=True)
        folder.joinpath(*names).touch()
    for _ in range(60):
        for place in (folder, folder / "b"):
            (place / ".gitignore").write_text("\r\n".join(chance.sample(rules, 3)))
        folders = tracker.begin("turn", [], overlay=True).snapshot.folders
        seen = {
            os.fsdecode(prefix + name) for prefix, each in folders.items() for name in each.files()
        }
        assert seen == set(git(folder, "ls-files", "--others", "--exclude-standard").split()), [
            (place / ".gitignore").read_text() for place in (folder, folder / "b")
        ]
