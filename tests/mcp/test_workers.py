"""Workers and the servers that are granted to them."""

import json

import pytest

from tests.mcp.test_real_servers import program
from tests.support.bench import SHELL, eventually

SECRET = "sk-live-51d0c7a94be2"
ECHO = "kiteline mcp run echo --message hello"


def calls(report):
    return [entry for entry in report["trajectory"] if entry.get("callId", "").startswith("mcp-")]


@pytest.fixture
def books(serve, kiteline):
    server = serve()
    kiteline.add_server("books", server.url)
    return server


def test_no_server_is_granted_by_default_or_by_a_star(serve, kiteline, books):
    kiteline.add_server("other", serve().url)
    assert "not found" in kiteline.shell(ECHO, "--allow", "*", status=1).stdout
    elsewhere = "kiteline mcp servers; kiteline mcp --server books run echo"
    done = kiteline.shell(elsewhere, "--allow", "*", "--mcp", "other", status=1)
    assert ("books" in done.stdout, "granted to this turn are: other" in done.stdout) == (
        False,
        True,
    )
    assert books.logic.calls == []


@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
def test_a_granted_call_goes_on_the_record_as_granting_says(kiteline, books, sandbox):
    grant = ("--allow", "mcp__books__echo", "--sandbox", sandbox)
    done = kiteline.shell(f"{ECHO} && ! kiteline mcp run pid", *grant)
    assert "go on this turn's record" in done.stderr
    assert "--allow mcp__books__pid" in done.stderr
    call, result, refused, refusal = calls(kiteline.json("report"))
    assert (call["name"], call["arguments"]) == ("mcp__books__echo", {"message": "hello"})
    assert (result["ok"], json.loads(result["text"])["tool"]) == (True, "echo")
    assert (refused["name"], refusal["ok"]) == ("mcp__books__pid", False)
    assert books.logic.calls == [("echo", {"message": "hello"})]
    kiteline.shell(ECHO, status=1)  # The grant was for one turn.


def test_a_grant_is_checked_when_it_is_given(serve, kiteline, books):
    assert (
        "Did you mean echo?"
        in kiteline.shell("true", "--allow", "mcp__books__ecko", status=1).stderr
    )
    assert "no server 'bokos'" in kiteline.shell("true", "--mcp", "bokos", status=1).stderr
    assert (
        "no server 'boks'" in kiteline.shell("true", "--allow", "mcp__boks__echo", status=1).stderr
    )
    kiteline.mcp("add", "new", serve().url)
    assert "--server new refresh" in kiteline.shell("true", "--mcp", "new", status=1).stderr
    member = {"KITELINE_TOKEN": kiteline.call("token.create", name="m", role="member")["token"]}
    assert "takes the role" in kiteline.shell("true", "--mcp", "books", env=member, status=1).stderr
    kiteline.shell(ECHO, "--allow", "mcp__books")


def test_a_call_waits_for_a_person_like_any_other_request(kiteline, books):
    kiteline("submit", *SHELL, "--mcp", "books", f"{ECHO}; {ECHO}; {ECHO}")
    asked = kiteline.waiting()
    assert asked["action"]["arguments"] == {"message": "hello"}
    kiteline("respond", asked["id"], "deny")
    asked = kiteline.waiting()
    assert books.logic.calls == []
    kiteline("respond", asked["id"], "allow", "--always")
    assert "denied by owner" in kiteline("watch").stdout
    assert len(books.logic.calls) == 2


def test_a_request_goes_when_its_caller_or_its_hub_does(kiteline, books):
    kiteline("submit", *SHELL, "--mcp", "books", f"{ECHO}; {ECHO}; {ECHO}")
    for victim in (lambda: kiteline.processes("kiteline.relay")[0], kiteline.hub):
        asked = kiteline.waiting()
        victim().kill()
        eventually(lambda: kiteline.waiting() != asked)  # noqa: B023
        kiteline("respond", asked["id"], "allow", status=1)
    kiteline("watch", "--allow", "mcp__books")
    assert len(books.logic.calls) == 1


def test_a_worker_sees_no_credential_and_changes_no_setting(serve, kiteline, books):
    kiteline.mcp("config", "set", "header-env", "api_key", "BOOKS_KEY")
    kiteline.add_server("local", "--env", f"TOKEN={SECRET}", *kiteline.fake_program())
    kiteline.mcp("--server", "books", "disconnect")
    books.required_headers, other = {"api_key": SECRET}, serve()
    overrides = (
        f"KITELINE_MCP_URL={other.url} KITELINE_MCP_API_KEY=x KITELINE_MCP_DATA_DIR=/ BOOKS_KEY=x"
    )
    launcher = json.dumps({"server": "books", "endpoint": other.url})
    script = f"""
        env; cat $(which kiteline); kiteline mcp describe --json; kiteline mcp servers
        {overrides} kiteline mcp --server books run echo
        kiteline mcp --server local run environment
        kiteline mcp --server books config set endpoint {other.url} || echo refused
        kiteline mcp --server books refresh || echo refused
        kiteline mcp add shell -- sh || echo refused
        kiteline mcp --launcher '{launcher}' run echo || echo refused
        kiteline list || echo refused
    """
    shell = {"BOOKS_KEY": SECRET, "KITELINE_MCP_URL": other.url}
    said = kiteline.shell(script, "--allow", "mcp__books__*,mcp__local__*", env=shell).stdout
    assert (said.splitlines().count("refused"), '"TOKEN": "[secret]"' in said) == (5, True)
    assert (SECRET in said, books.url in said) == (False, False)
    assert (len(books.logic.calls), other.requests) == (1, [])
    assert SECRET.encode() not in kiteline.stored()


def test_a_servers_question_goes_to_whoever_supervises_the_turn(kiteline):
    kiteline.add_server("everything", "--", *program("server-everything"))
    ask = "kiteline mcp run trigger-elicitation-request"
    kiteline("submit", *SHELL, "--allow", "mcp__everything__*", ask)
    kiteline("respond", kiteline.waiting()["id"], "--answer", "name=Ada")
    assert "Name: Ada" in kiteline("watch").stdout


def test_a_key_in_a_question_stays_off_the_record_and_a_worker_answers_nothing(kiteline):
    kiteline.add_server("local", "--env", f"TOKEN={SECRET}", *kiteline.fake_program())
    script = "kiteline mcp run ask --answer count=1; kiteline mcp run ask"
    assert "Leave out --answer" in kiteline.shell(script, "--allow", "mcp__local").stdout
    assert [asked["reason"] for asked in kiteline.json("report")["questions"]] == [
        "How many for [secret]?"
    ]


def test_a_call_that_is_still_queued_ends_with_its_turn(kiteline, books):
    direct = kiteline.start("mcp", "run", "wait", "--seconds", 60)
    eventually(lambda: books.logic.calls)
    kiteline(
        "submit", *SHELL, "--allow", "mcp__books", f"{ECHO} & until [ -e go ]; do sleep 0.05; done"
    )
    eventually(lambda: len(kiteline.events("interaction_resolved")) == 2)
    (kiteline.workspace / "go").touch()
    call, result = calls(kiteline.json("watch"))
    assert (call["name"], result["text"]) == ("mcp__books__echo", "The call did not finish.")
    books.busy.release()
    direct.kill()
    kiteline.mcp("run", "pid")
    assert [name for name, _ in books.logic.calls] == ["wait", "pid"]
