"""The reference servers, on each transport and in both eras of the protocol."""

import json
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.bench import TOOLS, eventually, free_port, git

NODE = TOOLS / "node/bin/node"


def program(name):
    folder = TOOLS / "agents" / name
    assert folder.exists(), f"{name} is not installed: run scripts/test"
    if name == "mcp-server-git":
        return [folder / "bin" / name]
    return [NODE, folder / f"node_modules/.bin/mcp-{name}"]


@contextmanager
def listening(kiteline, transport, port):
    def accepts():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    node, script = program("server-everything")
    command = [node, "--require", TOOLS.parent / "tests/support/loopback.cjs", script, transport]
    silent = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(
        command, env={"HOME": str(kiteline.folder), "PORT": str(port)}, **silent
    ) as server:
        try:
            eventually(accepts)
            yield f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"
        finally:
            server.kill()


@pytest.fixture(params=["stdio", "streamableHttp", "sse"])
def everything(request, kiteline):
    if request.param == "stdio":
        yield kiteline.add_server("everything", "--", *program("server-everything"))
        return
    with listening(kiteline, request.param, free_port()) as url:
        yield kiteline.add_server("everything", url)


def test_tools_resources_prompts_and_progress(kiteline, everything):
    assert everything["artifact"]["protocolVersion"] == "2025-11-25"
    assert kiteline.mcp("run", "echo", "--message", " 近30日 ").stdout == "Echo:  近30日 \n"
    assert "is 3.5" in kiteline.mcp("run", "get-sum", "--a", "1", "--b", "2.5").stdout
    weather = kiteline.json("mcp", "run", "get-structured-content", "--location", "Chicago")
    assert "temperature" in weather["structuredContent"]

    slow = ("run", "trigger-long-running-operation", "--duration", "0.6", "--steps", "3")
    assert kiteline.mcp(*slow).stderr.startswith("[1/3]\n[2/3]\n")
    assert kiteline.mcp(*slow, "--quiet").stderr == ""
    kiteline.mcp("run", "get-tiny-image", "--save", ".")
    assert [file.read_bytes()[:4] for file in kiteline.workspace.glob("*.png")] == [b"\x89PNG"]

    listed = kiteline.json("mcp", "resources", "list")
    assert len(listed["resourceTemplates"]) == 2
    assert kiteline.mcp("resources", "read", listed["resources"][0]["uri"]).stdout.startswith("#")
    assert kiteline.mcp("resources", "read", "demo://resource/dynamic/blob/1").stdout.startswith(
        "Resource 1"
    )
    assert kiteline.mcp_error("resources", "read", "demo://absent")["code"] == "COMMAND_FAILED"
    assert "city=… [state=…]" in kiteline.mcp("prompts", "list").stdout
    assert (
        kiteline.mcp("prompts", "get", "args-prompt", "city=Oslo").stdout
        == "user: What's weather in Oslo?\n"
    )


def test_a_question_is_answered_in_advance_or_from_another_process(kiteline, everything):
    ask = ("run", "trigger-elicitation-request")
    assert "Name: Ada" in kiteline.mcp(*ask, "--answer", "name=Ada").stdout
    kiteline.mcp(*ask, "--answer", "name=Ada", "--answer", "integer=many", status=2)

    first, second = (kiteline.mcp_error(*ask, status=3)["details"] for _ in range(2))
    assert [q["id"] for q in first["questions"] if q.get("required")] == ["name"]
    kiteline.mcp("run", "echo", "--message", "A waiting question holds up nobody.")
    assert "'name' needs an answer" in kiteline.mcp("answer", first["id"], status=2).stderr
    assert "declined" in kiteline.mcp("answer", second["id"], "--decline").stdout
    answered = kiteline.mcp("answer", first["id"], "--answer", '{"name": "Grace", "integer": 7}')
    assert '"integer": 7' in answered.stdout
    assert kiteline.mcp_error("answer", first["id"])["code"] == "NOT_FOUND"
    assert b"Grace" not in kiteline.stored()


def test_a_terminal_is_asked_field_by_field_and_off_the_clock(kiteline):
    kiteline.add_server("everything", "--", *program("server-everything"))
    kiteline.mcp("config", "set", "timeout", "2000")
    terminal = kiteline.terminal("mcp", "run", "trigger-elicitation-request")
    terminal.expect_exact("(text) > ")
    terminal.delaybeforesend = 2.2
    terminal.sendline("Ada")
    terminal.delaybeforesend = 0.05
    while terminal.expect_exact(["[y] send", ") > "]):
        terminal.sendline("")
    terminal.send("y")
    terminal.expect("Name: Ada")


def test_more_calls_at_once_can_be_allowed(kiteline):
    kiteline.add_server("everything", "--", *program("server-everything"))
    kiteline.mcp("config", "set", "concurrency", "4")
    slow = kiteline.start(
        "mcp", "run", "trigger-long-running-operation", "--duration=60", "--steps=600"
    )
    slow.stderr.readline()
    kiteline.mcp("run", "echo", "--message", "meanwhile")
    assert slow.poll() is None


@pytest.mark.parametrize("transport", ["streamableHttp", "sse"])
def test_a_restart_of_the_server_goes_unnoticed(kiteline, transport):
    port = free_port()
    with listening(kiteline, transport, port) as url:
        kiteline.add_server("everything", url)
    with listening(kiteline, transport, port):
        assert kiteline.mcp("run", "echo", "--message", "again").stdout == "Echo: again\n"
    assert "Connection refused" in kiteline.mcp("run", "echo", "--message", "x", status=1).stderr


def test_the_filesystem_server(kiteline):
    kiteline.add_server("files", "--", *program("server-filesystem"), ".")
    note = kiteline.workspace / "note.txt"
    kiteline.mcp("run", "write-file", "--path", note, "--content", "teh kite\n")
    edit = json.dumps({"oldText": "teh", "newText": "the"})
    assert (
        "+the kite"
        in kiteline.mcp("run", "edit_file", "--path", note, "--edits", edit, "--dry-run").stdout
    )
    assert (
        kiteline.mcp("run", "read-text-file", "--path", note, "--head", "1").stdout == "teh kite\n"
    )
    assert (
        "Access denied"
        in kiteline.mcp("run", "read-text-file", "--path", "/etc/passwd", status=1).stdout
    )


def test_the_git_server_which_is_stateless(kiteline, repository):
    added = kiteline.add_server("git", "--", *program("mcp-server-git"))
    assert added["artifact"]["protocolVersion"] == "2026-07-28"
    for name in ("a b", "c"):
        (repository / name).touch()
    where = ("--repo-path", repository)
    kiteline.mcp("run", "git-add", *where, "--files", "a b", "--files", "c")
    assert git(repository, "ls-files") == "a b\nc\n"
    assert "first" in kiteline.mcp("run", "git_log", *where, "--max-count", "1").stdout
    kiteline.mcp("run", "git-status", "--repo-path", "/absent", status=1)
    assert kiteline.mcp("prompts", "list").stdout == "There are none.\n"
