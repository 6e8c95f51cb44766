"""The connector: the hub's child process that holds the connections to MCP servers.

The official SDK takes most of a second to import, and as much memory as the whole hub. Here it
stalls nothing, loads on another core while the hub starts, and is given back when nothing is
connected. It keeps no state of its own, and when the hub goes it closes everything and follows.
"""
