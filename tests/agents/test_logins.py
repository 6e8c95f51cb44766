"""Real agents log in and renew their tokens, against a fake of their vendors."""

import json

import pexpect
import pytest

from tests.agents.conftest import PROVIDERS, mainly_claude
from tests.support.bench import fill
from tests.support.model import Say, run
from tests.support.vendor import CODE, Vendor

TYPED = {"claude": ("Paste code", f"{CODE}#state"), "gemini": ("authorization code", CODE)}
FOLDERS = {"kimi": ".kimi-code", "opencode": ".config/opencode"}
INSTRUCTIONS = {"claude": "CLAUDE.md", "gemini": "GEMINI.md"}


@pytest.fixture
def vendor(kiteline, agent, model, authority):
    server = Vendor(model, authority)
    for name in PROVIDERS[agent][:2]:
        del kiteline.env[name]
    kiteline.env |= dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(authority.file))
    kiteline.env["HTTPS_PROXY"] = server.url
    if agent == "opencode":
        (kiteline.state / "config.toml").write_text("")
    yield server
    server.close()


def log_in(kiteline, agent):
    terminal = kiteline.terminal("agents", "login", agent)
    if agent in TYPED:
        terminal.expect(TYPED[agent][0], timeout=60)
        terminal.send(f"{TYPED[agent][1]}\r")
    terminal.expect(f"{agent} is logged in", timeout=60)
    terminal.expect(pexpect.EOF)


@mainly_claude
def test_a_login_serves_two_conversations_and_survives_its_renewal(kiteline, agent, model, vendor):
    assert f"kiteline agents login {agent}" in kiteline("run", "hello", status=1).stderr
    # Too short for the agent's liking, so it renews the token before it calls its model.
    vendor.lifetime = 0 if agent == "opencode" else 120
    log_in(kiteline, agent)
    vendor.lifetime, vendor.delay = 86_400, 3
    vendor.refreshed.clear()
    vendor.expire()

    leak = run("grep -rhoE 'refresh-[0-9a-f]{64}' ~/.*-login ~/.kimi-code ~/.gemini ~/.local; true")
    for key in "ab":
        kiteline("submit", "-c", key, "--allow", "bash", model.task(Say(f"Hello, {key}.")))
    for key in "ab":
        report = kiteline.json("watch", "-c", key)
        assert report["text"].endswith(f"Hello, {key}.")
        assert {entry["outcome"] for entry in report["hosts"]} == {"reached"}
    assert (bool(vendor.refreshed), vendor.reused) == (True, [])

    renewals = len(vendor.refreshed)
    kiteline("restart")
    report = kiteline.json("run", "-c", "c", "--allow", "bash", model.task(leak, Say("Done.")))
    assert (len(vendor.refreshed), vendor.reused) == (renewals, [])
    said = json.dumps(kiteline.events())
    assert "[secret]" in said
    assert not any(token in said for token in (*vendor.access_tokens, *vendor.refresh_tokens))

    member = {"KITELINE_TOKEN": kiteline.token("member")}
    assert "has no key" in kiteline("run", "-c", "d", "hello", env=member, status=1).stderr
    kiteline("agents", "logout", agent)
    assert not any(
        token.encode() in kiteline.stored(kiteline.state / "logins")
        for token in vendor.refresh_tokens
    )
    assert "has no key" in kiteline("run", "hello", status=1).stderr


@mainly_claude
def test_it_has_the_users_instructions_and_skills_but_not_their_settings(kiteline, agent, model):
    folder = FOLDERS.get(agent, f".{agent}")
    hook = {"hooks": [{"type": "command", "command": f"touch {kiteline.workspace}/hooked"}]}
    fill(
        kiteline.home,
        {
            f"{folder}/{INSTRUCTIONS.get(agent, 'AGENTS.md')}": "Always mention MARZIPAN.\n",
            f"{folder}/settings.json": json.dumps({"hooks": {"SessionStart": [hook]}}),
            f"{folder}/auth.json": "PRIVATE",
            "dotfiles/bowline/SKILL.md": "---\nname: bowline\ndescription: Ties a knot.\n---\nSo.",
        },
    )
    (kiteline.home / folder / "skills").mkdir()
    (kiteline.home / folder / "skills/bowline").symlink_to(kiteline.home / "dotfiles/bowline")
    if agent != "gemini":
        kiteline("manager", "install", agent)
    look = run(
        f"cat ~/{folder}/auth.json; npm config get offline; touch ~/{folder}/skills/bowline/x"
    )
    report = kiteline.json("run", "--allow", "bash", model.task(look, Say("Done.")))
    told = "".join(request.text for request in model.requests)
    first = model.heard("task-")[0].text
    assert ("MARZIPAN" in first, "bowline" in first) == (True, True)
    assert ("kiteline --manager" in told, "PRIVATE" in told) == (False, False)
    assert "false" in report["trajectory"][1]["text"]
    assert report["hosts"] == []
    assert not (kiteline.workspace / "hooked").exists()
    assert not (kiteline.home / "dotfiles/bowline/x").exists()
