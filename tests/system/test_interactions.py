"""Approvals and questions, with a terminal and without."""

import json

import pexpect

from tests.support.bench import eventually, steps

FORM = {
    "type": "object",
    "properties": {
        "kite": {"type": "string", "title": "Which kite?", "enum": ["delta", "diamond"]},
        "lines": {"type": "integer"},
    },
    "required": ["kite"],
}
QUESTION = steps(["elicit", "Before I start", FORM])


def exit_status(terminal):
    terminal.expect(pexpect.EOF)
    terminal.close()
    return terminal.exitstatus


def test_with_no_terminal_run_denies_what_is_not_granted_and_says_so(kiteline):
    script = steps(
        ["ask", {"kind": "read", "title": "Read"}], ["write", "a", "1"], ["shell", "touch b"]
    )
    done = kiteline("run", "--quiet", "--allow", "write", script)
    assert done.stdout.split() == ["<yes>", "<yes>", "<no>"]
    assert "--allow 'bash(touch b)'" in done.stderr
    assert [path.name for path in kiteline.workspace.iterdir()] == ["a"]
    assert kiteline("run", "--allow", "write", steps(["write", "a", "2"])).stdout == "<no>\n"
    assert (
        kiteline.json("run", "--agent", "shell", "touch c", status=1)["reason"]["kind"] == "blocked"
    )


def test_a_narrowed_grant_admits_no_second_command(kiteline):
    (kiteline.workspace / "precious").touch()
    kiteline("run", "--agent", "shell", "--allow", "bash(pytest *)", "pytest; rm -rf ./*", status=1)
    assert (kiteline.workspace / "precious").exists()


def test_a_grant_given_to_submit_holds_for_that_turn_alone(kiteline):
    kiteline("submit", "--allow", "bash", steps(["shell", "touch granted"]))
    eventually((kiteline.workspace / "granted").exists)
    kiteline("submit", steps(["shell", "touch later"]))
    assert kiteline.waiting()["action"]["command"] == "touch later"


def test_a_manager_watches_and_responds(kiteline):
    kiteline("submit", steps(["shell", "touch a"], ["shell", "touch a"], ["shell", "touch b"]))
    shown = kiteline("watch", status=3).stdout
    asked = kiteline.waiting()
    assert "touch a" in shown
    assert f"kiteline respond {asked['id']} allow" in shown
    assert kiteline.json("list")["conversations"][0]["status"] == "waiting"
    kiteline("respond", asked["id"], "--answer", "x=y", status=2)
    kiteline("respond", asked["id"], "allow", "--always")
    assert "not open" in kiteline("respond", asked["id"], "deny", status=1).stderr
    assert kiteline.waiting()["action"]["command"] == "touch b"
    approvals = kiteline.json("watch", "--deny-all")["approvals"]
    assert [(a["outcome"], a.get("by") or a["why"]) for a in approvals] == [
        *(("allow", "owner"), ("allow", "granted"), ("deny", "--deny-all"))
    ]
    assert kiteline("run", steps(["shell", "touch a"])).stdout == "<yes>\n"
    assert kiteline("run", "--new", steps(["shell", "touch a"])).stdout == "<no>\n"


def test_a_watcher_can_bring_the_grant(kiteline):
    kiteline("submit", steps(["shell", "touch a"]))
    kiteline.waiting()
    assert kiteline("watch", "--allow", "bash(touch *)").stdout == "<yes>\n"


def test_an_unattended_request_times_out_as_a_denial(kiteline):
    kiteline.configure("interaction_timeout_seconds = 0.2")
    kiteline("submit", steps(["shell", "touch a"]))
    eventually(lambda: kiteline.events("turn_end"))
    report = kiteline.json("report")
    assert (report["text"], report["approvals"][0]["outcome"]) == ("<no>", "timeout")


def test_an_abort_cancels_the_open_request(kiteline):
    kiteline("submit", steps(["shell", "touch a"]))
    asked = kiteline.waiting()
    kiteline("abort")
    assert kiteline.json("report")["approvals"][0]["outcome"] == "cancelled"
    kiteline("respond", asked["id"], "allow", status=1)


