"""The truth about a turn, and undoing it."""

import shutil

import pexpect
import pytest

from tests.support.bench import SHELL, fill, git, steps, tree

LINES = "".join(f"line {number}\n" for number in range(20))
START = {
    "edit": "a\nb\n",
    "gone": "x\n",
    "old": LINES,
    "script": "ls\n",
    "folder/f": "f\n",
    "file": "y\n",
}
EVERY_KIND = (
    r"sed -i s/b/c/ edit; rm gone; mv old new; chmod +x script; printf '\0\1' > blob;"
    r"ln -s edit link;"
    r"rm -r folder file; echo z > folder; mkdir -p file/deep; echo w > 'file/deep/a b'"
)


def found(report):
    return {file["path"]: file["status"] for file in report["changes"]["files"]}


def origins(report):
    return {file["path"]: file["origin"] for file in report["changes"]["files"]}


@pytest.fixture(params=["in place", "overlay", "copy"])
def manner(request, kiteline):
    """The options for each of the three ways that a turn can run."""
    if request.param == "in place":
        return SHELL
    kiteline.configure(f'private_view = "{request.param}"')
    return (*SHELL, "--scope", "**")


def test_every_kind_of_change_is_found_shown_and_undone(kiteline, manner):
    fill(kiteline.workspace, START)
    before = tree(kiteline.workspace)
    shutil.copytree(kiteline.workspace, twin := kiteline.folder / "twin")
    report = kiteline.json("run", *manner, EVERY_KIND)

    assert found(report) == {
        "edit": "modified",
        "script": "modified",
        "new": "renamed",
        **dict.fromkeys(("gone", "file", "folder/f"), "deleted"),
        **dict.fromkeys(("blob", "link", "folder", "file/deep/a b"), "added"),
    }
    files = {file["path"]: file for file in report["changes"]["files"]}
    assert (files["new"]["oldPath"], files["script"]["newMode"], files["blob"]["binary"]) == (
        "old",
        "100755",
        True,
    )
    assert (report["changes"]["additions"], report["changes"]["deletions"]) == (4, 4)
    assert set(origins(report).values()) == {"granted"}
    git(twin, "apply", stdin=kiteline("diff").stdout)
    assert tree(twin) == tree(kiteline.workspace)

    kiteline("undo")
    assert tree(kiteline.workspace) == before
    assert kiteline.json("report")["verdict"]["state"] == "undone"
    assert "nothing to undo" in kiteline("undo", status=1).stderr


def test_names_and_contents_need_not_be_text(kiteline, manner):
    kiteline("run", *manner, r"""printf 'caf\351\n' > $'\377\n"x'""")
    (twin := kiteline.folder / "twin").mkdir()
    git(twin, "apply", stdin=kiteline("diff").stdout)
    assert tree(twin) == tree(kiteline.workspace) != {}
    kiteline("undo")
    assert tree(kiteline.workspace) == {}


def test_the_users_uncommitted_work_and_git_state_are_left_alone(kiteline, repository, manner):
    fill(repository, {"a": "1\n", "stashed": "1\n", ".gitattributes": "* text=auto eol=crlf\n"})
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "files")
    fill(repository, {"stashed": "2\n"})
    git(repository, "stash", "-q")
    fill(repository, {"a": "staged\n"})
    git(repository, "add", "a")
    fill(repository, {"a": "mine\n", "untracked": "mine\n"})
    before = tree(repository)

    report = kiteline.json("run", *manner, "echo worker >> a")
    assert found(report) == {"a": "modified"}
    assert " mine\n+worker\n" in report["changes"]["patch"]
    kiteline("undo")
    assert tree(repository) == before


def test_ignored_output_is_no_change_but_ignoring_hides_none(kiteline, repository, manner):
    fill(
        repository,
        {".gitignore": "*.log\nbuild/\n", "build/kept": "1\n", "sub/.gitignore": "!keep.log\n"},
    )
    git(repository, "add", "-f", "build/kept")
    command = (
        "touch a.log build/out sub/keep.log; echo 2 > build/kept;"
        "mkdir __pycache__ hide; touch __pycache__/x;"
        "echo '*' > hide/.gitignore; echo 1 > hide/x; echo secret >> .gitignore; echo 3 > secret"
    )
    assert set(found(kiteline.json("run", *manner, command))) == {
        *("build/kept", "sub/keep.log", "hide/.gitignore", "hide/x", ".gitignore", "secret")
    }


def test_a_change_that_keeps_its_size_and_time_is_found(kiteline, manner):
    fill(kiteline.workspace, {"a": "1"})
    assert found(
        kiteline.json("run", *manner, "cp -p a /tmp/a; printf 2 > a; touch -r /tmp/a a")
    ) == {"a": "modified"}


def test_git_is_not_run_on_the_workspace_outside_a_sandbox(kiteline, repository):
    evidence = kiteline.folder / "ran"
    for setting in ("core.fsmonitor", "filter.x.clean", "diff.external"):
        git(repository, "config", setting, f"touch {evidence}")
    fill(repository, {".gitattributes": "* filter=x\n"})
    kiteline.shell("echo 1 > a")
    kiteline("diff")
    kiteline("undo")
    assert not evidence.exists()


