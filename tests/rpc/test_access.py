"""Pairing, tokens, roles at every door, the audit log, and the remote listener."""

import json
import ssl

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from kiteline import wire
from kiteline.doors.toolboxes import TOOLS
from kiteline.kernel.operations import declaration
from kiteline.tasks.opening import Opening
from tests.support import rpc_client
from tests.support.bench import Bench, eventually, fetch, steps

LADDER = ["viewer", "member", "operator", "admin"]
# What no role below admin may ever be given, whatever an operation declares.
SENSITIVE = (
    *("token.", "audit.", "keys.", "hub.stop", "hub.restart", "hub.doctor", "agents.install"),
    *("mcp.add", "mcp.import", "mcp.remove", "mcp.configure", "mcp.log"),
    *("launcher.st", "launcher.restart", "launcher.new", "worker.freeze"),
    *("secrets.", "sandbox.", "agents.begin_login", "agents.finish_login", "agents.logout"),
    *("channels.add", "channels.remove", "groups.set", "groups.connect", "schedules.add"),
    *("chat.send", "chat.wire", "chat.set_policy", "chat.pair", "chat.grant", "chat.revoke"),
    *("accounts.add", "accounts.set", "accounts.outbox", "accounts.re", "accounts.list"),
    *("accounts.enable", "accounts.disable", "teams.add"),
)
OF_THE_CONNECTION = ("auth.", "meta.", "module.", "events.subscribe", "events.unsubscribe")
FOR_SANDBOXES = {
    f"mcp.{name}"
    for name in ("call", "tool", "tools", "definitions", "search", "servers", "continue", "cancel")
} | {f"schedules.{name}" for name in ("add", "list", "show", "update", "pause", "resume", "cancel")}


def pairing(code):
    return {"method": "pairing_code", "code": code}


def test_a_code_is_good_once_and_not_for_long(kiteline, rpc):
    made = kiteline.json("pair", "--role", "operator", "--name", "laptop")
    brief = kiteline.json("pair", "--role", "admin", "--seconds", 1)["code"]
    spaced = f"{made['code'][:3]} {made['code'][3:]}"
    welcome = rpc(None).call("auth.verify", **pairing(spaced))
    assert (welcome["name"], welcome["role"]) == ("laptop", "operator")
    assert rpc(None).error("auth.verify", **pairing(made["code"])) == -32001
    kiteline("run", steps(["sneak", "sleep 1"]))
    assert rpc(None).error("auth.verify", **pairing(brief)) == -32001
    assert welcome["token"].encode() not in kiteline.stored()


def test_five_wrong_guesses_from_anywhere_end_a_code_even_across_a_restart(kiteline, rpc):
    code = kiteline.json("pair", "--role", "admin")["code"]
    wrong = f"{(int(code) + 1) % 10**6:06}"
    for number in range(5):
        assert rpc(None).error("auth.verify", **pairing(wrong)) == -32001
        if number == 2:
            kiteline("restart")
    guesser = rpc(None)
    assert [guesser.error("auth.verify", **pairing(code)) for _ in range(5)] == [-32001] * 5
    assert guesser.closing()[1].code == 4001


@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_the_end_of_a_token_closes_its_connections_at_every_door(kiteline, rpc, end):
    life = ["--days", 4 / 86400] * (end == "expired")
    kept = rpc(token=kiteline.token("operator", "laptop"))
    made = kiteline.json("tokens", "create", "--name", "laptop", "--role", "operator", *life)
    client, url = rpc(token=made["token"]), kiteline.json("status")["url"]
    following = kiteline.start(
        "events", "auth.*", "--since", 0, env={"KITELINE_TOKEN": made["token"]}
    )
    with rpc_client.dial(f"{url.replace('http', 'ws')}/?token={made['token']}") as channel:
        channel.recv()
        if end == "revoked":
            assert kiteline.json("tokens", "revoke", made["id"]) == {"revoked": 1}
        assert end in client.closing()[1].reason
        with pytest.raises(ConnectionClosed):
            channel.recv(60)
    assert "token" in kiteline.finish(following, 1).stderr
    assert rpc(None).error("auth.verify", method="kite_token", token=made["token"]) == (
        -32005 if life else -32001
    )
    assert kept.call("hub.status")
    assert ("expired" in kiteline("tokens", "list").stdout) is bool(life)


