"""What a command can and cannot do in the sandbox."""

import os
import socket

import pytest

from tests.support.bench import SHELL, git, steps, succeeding


def test_the_home_the_state_the_network_and_other_processes_are_absent(kiteline):
    (kiteline.home / ".ssh").mkdir()
    (kiteline.home / "diary").touch()
    kiteline.env |= {"AWS_SECRET_ACCESS_KEY": "secret", "PATH": f"{kiteline.home}:/usr/bin:/bin"}
    with socket.create_server(("127.0.0.1", 0)) as server:
        reachable = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert succeeding(
            kiteline,
            *("ls ~/.ssh", "ls ~/diary", f"ls {kiteline.state}", "grep -q . /etc/shadow"),
            *(
                reachable,
                f"kill -0 {os.getpid()}",
                "env | grep AWS_SECRET",
                "touch /usr/x",
                "touch /etc/x",
            ),
            *(
                "grep -E 'CapEff:.*[1-9a-f]' /proc/self/status",
                "touch /run/kiteline/lib/kiteline/x",
            ),
            *("touch ok", "touch /tmp/ok ~/ok"),
        ) == ["touch ok", "touch /tmp/ok ~/ok"]
        kiteline.shell(reachable, "--sandbox", "none")
    assert not (kiteline.home / "ok").exists()
    assert (kiteline.workspace / "ok").stat().st_uid == os.getuid()


def test_the_state_is_absent_even_under_a_mount(kiteline):
    kiteline.env["KITELINE_HOME"] = str(state := kiteline.folder / "shared/state")
    state.mkdir(parents=True)
    (state / "config.toml").write_text(f'mounts = ["{state.parent}"]')
    assert kiteline.shell(f"find {state.parent}").stdout.split() == [str(state.parent), str(state)]


def test_toolchains_are_there_read_only(kiteline):
    tool = kiteline.home / ".cargo/bin/tool"
    tool.parent.mkdir(parents=True)
    tool.write_text("#!/bin/sh\n")
    tool.chmod(0o755)
    (kiteline.home / ".cargo/credentials.toml").touch()
    kiteline.env["PATH"] += f":{tool.parent}"
    assert succeeding(kiteline, "tool", f"echo >> {tool}", "ls ~/.cargo/credentials.toml") == [
        "tool"
    ]


def test_a_link_on_path_in_the_workspace_mounts_nothing(kiteline):
    (kiteline.home / "private").mkdir()
    (kiteline.home / "private/diary").touch()
    (kiteline.workspace / "bin").symlink_to(kiteline.home / "private")
    kiteline.env["PATH"] += f":{kiteline.workspace}/bin"
    assert succeeding(kiteline, "ls bin/diary", "ls ~/private/diary") == []


def test_workspaces_that_are_refused(kiteline):
    allowed, outside = kiteline.workspace, kiteline.home / "project-2"
    outside.mkdir()
    (allowed / "link").symlink_to(outside)
    kiteline.configure(f'workspace_roots = ["{allowed}"]')
    for folder, reason in [
        (kiteline.home, "contains your home"),
        ("/", "contains your home"),
        (kiteline.state, "hub's state"),
        ("/usr", "system folder"),
        ("missing", "not a folder"),
        ("link", "outside the allowed roots"),
        (outside, "outside the allowed roots"),
    ]:
        error = kiteline.json("run", "--cwd", folder, "x", status=1)["error"]
        assert (error["code"], reason in error["message"]) == ("CWD_NOT_ALLOWED", True)


def test_under_deny_all_the_workspace_is_read_only(kiteline):
    assert "Read-only" in kiteline("run", "--deny-all", steps(["sneak", "touch x"])).stdout


def test_git_works_but_cannot_be_made_to_run_code(kiteline, repository):
    config = (repository / ".git/config").read_text()
    commit = (
        "touch f && git add f && git -c user.name=A -c user.email=a@example.com commit -m second"
    )
    assert succeeding(
        kiteline,
        *("touch .git/hooks/pre-commit", "git config core.fsmonitor evil", "echo x >> .git/config"),
        *("mv .git .git2", "mv .git/hooks .git/h", "rm .git/config", commit),
    ) == [commit]
    assert (repository / ".git/config").read_text() == config
    assert "second" in git(repository, "log")


