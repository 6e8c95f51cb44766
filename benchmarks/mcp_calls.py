"""`kiteline mcp`, beside mcporter, mcp2cli, mcp-compressor and a script on the official SDK."""

import socket
import subprocess
import sys
import time

from rig import HERE, KITELINE, PYTHON, TOOLS, megabytes, ratio_row, row

MCP = [KITELINE, "mcp"]
MCPORTER = str(TOOLS / "agents/mcporter/node_modules/.bin/mcporter")
MCP2CLI = str(TOOLS / "agents/mcp2cli/bin/mcp2cli")
COMPRESSOR = str(TOOLS / "agents/mcp-compressor/bin/mcp-compressor")
EVERYTHING = str(TOOLS / "agents/server-everything/node_modules/.bin/mcp-server-everything")
ECHO = ["echo", "--message", "hello"]
SDK_SCRIPT = """
import asyncio, sys
from mcp import Client

async def main():
    async with Client(sys.argv[1]) as client:
        print((await client.call_tool("echo", {"message": "hello"})).content[0].text)

asyncio.run(main())
"""


def listen(rig, command):
    """Starts a server, where PORT stands for its port, and returns its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    line = [word.replace("{PORT}", str(port)) for word in command]
    rig.start(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return f"http://127.0.0.1:{port}/mcp"
        time.sleep(0.05)


def everything(rig):
    loopback = str(HERE.parent / "tests/support/loopback.cjs")
    return listen(rig, ["env", "PORT={PORT}", "node", "-r", loopback, EVERYTHING, "streamableHttp"])


def warm_commands(rig, url):
    """Each at its fastest: catalogs fetched, commands generated, sessions open."""
    rig.kiteline("mcp", "add", "server", url, "--replace")
    rig.kiteline("mcp", "refresh")
    bundle = ["--name", "server", "--bundle", "generated.js", "--runtime", "node"]
    rig.run([MCPORTER, "generate-cli", "--command", url, *bundle])
    rig.run([MCP2CLI, "--mcp", url, "--session-start", "warm"])
    bridge = [COMPRESSOR, "--cli-mode", "-n", "compressed", "--", url, "--auth", "explicit-headers"]
    started = rig.start(bridge, stdin=subprocess.PIPE, stderr=subprocess.STDOUT)
    next(line for line in started.stdout if b"Ctrl+C" in line)
    return {
        "kiteline": [*MCP, "run"],
        "mcporter": ["node", "generated.js"],
        "mcp2cli": [MCP2CLI, "--session", "warm"],
        "mcp-compressor": ["./compressed"],
    }


def calls(commands, *words):
    return {name: [*command, *words] for name, command in commands.items()}


def listings(commands):
    lists = calls(commands, "--help") | {"mcp2cli": [*commands["mcp2cli"], "--list"]}
    return lists | {"kiteline": [*MCP, "tools", "list"]}


def peers(times):
    others = (name for name in times if name not in ("kiteline", "python"))
    return "".join(f"; {name} {times[name]:.0f} ms" for name in others)


def python_row(work, times):
    ratio_row(work, times["kiteline"], "Python", times["python"], 2, also=peers(times))


def best_peer_row(work, times):
    rest = {name: ms for name, ms in times.items() if name not in ("kiteline", "python")}
    best = min(rest, key=rest.get)
    ratio_row(work, times["kiteline"], best, rest.pop(best), 0.5, also=peers(rest))


def mcp_warm(rig):
    commands = warm_commands(rig, everything(rig))
    times = rig.race(60, python=PYTHON, **calls(commands, *ECHO))
    python_row("Warm `mcp run echo`, HTTP", times)
    best_peer_row("The same", times)
    python_row("`mcp tools list`", rig.race(30, python=PYTHON, **listings(commands)))

    rig.kiteline("mcp", "launcher", "vendor", "--dir", ".")
    times = rig.race(100, python=PYTHON, kiteline=["./vendor", "run", *ECHO])
    python_row("Warm `run echo` through a launcher", times)
    rig.kiteline("mcp", "add", "server", "--replace", "--", EVERYTHING)
    rig.kiteline("mcp", "refresh")
    python_row(
        "Warm `mcp run echo`, stdio", rig.race(100, python=PYTHON, kiteline=[*MCP, "run", *ECHO])
    )

    loop = f"time -p for _ in $(seq 200); do kiteline mcp run {' '.join(ECHO)} >/dev/null; done"
    said = rig.kiteline("run", "--agent", "shell", "--allow", "bash,mcp__server", loop)
    python = rig.race(100, python=PYTHON)
    python_row(
        "The same from a sandbox, recorded", python | {"kiteline": 5 * float(said.split()[1])}
    )
    [hub], [connector] = rig.processes("kiteline.hub"), rig.processes("-m kiteline.mcp.connector")
    figure = f"{megabytes(hub):.0f} MB, and {megabytes(connector):.0f} MB for the connector"
    row("The hub, with a server connected", figure, "", "80 MB", megabytes(hub) <= 80)


def mcp_first(rig):
    url = everything(rig)
    rig.kiteline("mcp", "add", "server", url)
    rig.kiteline("mcp", "refresh")

    def with_no_hub():
        rig.kiteline("stop")
        return [*MCP, "run", *ECHO]

    script = [sys.executable, "-c", SDK_SCRIPT, url]
    mcporter = [MCPORTER, "call", f"{url}.echo", "message=hello", "--allow-http"]
    times = rig.race(15, kiteline=with_no_hub, script=script, mcporter=mcporter)
    script_ms = times.pop("script")
    ratio_row(
        "First call, no hub running",
        times["kiteline"],
        "SDK script",
        script_ms,
        1.3,
        also=peers(times),
    )


def mcp_large(rig):
    def bulk(count):
        return listen(rig, [sys.executable, str(HERE / "bulk_server.py"), "{PORT}", str(count)])

    commands = warm_commands(rig, bulk(1000))
    python_row("`mcp tools list`, 1,000 tools", rig.race(15, python=PYTHON, **listings(commands)))
    times = rig.race(15, python=PYTHON, **calls(commands, "tool-999"))
    python_row("`mcp run`, 1,000 tools", times)
    big = calls(commands, "tool-999", "--size", "10000000")
    whole = {name: line for name, line in big.items() if is_whole(rig, line, 10_000_000)}
    cut = ", ".join(name for name in big if name not in whole)
    best_peer_row(f"A 10 MB result{cut and f' (not delivered by {cut})'}", rig.race(7, **whole))

    ours = {
        "refresh": [*MCP, "refresh"],
        "tools list": [*MCP, "tools", "list"],
        "tools search": [*MCP, "tools", "search", "kind", "77"],
        "run": [*MCP, "run", "tool-999"],
    }
    usual = rig.race(5, **ours, result=big["kiteline"])
    rig.kiteline("mcp", "config", "set", "endpoint", bulk(10_000))
    tenfold = rig.race(5, **ours, result=[*big["kiteline"][:-1], "100000000"])
    for name, ms in tenfold.items():
        work = "A 100 MB result" if name == "result" else f"`mcp {name}`, 10,000 tools"
        ratio_row(work, ms, "a tenth of it", usual[name], 10)


def is_whole(rig, command, size):
    out, _ = rig.start(command).communicate()
    return len(out) >= size - 1


SECTIONS = (mcp_warm, mcp_first, mcp_large)
