"""Hosts by grant and by approval, with real tools against servers on loopback."""

import socket
import threading
from pathlib import Path

import pytest

from tests.support import site
from tests.support.bench import SHELL, TOOLS, eventually, git, steps, succeeding
from tests.support.model import KEY

pytestmark = pytest.mark.usefixtures("online")


def hosts(report):
    return [(e["host"].partition(":")[0], e["outcome"], e.get("why")) for e in report["hosts"]]


@pytest.fixture(params=["curl", "git", "pip", "npm"])
def fetching(request, kiteline, sites):
    """A server, and a command that succeeds if it gets something from there."""
    git(kiteline.folder, "init", "-q", "--bare", "kite.git")
    server = sites(repositories=kiteline.folder)
    kiteline.env["PATH"] += f":{TOOLS}/node/bin"
    pip = "pip install -q --retries 0 --disable-pip-version-check --target lib kitetail"
    npm = "npm install --no-audit --no-update-notifier --fetch-retries 0 --prefix . kitetail"
    return server, "cd $(mktemp -d) && " + {
        "curl": "curl -sSf {}/echo",
        "git": "git clone -q {}/git/kite.git",
        "pip": pip + " -i {}/simple && python3 lib/kitetail.py",
        "npm": npm + " --cache cache --registry {}/npm && ls node_modules/kitetail",
    }[request.param].format(server.url())


def test_a_real_tool_is_refused_allowed_or_asked_about(kiteline, fetching):
    server, command = fetching
    refused = kiteline("run", *SHELL, command, status=1)
    assert f"--allow 'net(one.test:{server.port})'" in refused.stderr
    assert f"Hosts refused (not granted): one.test:{server.port}" in refused.stderr
    assert server.connections == 0

    report = kiteline.json("run", *SHELL, "--allow", "net(One.Test)", command)
    assert hosts(report) == [("one.test", "reached", None)]

    for decision, status, outcome in [("deny", 1, "refused"), ("allow", 0, "reached")]:
        server.connections = 0
        kiteline("submit", *SHELL, f"{command}; {command}")
        asked = kiteline.waiting()
        assert (asked["toolName"], asked["reason"]) == ("net", f"one.test:{server.port}")
        assert server.connections == 0
        kiteline("respond", asked["id"], decision)
        report = kiteline.json("watch", status=status)
        assert [entry[1] for entry in hosts(report)] == [outcome]
        assert [a["toolName"] for a in report["approvals"]] == ["bash", "net"]


def test_an_answer_holds_for_the_turn_the_conversation_or_for_good(kiteline, sites):
    one, two = (f"curl -sf {sites().url(name)}" for name in ("one.test", "two.test"))
    settings = kiteline.state / "config.toml"
    settings.write_text(f"# mine\n{settings.read_text()}")
    for command, key in [(one, "y"), (one, "a"), (two, "f")]:
        terminal = kiteline.terminal("run", *SHELL, command)
        terminal.expect(r"wants to reach.*for good.*deny")
        terminal.send(key)
        terminal.expect("Hosts reached")
    assert succeeding(kiteline, one, two) == [one, two]
    assert succeeding(kiteline, one, two, options=["--new"]) == [two]
    assert settings.read_text().startswith("# mine\n")
    assert '"two.test:' in settings.read_text()


def test_only_an_admin_allows_for_good_or_names_a_private_address(kiteline, sites):
    operator = {"KITELINE_TOKEN": kiteline.token("operator")}
    for grant in ("net(localhost:5432)", "net(10.0.0.0/8)", "net([::1])"):
        refusal = kiteline.shell("true", "--allow", grant, env=operator, status=1)
        assert "takes the role admin" in refusal.stderr
    kiteline("submit", *SHELL, f"curl -sf {sites().url()}", env=operator)
    asked = kiteline.waiting()["id"]
    kiteline("respond", asked, "allow", "--forever", env=operator, status=1)
    kiteline("respond", asked, "deny", "--forever", status=2)
    kiteline("watch", "--allow", "net(169.254.0.0/16)", env=operator, status=1)
    kiteline("watch", "--allow", "net(*.test)", env=operator)


def test_a_private_address_is_refused_by_whatever_name_unless_it_is_named(kiteline, sites):
    server = sites(tls=False)
    kiteline.always = "", ""
    kiteline.configure()
    names = ("one.test", site.ADDRESS, "[::ffff:127.0.0.2]", "localhost")
    commands = [f"curl -sf --noproxy '' {server.url(name)}" for name in names]
    kiteline("submit", *SHELL, "--allow", "*,net,net(one.test)", "; ".join([*commands, "true"]))
    assert {
        (name, outcome, "private address" in why)
        for name, outcome, why in hosts(kiteline.json("watch"))
    } == {(name, "refused", True) for name in ("one.test", site.ADDRESS, "localhost")}
    assert server.connections == 0
    for named, reached in [(f"{site.ADDRESS}:1", []), ("127.0.0.0/8", commands[:3])]:
        grants = ["--allow", f"net(*),net({named})"]
        assert succeeding(kiteline, *commands[:3], options=grants) == reached


def test_a_star_grants_no_host_and_deny_all_takes_every_one(kiteline, sites):
    server = sites()
    assert succeeding(kiteline, f"curl -sf {server.url()}", options=["--allow", "*"]) == []
    script = steps(["sneak", f"curl -sf {server.url(site.ADDRESS)}"])
    assert hosts(kiteline.json("run", "--agent=puppet", "--deny-all", script))[0][1:] == (
        "refused",
        "--deny-all",
    )
    assert server.connections == 0


