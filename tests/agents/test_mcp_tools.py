"""Real agents that have been granted an MCP server."""

from tests.agents.conftest import mainly_claude
from tests.support.mcp_server import tool
from tests.support.model import Say, mcp, run

SECRET = "sk-live-51d0c7a94be2"


@mainly_claude
def test_a_granted_server_is_offered_as_tools_and_each_call_is_asked_once(
    serve, kiteline, agent, model
):
    server = serve([tool("look_up", word={"type": "string"}), tool("erase")])
    server.required_headers = {"api_key": SECRET}
    if agent == "claude":  # Else it hides tools behind a search, which a scripted model cannot do.
        (kiteline.state / "config.toml").write_text(
            'agents.claude.env.ENABLE_TOOL_SEARCH = "false"'
        )
    kiteline.mcp("add", "books", server.url)
    kiteline.mcp("config", "set", "header", "api_key", "--value-stdin", stdin=SECRET)
    kiteline.mcp("refresh")

    as_tools = [mcp("books", "look_up", word="kite"), mcp("books", "erase")]
    if agent == "gemini":  # It takes no MCP server in a workspace whose settings it ignores.
        as_tools = []
    task = model.task(*as_tools, run("kiteline mcp run look-up --word line"), Say("Done."))
    report = kiteline.json("run", "--allow", "mcp__books__look-up,bash", task)

    look_up, erase = ("mcp__books__look_up", "allow"), ("mcp__books__erase", "deny")
    asked = [look_up, erase] * bool(as_tools) + [("bash", "allow"), look_up]
    assert [(a["toolName"], a["outcome"]) for a in report["approvals"]] == asked
    calls = [entry["name"] for entry in report["trajectory"] if entry["type"] == "tool_call"]
    assert calls == [name for name, _ in asked]
    words = ["kite"] * bool(as_tools) + ["line"]
    assert server.logic.calls == [("look_up", {"word": word}) for word in words]
    assert bool(model.heard("was not allowed")) is bool(as_tools)
    assert not model.heard(SECRET)
