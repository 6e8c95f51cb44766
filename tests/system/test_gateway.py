"""The model gateway, called by hand from inside a sandbox."""

import pytest

from tests.support.bench import eventually, steps
from tests.support.model import INPUT_TOKENS, KEY, OUTPUT_TOKENS, Model

MESSAGES = {"model": "m", "messages": [], "input": [], "contents": [], "max_tokens": 9}
BEARER = {"authorization": "Bearer $OPENAI_API_KEY"}
CHAT = ["http", "OPENAI_BASE_URL", "/chat/completions", BEARER, MESSAGES]
STREAM = MESSAGES | {"stream": True}


@pytest.fixture
def openai(model):
    return {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{model.url}/v1/"}


@pytest.fixture
def elsewhere():
    server = Model()
    yield server
    server.close()


def test_every_api_is_reached_with_the_real_key_and_its_usage_is_summed(kiteline, model, openai):
    env = openai | dict.fromkeys(("ANTHROPIC_API_KEY", "GEMINI_API_KEY", "DEEPSEEK_API_KEY"), KEY)
    env |= dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), model.url)
    env["DEEPSEEK_BASE_URL"] = f"{model.url}/v1"
    anthropic = {"x-api-key": "$ANTHROPIC_API_KEY", "anthropic-version": "2023-06-01"}
    google = {"x-goog-api-key": "$GEMINI_API_KEY"}
    calls = [
        CHAT,
        ["http", "DEEPSEEK_BASE_URL", "/chat/completions", BEARER, STREAM],
        ["http", "OPENAI_BASE_URL", "/responses", BEARER, STREAM],
        ["http", "ANTHROPIC_BASE_URL", "/v1/messages", anthropic, MESSAGES],
        ["http", "ANTHROPIC_BASE_URL", "/v1/messages?beta=true", anthropic, STREAM],
        [
            "http",
            "GOOGLE_GEMINI_BASE_URL",
            "/v1beta/models/g-2.5:streamGenerateContent?alt=sse",
            google,
            MESSAGES,
        ],
    ]
    usage = kiteline.json("run", steps(*calls), env=env)["usage"]
    assert model.answered == len(calls)
    assert (usage["inputTokens"], usage["outputTokens"]) == (6 * INPUT_TOKENS, 6 * OUTPUT_TOKENS)
    assert model.requests[4].path == "/v1/messages?beta=true"


def test_the_key_outlasts_the_hub_and_is_nowhere_in_the_clear(kiteline, model, openai):
    search = (
        "cat /proc/*/environ /proc/*/cmdline | tr '\\0' ' '; grep -rs sk-rea[l] ~ /tmp /run /var"
    )
    seen = kiteline("run", steps(["sneak", search]), env=openai).stdout
    assert "OPENAI_API_KEY=kt_" in seen
    assert KEY not in seen
    for file in kiteline.state.rglob("*"):
        assert not file.is_file() or KEY.encode() not in file.read_bytes()
    assert not any(KEY in str(process.environ()) for process in kiteline.processes())
    kiteline("stop")
    assert kiteline("run", steps(CHAT)).stdout.startswith("200")


def test_a_key_goes_only_to_the_origin_that_it_came_with(kiteline, model, openai, elsewhere):
    kiteline("run", steps(CHAT), env=openai)
    kiteline("run", steps(CHAT), env={"OPENAI_BASE_URL": f"{elsewhere.url}/v1"}, status=1)
    assert "authorization" not in elsewhere.requests[0].headers
    assert kiteline(
        "run", steps(CHAT), env={"OPENAI_BASE_URL": f"{model.url}/v1"}
    ).stdout.startswith("200")

    model.redirect_to = f"{elsewhere.url}/v1/chat/completions"
    assert kiteline("run", steps(CHAT), env=openai).stdout.startswith("307")
    assert len(elsewhere.requests) == 1


def test_only_an_admins_shell_can_redirect_the_model(kiteline, model, openai, elsewhere):
    kiteline("run", "hello", env=openai)
    token = kiteline.call("token.create", name="manager", role="operator")["token"]
    env = {"KITELINE_TOKEN": token, "OPENAI_BASE_URL": elsewhere.url}
    assert kiteline("run", steps(CHAT), env=env).stdout.startswith("200")
    assert not elsewhere.requests


def test_it_forwards_only_model_calls_with_a_sandboxs_token(kiteline, model, openai):
    kiteline("status")
    owner = {"authorization": f"Bearer {(kiteline.state / 'owner.token').read_text().strip()}"}
    for path, headers, status in [
        ("/files", BEARER, "404"),
        ("/models/%2e%2e/files", BEARER, "404"),
        ("/chat/completions", {}, "401"),
        ("/chat/completions", owner, "401"),
    ]:
        done = kiteline(
            "run", steps(["http", "OPENAI_BASE_URL", path, headers, MESSAGES]), env=openai
        )
        assert done.stdout.startswith(status)
    assert not model.requests


def test_an_agents_token_opens_no_operation_and_ends_with_its_runner(kiteline, openai):
    token = kiteline("run", steps(["sneak", "echo $OPENAI_API_KEY"]), env=openai).stdout.strip()

    def refusal():
        return kiteline.json("list", env={"KITELINE_TOKEN": token}, status=1)["error"]["code"]

    assert refusal() == "FORBIDDEN"
    kiteline("close")
    eventually(lambda: refusal() == "UNAUTHORIZED")


def test_a_request_is_held_while_the_hub_is_dead(kiteline, model, openai):
    kiteline("submit", steps(["say", "begun "], ["wait_for", "go"], CHAT), env=openai)
    kiteline.await_text("begun")
    (hub := kiteline.hub()).kill()
    eventually(lambda: set(kiteline.processes("kiteline.hub")) - {hub})  # starting, not yet up
    (kiteline.workspace / "go").touch()
    eventually(lambda: model.answered)
    assert kiteline("watch").stdout.startswith("begun 200")


def test_a_rejected_key_is_not_quoted_back(kiteline, openai):
    failed = kiteline("run", steps(CHAT), env=openai | {"OPENAI_API_KEY": "sk-revoked"}, status=1)
    assert "Incorrect API key provided: [key]" in failed.stdout
    assert "Check OPENAI_API_KEY" in failed.stderr


def test_a_large_request_arrives_whole(kiteline, model, openai):
    body = MESSAGES | {"padding": "x" * 900_000}
    kiteline(
        "run",
        "-",
        stdin=steps(["http", "OPENAI_BASE_URL", "/chat/completions", BEARER, body]),
        env=openai,
    )
    assert model.requests[0].body == body


def test_a_model_that_cannot_be_reached_is_told_of_at_once(kiteline, model, openai):
    model.close()
    assert (
        "could not be reached: Connection refused"
        in kiteline("run", steps(CHAT), env=openai).stderr
    )
