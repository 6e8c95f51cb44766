"""Agents in chats: routing, delivery, supervision and the agents' own tools."""
