"""The hub's side of the `kiteline` command."""
