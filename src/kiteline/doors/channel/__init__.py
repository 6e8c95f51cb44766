"""The manager channel, version 1: the protocol of dsh-kimi-channel, over a WebSocket at `/`."""
