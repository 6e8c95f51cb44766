"""Calls and events through `/rpc`, beside a bare relay on Node's `ws`."""

import json
import statistics

from rig import HERE, KITELINE, PYTHON, TOOLS, megabytes, ratio_row, row

ROUNDS = 5
LOADS = [
    ("Routed calls, 64 in flight", {"count": 100_000}),
    ("The same, ten times as many", {"count": 1_000_000}),
    ("The same, of 10 kB each way", {"count": 10_000, "size": 10_000}),
    ("Routed calls, one at a time", {"count": 10_000, "inFlight": 1}),
    ("Events delivered to 100 subscribers", {"count": 5_000, "subscribers": 100}),
]


def rpc_routed(rig):
    rig.env["NODE_PATH"] = str(TOOLS / "agents/ws/node_modules")
    rig.kiteline("modules", "new", "bench", "--template", "remote")
    startup = json.loads(rig.kiteline("modules", "key", "bench"))
    token = rig.kiteline("tokens", "create", "--name", "bench", "--role", "operator")
    common = startup | {"token": token.decode().strip(), "size": 20, "inFlight": 64}
    relay = rig.start(["node", HERE / "ws_relay.cjs"])
    urls = [startup["url"], relay.stdout.readline().decode().strip()]

    def rate(load, url):
        return float(
            rig.run(["node", HERE / "rpc_load.cjs", json.dumps(common | load | {"url": url})])
        )

    for work, load in LOADS:
        rounds = 1 if load["count"] > 100_000 else ROUNDS
        samples = [[rate(load, url) for url in urls] for _ in range(rounds)]
        ours, theirs = map(statistics.median, zip(*samples, strict=True))
        size = megabytes(*rig.processes("kiteline.hub"))
        figure = f"{ours:,.0f}/s, {ours / theirs:.2f} x the relay; hub {size:.0f} MB"
        row(work, figure, f"the relay {theirs:,.0f}/s", "1 x", ours >= theirs)


def rpc_command(rig):
    rig.kiteline("modules", "new", "hello")
    rig.kiteline("modules", "start", "hello")
    times = rig.race(50, python=PYTHON, call=[KITELINE, "call", "hello.greet"])
    ratio_row("`call` of a Python module's method", times["call"], "Python", times["python"], 2)


SECTIONS = (rpc_routed, rpc_command)
