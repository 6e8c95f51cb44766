"""The MCP server, with the official client, and the ACP agent, with acpx and the official SDK."""

import asyncio
import json
import shlex
import subprocess

import acp
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.bench import KITELINE, TOOLS, eventually, fill, steps

WORK = steps(["shell", "echo hello > src/kite"])


@pytest.mark.parametrize("era", ["legacy", "auto"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_an_mcp_client_delegates_watches_responds_and_reads(kiteline, transport, era):
    fill(kiteline.workspace, {"src/kite": ""})
    token = kiteline.call("token.create", name="manager", role="operator")["token"]
    url = kiteline.json("status")["url"] + "/mcp"

    async def scenario(client):
        async def call(tool, **arguments):
            result = await client.call_tool(
                tool, arguments | ({"conversationKey": "k"} if tool != "respond" else {})
            )
            return result.content[0].text if result.is_error else json.loads(result.content[0].text)

        assert client.protocol_version == {"legacy": "2025-11-25", "auto": "2026-07-28"}[era]
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["delegate"].input_schema["properties"]["scope"]["type"] == "array"
        assert "no conversation" in await call("watch")
        assert "takes no sandbox" in await call("delegate", text="x", sandbox="none")

        await call(
            "delegate",
            text=WORK,
            cwd=str(kiteline.workspace),
            scope=["src"],
            checks=["grep hello src/kite"],
        )
        [asked] = (await call("watch"))["interactions"]
        await call("respond", interactionId=asked["id"], decision="allow")
        outcome = await call("watch")
        assert (outcome["ok"], outcome["files"]) == (True, ["M src/kite (+1 -0)"])
        assert (await call("report"))["checks"][0]["output"] == "hello"
        assert "+hello" in (await call("diff"))["patch"]

    async def main():
        async with httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {token}"}, trust_env=False
        ) as http:
            stdio = StdioServerParameters(
                command=KITELINE, args=["mcp", "serve"], env=kiteline.env, cwd=kiteline.workspace
            )
            server = (
                stdio if transport == "stdio" else streamable_http_client(url, http_client=http)
            )
            async with Client(server, mode=era) as client:
                await scenario(client)

    asyncio.run(main())


def test_mcp_over_http_takes_a_token_and_keeps_to_its_role(kiteline):
    url = kiteline.json("status")["url"] + "/mcp"
    viewer = {
        "Authorization": "Bearer " + kiteline.call("token.create", name="v", role="viewer")["token"]
    }

    def post(headers, method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return httpx2.post(url, headers=headers, json=body, trust_env=False)

    assert post({}, "tools/list").status_code == 401
    assert post(viewer | {"Origin": "https://example.com"}, "tools/list").status_code == 403
    assert [t["name"] for t in post(viewer, "tools/list").json()["result"]["tools"]] == [
        "watch",
        "report",
        "diff",
        "list",
        "agents",
    ]
    assert post(viewer, "tools/call", name="delegate").json()["result"]["isError"]
    modern = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}}
    assert post(viewer, "tools/list", **modern).json()["error"]["code"] == -32020


def test_a_stdio_session_outlives_the_hub(kiteline):
    kiteline("submit", steps(["wait_for", "never"]))
    server = kiteline.start("mcp", "serve", stdin=subprocess.PIPE)

    def send(request_id, method, **params):
        print(
            json.dumps({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}),
            file=server.stdin,
            flush=True,
        )

    def reply():
        return json.loads(server.stdout.readline())

    send("long", "tools/call", name="watch")
    print("rubbish", file=server.stdin, flush=True)
    assert reply()["error"]["code"] == -32700
    kiteline.hub().kill()
    failed = reply()
    assert (failed["id"], "restarted" in failed["error"]["message"]) == ("long", True)
    send(2, "ping")
    assert json.loads(kiteline.finish(server).stdout) == {"jsonrpc": "2.0", "id": 2, "result": {}}


def test_acpx_gets_an_agent_with_the_sandbox_and_the_record(kiteline):
    fill(kiteline.workspace, {"src/kite": "", "../diary": ""})
    program = TOOLS / "agents/acpx/node_modules/.bin/acpx"
    assert program.exists(), "acpx is not installed: run scripts/test"
    agent = shlex.join([KITELINE, "acp", "--agent", "shell", "--scope", "src"])

    def acpx(policy, command):
        line = [program, "--agent", agent, policy, "--format", "quiet", "exec", command]
        env = kiteline.env | {"PATH": f"{TOOLS}/node/bin:/usr/bin:/bin"}
        return subprocess.run(
            line, cwd=kiteline.workspace, env=env, capture_output=True, text=True, timeout=90
        ).stdout

    assert "No such file" in acpx("--approve-all", "ls ~/diary; echo hello > src/kite")
    assert "outside the scope: stray" in acpx("--approve-all", "touch stray")
    acpx("--deny-all", "rm src/kite")
    assert (kiteline.workspace / "src/kite").read_text() == "hello\n"
    assert not (kiteline.workspace / "stray").exists()
    assert len(kiteline.json("list", "--closed")["conversations"]) == 3


class Editor:
    def __init__(self):
        self.updates = []
        self.requests = []

    @property
    def said(self):
        return "".join(
            u.content.text for u in self.updates if u.session_update == "agent_message_chunk"
        )

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.requests.append(tool_call)
        [always] = [option for option in options if option.kind == "allow_always"]
        outcome = acp.schema.AllowedOutcome(outcome="selected", option_id=always.option_id)
        return acp.RequestPermissionResponse(outcome=outcome)

    async def create_elicitation(self, message, mode, **_):
        [choice] = mode.requested_schema.properties["kite"].one_of
        return acp.AcceptElicitationResponse(action="accept", content={"kite": choice.const})


def test_an_editor_on_the_official_sdk(kiteline):
    def saying(text):
        return [acp.schema.TextContentBlock(type="text", text=text)]

    async def scenario():
        editor, folder = Editor(), str(kiteline.workspace)
        async with acp.spawn_agent_process(
            editor, KITELINE, "acp", env=kiteline.env, cwd=folder, use_unstable_protocol=True
        ) as (agent, _):
            forms = acp.ElicitationCapabilities(form=acp.ElicitationFormCapabilities())
            await agent.initialize(
                protocol_version=1,
                client_capabilities=acp.schema.ClientCapabilities(elicitation=forms),
            )
            session = (await agent.new_session(cwd=folder, mcp_servers=[])).session_id
            form = {"properties": {"kite": {"type": "string", "enum": ["delta"]}}}
            script = steps(["write", "a", "1\n"], ["write", "b", "2\n"], ["elicit", "Which?", form])
            assert (
                await agent.prompt(session_id=session, prompt=saying(script))
            ).stop_reason == "end_turn"
            [request] = editor.requests
            assert "+1\n" in request.content[0].content.text
            assert '"kite": "delta"' in editor.said

            stalled = asyncio.create_task(
                agent.prompt(session_id=session, prompt=saying(steps(["wait_for", "never"])))
            )
            await asyncio.to_thread(eventually, lambda: len(kiteline.events("turn_start")) == 2)
            await agent.cancel(session_id=session)
            assert (await stalled).stop_reason == "cancelled"

            editor.updates.clear()
            await agent.load_session(cwd=folder, session_id=session, mcp_servers=[])
            assert editor.updates[0].content.text == script
            with pytest.raises(acp.RequestError, match="home folder"):
                await agent.new_session(cwd=str(kiteline.home), mcp_servers=[])

    asyncio.run(scenario())
