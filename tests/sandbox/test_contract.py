"""What every kind of sandbox does alike."""

import os
import socket
import time

import pytest

from tests.sandbox.conftest import NOBODY, containers
from tests.support import site
from tests.support.bench import SHELL, eventually, fill, git, succeeding, tree

SECRET = "the-real-value-4711"


def test_it_has_the_workspace_and_nothing_else(kiteline, kind):
    fill(kiteline.home, {".ssh/id": "", "diary": "", "project/a, b": "mine"})
    kiteline.env["AWS_SECRET_ACCESS_KEY"] = "secret"
    allowed = ["grep mine 'a, b'", "touch ok", "touch /tmp/ok ~/ok"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        refused = [
            *("ls ~/.ssh", "ls ~/diary", f"ls {kiteline.state}", "grep -q . /etc/shadow"),
            f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}",
            "grep -v -e lo: -e '|' /proc/net/dev",
            *(f"kill -0 {os.getpid()}", "env | grep AWS_SECRET", "touch /usr/x", "touch /etc/x"),
            "grep -E 'Cap(Eff|Bnd):.*[1-9a-f]' /proc/self/status",
            "grep 'NoNewPrivs:.*0' /proc/self/status",
            "touch /run/kiteline/lib/kiteline/x",
        ]
        assert succeeding(kiteline, *refused, *allowed) == allowed
    assert not (kiteline.home / "ok").exists()
    made = (kiteline.workspace / "ok").stat()
    assert (made.st_uid, made.st_mode & 0o777) == (kiteline.hub().uids().real, 0o644)
    assert (made.st_uid == NOBODY) == ("another" in kind and os.geteuid() == 0)

    assert succeeding(kiteline, "ls ~/ok") == ["ls ~/ok"]
    assert kiteline.json("run", *SHELL, "--new", "! ls ~/ok")["sandboxed"]


def test_a_scope_and_checks_hold(kiteline, kind):
    fill(kiteline.workspace, {"src/a": "old\n", "src/gone": "", "docs/b": "old\n"})
    before = tree(kiteline.workspace)
    terms = (*SHELL, "--scope", "src/**", "--check", "grep new src/a && touch built")
    for command, reason in [
        ("echo new > src/a; echo new > docs/b", "Changed outside the scope: docs/b."),
        ("echo bad > src/a", "failed with status 1."),
    ]:
        verdict = kiteline.json("run", *terms, command, status=1)["verdict"]
        assert (verdict["state"], verdict["reasons"][0].endswith(reason)) == ("held", True)
        assert tree(kiteline.workspace) == before
    report = kiteline.json("run", *terms, "echo new > src/a; rm src/gone")
    assert [(f["path"], f["status"]) for f in report["changes"]["files"]] == [
        ("src/a", "modified"),
        ("src/gone", "deleted"),
    ]
    assert (report["checks"][0]["output"], report["verdict"]["state"]) == ("new", "applied")
    assert sorted(tree(kiteline.workspace)) == ["docs", "docs/b", "src", "src/a"]
    kiteline("undo")
    assert tree(kiteline.workspace) == before


def test_git_works_under_the_users_name_and_its_files_are_guarded(kiteline, repository, kind):
    settings = "[user]\nname = Test\nemail = test@example.com\n[core]\nhooksPath = /hooks\n"
    fill(kiteline.home, {".gitconfig": settings, "project/.gitignore": "*.log"})
    commit = "touch kept.log && git add -f kept.log && git commit -m second"
    refused = [
        "touch .git/hooks/x",
        "echo x >> .git/config",
        "mv .git x",
        "git config core.hooksPath",
    ]
    assert succeeding(kiteline, *refused, commit) == [commit]
    assert git(repository, "log", "-1", "--format=%an %ae") == "Test test@example.com\n"
    report = kiteline.json("run", *SHELL, "echo new > kept.log; echo evil > .envrc")
    assert [file["path"] for file in report["changes"]["files"]] == ["kept.log"]
    assert not (repository / ".envrc").exists()


def test_it_reaches_granted_hosts_with_their_secrets(kiteline, kind, sites):
    server = sites()
    kiteline.configure(f'hosts = ["{site.ADDRESS}"]')
    kiteline("secrets", "set", "KEY", "--value-stdin", "--host", "one.test", stdin=SECRET)
    call = 'curl -sf -H "X-Key: $KEY" '
    report = kiteline.json(
        *("run", *SHELL, "--allow", "net(one.test)", "--check", call + server.url()),
        f"{call}{server.url()} && ! {call}{server.url('two.test')}",
    )
    assert [f"X-Key: {SECRET}" in request for request in server.heard] == [True, True]
    assert [(entry["host"], entry["outcome"]) for entry in report["hosts"]] == [
        (f"one.test:{server.port}", "reached"),
        (f"two.test:{server.port}", "refused"),
    ]


