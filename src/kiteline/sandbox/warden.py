"""`warden COMMAND...` runs a program, and ends all that it started when it goes.

It goes when its parent does, a second after SIGTERM, and at once on SIGALRM. Ending a process group
would not be enough: a browser that a server has detached would outlive that. Standard library only.
"""

import os
import resource
import signal
import sys

from kiteline.sandbox.processes import adopt_orphans, end_descendants, signal_when_orphaned

_GRACE = 1


def main() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (most, most))  # A parent's limit is its own.
    os.umask(0o022)
    adopt_orphans()
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(0))
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(_GRACE))
    signal_when_orphaned(signal.SIGTERM)
    try:
        restored = [signal.SIGPIPE, signal.SIGXFSZ]  # Python ignores these.
        program = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, setsigdef=restored)
    except OSError as error:
        sys.exit(f"Cannot run {sys.argv[1]}: {error.strerror}")
    os.closerange(0, 2)
    try:
        while (ended := os.wait())[0] != program:
            pass
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        end_descendants()
    code = os.waitstatus_to_exitcode(ended[1])
    sys.exit(code if code >= 0 else 128 - code)