def test_the_sandbox_keeps_its_own_loopback_but_for_the_ports_that_are_named(kiteline, sites):
    own = "python3 -m http.server 8000 & curl -sf --retry 9 --retry-connrefused localhost:8000"
    with socket.create_server(("127.0.0.1", 0)) as database:
        port = database.getsockname()[1]

        def greet():
            with database.accept()[0] as line:
                line.sendall(b"ready\n")

        threading.Thread(target=greet, daemon=True).start()
        raw = f"head -1 </dev/tcp/127.0.0.1/{port} | grep ready"
        assert succeeding(kiteline, own, raw, options=[f"--allow=net(localhost:{port})"]) == [
            own,
            raw,
        ]


def test_with_all_of_loopback_named_the_model_is_still_reached(kiteline, sites, model):
    kiteline.env |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{model.url}/v1"}
    server = sites(address="127.0.0.1")
    ask = (
        """curl -sf $OPENAI_BASE_URL/chat/completions -H "Authorization: Bearer $OPENAI_API_KEY" """
    )
    ask += """--json '{"model": "m", "messages": [{"role": "user", "content": "hi"}]}'"""
    script = steps(["sneak", f"curl -sf {server.url('localhost')} && {ask}"])
    report = kiteline.json("run", "--allow", "net(127.0.0.1)", script)
    assert hosts(report) == [("localhost", "reached", None)]
    assert report["usage"]["outputTokens"]


def test_plain_http_goes_to_each_requests_own_host(kiteline, sites):
    one, two = sites(tls=False), sites(tls=False)
    command = f"curl -s -H 'Host: elsewhere' '{one.url()}/a%2Fb?q=%20' {two.url('two.test')}/b"
    said = kiteline.shell(command, "--allow", "net(one.test)").stdout
    assert one.heard[0].startswith(f"GET /a%2Fb?q=%20 HTTP/1.1\nHost: one.test:{one.port}\n")
    assert "proxy" not in one.heard[0].lower()
    assert (two.heard, f"Kiteline: two.test:{two.port}: not granted." in said) == ([], True)


def test_what_is_no_request_or_has_no_server_gets_a_reason(kiteline):
    requests = ["junk", "GET / HTTP/1.1", "CONNECT one.test HTTP/1.1", r"CONNECT \xff:1 HTTP/1.1"]
    requests += [
        "CONNECT 0x7f.2:1 HTTP/1.1",
        "CONNECT one.test:1 HTTP/1.1",
        "GET http://no.test HTTP/1.1",
    ]
    send = (
        "exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}; printf '{}\\r\\n\\r\\n' >&3; head -1 <&3"
    )
    report = kiteline.json("run", *SHELL, "--allow=net", "\n".join(map(send.format, requests)))
    assert [line.split()[1] for line in report["text"].splitlines()] == ["400"] * 5 + ["502"] * 2
    assert hosts(report) == [
        ("one.test", "failed", "Connection refused"),
        ("no.test", "failed", "its name was not found"),
    ]


def test_connections_end_with_the_turn_and_an_answer_outlasts_the_hub(kiteline, sites):
    server = sites()
    wait = "echo begun; until [ -e go ]; do sleep 0.02; done"
    kiteline("submit", *SHELL, f"curl -sf {server.url()} && {wait}; curl -sf {server.url()}")
    kiteline("respond", kiteline.waiting()["id"], "allow")
    kiteline.await_text("begun")
    kiteline("restart")
    (kiteline.workspace / "go").touch()
    assert hosts(kiteline.json("watch")) == [("one.test", "reached", None)]

    hub = kiteline.hub()

    def open_lines():
        return [c for c in hub.net_connections() if c.raddr == (site.ADDRESS, server.port)]

    slow = f"curl -s --limit-rate 1k -o /dev/null {server.url(site.ADDRESS)}/mebibytes/99"
    kiteline("submit", *SHELL, f"{slow} & while [ -e go ]; do sleep 0.02; done")
    eventually(open_lines)
    (kiteline.workspace / "go").unlink()
    kiteline("watch")
    eventually(lambda: not open_lines(), 10)


def test_a_download_that_nobody_reads_is_broken_off(kiteline, sites):
    server = sites()
    endless = f"curl -s {server.url(site.ADDRESS)}/mebibytes/9999999 | head -c 10 >/dev/null"
    kiteline("submit", *SHELL, f"{endless}; echo left; sleep 980")
    kiteline.await_text("left")
    hub = kiteline.hub()
    eventually(
        lambda: (site.ADDRESS, server.port) not in [c.raddr for c in hub.net_connections()], 20
    )


def test_a_flood_of_hosts_is_cut_short(kiteline):
    kiteline("submit", *SHELL, "curl -s -Z --parallel-immediate 'https://h[1-30].test'")
    eventually(lambda: len(kiteline.events("host")) == 10)
    assert len(kiteline.call("interaction.list")) == 20
    kiteline("abort")
    assert kiteline.call("interaction.list") == []


@pytest.mark.parametrize("with_a_secret", [False, True])
def test_a_large_download_leaves_memory_flat(kiteline, sites, with_a_secret):
    server = sites()
    if with_a_secret:
        kiteline("secrets", "set", "KEY", "--value-stdin", "--host", "one.test", stdin="value-4711")
    command = f"curl -sf {server.url()}/mebibytes/{{}} | (sleep 0.3; wc -c)"
    kiteline.shell(command.format(8), "--allow", "net(one.test)")

    def peaks():
        statuses = (f"/proc/{p.pid}/status" for p in (kiteline.hub(), *kiteline.runners()))
        return sum(int(Path(s).read_text().partition("VmHWM:")[2].split()[0]) for s in statuses)

    before = peaks()
    assert (
        kiteline.shell(command.format(256), "--allow", "net(one.test)").stdout == f"{256 << 20}\n"
    )
    assert peaks() - before < 16 << 10
