"""Real agents in a chat, through real Synapse and real Dovecot."""

import re

import pytest

from tests.agents.conftest import mainly_claude
from tests.chat.conftest import Bot, platform  # noqa: F401
from tests.support.model import Say, mcp, run


@pytest.mark.parametrize("platform", ["matrix", "email"], indirect=True)
@pytest.mark.parametrize("agent", ["claude"], indirect=True)
def test_a_person_gives_work_approves_it_and_gets_the_reply(platform, kiteline, agent, model):  # noqa: F811
    bot = Bot(kiteline, platform)
    chat = bot.add()
    platform.say(chat, model.task(run("touch made"), Say("It is **made**.")))
    card = bot.next(chat)
    assert [code.strip() for code in card.code] == ["touch made"]
    platform.say(chat, re.search(r"yes \w{5}", card.text)[0], thread=card.thread)
    assert bot.next(chat).text.startswith("Allowed by")
    assert re.match(r"(?s)It is made\..*A made", bot.next(chat).text)
    assert (kiteline.home / ".kiteline-groups/main/made").exists()


@mainly_claude
def test_it_has_the_chats_tools_with_no_grant(kiteline, agent, model):
    if agent == "claude":  # Else it hides tools behind a search, which a scripted model cannot do.
        (kiteline.state / "config.toml").write_text(
            'agents.claude.env.ENABLE_TOOL_SEARCH = "false"'
        )
    kiteline("groups", "set", "main", "--cwd", ".", "--instructions", "Mention MARZIPAN.")
    (kiteline.workspace / "chart.png").write_text("picture")
    as_tools = [
        mcp("kiteline-chat", "send_message", text="On it."),
        mcp("kiteline-chat", "send_file", path="chart.png"),
        mcp("kiteline-chat", "schedule_task", text="Look again.", after="2h"),
    ] * (agent != "gemini")
    task = model.task(*as_tools, run("kiteline assistant remember tea"), Say("Done."))
    said = kiteline("chat", "send", task).stdout
    assert re.fullmatch(r"On it.\n\(a file: .*chart.png\)\n" * bool(as_tools) + r"Done.\n", said)
    assert len(kiteline.json("schedules", "list")["schedules"]) == bool(as_tools)
    assert kiteline.json("groups", "list")["groups"][0]["memory"] == ["tea"]
    assert model.heard("MARZIPAN")
    report = kiteline.json("report", "-c", "chat:main/local:main")
    assert [entry["type"] for entry in report["trajectory"]].count("tool_call") == len(as_tools) + 1
