"""JSON-RPC 2.0 on a WebSocket: at `/rpc` for clients, and at `/rpc/modules` for modules."""