def test_what_was_waiting_its_turn_is_dropped_when_the_token_is_revoked(kiteline, rpc, install):
    client = rpc(token=kiteline.token("admin", "doomed"))
    waiting = {"method": "events.read", "params": {"events": ["module.*"], "wait": True}}
    late = {"method": "token.create", "params": {"name": "heir", "role": "admin"}}
    for message in [waiting] * 256 + [late]:
        client.send(**message)
    url, viewer = kiteline.json("status")["url"], kiteline.token("viewer")
    eventually(lambda: '"events.read"} 256' in fetch(f"{url}/metrics", viewer)[1])
    kiteline("tokens", "revoke", "doomed")
    install()
    assert "heir" not in kiteline("tokens", "list").stdout


def test_every_operation_against_every_role_at_every_door(kiteline, rpc, afar, install):
    """Each gets parameters that fit none, so it is let in or refused, and never runs."""
    install()
    kiteline("submit", steps(["wait_for", "never"]))
    status, tls = kiteline.json("status"), ssl.create_default_context(cafile=afar)
    [launch] = eventually(lambda: list(kiteline.state.glob("runners/*/launch.json")))
    tokens = {role: kiteline.token(role) for role in LADDER} | {
        "agent": json.loads(launch.read_text())["token"]
    }
    least = {m["name"]: m["x-role"] for m in kiteline.call("rpc.discover")["methods"]}
    least = {name: role for name, role in least.items() if not name.startswith(OF_THE_CONNECTION)}
    assert {role for name, role in least.items() if name.startswith(SENSITIVE)} == {"admin"}
    assert {*LADDER, "guest", "agent"} == set(least.values())

    def by_command(token):
        def ask(name):
            child = kiteline.start(
                "call", name, '{"-": 1}', "--json", env={"KITELINE_TOKEN": token}
            )
            return json.loads(child.communicate()[0])["error"]["code"]

        return ask

    def by_rpc(url, **options):
        def door(token):
            client = rpc(None, url=url, **options)
            client.outcome("auth.verify", {"method": "kite_token", "token": token})
            codes = {-32602: "BAD_PARAMS", -32004: "FORBIDDEN", -32013: "FORBIDDEN"}
            return lambda name: codes[client.error(name, **{"-": 1})]

        return door

    def by_remote_command(token):
        def ask(name):
            words = f'call\0{name}\0{{"-": 1}}\0--json\0'.encode()
            hello = wire.frame(
                wire.HELLO, b"0 x", token.encode(), b"1", b"", b"/", bytes(4), b"0", words, b""
            )
            address = status["remoteUrl"].replace("http", "ws") + "/command"
            try:
                with rpc_client.dial(
                    address, ssl=tls, additional_headers={"Authorization": f"Bearer {token}"}
                ) as line:
                    line.send(hello)
                    return json.loads(wire.parse_fields(line.recv()[wire.HEADER_SIZE :])[0])[
                        "error"
                    ]["code"]
            except InvalidStatus:
                return "FORBIDDEN"

        return ask

    doors = [
        by_command,
        by_remote_command,
        by_rpc(status["url"]),
        by_rpc(status["remoteUrl"], ssl=tls),
    ]
    for role, token in tokens.items():
        covered = ["guest", *LADDER[: LADDER.index(role) + 1]] if role in LADDER else []
        for door in doors:
            own = [n for n, r in least.items() if r == "agent" or n in FOR_SANDBOXES]
            own = own if door is by_command and role == "agent" else ()
            expected = {
                n: "BAD_PARAMS" if r in covered or n in own else "FORBIDDEN"
                for n, r in least.items()
            }
            assert dict(zip(least, map(door(token), least), strict=True)) == expected, (role, door)

        # The two doors for managers have names of their own for a few operations.
        for name, method in TOOLS.items():
            call = {"name": name, "arguments": {"-": 1}}
            body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
            code, said = fetch(f"{status['url']}/mcp", token, body)
            assert (code == 401 or "takes the role" in said) is (
                least[declaration(method).name] not in covered
            )
        ensure = {"conversationKey": "new", "cwd": "/no/such/folder"}
        request = {"v": 1, "t": "req", "id": "1", "method": "session.ensure", "params": ensure}
        try:
            with rpc_client.dial(f"{status['url'].replace('http', 'ws')}/?token={token}") as line:
                line.recv()
                line.send(json.dumps(request))
                is_refused = json.loads(line.recv())["error"]["code"] == "UNAUTHORIZED"
        except InvalidStatus:
            is_refused = True
        assert is_refused is (least[declaration(Opening.open).name] not in covered)


