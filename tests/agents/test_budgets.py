"""Real agents, metered: as workers, and as clients of `/v1`."""

import subprocess

import pytest

from tests.accounts.conftest import PHONE, Office
from tests.agents.conftest import PROVIDERS, mainly_claude
from tests.support.model import Say, run

NAMES = {"claude": "anthropic", "kimi": "moonshot", "gemini": "gemini"}


def price(kiteline, agent):
    """A call of the scripted model costs 7 credits."""
    name = PROVIDERS[agent][3] or "scripted"
    (kiteline.state / "config.toml").write_text(
        f'[agents.{agent}]\nmodel = "{name}"\n[accounts]\nenabled = true\n[models."{name}"]\n'
        f'provider = "{NAMES.get(agent, "openai")}"\ninput = 0\noutput = 1_000_000\n'
    )
    return name


@mainly_claude
def test_a_report_shows_the_cost_and_a_budget_ends_a_turn(agent, kiteline, model):
    assert "No model has a price" in kiteline("run", "--budget", 5, "hi", status=1).stderr
    name = price(kiteline, agent)

    kiteline("run", model.task(Say("Hello there.")))
    assert " credits" in kiteline("report").stdout
    report = kiteline.json("report")
    priced = [r for r in model.requests if r.body.get("model", name) == name]
    assert 0 < report["cost"] <= min(7 * len(priced), report["usage"]["outputTokens"])

    before = len(model.requests)
    endless = model.task(*[run("true")] * 400)
    # Enough for the least thinking that an agent asks for, and then for a few calls.
    budget = 1050 if agent == "claude" else 45
    ended = kiteline("run", "--allow", "bash", "--budget", budget, endless, status=1)

    assert "The budget has" in ended.stderr
    assert 0 < kiteline.json("report")["cost"] <= 7 * (len(model.requests) - before) <= budget
    [total] = kiteline.json("accounts", "usage", "--by", "conversation")["totals"]
    assert total["name"] == report["conversationKey"]


@pytest.mark.parametrize("agent", ["claude"], indirect=True)
def test_an_account_pays_for_its_worker_and_for_its_own_agent(agent, kiteline, model, tmp_path):
    office = Office(kiteline)
    price(kiteline, agent)
    kiteline("run", model.task(Say("The hub now knows the agent and the key.")))
    key = office.key(100_000)
    office("set", PHONE, "--role", "admin")
    as_holder = {"KITELINE_TOKEN": office.sign_in()["token"]}

    kiteline("run", "-c", "theirs", model.task(Say("Hello there.")), env=as_holder)

    assert {row["conversation"] for row in office.calls()} == {"theirs"}
    env = {"HOME": str(tmp_path), "PATH": kiteline.env["PATH"], "ANTHROPIC_API_KEY": key}
    env |= {"ANTHROPIC_BASE_URL": office.url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    command = ["claude-agent-acp", "--cli", "--model", "scripted", "-p", model.task(Say("By key."))]
    said = subprocess.check_output(
        command, env=env, cwd=tmp_path, stdin=subprocess.DEVNULL, timeout=60
    )
    assert said.strip() == b"By key."
    assert "conversation" not in office.calls()[-1]
    assert office.funds()["packages"]["general"] == 100_000 - 7 * len(office.calls())