def test_mounts_are_read_only_unless_both_sides_say_otherwise(kiteline, kind):
    fill(kiteline.home, {"data/set": "1", "data/.npmrc": "token", "data/.aws/key": "", "out/x": ""})
    kiteline.configure('mount_roots = ["~/data", "~/out:rw"]')
    allowed = ["grep 1 ~/data/set", "touch ~/out/made"]
    refused = ["touch ~/data/x", "grep token ~/data/.npmrc", "ls ~/data/.aws/key"]
    mounts = ("--mount", "../data", "--mount", "~/out:rw")
    assert succeeding(kiteline, *allowed, *refused, options=mounts) == allowed
    assert (kiteline.home / "out/made").exists()
    assert (
        succeeding(kiteline, "touch ~/out/y", "ls ~/data/set", options=("--mount", "~/out")) == []
    )


def test_what_a_turn_leaves_running_waits_and_ends_with_the_conversation(kiteline, kind):
    kiteline.shell("(until [ -e go ]; do sleep 0.02; done; touch late) >/dev/null 2>&1 &")
    (kiteline.workspace / "go").touch()
    time.sleep(0.3)
    assert not (kiteline.workspace / "late").exists()
    kiteline.shell("until [ -e late ]; do sleep 0.02; done; sleep 983 &")
    assert kiteline.processes("sleep 983")
    kiteline("close")
    eventually(lambda: not kiteline.processes("sleep 983"))


def test_a_turn_outlives_the_hub_and_leaves_nothing_when_its_runner_dies(kiteline, kind):
    kiteline(
        "submit", *SHELL, "echo begun; until [ -e go ]; do sleep 0.02; done; echo on; sleep 982"
    )
    kiteline.await_text("begun")
    hub = kiteline.hub()
    hub.kill()
    (kiteline.workspace / "go").touch()
    eventually(lambda: [p for p in kiteline.processes("-m kiteline.hub") if p != hub])
    kiteline.await_text("on")
    kiteline.runners()[0].kill()
    assert kiteline.json("watch", status=1)["reason"]["kind"] == "interrupted"
    eventually(lambda: not kiteline.processes("sleep 982"))


@pytest.mark.parametrize("kind", ["podman"], indirect=True)
def test_a_container_that_does_not_end_by_itself_is_reaped(kiteline, kind):
    kiteline("submit", *SHELL, "echo begun; sleep 981")
    kiteline.await_text("begun")
    assert len(containers(kiteline)) == 1
    tether = next(
        p.children()[0]
        for p in kiteline.processes("sleep 981")[0].parents()
        if p.name() == "conmon"
    )
    tether.suspend()
    kiteline.runners()[0].kill()
    kiteline("watch", status=1)
    assert (containers(kiteline), kiteline.processes("sleep 981")) == ([], [])


def test_limits_hold_or_the_doctor_says_that_they_cannot(kiteline, kind):
    kiteline.configure("[limits]\nmemory_gb = 0.1\nprocesses = 30\ncpus = 0.25")
    [finding] = [c for c in kiteline.json("doctor")["checks"] if c["name"] == "limits"]
    if finding["status"] == "warning":
        assert kiteline.hub().uids().real != 0
        return
    spin = "import time as t\nend = t.time() + 1\nwhile t.time() < end: pass\n"
    spin += "assert t.process_time() > 0.5"
    threads = "import threading as t; [t.Timer(0.5, int).start() for _ in range({})]"
    scripts = [
        "b'x' * (200 << 20)",
        threads.format(40),
        spin,
        "b'x' * (9 << 20)",
        threads.format(9),
    ]
    commands = [f'python3 -c "{script}"' for script in scripts]
    assert succeeding(kiteline, *commands) == commands[3:]
    assert tree(kiteline.workspace) == {}


@pytest.mark.parametrize("kind", ["podman"], indirect=True)
def test_what_a_container_lacks_is_named_with_its_fix(kiteline, kind):
    assert "does not have claude" in kiteline("run", "--agent=claude", "x", status=1).stderr
    kiteline.configure('[agents.shell]\nimage = "localhost/absent"')
    assert "does not have the image localhost/absent" in kiteline.shell("true", status=1).stderr
    assert "podman makes one" in kiteline("doctor").stdout
