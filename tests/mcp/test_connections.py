"""Connections stay warm, take turns, recover, and leave nothing behind."""

import json
import signal

import pytest

from tests.support.bench import BROWSER, eventually
from tests.support.mcp_server import STANDARD, tool
from tests.support.oauth_server import ProtectedServer

SERVER, CONNECTOR = "mcp_server.py", "-m kiteline.mcp.connector"


def pid(kiteline):
    return int(kiteline.mcp("run", "pid").stdout)


def leftovers(kiteline):
    return [kiteline.processes(name) for name in (SERVER, "sleep 987")] != [[], []]


def test_callers_at_once_share_one_hub_and_one_server(kiteline):
    kiteline.add_server("fake", *kiteline.fake_program())
    kiteline("stop")
    callers = [kiteline.start("mcp", "run", "pid") for _ in range(12)]
    assert len({kiteline.finish(caller).stdout for caller in callers} | {f"{pid(kiteline)}\n"}) == 1
    assert [len(kiteline.processes(name)) for name in ("-m kiteline.hub", CONNECTOR)] == [1, 1]


def test_calls_to_a_single_session_queue_and_the_wait_is_not_timed(serve, kiteline):
    server = serve()
    kiteline.add_server("fake", server.url)
    commands = [["run", "wait", "--seconds", "0.5"]] * 7 + [["refresh"], ["doctor"]]
    callers = [
        kiteline.start(
            "mcp", *words, env={"KITELINE_MCP_TIMEOUT": "3000", "KITELINE_MCP_API_KEY": "ab"[n % 2]}
        )
        for n, words in enumerate(commands)
    ]
    for caller in callers:
        kiteline.finish(caller)
    assert (server.clashes, len(server.logic.calls)) == (0, 7)
    kiteline.hub().kill()
    eventually(lambda: server.session is None)


def test_a_slow_server_holds_up_no_other_and_leaving_cancels(serve, kiteline):
    slow = serve()
    kiteline.add_server("slow", slow.url)
    kiteline.add_server("quick", serve().url)
    waiting = kiteline.start("mcp", "--server", "slow", "run", "wait", "--seconds", 60)
    eventually(lambda: slow.logic.calls)
    kiteline.mcp("--server", "quick", "run", "echo")
    waiting.send_signal(signal.SIGINT)
    kiteline.finish(waiting, 130)
    eventually(lambda: slow.count("notifications/cancelled"))


@pytest.mark.parametrize("status", [404, 400])
def test_a_forgotten_session_is_replaced_and_the_call_runs_once(serve, kiteline, status):
    server = serve()
    server.unknown_session_status = status
    kiteline.add_server("fake", server.url)
    server.session = None
    kiteline.mcp("run", "echo")
    assert (len(server.logic.calls), server.count("initialize")) == (1, 2)


@pytest.mark.parametrize(
    "response", [(400, {}, "No"), (500, {}, "Oops"), (200, {"Content-Length": 9}, "")]
)
def test_a_call_that_may_have_run_is_never_sent_again(serve, kiteline, response):
    server = serve()
    kiteline.add_server("fake", server.url)
    route = server.route

    def run_and_fail(handler, body):
        answered = route(handler, body)
        return response if b"tools/call" in body else answered

    server.route = run_and_fail
    assert kiteline.mcp_error("run", "echo")["code"] == "COMMAND_FAILED"
    assert len(server.logic.calls) == 1
    server.route = route
    kiteline.mcp("run", "echo")


def test_a_server_that_refuses_everything_with_400_is_not_taken_to_have_restarted(serve, kiteline):
    server = serve()
    kiteline.add_server("fake", server.url)
    route = server.route
    server.route = lambda *request: (route(*request), (400, {}, "Log in to the app first"))[1]
    assert (
        kiteline.mcp_error("run", "echo")["details"]["stderr"]
        == "HTTP 400: Log in to the app first"
    )
    assert len(server.logic.calls) == 1


def test_a_question_that_may_be_about_another_call_is_not_answered(kiteline):
    kiteline.add_server("fake", *kiteline.fake_program())
    ask = ("run", "ask", "--answer", "count=2")
    assert (
        "did not answer"
        in kiteline.mcp("run", "stall", env={"KITELINE_MCP_TIMEOUT": "300"}, status=1).stderr
    )
    assert "cannot tell which call" in kiteline.mcp(*ask).stdout
    assert '"count": 2' in kiteline.mcp(*ask).stdout


def test_an_answer_that_does_not_fit_or_is_mistyped_is_not_sent(kiteline):
    kiteline.add_server("fake", *kiteline.fake_program())
    assert (
        "Did you mean count?" in kiteline.mcp("run", "ask", "--answer", "cuont=2", status=2).stderr
    )
    waiting = kiteline.mcp_error("run", "ask", status=3)["details"]["id"]
    assert kiteline.call("mcp.continue", id=waiting)["inquiry"]["questions"][0]["maximum"] == 8
    assert (
        "a whole number …8"
        in kiteline.mcp("answer", waiting, "--answer", "count=9", status=2).stderr
    )
    kiteline.mcp("config", "set", "env", "OTHER", "--value-stdin", stdin="1")
    kiteline.mcp("run", "echo")
    assert (
        "connected to anew"
        in kiteline.mcp("answer", waiting, "--answer", "count=8", status=1).stderr
    )


def test_removing_a_server_ends_its_calls(serve, kiteline):
    server = serve()
    kiteline.add_server("fake", server.url)
    callers = [kiteline.start("mcp", "run", "wait", "--seconds", 60) for _ in range(3)]
    eventually(lambda: server.logic.calls)
    kiteline.mcp("remove", "fake")
    for caller in callers:
        kiteline.finish(caller, 1)
    assert (len(server.logic.calls), server.count("initialize")) == (1, 1)


