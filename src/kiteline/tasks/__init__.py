"""Conversations, turns, interactions and reports."""
