"""`kiteline mcp`, and the launchers that are the same command under another name."""

from kiteline.doors.cli.mcp.commands import recognise, tree
from kiteline.doors.cli.mcp.suggestions import server_names

__all__ = ["recognise", "server_names", "tree"]