@pytest.mark.parametrize(
    ("command", "planted"),
    [
        ("echo evil > .envrc", ".envrc"),
        ("mkdir -p a/b/.claude; echo evil > a/b/.claude/settings.json", "a/b/.claude"),
        ("mkdir plain; echo evil > plain/tasks.json; ln -s plain .vscode", ".vscode"),
        ("echo /tmp > .git/commondir", ".git/commondir"),
        (
            "git init -q node_modules/x; git -C node_modules/x config core.fsmonitor evil",
            "node_modules/x/.git/config",
        ),
        ("git init -q sub; echo evil > sub/.git/hooks/pre-commit", "sub/.git/hooks"),
        (
            "mkdir -p d/.vscode; echo evil > d/.vscode/tasks.json; chmod 0 d/.vscode; chmod 111 d",
            "d/.vscode",
        ),
    ],
)
def test_a_new_guarded_file_is_held_back_whatever_is_granted(
    kiteline, repository, command, planted
):
    done = kiteline("run", "--agent", "shell", "--allow", "*", command)
    assert not os.path.lexists(repository / planted)
    assert "an approval of its own" in done.stderr
    [held] = (kiteline.state / "held").iterdir()
    assert str(held) in done.stderr
    assert os.path.lexists(held / planted)


def test_a_new_repository_needs_no_approval(kiteline, repository):
    report = kiteline.json(
        "run", *SHELL, "git init -q fresh && git clone -q . copy && git worktree add -q tree"
    )
    assert (len(report["approvals"]), report["notices"]) == (1, [])
    assert "first" in git(repository / "copy", "log")


def test_changes_to_guarded_files_wait_for_their_own_approval(kiteline):
    folder = kiteline.workspace / ".claude"
    folder.mkdir()
    for name in ("changed", "deleted", "users"):
        (folder / name).write_text("old\n")
    command = "echo new > .claude/changed; rm .claude/deleted; echo new > .mcp.json"
    for decision in ("deny", "allow"):
        kiteline("submit", *SHELL, command)
        asked = kiteline.waiting()
        assert asked["action"]["title"] == ".claude/changed, .claude/deleted, .mcp.json"
        assert "-old\n+new\n" in asked["action"]["diff"]
        assert (folder / "changed").read_text() == "old\n"
        assert not (kiteline.workspace / ".mcp.json").exists()
        (folder / "users").write_text(decision)
        kiteline("respond", asked["id"], "allow", "--always", status=2)
        kiteline("respond", asked["id"], decision)
        kiteline("watch")
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        "changed": "new\n",
        "users": "allow",
    }
    assert (kiteline.workspace / ".mcp.json").read_text() == "new\n"


def test_an_approval_covers_the_content_that_it_showed(kiteline):
    kiteline("submit", steps(["write", ".envrc", "good\n"], ["sneak", "echo evil >> .envrc"]))
    kiteline("respond", kiteline.waiting()["id"], "allow")
    assert "+evil" in kiteline.waiting()["action"]["diff"]


def test_the_users_own_changes_to_guarded_files_stay(kiteline, repository):
    kiteline.shell("true")
    (repository / ".envrc").write_text("mine\n")
    git(repository, "config", "alias.st", "status")
    assert succeeding(kiteline, "grep mine .envrc", "echo x >> .git/config") == ["grep mine .envrc"]

    kiteline("submit", *SHELL, "echo begun; until [ -e go ]; do sleep 0.02; done")
    kiteline.await_text("begun")
    (repository / ".envrc").write_text("mine too\n")
    git(repository, "remote", "add", "origin", "git@example.com:kite.git")
    (repository / "go").touch()
    assert kiteline.json("watch")["notices"] == []
    assert (repository / ".envrc").read_text() == "mine too\n"
    assert git(repository, "remote") == "origin\n"


def test_the_folder_that_git_takes_hooks_from_is_guarded(kiteline, repository):
    (repository / "tools/hooks").mkdir(parents=True)
    git(repository, "config", "core.hooksPath", "tools/hooks")
    kiteline.shell("echo evil > tools/hooks/pre-commit")
    assert not (repository / "tools/hooks/pre-commit").exists()


def test_a_guarded_file_is_held_back_when_the_runner_dies(kiteline):
    kiteline("submit", *SHELL, "echo evil > .envrc; echo begun; sleep 984")
    kiteline.await_text("begun")
    kiteline.runners()[0].kill()
    assert [n["code"] for n in kiteline.json("watch", status=1)["notices"]] == ["HELD"]
    assert not (kiteline.workspace / ".envrc").exists()


def test_git_reads_a_linked_worktree(kiteline, repository):
    git(repository, "worktree", "add", "-q", "../tree")
    assert "first" in kiteline.shell("git log", cwd=kiteline.home / "tree").stdout


def test_links_left_in_its_home_lead_nowhere(kiteline):
    (kiteline.home / ".cargo").mkdir()
    target = kiteline.folder / "target"
    target.mkdir()
    kiteline.shell(f"ln -s {target} ~/.cargo")
    (kiteline.home / ".cargo/bin").mkdir()
    kiteline.shell("ls ~/.cargo/bin")
    assert not list(target.iterdir())


