"""The adapters of the built-in channels. Each runs in a module of its own."""
