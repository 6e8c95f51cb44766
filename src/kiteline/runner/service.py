"""The runner's main loop: obeys the hub's orders, one turn at a time."""

import asyncio
import os
import signal
import socket
from pathlib import Path

import msgspec

from kiteline.kernel.background import Background
from kiteline.runner import mail
from kiteline.runner.turn import Turn
from kiteline.runner.uplink import Uplink
from kiteline.runner.vocabulary import Reason, Steered
from kiteline.runner.workplace import Workplace


class Runner:
    def __init__(self, folder: Path, listener: socket.socket) -> None:
        launch = msgspec.json.decode((folder / mail.LAUNCH).read_bytes(), type=mail.Launch)
        self._heartbeat = folder / mail.HEARTBEAT
        self._heartbeat.write_text(str(os.getpid()))
        self._uplink = Uplink(launch, folder, listener, self._obey)
        self._workplace = Workplace(launch, folder, self._uplink.connect_to_hub)
        self._turn: Turn | None = None
        self._work = Background()
        self._stopping = asyncio.Event()

    async def serve(self) -> None:
        terminated = mail.Stop("The runner was terminated.")
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._obey, terminated)
        await self._stopping.wait()
        await self._work.wait()
        await self._workplace.close()
        self._uplink.flush()

    def _obey(self, order: mail.AnyOrder) -> None:
        turn = self._turn
        match order:
            case mail.Prompt():
                self._turn = Turn(order, self._workplace, self._uplink.post)
                self._work.start(self._run(self._turn))
            case mail.Steer() if turn and turn.prompt.turn == order.turn:
                turn.steer(order)
            case mail.Steer():
                self._uplink.post(Steered(order.turn, order.id, order.text, "too_late"))
            case mail.Abort() if turn and turn.prompt.turn == order.turn:
                turn.abort(order.reason)
            case mail.Answer() if turn:
                turn.asking.answer(order)
            case mail.Stop():
                self._stopping.set()
                if turn:
                    turn.abort(Reason("interrupted", order.cause))

    async def _run(self, turn: Turn) -> None:
        beating = asyncio.create_task(self._beat(turn))
        try:
            await turn.run()
        finally:
            beating.cancel()
            self._turn = None

    async def _beat(self, turn: Turn) -> None:
        """Only during a turn, so that an idle runner never wakes."""
        while True:
            os.utime(self._heartbeat)
            turn.check_silence()
            await asyncio.sleep(min(5, turn.prompt.silence_limit / 5))
