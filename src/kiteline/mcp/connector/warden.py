"""`warden COMMAND...` runs a stdio server, and ends all that it started when it goes.

The SDK ends only a process group, and only if its leader lingers. A browser that a server has
detached would outlive that. Standard library only.
"""

import os
import resource
import signal
import sys

from kiteline.sandbox.processes import adopt_orphans, end_descendants, signal_when_orphaned

_GRACE = 1


def main() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (most, most))  # The connector's limit is its own.
    os.umask(0o022)
    adopt_orphans()
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(0))
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(_GRACE))
    signal_when_orphaned(signal.SIGTERM)
    try:
        restored = [signal.SIGPIPE, signal.SIGXFSZ]  # Python ignores these.
        server = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, setsigdef=restored)
    except OSError as error:
        sys.exit(f"Cannot run {sys.argv[1]}: {error.strerror}")
    os.closerange(0, 2)
    try:
        while os.wait()[0] != server:
            pass
    finally:
        end_descendants()
