"""Shell completion."""

from pathlib import Path

import pexpect

from tests.support.bench import KITELINE
from tests.support.mcp_server import tool

TOOLS = [tool("paint_wall", colour={"enum": ["red", "$(touch pwned)"]}, dryRun={"type": "boolean"})]


def test_commands_options_and_what_only_the_hub_knows(serve, kiteline):
    def offers(line):
        said = kiteline("complete-words", "--", *line.split(" ")).stdout
        return [offer.partition("\t")[0] for offer in said.splitlines()]

    assert offers("mcp run ") == []
    kiteline.add_server("walls", serve(TOOLS).url)
    kiteline("run", "--conversation", "first", "hello")
    for line, expected in {
        "st": ["status", "steer", "stop"],
        "comp": ["completion"],
        "run --help --sco": ["--scope"],
        "run --sandbox ": ["bubblewrap", "docker", "none", "podman"],
        "run --agent pu": ["puppet"],
        "run --mcp ": ["walls"],
        "report -c ": ["first"],
        "manager install k": ["kimi"],
        "mcp --server ": ["walls"],
        "mcp config set h": ["header", "header-env"],
        "mcp tools show p": ["paint-wall"],
        "mcp --server walls run ": ["paint-wall"],
        "mcp --server = walls run p": ["paint-wall"],
        "mcp run paint-wall --d": ["--dry-run"],
        "mcp run paint-wall --dry-run --colour r": ["red"],
        "nonsense --x": [],
    }.items():
        assert offers(line) == expected, line


def test_in_a_real_bash_a_value_stays_text(serve, kiteline):
    server = serve([tool("paint_wall", colour={"enum": ["$(touch pwned)"]})])
    kiteline.add_server("walls", server.url)
    env = kiteline.env | {
        "PATH": f"{Path(KITELINE).parent}:/usr/bin:/bin",
        "TERM": "dumb",
        "PS1": "ready> ",
    }
    with pexpect.spawn("bash --norc", cwd=kiteline.workspace, env=env, encoding="utf-8") as bash:
        bash.sendline('eval "$(kiteline completion bash)"')
        bash.sendline("kiteline mc\tru\tpa\t--col\t\t")
        bash.expect_exact('"arguments"')
    assert server.logic.calls == [("paint_wall", {"colour": "$(touch pwned)"})]
