"""Operations, roles, events and JSON-RPC. Knows no feature."""