def test_keys_in_an_address_or_a_command_are_stored_like_any_other(serve, kiteline):
    server, key = serve(), "sk-live-51d0c7a94be2"
    paths, route = [], server.route
    server.route = lambda handler, body: paths.append(handler.path) or route(handler, body)
    kiteline.add_server("web", f"{server.url}?api_key={key}")
    assert set(paths) == {f"/mcp?api_key={key}"}
    words = ["--api-key", key, "--header", f"Authorization: Bearer {key}"]
    kiteline.add_server(
        "local",
        "--env",
        "ONLY=environment_tool",
        *kiteline.fake_program([tool("environment"), tool("environment_tool")], *words),
    )
    assert (
        json.loads(kiteline.mcp("--server", "local", "run", "environment").stdout)["argv"][2:]
        == words
    )
    kiteline.mcp("--server", "local", "run", "environment_tool")  # A name is never blanked.

    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "environment"}}
    served = kiteline.mcp("--server", "local", "serve", stdin=json.dumps(call)).stdout
    assert "--api-key" in served
    assert (
        key.encode() not in kiteline.stored() + (served + kiteline.mcp("servers").stdout).encode()
    )


def test_a_server_that_dies_says_why_and_starts_again(kiteline):
    kiteline.add_server("fake", *kiteline.fake_program())
    first = pid(kiteline)
    kiteline.mcp("run", "detach")
    assert "out of patience" in kiteline.mcp_error("run", "die")["details"]["stderr"]
    assert not leftovers(kiteline)
    second = pid(kiteline)
    [process] = [found for found in kiteline.processes(SERVER) if found.pid == second]
    process.kill()
    eventually(lambda: not leftovers(kiteline))
    assert len({first, second, pid(kiteline)}) == 3

    kiteline.mcp("add", "broken", "--", "sh", "-c", "echo no licence >&2")
    assert "no licence" in kiteline.mcp("--server", "broken", "refresh", status=1).stderr


@pytest.mark.parametrize("ending", ["idle", "disconnect", "stop", "hub", "connector"])
@pytest.mark.extended
def test_a_server_goes_with_all_that_it_started(kiteline, ending):
    kiteline.add_server("fake", *kiteline.fake_program())
    if ending == "idle":
        kiteline.configure("idle_timeout_seconds = 1")
    kiteline.mcp("run", "detach")
    eventually(lambda: kiteline.processes("sleep 987"))
    if ending in ("disconnect", "stop"):
        kiteline(*["mcp"] * (ending == "disconnect"), ending)
        assert not leftovers(kiteline)
    elif ending != "idle":
        (kiteline.hub() if ending == "hub" else kiteline.processes(CONNECTOR)[0]).kill()
    eventually(lambda: not leftovers(kiteline))
    if ending != "disconnect":
        eventually(lambda: not kiteline.processes(CONNECTOR))
    kiteline.mcp("run", "echo")


@pytest.mark.parametrize("manner", ["exits", "null", "silent"])
@pytest.mark.extended
def test_a_server_that_takes_the_probe_badly_still_works(kiteline, manner):
    kiteline.add_server("fake", *kiteline.fake_program(STANDARD, manner))
    kiteline.mcp("disconnect")
    kiteline.mcp("run", "echo", env={"KITELINE_MCP_TIMEOUT": "8000"})  # less than a probe's wait


def test_a_program_gets_its_own_variables_and_none_of_the_shells(kiteline):
    shell = {"TOKEN": "from-the-shell", "OPENAI_API_KEY": "not-for-it"}
    variables = ("--env", "TOKEN", "--env", "LATER=${env:TOKEN}!")
    kiteline.add_server("fake", *variables, *kiteline.fake_program(), env=shell)
    kiteline.mcp("config", "set", "env", "PIPED", "--value-stdin", stdin="piped-value\n")
    seen = json.loads(kiteline.mcp("run", "environment", env=shell | {"TOKEN": "new"}).stdout)
    assert [seen.get(name) for name in ("TOKEN", "LATER", "PIPED", "OPENAI_API_KEY")] == [
        *("from-the-shell", "new!", "piped-value", None)
    ]
    assert b"from-the-shell" not in kiteline.stored()


def test_oauth_signs_in_once_and_refreshes_from_then_on(serve, kiteline):
    server = serve(kind=ProtectedServer)
    kiteline.mcp("add", "guarded", server.url)
    assert "kiteline mcp login" in kiteline.mcp_error("refresh")["remedy"]
    assert "Sign in at" in kiteline.mcp("login", env={"BROWSER": BROWSER}).stderr
    for _ in range(2):
        server.access_tokens.clear()
        kiteline.mcp("run", "echo")
        kiteline("restart")
    assert server.grants == ["authorization_code", "refresh_token", "refresh_token"]
    assert len(server.logic.calls) == 2
    assert not [
        t for t in server.access_tokens | server.refresh_tokens if t.encode() in kiteline.stored()
    ]

    assert kiteline.json("mcp", "logout")["revoked"]
    assert server.refresh_tokens == set()
    assert kiteline.mcp_error("run", "echo")["code"] == "AUTH_REQUIRED"


def test_a_sign_in_that_is_given_up_blocks_nothing(serve, kiteline):
    kiteline.mcp("add", "guarded", serve(kind=ProtectedServer).url)
    terminal = kiteline.terminal("mcp", "refresh")
    terminal.expect("Sign in at")
    terminal.sendintr()
    terminal.read()
    kiteline.mcp("login", env={"BROWSER": BROWSER})
