"""Keeping a result as the bytes that the server wrote.

All three of the SDK's transports read messages with one shared parser, and offer no way past it.
It rounds decimals, refuses half of a surrogate pair, and takes most of the time of a large result.
So that parser is wrapped here, in this process alone.
"""

from contextlib import suppress
from typing import Any

import msgspec
from mcp_types import JSONRPCResponse, jsonrpc_message_adapter
from msgspec import Raw

from kiteline.kernel import jsonrpc

KEY = "kiteline/verbatim"


class _Response(msgspec.Struct):
    id: int | str
    result: Raw


class _Outline(msgspec.Struct, rename="camel"):
    result_type: Any = None
    content: Raw = Raw()
    contents: Raw = Raw()
    messages: Raw = Raw()
    structured_content: Raw = Raw()

    @property
    def is_final(self) -> bool:
        """Whether it is a tool's, a resource's or a prompt's, which the SDK need not read."""
        parts = (self.content, self.contents, self.messages, self.structured_content)
        return any(parts) and self.result_type != "input_required"


def install() -> None:
    parse = jsonrpc_message_adapter.validate_json

    def parse_or_keep(data: str | bytes, **options: Any) -> Any:
        text = data if isinstance(data, bytes) else data.encode(errors="replace")
        if kept := _kept(text):
            return kept
        mended = jsonrpc.mend(text)
        return (mended is not text and _kept(mended)) or parse(mended, **options)

    vars(jsonrpc_message_adapter)["validate_json"] = parse_or_keep


def _kept(text: bytes) -> JSONRPCResponse | None:
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        response = msgspec.json.decode(text, type=_Response)
        if msgspec.json.decode(response.result, type=_Outline).is_final:
            # A line break in JSON is only ever between values, and the hub reads by lines.
            kept = {KEY: Raw(bytes(response.result).replace(b"\n", b" "))}
            return JSONRPCResponse.model_construct(jsonrpc="2.0", id=response.id, result=kept)
    return None
