"""Subscriptions: patterns, roles, resuming, and clients that stop reading."""

import json


def until(client, name):
    heard = [client.event()]
    while heard[-1]["event"] != name:
        heard.append(client.event())
    return heard


def emit(kiteline, event, **more):
    kiteline.call("worker.emit", event=event, **more)


def test_patterns_add_up_and_can_be_taken_out(kiteline, rpc, install):
    install()
    client = rpc()
    assert client.error("events.subscribe", events=["a b"]) == -32602
    client.call("events.subscribe", events=["worker.a*", "*.end"])
    client.call("events.subscribe", events=["worker.*", "conversation.turn_*"])
    kiteline("run", "-c", "one", "hello")
    emit(kiteline, "apple")
    client.call("events.unsubscribe", events=["worker.*"])
    for name in ("pear", "end"):
        emit(kiteline, name)
    assert [(e["event"], e.get("conversationKey")) for e in until(client, "worker.end")] == [
        *(("conversation.turn_start", "one"), ("conversation.turn_end", "one")),
        *(("worker.apple", None), ("worker.end", None)),
    ]
    assert {event["conversationKey"] for event in kiteline.events()} == {"one"}


def test_each_role_hears_its_own(kiteline, rpc, install):
    install()
    clients = {role: rpc(role) for role in ("admin", "operator", "viewer", "member")}
    kiteline("run", "-c", "theirs", "hello", env={"KITELINE_TOKEN": kiteline.token("member")})
    kiteline("run", "-c", "mine", "hello")
    for role in ("admin", "operator"):
        emit(kiteline, role, role=role)
    emit(kiteline, "end")
    public = {"theirs", "module.ready", "worker.end"}
    expected = {"member": public, "viewer": public | {"mine"}}
    expected["operator"] = expected["viewer"] | {"worker.operator"}
    expected["admin"] = expected["operator"] | {"worker.admin", "auth.success"}
    for role, client in clients.items():
        client.call("events.subscribe", events=["*"], since=0)
        for heard in (
            until(client, "worker.end"),
            client.call("events.read", events=["*"], since=0)["events"],
        ):
            assert {e.get("conversationKey", e["event"]) for e in heard} == expected[role]


def test_subscribers_that_join_in_mid_stream_miss_and_double_nothing(kiteline, rpc, install):
    install()
    clients, emitter = [rpc("viewer") for _ in range(4)], rpc()
    emitter.send("worker.emit", {"event": "tick", "count": 6000}, id=1)
    for client in clients:
        client.call("events.subscribe", events=["worker.*"], since=0)
        assert [client.event()["data"][0] for _ in range(500)] == list(range(500))
    clients[0].call("events.subscribe", events=["more.*"])
    for client in clients:
        assert [client.event()["data"][0] for _ in range(5500)] == list(range(500, 6000))


def test_a_client_that_stops_reading_is_dropped_with_a_reason_and_resumes(kiteline, rpc, install):
    install()
    stalled, other = rpc("viewer", max_queue=1), rpc("viewer", max_queue=None)
    for client in (stalled, other):
        client.call("events.subscribe", events=["worker.*"])
    for _ in range(12):
        emit(kiteline, "tick", count=50, size=100_000)
        assert [other.event()["data"][0] for _ in range(50)] == list(range(50))

    read, frame = stalled.closing()
    assert (frame.code, "Resume" in frame.reason, 0 < len(read) < 400) == (4008, True, True)
    again = rpc("viewer", max_queue=1)
    again.call("events.subscribe", events=["worker.*"], since=read[-1]["params"]["seq"])
    emit(kiteline, "end")
    numbers = [m["params"]["data"][0] for m in read] + [
        e["data"][0] for e in until(again, "worker.end")
    ]
    assert numbers == list(range(50)) * 12 + [0]


def test_the_command_follows_across_the_death_of_the_hub(kiteline, install):
    install()
    emit(kiteline, "early", count=2)
    following = kiteline.start("events", "worker.*", "--since", 0, "--count", 4, "--json")
    heard = [following.stdout.readline() for _ in range(2)]
    kiteline.hub().kill()
    kiteline("modules", "start", "worker")
    emit(kiteline, "late", count=3)
    heard += following.stdout.readlines()
    assert [json.loads(line)["event"] for line in heard] == ["worker.early"] * 2 + [
        "worker.late"
    ] * 2
    assert following.wait() == 0
    assert len(kiteline("events", "worker.late", "--no-wait").stdout.splitlines()) == 3
