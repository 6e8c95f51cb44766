"""An agent on the official ACP SDK, which refuses any frame that does not fit the schema."""

import asyncio

import acp
from acp import schema

MODELS = schema.SessionConfigOptionSelect(
    id="brain",
    name="Model",
    type="select",
    category="model",
    current_value="small",
    options=[
        schema.SessionConfigSelectOption(value=name, name=name) for name in ("small", "large")
    ],
)


class Agent:
    def __init__(self):
        self.facts = []
        self.cancelled = asyncio.Event()

    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, client_capabilities, client_info, **_):
        assert client_capabilities.elicitation.form is not None
        self.facts.append(client_info.name)
        abilities = schema.AgentCapabilities(load_session=True)
        return acp.InitializeResponse(
            protocol_version=protocol_version, agent_capabilities=abilities
        )

    async def new_session(self, cwd, **_):
        return acp.NewSessionResponse(session_id="one", config_options=[MODELS])

    async def load_session(self, cwd, session_id, **_):
        self.facts.append(f"loaded {session_id}")
        return acp.LoadSessionResponse(config_options=[MODELS])

    async def set_config_option(self, config_id, session_id, value, **_):
        self.facts.append(f"{config_id}={value}")
        return acp.SetSessionConfigOptionResponse(config_options=[MODELS])

    async def cancel(self, session_id, **_):
        self.cancelled.set()

    async def prompt(self, session_id, prompt, **_):
        call = schema.ToolCallUpdate(
            tool_call_id="c", kind="execute", raw_input={"command": prompt[0].text}
        )
        options = [schema.PermissionOption(option_id="go", name="Go", kind="allow_once")]
        permission = await self.client.request_permission(
            session_id=session_id, tool_call=call, options=options
        )
        if permission.outcome.outcome == "cancelled":
            await self.cancelled.wait()
            return acp.PromptResponse(stop_reason="cancelled")
        form = schema.ElicitationSchema(
            properties={"sure": acp.ElicitationBooleanPropertySchema(type="boolean")}
        )
        mode = acp.ElicitationFormSessionMode(session_id=session_id, requested_schema=form)
        answer = await self.client.create_elicitation(message="Sure?", mode=mode)
        text = schema.TextContentBlock(
            type="text", text=", ".join([*self.facts, str(answer.content)])
        )
        chunk = schema.AgentMessageChunk(session_update="agent_message_chunk", content=text)
        await self.client.session_update(session_id=session_id, update=chunk)
        return acp.PromptResponse(stop_reason="end_turn")


asyncio.run(acp.run_agent(Agent()))
