"""What a module has printed: its newest output, in two files of bounded size."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from kiteline import home
from kiteline.kernel.redaction import Redactor

FILE_SIZE = 1 << 20


class Logbook:
    def __init__(self, module: str, redactor: Redactor) -> None:
        self._redactor = redactor
        self._newer = Path(home.LOGS, f"{module}.log")
        self._older = self._newer.with_suffix(".log.1")

    def write(self, data: bytes) -> None:
        with suppress(OSError):  # A full disk is no reason to stop a module.
            self._newer.parent.mkdir(exist_ok=True)
            with self._newer.open("ab") as file:
                file.write(self._redactor.blank_bytes(data))
                is_full = file.tell() >= FILE_SIZE
            if is_full:
                self._newer.replace(self._older)

    def remark(self, text: str) -> None:
        self.write(f"[kiteline {datetime.now(UTC):%Y-%m-%d %H:%M:%S}Z] {text}\n".encode())

    def tail(self, count: int) -> list[str]:
        files = (file for file in (self._older, self._newer) if file.exists())
        return b"".join(map(Path.read_bytes, files)).decode(errors="replace").splitlines()[-count:]