def test_the_audit_log_says_who_did_and_approved_what(kiteline, rpc):
    manager, viewer = rpc(token=kiteline.token("operator", "manager")), rpc("viewer")
    kiteline("submit", "-c", "one", steps(["shell", "echo a private word"]))
    asked = kiteline.waiting("-c", "one")["id"]
    viewer.error("interaction.respond", interactionId=asked, decision="allow")
    manager.call("interaction.respond", interactionId=asked, decision="allow")
    rpc(None).error("auth.verify", method="kite_token", token="kt_a-private-guess")
    kiteline("restart")
    entries = kiteline.json("audit")["entries"]
    assert [(e["who"], e["deed"], e["outcome"]) for e in entries[-5:]] == [
        ("owner", "prompt.submit", "ok"),
        ("viewer", "interaction.respond", "FORBIDDEN"),
        ("manager", "interaction.respond", "ok"),
        ("", "auth.verify", "UNAUTHORIZED"),
        ("owner", "hub.restart", "ok"),
    ]
    assert entries[-3]["subject"] == {"interaction_id": asked, "decision": "allow"}
    assert "private" not in kiteline("audit").stdout
    assert len(kiteline.json("audit", "--who", "manager")["entries"]) == 2


def test_the_remote_listener_has_its_own_hosts_and_no_manager_channel(kiteline, rpc, afar):
    url, tls = kiteline.json("status")["remoteUrl"], ssl.create_default_context(cafile=afar)
    token = kiteline.token("admin")
    assert fetch(f"{url}/healthz", context=tls) == (200, '{"ok": true}')
    assert fetch(f"{url}/healthz", context=tls, Host="other.example")[0] == 403
    assert rpc(url=url, ssl=tls, origin="https://app.example").call("hub.status")
    for path, options in [
        ("/rpc", {"origin": "https://evil.example"}),
        (f"/?token={token}", {}),
        ("/command", {}),
    ]:
        with pytest.raises(InvalidStatus):
            rpc(None, path, url=url, ssl=tls, **options)

    kiteline.configure('remote = { listen = "127.0.0.1:0", hosts = ["localhost"] }')
    assert "need TLS" in kiteline("doctor", status=1).stdout
    afar.unlink()
    kiteline.configure(
        f'remote = {{ listen = "127.0.0.1:0", hosts = ["x"], certificate = "{afar}" }}'
    )
    kiteline("restart")
    assert "hub.pem" in kiteline.json("doctor", status=1)["checks"][-1]["detail"]


def test_after_login_commands_go_to_the_remote_hub(kiteline, afar, tmp_path):
    laptop = Bench(tmp_path / "laptop")
    url, code = (
        kiteline.json("status")["remoteUrl"],
        kiteline.json("pair", "--role", "admin", "--name", "laptop")["code"],
    )
    assert "certificate" in laptop("login", url, "--code", code, status=1).stderr
    assert "https://" in laptop("login", "http://hub.example", "--code", code, status=1).stderr
    assert laptop.json("login", url, "--ca", afar, stdin=f"{code}\n")["role"] == "admin"
    assert (laptop.state / "login.json").stat().st_mode & 0o077 == 0

    assert laptop.json("status")["pid"] == kiteline.hub().pid
    assert "Give cwd" in laptop("run", "hello", status=2).stderr
    (laptop.workspace / "brief.md").write_text("From afar.")
    done = laptop("run", "--cwd", kiteline.workspace, "--brief", "brief.md", "--report=out.json")
    assert (
        done.stdout
        == json.loads((laptop.workspace / "out.json").read_text())["text"] + "\n"
        == "From afar.\n"
    )
    assert "only the files" in laptop("mcp", "launcher", "tool", status=2).stderr

    following = laptop.start("events", "*.turn_end", "--since", 0, "--count", 2)
    following.stdout.readline()
    laptop("restart")
    kiteline("run", "again")
    assert len(following.stdout.readlines()) == 1
    kiteline("tokens", "revoke", "laptop")
    assert "revoked" in laptop("status", status=1).stderr
    assert not (laptop.state / "kiteline.db").exists()
    laptop("logout")
    assert laptop.json("status")["pid"] != kiteline.hub().pid
    laptop.close()