def test_undo_refuses_to_overwrite_a_later_edit(kiteline):
    kiteline.shell("echo 1 > a; echo 1 > b")
    (kiteline.workspace / "b").write_text("mine\n")
    before = tree(kiteline.workspace)
    assert "later edits to b" in kiteline("undo", status=1).stderr
    assert tree(kiteline.workspace) == before


def run_with_an_edit_meanwhile(kiteline):
    signal = kiteline.workspace / "__pycache__/go"
    script = [["shell", "echo 1 > by-command"], ["write", "by-tool", "2"], ["say", "begun"]]
    kiteline("submit", "--allow", "bash,write", steps(*script, ["wait_for", str(signal)]))
    kiteline.await_text("begun")
    fill(kiteline.workspace, {"mine": "3", signal: ""})
    return kiteline.json("watch")


def test_an_edit_meanwhile_is_listed_apart_and_undone_only_on_confirmation(kiteline):
    report = run_with_an_edit_meanwhile(kiteline)
    assert origins(report) == {"by-command": "granted", "by-tool": "granted", "mine": "untraced"}
    assert "mine (+1 -0, not traced to the worker)" in kiteline("report").stdout
    undone = kiteline.json("undo")
    assert (undone["files"], undone["left"]) == (["by-command", "by-tool"], ["mine"])
    assert (kiteline.workspace / "mine").exists()
    kiteline("undo", "--untraced")
    assert not (kiteline.workspace / "mine").exists()


@pytest.mark.parametrize(("key", "stays"), [("n", True), ("y", False)])
def test_a_terminal_asks_before_it_undoes_what_may_be_the_users(kiteline, key, stays):
    run_with_an_edit_meanwhile(kiteline)
    terminal = kiteline.terminal("undo")
    terminal.expect_exact("[y/n]")
    terminal.send(key)
    terminal.expect(pexpect.EOF)
    assert [(kiteline.workspace / name).exists() for name in ("mine", "by-tool")] == [stays, False]


def test_a_call_that_never_asked_is_told_as_such(kiteline):
    call = {
        "sessionUpdate": "tool_call",
        "toolCallId": "c",
        "kind": "execute",
        "status": "in_progress",
    }
    report = kiteline.json("run", steps(["update", call], ["sneak", "touch a"]))
    assert origins(report) == {"a": "unasked"}


def test_the_changes_of_a_turn_whose_runner_died_are_found_too(kiteline, manner):
    kiteline("submit", *manner, "echo 1 > a; echo begun; sleep 982")
    kiteline.await_text("begun")
    kiteline.runners()[0].kill()
    report = kiteline.json("watch", status=1)
    in_place = "--scope" not in manner
    assert (found(report), report["verdict"]["state"]) == (
        {"a": "added"},
        "applied" if in_place else "held",
    )
    assert (kiteline.workspace / "a").exists() == in_place


def test_a_long_patch_is_whole_in_diff_and_a_huge_file_is_only_named(kiteline):
    report = kiteline.json("run", *SHELL, "seq 300000 > long; truncate -s 101M huge")
    assert report["changes"]["patchTruncated"]
    assert kiteline("diff").stdout.endswith("+300000\n")
    assert "huge (too large or unreadable)" in kiteline("diff", "--stat").stdout
    assert "too large" in kiteline("undo", status=1).stderr


def test_a_rename_is_undone_whole_and_an_undo_can_be_put_back(kiteline):
    fill(kiteline.workspace, {"d/a": LINES, "private/b": "b"})
    (kiteline.workspace / "private").chmod(0o700)
    before = tree(kiteline.workspace)
    report = kiteline.json("run", *SHELL, "mv d/a d/b; mv private moved")
    assert origins(report) == {"d/b": "granted", "moved/b": "granted"}
    kiteline("undo")
    assert tree(kiteline.workspace) == before
    kiteline("accept", "--turn", 1)
    assert (kiteline.workspace / "moved/b").exists()


def test_what_the_hub_applies_meanwhile_is_not_put_down_to_another_worker(kiteline):
    kiteline(
        "submit",
        "-c",
        "free",
        *SHELL,
        "echo begun; until [ -e a ]; do sleep 0.02; done; sleep 0.2; touch b",
    )
    kiteline.await_text("begun")
    kiteline.shell("touch a", "--scope", "a")
    assert origins(kiteline.json("watch", "-c", "free")) == {"a": "untraced", "b": "granted"}


def test_a_workspace_within_a_repository_has_its_rules_unless_they_ignore_it(kiteline, repository):
    fill(
        repository,
        {".gitignore": "*.log\n/web/dist/\n/scratch/\n", "web/kept.log": "1", "scratch/x": ""},
    )
    git(repository, "add", "-f", "web/kept.log")
    command = "mkdir dist; touch dist/app a.log new; echo 2 > kept.log"
    assert set(found(kiteline.json("run", *SHELL, "--cwd", "web", command))) == {"new", "kept.log"}
    assert len(found(kiteline.json("run", *SHELL, "--cwd", "scratch", command))) == 4
