"""`python -m kiteline.mcp.connector DESCRIPTOR`, where that is a socket to the hub."""

import gc
import logging
import os
import resource
import sys

_MAX_MEMORY = 2 << 30  # A server that never ends its message must not take the machine with it.


def main() -> None:
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)
    logging.disable()  # The SDK logs the messages that it cannot read, and nothing may be stored.
    _, most = resource.getrlimit(resource.RLIMIT_DATA)
    if most == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY, most))

    gc.disable()  # What the imports make lives for ever, and a first call is waiting for them.
    import uvloop

    from kiteline.mcp.connector.service import Service

    gc.freeze()
    gc.set_threshold(50_000)  # Else a long list of tools is walked again and again as it is read.
    gc.enable()
    uvloop.run(Service().serve(descriptor))
    os._exit(0)


main()
