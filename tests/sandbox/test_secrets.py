"""A secret arrives at its own hosts, and shows nowhere."""

import base64
import json
import sys

import pytest

from tests.sandbox.conftest import start_hub
from tests.support import site
from tests.support.bench import SHELL, git, steps, succeeding
from tests.support.certificates import Authority
from tests.support.model import KEY
from tests.support.vendor import Vendor

VALUE = 'real/"value"+xyzzy'
NET = ("--allow", "net(*.test)")


def store(kiteline, *options, name="KEY", value=VALUE, **more):
    return kiteline("secrets", "set", name, "--value-stdin", *options, stdin=value, **more)


def test_it_goes_to_its_own_host_and_comes_back_masked(kiteline, online, sites):
    own, other = sites(), sites()
    store(kiteline, "--host", f"one.test:{own.port}", value=f"\ufeff{VALUE}\r\n")
    call = 'curl -sSiL -H "X-Key: $KEY" '
    said = kiteline.shell(
        f'{call} -u "me:$KEY" -d "$KEY" "{own.url()}/$KEY?api_key=$KEY&title=$KEY" | base64', *NET
    ).stdout
    placeholder, [heard] = "kiteline-secret-KEY-placeholder", own.heard
    basic = base64.b64encode(f"me:{VALUE}".encode()).decode()
    query = f"api_key=real%2F%22value%22%2Bxyzzy&title={placeholder}"
    assert heard.startswith(f"POST /{placeholder}?{query} ")
    assert (f"X-Key: {VALUE}\n" in heard, f"Basic {basic}\n" in heard) == (True, True)
    assert heard.endswith(f"\n\n{placeholder}")
    seen = base64.b64decode(said).decode()
    assert seen.count("*" * len(VALUE)) >= 4
    assert not any(form in seen for form in ("xyzzy", basic))

    elsewhere = [own.url("two.test"), own.url("api.one.test"), other.url()]
    elsewhere.append(f"{own.url()}/to/two.test:{other.port}")
    kiteline.shell(call + " ".join(elsewhere), *NET)
    assert ["xyzzy" in request for request in own.heard[1:]] == [False, False, True]
    assert [placeholder in request for request in other.heard] == [True, True]
    assert (
        b"xyzzy" not in kiteline.shell("env; cat /proc/*/environ ~/.kiteline-git").stdout.encode()
    )
    assert b"xyzzy" not in kiteline.stored()


def test_it_is_not_sent_in_the_clear_or_to_a_host_that_is_not_proven(kiteline, online, sites):
    plain = sites(tls=False)
    (folder := kiteline.folder / "another").mkdir()
    impostor = site.Site(Authority(folder).context("one.test"))
    store(kiteline, "--host", "one.test")
    call = 'curl -sk -H "X-Key: $KEY" '
    try:
        command = f"{call}{plain.url()}; {call}-p {plain.url()}; ! {call}{impostor.url()}"
        report = kiteline.json("run", *SHELL, *NET, command)
    finally:
        impostor.close()
    assert (["xyzzy" in request for request in plain.heard], impostor.heard) == ([False] * 2, [])
    assert "certificate is not valid" in report["hosts"][-1]["why"]
    store(kiteline, "--host", "http://one.test")
    kiteline.shell(f"{call}{plain.url()}; {call}-p {plain.url()}", *NET)
    assert [VALUE in request for request in plain.heard[2:]] == [True] * 2


def test_it_is_for_its_agents_and_the_owners_turns_until_it_is_removed(kiteline, online, sites):
    server = sites()
    call = f"curl -sf -H 'X-Key: kiteline-secret-KEY-placeholder' {server.url()}"
    store(kiteline, "--host", "one.test", "--agent", "puppet")
    store(kiteline, value="renewed-xyzzy")  # It keeps its bounds.
    kiteline.shell(call, *NET)
    member = {"KITELINE_TOKEN": kiteline.token("member")}
    kiteline("run", "-c", "theirs", *NET, steps(["sneak", call]), env=member)
    kiteline("submit", "--agent=puppet", steps(["sneak", call]))
    asked = kiteline.waiting()
    assert asked["action"]["arguments"] == {"secrets": ["KEY"]}
    kiteline("respond", asked["id"], "allow", "--always")
    kiteline("watch")
    kiteline("secrets", "rm", "KEY")
    kiteline("run", steps(["sneak", call]))
    assert ["renewed-xyzzy" in request for request in server.heard] == [False, False, True, False]


def test_git_pushes_with_it(kiteline, repository, online, sites):
    git(kiteline.folder, "init", "-q", "--bare", "kite.git")
    server = sites(repositories=kiteline.folder, password=VALUE)
    store(kiteline, "--host", "one.test")
    commit = "head -c 3000000 /dev/urandom > big && git add big"
    commit += " && git -c user.name=Test -c user.email=test@example.com commit -m pushed"
    pushes = [f"git push {server.url(name)}/git/kite.git HEAD:main" for name in site.NAMES[1::-1]]
    assert succeeding(kiteline, commit, *pushes, options=NET) == [commit, pushes[1]]
    assert "pushed" in git(kiteline.folder / "kite.git", "log", "main")
    assert (
        kiteline.shell("git ls-remote --get-url git@one.test:a/b").stdout
        == "https://one.test/a/b\n"
    )


