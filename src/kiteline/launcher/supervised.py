"""One module's life: started, ready, watched, and started again until it is a crash loop."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from typing import Any, Literal

from kiteline.kernel import handshake
from kiteline.kernel.errors import KitelineError
from kiteline.kernel.feed import Feed
from kiteline.kernel.handshake import Startup
from kiteline.kernel.roles import Role
from kiteline.launcher.link import Link
from kiteline.launcher.logbook import Logbook
from kiteline.launcher.manifest import Manifest
from kiteline.launcher.process import Process
from kiteline.sandbox.running import describe_exit

log = logging.getLogger(__name__)

State = Literal["stopped", "waiting", "starting", "ready", "restarting", "failed", "offline"]

MAX_CRASHES = 5
HEALTHY_SECONDS = 60
_LAST_WORDS = 0.5


def back_off(crashes: int) -> float | None:
    """The seconds until the next start, after so many crashes in a row. None gives up."""
    return 0.25 * 2.0 ** (crashes - 1) if crashes < MAX_CRASHES else None


def new_key() -> str:
    return f"km_{secrets.token_hex(32)}"


class Supervised:
    def __init__(self, name: str, feed: Feed, logbook: Logbook) -> None:
        self.name = name
        self.logbook = logbook
        self.state: State = "stopped"
        self.detail: str | None = None
        self.manifest: Manifest | None = None  # as it was when the module was started
        self.key: str | None = None  # of this run, if it is run here
        self.process: Process | None = None
        self.restarts = 0
        self.methods: list[str] = []
        self.changed = asyncio.Event()
        self._feed = feed
        self._links: asyncio.Queue[Link] = asyncio.Queue()
        self._link: Link | None = None
        self._life: asyncio.Task[None] | None = None

    @property
    def is_active(self) -> bool:
        return self.state not in ("stopped", "failed")

    def start(
        self,
        manifest: Manifest,
        needs: list["Supervised"],
        spawn: Callable[[Startup], Process],
        url: str,
    ) -> None:
        self.manifest, self.restarts = manifest, 0
        self._become("offline" if manifest.remote else "waiting")
        life = (
            self._await_remote(manifest)
            if manifest.remote
            else self._run(manifest, needs, spawn, url)
        )
        self._life = asyncio.create_task(life)

    async def stop(self) -> None:
        if (life := self._life) and not life.done():
            if not life.cancelling():
                life.cancel()
            await asyncio.wait([life])
        if self.is_active:
            self._feed.announce("module.stopped", {"module": self.name}, Role.VIEWER)
        self._become("stopped")

    def fail(self, cause: str) -> None:
        self._become("failed", cause)

    def admit(self, link: Link) -> None:
        """A newer connection takes the place of one that may be half dead."""
        self._hang_up(handshake.REPLACED, "The module has connected again.")
        self._link = link
        if self.state == "ready" and self.manifest and self.manifest.remote:
            self._become("offline")

    def connect(self, link: Link, methods: list[str]) -> None:
        """It has registered, which it may do again as its methods change."""
        if self.state != "ready":
            self._links.put_nowait(link)
        self.methods = methods
        self._become("ready")
        self._feed.announce("module.ready", {"module": self.name, "methods": methods}, Role.VIEWER)

    async def reach(self, *states: State) -> None:
        while self.state not in states:
            await self.changed.wait()

    async def _run(
        self,
        manifest: Manifest,
        needs: list["Supervised"],
        spawn: Callable[[Startup], Process],
        url: str,
    ) -> None:
        crashes = 0
        while True:
            while late := next((need for need in needs if need.state != "ready"), None):
                self._become("waiting", f"It needs {late.name}, which is {late.state}.")
                await late.changed.wait()
            self.key, began = new_key(), time.monotonic()
            self._become("starting")
            cause = await self._run_once(manifest, spawn, Startup(self.name, url, self.key))
            was_healthy = time.monotonic() - began > HEALTHY_SECONDS + manifest.ready_seconds
            crashes = 1 if was_healthy else crashes + 1
            delay = back_off(crashes)
            self._report_crash(cause, will_restart=delay is not None)
            if delay is None:
                return self.fail(f"It {cause}, and has failed {crashes} times in a row.")
            self._become("restarting", f"It {cause}.")
            await asyncio.sleep(delay)
            self.restarts += 1

    async def _run_once(
        self, manifest: Manifest, spawn: Callable[[Startup], Process], startup: Startup
    ) -> str:
        """Returns how it ended."""
        try:
            process = self.process = spawn(startup)
        except (OSError, ValueError, KitelineError) as error:
            return f"could not be started: {str(error).rstrip('.')}"
        self.logbook.remark("Started.")
        watch = asyncio.create_task(self._watch(manifest))
        endings: list[asyncio.Future[Any]] = [watch, process.exit]
        try:
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            self.key = None
            self._become("starting")
            self._hang_up(handshake.GOING_AWAY, "The module is to be restarted.")
            await asyncio.wait([process.exit], timeout=_LAST_WORDS)
            hung = watch.done() and not process.exit.done()
            cause = watch.result() if hung else describe_exit(process.exit.result())
            await process.stop(gently=False)
            return cause
        finally:
            watch.cancel()
            self.key = None
            self._hang_up(handshake.GOING_AWAY, "The module was stopped.")
            await process.stop(gently=True)
            self.process = None

    async def _watch(self, manifest: Manifest) -> str:
        try:
            link = await asyncio.wait_for(self._links.get(), manifest.ready_seconds)
        except TimeoutError:
            return f"did not register within {manifest.ready_seconds:g} s"
        return await _until_silent(link, manifest.ping_seconds)

    async def _await_remote(self, manifest: Manifest) -> None:
        try:
            while True:
                link = await self._links.get()
                cause = await _until_silent(link, manifest.ping_seconds)
                if link is self._link:
                    self._hang_up(handshake.TOO_SLOW, "The module did not answer a ping.")
                    self._report_crash(cause, will_restart=False)
                    self._become("offline", f"It {cause}.")
        finally:
            self._hang_up(handshake.GOING_AWAY, "The module was stopped.")

    def _hang_up(self, code: int, reason: str) -> None:
        link, self._link = self._link, None
        while not self._links.empty():
            self._links.get_nowait()
        if link:
            link.close()
            link.wire.close(code, reason)

    def _report_crash(self, cause: str, *, will_restart: bool) -> None:
        facts = {"module": self.name, "cause": cause, "willRestart": will_restart}
        self.logbook.remark(f"It {cause}.")
        log.warning("A module crashed", extra={"facts": facts})
        self._feed.announce("module.crashed", facts, Role.VIEWER)

    def _become(self, state: State, detail: str | None = None) -> None:
        self.state, self.detail = state, detail
        self.changed.set()
        self.changed = asyncio.Event()


async def _until_silent(link: Link, seconds: float) -> str:
    while True:
        await asyncio.wait([link.lost], timeout=seconds)
        if link.lost.done():
            return "closed its connection"
        try:
            await asyncio.wait_for(link.ping(), seconds)
        except TimeoutError:
            return f"did not answer a ping within {seconds:g} s"
