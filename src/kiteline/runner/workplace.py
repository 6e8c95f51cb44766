"""A runner's agent, sandbox and guard, kept from one turn to the next."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path

from kiteline.changes.tracker import Tracker
from kiteline.runner import mail
from kiteline.runner.agent import Agent
from kiteline.sandbox import untrusted
from kiteline.sandbox.guard import Guard
from kiteline.sandbox.link import Channel
from kiteline.sandbox.running import Sandbox, Tie


class Workplace:
    def __init__(
        self, launch: mail.Launch, folder: Path, on_connection: Callable[[Channel], object]
    ) -> None:
        self.setup = launch.setup
        self.session_id = launch.resume
        self.agent: Agent | None = None
        plan = launch.setup.plan
        guarded = plan.isolated and not plan.read_only
        self.guard = Guard(plan.workspace, folder / mail.GUARD) if guarded else None
        self.folder = folder
        self.tracker = Tracker(plan.workspace, folder, plan.container)
        self.in_view = False
        self._pinned = os.open(
            "/", untrusted.PIN
        )  # Kept open, so that its number is not used again.
        self.tie = Tie(folder.name, launch.token, on_connection)

    async def prepare(self, *, in_view: bool) -> None:
        """A view lasts for one turn, and so does the sandbox that has it mounted."""
        if in_view or self.in_view:
            await self.close()
        self.in_view = in_view
        self.setup.plan.check_paths()

    def locate(self, path: str) -> Path:
        return (
            self.tracker.view.locate(path)
            if self.in_view
            else Path(self.setup.plan.workspace, path)
        )

    async def warm_agent(self) -> Agent | None:
        """The last turn's agent, if it can serve the next."""
        agent = self.agent
        if not (agent and agent.alive and agent.session_id):
            return None
        if not os.path.samestat(os.fstat(self._pinned), os.stat(self.setup.plan.workspace)):
            return None  # The sandbox still has the folder that used to be there.
        if (
            self.guard is not None
            and not self.in_view
            and await asyncio.to_thread(self.guard.is_stale)
        ):
            return None
        agent.sandbox.resume_leftovers()
        return agent

    async def new_agent(self) -> Agent:
        await self.close()
        os.close(self._pinned)
        self._pinned = os.open(self.setup.plan.workspace, untrusted.PIN)
        if self.in_view:
            mounts = [self.tracker.view.mount]
        else:
            mounts = await asyncio.to_thread(self.guard.arm) if self.guard else []
        self.agent = Agent(self.setup, Sandbox(self.setup.plan, mounts, self.folder, self.tie))
        return self.agent

    async def close(self) -> None:
        if self.agent:
            await self.agent.stop()
            self.agent = None
