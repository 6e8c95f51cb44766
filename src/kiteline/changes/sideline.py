"""Work on a second core. Threads would not do: a walk spends half its time holding the GIL."""

import os
import warnings
from collections.abc import Callable


class Sideline:
    """Runs a function in a fork. It should only look at files, and take no lock."""

    def __init__(self, work: Callable[[], bytes]) -> None:
        self._source, sink = os.pipe()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._pid = os.fork()
        if self._pid == 0:
            try:
                # It must not keep its parent's doorbell or locks alive.
                os.closerange(0, sink)
                os.closerange(sink + 1, os.sysconf("SC_OPEN_MAX"))
                with open(sink, "wb") as pipe:
                    pipe.write(work())
            finally:
                os._exit(0)
        os.close(sink)

    def result(self) -> bytes:
        """Cut short, or empty, if it failed."""
        with open(self._source, "rb") as pipe:
            data = pipe.read()
        os.waitpid(self._pid, 0)
        return data