def test_gh_works_with_it_through_the_hubs_own_proxy(kiteline, model, authority):
    vendor = Vendor(model, authority)
    kiteline.env["HTTPS_PROXY"] = vendor.url
    try:
        start_hub(kiteline, authority)
        store(kiteline, "--host", "github.com,api.github.com", name="GH_TOKEN", value="ghp_xyzzy")
        vendor.access_tokens["ghp_xyzzy"] = float("inf")
        said = kiteline.shell("gh api user --jq .login", "--allow", "net(api.github.com)").stdout
    finally:
        vendor.close()
    assert said == "tester\n"


def test_a_host_that_gets_one_still_has_all_of_http(kiteline, online, sites):
    server = sites()
    store(kiteline, "--host", f"one.test,{site.ADDRESS}")
    upgrade = f"""
import http.client, ssl
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
line = http.client.HTTPSConnection("127.0.0.1", 28138, context=strict)
line.set_tunnel("{site.ADDRESS}", {server.port})
line.request("GET", "/upgrade", headers={{"Connection": "upgrade", "Upgrade": "shout"}})
answer = line.sock.makefile("rb")
while answer.readline().strip(): pass
line.sock.sendall(b"hello\\n")
print(answer.readline().decode())"""
    (kiteline.workspace / "upgrade.py").write_text(upgrade)
    upload = f"head -c 5000000 /dev/zero | curl -sf -X POST -T - {server.url()}/size"
    command = f"curl -sf {server.url()}/size {server.url()}/size; {upload}; python3 upgrade.py"
    assert kiteline.shell(command, *NET).stdout == "005000000HELLO\n"
    assert server.connections == 3


def test_no_known_value_gets_into_events_reports_or_logs(kiteline):
    store(kiteline)
    kiteline("run", "hello", env={"OPENAI_API_KEY": "model-key-xyzzy"})
    kiteline.mcp("add", "far", "https://one.test/mcp")
    header = ("config", "set", "header", "Authorization", "--value-stdin")
    kiteline.mcp(*header, stdin="Bearer header-xyzzy")
    kiteline("restart")
    (kiteline.workspace / "found").write_text(f"{VALUE} model-key-xyzzy header-xyzzy rea")
    dribble = 'while read -rN1 c; do printf %s "$c"; sleep 0.01; done < found; cp found copy'
    kiteline("submit", "--agent=shell", "--check=cat found", f"{dribble} # model-key-xyzzy")
    asked = kiteline.waiting()
    kiteline("respond", asked["id"], "allow")
    report = kiteline.json("watch")
    streamed = "".join(event["data"]["text"] for event in kiteline.events("text_delta")[1:])
    assert streamed == report["text"] == "[secret] [secret] [secret] rea"
    assert "+[secret] [secret]" in report["changes"]["patch"]
    assert "xyzzy" not in json.dumps([asked, report, kiteline.events()])
    assert (kiteline.workspace / "copy").read_text().startswith(VALUE)

    module = kiteline.state / "modules/chatty"
    module.mkdir(parents=True)
    command = [sys.executable, "-c", "print('model-key-xyzzy')"]
    (module / "module.toml").write_text(f"command = {json.dumps(command)}")
    kiteline("modules", "start", "chatty", status=1)
    assert "[secret]" in kiteline("modules", "logs", "chatty").stdout


def test_it_is_the_one_store_and_never_shows_a_value(kiteline, model):
    url = {"OPENAI_BASE_URL": f"{model.url}/v1"}
    store(kiteline, name="OPENAI_API_KEY", value=KEY, env=url)
    kiteline.mcp("add", "far", "https://one.test/mcp")
    kiteline.mcp("config", "set", "header", "X-Key", "--value-stdin", stdin=VALUE)
    terminal = kiteline.terminal("secrets", "set", "chat-token", "--value-stdin")
    terminal.expect("press Enter: ")
    terminal.waitnoecho()
    terminal.sendline("typed-xyzzy")
    terminal.expect("Stored chat-token")
    assert "xyzzy" not in terminal.before

    listed = kiteline.json("secrets", "list")["secrets"]
    assert [(s["kind"], s["hosts"]) for s in listed] == [
        ("mcp", ["https://one.test"]),
        ("model", [model.url]),
        ("secret", []),
    ]
    ask = 'curl -sf $OPENAI_BASE_URL/chat/completions -H "Authorization: Bearer $OPENAI_API_KEY" '
    ask += """--json '{"model": "m", "messages": [{"role": "user", "content": "hi"}]}'"""
    assert kiteline.json("run", steps(["sneak", ask]))["usage"]["outputTokens"]
    for secret in listed:
        kiteline("secrets", "rm", secret["name"])
    assert "No secrets" in kiteline("secrets", "list").stdout
    assert VALUE not in kiteline("audit").stdout


@pytest.mark.parametrize(
    ("arguments", "value", "message"),
    [
        (["KEY", "inline-value"], "", "never an argument"),
        (["KEY", "--value-stdin"], "\n", "has 0 characters"),
        (["KEY", "--value-stdin", "--host=a.test"], "two\nlines", "line break"),
        (["KEY", "--value-stdin", "--host=*"], VALUE, "every host"),
        (["KEY", "--value-stdin", "--host=a.test/path"], VALUE, "is not a host"),
        (["KEY", "--value-stdin", "--host=a.test", "--agent=cladue"], VALUE, "no agent 'cladue'"),
        (["K Y", "--value-stdin"], VALUE, "name"),
    ],
)
def test_a_mistake_is_named_and_stores_nothing(kiteline, arguments, value, message):
    refusal = kiteline("secrets", "set", *arguments, stdin=value, status=2).stderr
    assert (message in refusal, "inline" in refusal, "xyzzy" in refusal) == (True, False, False)
    assert kiteline.json("secrets", "list")["secrets"] == []