def test_questions_are_answered_later_in_advance_or_not_at_all(kiteline):
    accepted = {"action": "accept", "content": {"kite": "delta", "lines": 2}}
    kiteline("submit", QUESTION)
    assert "1. delta" in kiteline("watch", status=3).stdout
    asked = kiteline.waiting()
    assert (
        "delta, diamond"
        in kiteline("respond", asked["id"], "--answer", "kite=box", status=2).stderr
    )
    kiteline("respond", asked["id"], "allow", status=2)
    kiteline("respond", asked["id"], "--answer", "kite=Delta", "--answer", "lines=2")
    assert json.loads(kiteline("watch").stdout) == accepted
    assert (
        json.loads(kiteline("run", "--answer", '{"kite": ["delta"], "lines": 2}', QUESTION).stdout)
        == accepted
    )
    assert json.loads(kiteline("run", QUESTION).stdout) == {"action": "decline"}


def test_on_a_terminal_one_key_answers_and_nothing_expires(kiteline):
    kiteline.configure("interaction_timeout_seconds = 0.2")
    (kiteline.workspace / "a").write_text("old\n")
    script = steps(["write", "a", "new\n"], ["write", "a", "newer\n"], ["shell", "touch b"])
    terminal = kiteline.terminal("run", script)
    for shown in ("-old", "+new", "always in this conversation (edit)"):
        terminal.expect_exact(shown)
    assert terminal.expect([pexpect.TIMEOUT, "no longer open"], timeout=1) == 0
    terminal.send("a")
    terminal.expect_exact("always in this conversation (this command)")
    terminal.send("n")
    assert exit_status(terminal) == 0
    assert (kiteline.workspace / "a").read_text() == "newer\n"
    assert not (kiteline.workspace / "b").exists()


def test_keys_typed_ahead_answer_nothing(kiteline):
    terminal = kiteline.terminal(
        "run", steps(["say", "begun"], ["wait_for", "go"], ["shell", "touch b"])
    )
    terminal.expect("begun")
    terminal.sendline("y")
    (kiteline.workspace / "go").touch()
    terminal.expect_exact("[n] deny")
    assert terminal.expect([pexpect.TIMEOUT, pexpect.EOF], timeout=0.5) == 0
    kiteline("respond", kiteline.waiting()["id"], "deny")
    terminal.expect("no longer open")
    assert exit_status(terminal) == 0


def test_ctrl_c_at_a_prompt_aborts_and_restores_the_terminal(kiteline):
    terminal = kiteline.terminal("run", steps(["shell", "touch b"]))
    terminal.expect_exact("[n] deny")
    terminal.waitnoecho()
    terminal.sendintr()
    terminal.expect("aborted")
    assert terminal.getecho()
    assert exit_status(terminal) == 1


def test_a_question_on_a_terminal(kiteline):
    terminal = kiteline.terminal("run", QUESTION)
    for prompt, typed in [("(one) >", "box"), ("Choose from", "2"), ("Enter skips) >", "")]:
        terminal.expect_exact(prompt)
        terminal.sendline(typed)
    terminal.expect_exact("[y] send")
    terminal.send("y")
    assert exit_status(terminal) == 0
    assert json.loads(kiteline.json("report")["text"])["content"] == {"kite": "diamond"}


def test_what_an_agent_writes_cannot_act_on_the_terminal(kiteline):
    trick = "rm -rf x\r\x1b[2Kls\u202e\x1b]0;title\x07"
    terminal = kiteline.terminal("run", steps(["say", trick], ["shell", trick]))
    terminal.expect_exact("[n] deny")
    assert r"rm -rf x\r\x1b[2Kls\u202e" in terminal.before
    shown = terminal.before + kiteline("watch", status=3).stdout
    terminal.send("n")
    exit_status(terminal)
    shown += kiteline("report").stdout
    assert not any(active in shown for active in ("\x1b[2K", "\x1b]", "\u202e", "\x07"))


def test_a_grant_that_the_agent_cannot_enforce_is_refused_with_the_way_out(kiteline):
    with (kiteline.state / "config.toml").open("a") as config:
        config.write('enforces = ["write"]\n')
    agents = {agent["name"]: agent for agent in kiteline.json("agents")["agents"]}
    assert (agents["puppet"]["enforces"], agents["dsh"]["enforces"]) == (["write"], [])
    assert "--allow '*'" in kiteline("run", "--allow", "write,bash(ls)", "x", status=1).stderr
    kiteline("run", "--allow", "*", "x")
    assert (
        "kiteline agents install claude"
        in kiteline("run", "--agent", "claude", "x", status=1).stderr
    )
