"""Accounts, teams and credits: who signs in by phone, and who pays for a model's work."""
