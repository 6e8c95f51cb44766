"""An ACP agent that answers at once. `stream COUNT RATE START` makes it send numbered fragments."""

import json
import os
import sys
import time

RESULTS = {
    "initialize": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}},
    "session/new": {"sessionId": os.urandom(8).hex()},
    "session/prompt": {"stopReason": "end_turn"},
}


def line(**members):
    return json.dumps({"jsonrpc": "2.0", **members}).encode() + b"\n"


def chunk(session, text):
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
    return line(method="session/update", params={"sessionId": session, "update": update})


def stream(session, count, rate, start):
    """Each fragment is a write of its own. A rate of 0 is as fast as it can."""
    template = chunk(session, "%d ")
    time.sleep(max(0, start - time.time()))
    for number in range(int(count)):
        if rate and (wait := start + number / rate - time.time()) > 0:
            time.sleep(wait)
        os.write(1, template % number)


for request in map(json.loads, sys.stdin):
    if request.get("method") == "session/prompt":
        session = request["params"]["sessionId"]
        text = "".join(block.get("text", "") for block in request["params"]["prompt"])
        if text.startswith("stream "):
            stream(session, *map(float, text.split()[1:]))
        else:
            os.write(1, chunk(session, text))
    if "id" in request and "method" in request:
        os.write(1, line(id=request["id"], result=RESULTS.get(request["method"], {})))
