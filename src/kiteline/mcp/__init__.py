"""Calling MCP servers: their settings, their catalogs, and the calls."""
