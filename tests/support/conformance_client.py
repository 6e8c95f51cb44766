"""The client that MCP's conformance suite starts. It only types what a user would.

The last argument is the server's address, and variables name the scenario and its credentials.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.bench import BROWSER, Bench

SAMPLES = {"string": "sample", "number": 2, "integer": 2, "boolean": True}


class Refused(Exception):
    pass


def play(bench, url, scenario, context):
    def mcp(*arguments, stdin=""):
        child = bench.start("mcp", "--login", "--json", *arguments, stdin=subprocess.PIPE)
        out, err = child.communicate(stdin)
        if child.returncode:
            raise Refused(err)
        return json.loads(out)

    mcp("add", "suite", url)
    if "client_secret" in context:
        client = ("--client-id", context["client_id"], "--client-secret-stdin")
        mcp("login", *client, stdin=context["client_secret"])
    elif scenario == "auth/basic-cimd":
        mcp("login", "--metadata-url", "https://conformance-test.local/client-metadata.json")
    else:
        mcp("refresh")

    calls = context.get("toolCalls") or [
        {"name": tool["name"], "arguments": samples(mcp("tools", "show", tool["name"]))}
        for tool in mcp("tools", "list")["tools"]
    ]
    for call in calls:
        answer = {"confirmed": True} if "2322" in scenario else {}
        arguments = ("--raw", json.dumps(call["arguments"]), "--answer", json.dumps(answer))
        mcp("run", call["name"], *arguments)
    if scenario == "http-standard-headers":
        mcp("resources", "read", mcp("resources", "list")["resources"][0]["uri"])
        mcp("prompts", "get", mcp("prompts", "list")["prompts"][0]["name"])


def samples(shown):
    flags = shown["tool"]["flags"]
    return {flag["property"]: SAMPLES.get(flag["type"], {}) for flag in flags if flag["required"]}


def main():
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        bench.env["BROWSER"] = BROWSER
        try:
            play(bench, sys.argv[-1], os.environ["MCP_CONFORMANCE_SCENARIO"], context)
        except Refused as refusal:
            sys.exit(str(refusal))
        finally:
            bench("stop")


if __name__ == "__main__":
    main()
