"""Frames between the command and the hub: a kind, a size, then fields that each have a size.

The command imports this, so this imports nothing.
"""

# From the command.
HELLO = 1  # build, token, invocation id, bookmark, folder, flags, columns, arguments, variables
REPLY = 2  # "" or why the request failed, then the data
INTERRUPT = 3
INPUT = 4  # whole lines of standard input; nothing, at its end

# From the hub.
SHOW = 11  # stdout, stderr, bookmark: one frame, so that output and its bookmark cannot part
EXIT = 12  # status
READ_FILE = 13  # path, or - for standard input
WRITE_FILE = 14  # path, data, "x" for a program; with only a path, the file is removed
READ_KEY = 15
READ_LINE = 16  # with any field, what is typed is not shown
STOP_READING = 17
RECONNECT = 18  # nothing was done: the hub is restarting as the command's newer build
STREAM_STDIN = 19
BROWSE = 20  # a URL, for the browser if there is one
RUN = 21  # folder, arguments, variables: a program, in the terminal; the reply is its status

HEADER_SIZE = 5
MAX_FILE = 8 << 20
SENT_AFAR = ("TERM", "NO_COLOR", "KITELINE_MCP_")  # All that a remote hub gets of the variables.


def frame(kind: int, *fields: bytes) -> bytes:
    parts = [part for field in fields for part in (len(field).to_bytes(4), field)]
    return b"".join([bytes([kind]), sum(map(len, parts)).to_bytes(4), *parts])


def parse_header(header: bytes) -> tuple[int, int]:
    """The kind of the frame, and the size of its body."""
    return header[0], int.from_bytes(header[1:])


def parse_fields(body: bytes) -> list[bytes]:
    fields = []
    end = 0
    while end < len(body):
        start = end + 4
        end = start + int.from_bytes(body[end:start])
        fields.append(body[start:end])
    return fields
