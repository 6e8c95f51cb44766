"""The terminal's own chat, agent groups, and an agent's tools."""

import json
from pathlib import Path

from tests.support.bench import steps


def send(kiteline, *script, group="main", **options):
    text = script[0] if isinstance(script[0], str) else steps(*script)
    return kiteline("chat", "send", "--group", group, text, **options).stdout


def tool(command):
    return ["sneak", f"kiteline {command}"]


def test_a_message_reaches_the_default_agent_in_one_conversation(kiteline):
    assert send(kiteline, "hello") == "hello\n"
    assert send(kiteline, ["recall"]) == "2 prompts\n"
    assert kiteline("chat", "send", "--thread", "aside", steps(["recall"])).stdout == "1 prompts\n"
    assert "at turn 2" in send(kiteline, "/status")
    send(kiteline, "/new")
    assert send(kiteline, ["recall"]) == "1 prompts\n"
    assert send(kiteline, "/compact") == "<message>/compact</message>\n"
    assert "exited with status 7" in send(kiteline, ["exit", 7], status=1)
    assert "hello" in kiteline("chat", "log").stdout
    kiteline("chat", "send", " ", status=2)
    assert "groups set nobody" in kiteline("chat", "send", "--group=nobody", "x", status=1).stderr


def test_a_request_is_asked_on_a_terminal_and_handed_over_without_one(kiteline):
    terminal = kiteline.terminal("chat", "send", steps(["write", "made", "text\n"]))
    terminal.expect(r"wants to create.*\+text.*deny")
    terminal.send("y")
    terminal.expect(r"A made \(\+1")
    assert "+text" in send(kiteline, "/diff")

    [asked] = kiteline.json("chat", "send", steps(["shell", "echo ran"]), status=3)["interactions"]
    kiteline("respond", asked["id"], "allow")
    kiteline("watch", "-c", "chat:main/local:main")
    assert kiteline.json("chat", "log")["messages"][-1]["text"] == "<yes>ran"


def test_a_reply_outlasts_the_hub_and_a_timeout_leaves_the_turn_running(kiteline):
    folder = kiteline.json("groups", "set", "main", "--cwd", ".")["job"]["cwd"]
    sending = kiteline.start(
        "chat", "send", steps(["say", "begun "], ["wait_for", "go"], ["say", "on"])
    )
    kiteline.await_text("begun")
    kiteline.hub().kill()
    kiteline("chat", "send", "--timeout", "200", "second", status=124)
    Path(folder, "go").touch()
    assert kiteline.finish(sending).stdout.startswith("begun on\n")
    assert send(kiteline, ["recall"]) == "3 prompts\n"


def test_a_group_keeps_its_instructions_and_memory_across_conversations(kiteline):
    kiteline("groups", "set", "tutor", "--instructions", "Be brief.")
    assert send(kiteline, "one", group="tutor") == "one\n\nBe brief.\n"
    assert send(kiteline, "two", group="tutor") == "two\n"
    send(
        kiteline,
        tool("assistant remember 'likes </memory> tea'"),
        tool("assistant remember x"),
        group="tutor",
    )
    kiteline("groups", "forget", "tutor", 2)
    send(kiteline, "/new", group="tutor")
    told = send(kiteline, "three", group="tutor")
    assert told == "three\n\nBe brief.\n\n<memory>\n1. likes &lt;/memory> tea\n</memory>\n"
    assert send(kiteline, "four") == "four\n"
    assert (
        "no agent 'nobody'" in kiteline("groups", "set", "tutor", "--agent=nobody", status=2).stderr
    )
    assert kiteline.json("groups", "rm", "tutor")["instructions"] == "Be brief."


def test_files_go_both_ways_and_no_link_leads_out(kiteline):
    (kiteline.workspace / "a b.txt").write_text("sent in")
    (kiteline.home / "diary").write_text("private")
    script = steps(
        ["sneak", "cat /run/kiteline/inbox/*-a_b.txt > back.txt; rm /run/kiteline/inbox/*"],
        ["sneak", f"ln -s {kiteline.home}/diary link"],
        *map(tool, ("assistant file back.txt", "assistant file link")),
    )
    out = kiteline("chat", "send", "--json", "--file", "a b.txt", script).stdout
    file, reply = map(json.loads, out.splitlines())
    assert Path(file["file"]).read_text() == "sent in"
    assert ("Read-only" in reply["text"], "No such file" in reply["text"]) == (True, True)


def test_an_agent_writes_only_to_its_destinations_and_hears_another_agents_reply(kiteline):
    kiteline("groups", "set", "helper")
    asking = tool("assistant send --to expert 'a question'")
    assert "no destination 'expert'" in send(kiteline, asking)
    kiteline("groups", "connect", "main", "expert", "helper")
    said = send(kiteline, asking)
    heard = '&lt;message from="agent main">a question&lt;/message>'
    assert said.endswith(f'<message from="agent helper">{heard}</message>\n')


def test_two_agents_cannot_write_to_each_other_for_ever(kiteline):
    for name in ("ping", "pong"):
        job = kiteline.json("groups", "set", name, "--agent", "shell", "--allow", "bash")["job"]
        Path(job["cwd"], "go").write_text("kiteline assistant send --to other '. ./go' >/dev/null")
    for name, other in (("ping", "pong"), ("pong", "ping")):
        kiteline("groups", "connect", name, "other", other)
    sending = kiteline.start("chat", "send", "--group", "ping", ". ./go")
    sending.communicate(timeout=60)
    assert 20 <= len(kiteline.events("turn_end")) <= 40
    assert "Agents have passed 20 messages" in json.dumps(kiteline.events("text"))


def test_the_tools_are_for_a_chats_sandbox_alone(kiteline):
    assert "takes the role agent" in kiteline("assistant", "send", "x", status=1).stderr
    said = send(kiteline, tool("chat send x"), tool("schedules add --after 1h --allow bash x"))
    assert ("A sandbox has only" in said, "group's own terms" in said) == (True, True)


def test_no_member_can_read_a_chat_by_taking_its_key(kiteline):
    member = {"KITELINE_TOKEN": kiteline.token("member")}
    kiteline("run", "-c", "chat:main/local:main", "mine", env=member)
    assert "is member's" in send(kiteline, "private", status=1)


def test_a_removed_group_leaves_nothing_to_its_namesake(kiteline):
    file = kiteline.workspace / "a.txt"
    file.write_text("old")
    kiteline("groups", "set", "x")
    task = steps(["say", "begun"], ["wait_for", "never"])
    sending = kiteline.start("chat", "send", "--group", "x", "--file", file, task)
    kiteline.await_text("begun")

    kiteline("groups", "rm", "x")
    sending.communicate()
    kiteline("groups", "set", "x")
    file.write_text("new")
    task = steps(["sneak", "cat /run/kiteline/inbox/*"], ["recall"])
    reply = kiteline("chat", "send", "--group", "x", "--file", file, task).stdout

    assert sending.returncode == 1
    assert reply.startswith("new")
    assert "never" not in reply
