"""Reading token counts out of a model's response as it streams by. No I/O."""

from contextlib import suppress
from typing import Any, Literal, NamedTuple

import msgspec

from kiteline.kernel import jsonrpc

_MAX_DOCUMENT = 16 << 20
_BYTES_A_TOKEN = 4  # for an estimate
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed")
_OUTPUTS = ("choices", "delta", "content", "output", "candidates")
_TEXTS = {"content", "text", "delta", "arguments", "partial_json", "thinking", "reasoning_content"}

Basis = Literal["reported", "estimated", "failed"]


class Tokens(NamedTuple):
    input: int = 0
    output: int = 0
    cached_read: int = 0
    cached_write: int = 0


class Meter:
    """Every provider reports running totals, so each reading yields only what is new in it."""

    def __init__(self, *, streamed: bool) -> None:
        self.is_over = False
        self.has_failed = False
        self._streamed = streamed
        self._pending = bytearray()
        self._total = Tokens()
        self._is_reported = False
        self._produced = 0  # bytes

    def feed(self, data: bytes) -> Tokens | None:
        """Empty data ends the response."""
        self.is_over |= not data
        if len(self._pending) < _MAX_DOCUMENT:
            self._pending += data
        if data and not (self._streamed and b"\n" in data):
            return None
        if not self._streamed:
            return self._read([bytes(self._pending)])
        *lines, rest = bytes(self._pending if data else self._pending + b"\n").split(b"\n")
        self._pending[:] = rest
        return self._read([line[5:].strip() for line in lines if line.startswith(b"data:")])

    def reading(self, request_bytes: int) -> tuple[Tokens, Basis]:
        """What the call is to be charged for. A count of zero is a count."""
        if self.has_failed and not self._produced:
            return Tokens(), "failed"
        known = self._total._replace(input=max(0, _uncached(self._total)))
        if self._is_reported and self.is_over and not self.has_failed:
            return known, "reported"
        if not self._total.input:
            known = known._replace(input=-(-request_bytes // _BYTES_A_TOKEN))
        output = max(known.output, -(-self._produced // _BYTES_A_TOKEN))
        return known._replace(output=output), "estimated"

    def _read(self, documents: list[bytes]) -> Tokens | None:
        before = self._total
        for document in documents:
            self.is_over |= document == b"[DONE]"
            with suppress(msgspec.DecodeError, RecursionError):
                events = jsonrpc.decode_value(document)
                for event in events if isinstance(events, list) else [events]:
                    if isinstance(event, dict):
                        self._note(event)
        if self._total == before:
            return None
        more = Tokens(*(new - old for new, old in zip(self._total, before, strict=True)))
        return more._replace(input=_uncached(more))

    def _note(self, event: dict[str, Any]) -> None:
        kind = event.get("type")
        match event:
            case {"error": dict() | str()} | {"type": "error" | "response.failed"}:
                self.has_failed = True
            case {"candidates": [{"finishReason": str()}]}:
                self.is_over = True
        self.is_over |= kind in _LAST_EVENTS
        if tokens := _tokens_in(event):
            self._total = Tokens(*map(max, self._total, tokens))
            self._is_reported |= kind != "message_start"
        self._produced += sum(
            _size_of_text(name, event[name]) for name in _OUTPUTS if name in event
        )


def _uncached(tokens: Tokens) -> int:
    return tokens.input - tokens.cached_read - tokens.cached_write


def _tokens_in(event: Any) -> Tokens | None:
    """Here input includes what was cached, so that every count only ever rises."""
    match event:
        case {"usageMetadata": dict(usage)} if "promptTokenCount" in usage:  # Gemini
            cached = _count(usage, "cachedContentTokenCount")
            output = _count(usage, "candidatesTokenCount") + _count(usage, "thoughtsTokenCount")
            return Tokens(_count(usage, "promptTokenCount"), output, cached)
        case (
            {"usage": dict(usage)}
            | {"message": {"usage": dict(usage)}}  # Anthropic's first event
            | {"response": {"usage": dict(usage)}}  # OpenAI's responses
            | {"choices": [{"usage": dict(usage)}, *_]}  # Moonshot
        ) if any(name.endswith("_tokens") and count is not None for name, count in usage.items()):
            # OpenAI's input includes what was cached, and Anthropic's does not.
            details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
            read = (
                _count(details, "cached_tokens")
                or _count(usage, "prompt_cache_hit_tokens")
                or _count(usage, "cached_tokens")
            )
            written = _count(details, "cache_write_tokens")
            read_apart = 0 if read else _count(usage, "cache_read_input_tokens")
            written_apart = 0 if written else _count(usage, "cache_creation_input_tokens")
            prompt = _count(usage, "prompt_tokens")
            # Some leave thinking out of the completion, and count it only in the total.
            rest = prompt and _count(usage, "total_tokens") - prompt
            return Tokens(
                (_count(usage, "input_tokens") or prompt) + read_apart + written_apart,
                _count(usage, "output_tokens") or max(_count(usage, "completion_tokens"), rest),
                read + read_apart,
                written + written_apart,
            )
    return None


def _count(counts: Any, name: str) -> int:
    count = counts.get(name) if isinstance(counts, dict) else None
    return count if isinstance(count, int) else 0


def _size_of_text(name: str, value: Any) -> int:
    if isinstance(value, str):
        return len(value.encode()) if name in _TEXTS else 0
    if isinstance(value, dict):
        return sum(map(_size_of_text, value, value.values()))
    return sum(_size_of_text(name, item) for item in value) if isinstance(value, list) else 0