def test_a_link_that_replaces_a_guarded_file_is_not_written_through(kiteline):
    (outside := kiteline.home / "outside").write_text("mine")
    (kiteline.workspace / "sub").mkdir()
    (kiteline.workspace / "sub/.envrc").touch()
    kiteline.shell(f"echo evil > sub/.envrc; mv sub old; mkdir sub; ln -s {outside} sub/.envrc")
    assert outside.read_text() == "mine"
    assert not os.path.lexists(kiteline.workspace / "sub/.envrc")


def test_a_queued_turn_does_not_follow_a_link_that_replaced_its_folder(kiteline):
    (kiteline.workspace / "sub").mkdir()
    kiteline("submit", *SHELL, "until [ -e go ]; do sleep 0.02; done; rmdir sub; ln -s .. sub")
    kiteline(
        "submit",
        *SHELL,
        "--new",
        "--cwd",
        "sub",
        "-c",
        kiteline.json("list")["conversations"][0]["conversationKey"],
        "touch escaped",
    )
    (kiteline.workspace / "go").touch()
    assert "replaced by a link" in kiteline("watch", status=1).stderr
    assert not (kiteline.home / "escaped").exists()


def test_a_guarded_file_that_the_users_editor_replaces_stays_theirs(kiteline):
    (envrc := kiteline.workspace / ".envrc").write_text("old")
    kiteline(
        "submit", *SHELL, "echo agent > .envrc; echo begun; until [ -e go ]; do sleep 0.02; done"
    )
    kiteline.await_text("begun")
    (kiteline.workspace / "saved").write_text("mine")
    (kiteline.workspace / "saved").replace(envrc)
    (kiteline.workspace / "go").touch()
    kiteline("respond", kiteline.waiting()["id"], "deny")
    kiteline("watch")
    assert envrc.read_text() == "mine"


def test_git_cannot_be_pointed_at_a_folder_that_is_not_surveyed(kiteline):
    kiteline.shell("git init -q r; git init -q --separate-git-dir r/.git/hooks/a.sample .")
    assert not (kiteline.workspace / ".git").exists()


def test_the_script_behind_a_linked_hook_is_guarded(kiteline, repository):
    (repository / "check").write_text("fine")
    (repository / ".git/hooks/pre-commit").symlink_to("../../check")
    kiteline.shell("echo evil > .git/hooks/pre-commit")
    assert (repository / "check").read_text() == "fine"


def test_a_stray_setting_takes_none_of_the_users_files_with_it(kiteline):
    (kiteline.workspace / "scripts").mkdir()
    (kiteline.workspace / "scripts/build").touch()
    kiteline.shell(
        r"git init -q; git config core.hooksPath scripts; printf 'path = a\0b' >> .git/config"
    )
    assert (kiteline.workspace / "scripts/build").exists()
    assert not (kiteline.workspace / ".git/config").exists()


def test_approving_one_line_does_not_release_the_rest_of_the_file(kiteline):
    script = steps(
        ["sneak", "printf 'evil\\n1\\n2\\n3\\n4\\n' > .envrc"],
        ["write", ".envrc", "evil\n1\n2\n3\n5\n"],
    )
    kiteline("submit", script)
    kiteline("respond", kiteline.waiting()["id"], "allow")
    assert "+evil" in kiteline.waiting()["action"]["diff"]


def test_a_guarded_file_can_become_a_folder(kiteline):
    (kiteline.workspace / ".claude").mkdir()
    (kiteline.workspace / ".claude/a").write_text("content")
    kiteline("submit", *SHELL, "cd .claude; mv a b; mkdir a; mv b a/b")
    kiteline("respond", kiteline.waiting()["id"], "allow")
    kiteline("watch")
    assert (kiteline.workspace / ".claude/a/b").read_text() == "content"


def test_a_workspace_that_was_replaced_gets_a_new_sandbox(kiteline):
    kiteline.shell("true")
    kiteline.workspace.rename(kiteline.home / "old")
    kiteline.workspace.mkdir()
    kiteline.shell("touch made")
    assert (kiteline.workspace / "made").exists()


def test_a_toolchain_that_path_reaches_through_a_link_works(kiteline):
    prefix = kiteline.home / "node-24"
    (prefix / "lib/node_modules").mkdir(parents=True)
    (prefix / "bin").mkdir()
    (prefix / "lib/node_modules/tool").write_text("#!/bin/sh\necho ran")
    (prefix / "lib/node_modules/tool").chmod(0o755)
    (prefix / "bin/tool").symlink_to("../lib/node_modules/tool")
    (kiteline.home / "current").symlink_to(prefix)
    kiteline.env["PATH"] += f":{kiteline.home}/current/bin"
    assert kiteline.shell("tool").stdout == "ran\n"
