"""Reading token counts out of a model's response as it streams by. No I/O."""

from typing import Any, NamedTuple

import msgspec

_MAX_DOCUMENT = 16 << 20


class Tokens(NamedTuple):
    input: int = 0
    output: int = 0
    cached_read: int = 0
    cached_write: int = 0


class Meter:
    """Every provider reports running totals, so each reading yields only what is new in it."""

    def __init__(self, *, streamed: bool) -> None:
        self._streamed = streamed
        self._pending = bytearray()
        self._total = Tokens()

    def feed(self, data: bytes) -> Tokens | None:
        """Empty data ends the response."""
        if len(self._pending) < _MAX_DOCUMENT:
            self._pending += data
        if data and not (self._streamed and b"\n" in data):
            return None
        if not self._streamed:
            return self._read([bytes(self._pending)])
        *lines, rest = bytes(self._pending if data else self._pending + b"\n").split(b"\n")
        self._pending[:] = rest
        return self._read([line[5:] for line in lines if line.startswith(b"data:")])

    def _read(self, documents: list[bytes]) -> Tokens | None:
        before = self._total
        for document in documents:
            if b'"usage' in document:
                try:
                    reading = _tokens_in(msgspec.json.decode(document))
                except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    continue
                self._total = Tokens(*map(max, self._total, reading))
        if self._total == before:
            return None
        more = Tokens(*(new - old for new, old in zip(self._total, before, strict=True)))
        return more._replace(input=more.input - more.cached_read)


def _tokens_in(document: Any) -> Tokens:
    """Here input includes what was read from a cache, so that every count only ever rises."""
    match document:
        case {"usageMetadata": dict(usage)}:  # Gemini
            cached = _count(usage, "cachedContentTokenCount")
            output = _count(usage, "candidatesTokenCount") + _count(usage, "thoughtsTokenCount")
            return Tokens(_count(usage, "promptTokenCount"), output, cached)
        case (
            {"usage": dict(usage)}
            | {"message": {"usage": dict(usage)}}  # Anthropic's first event
            | {"response": {"usage": dict(usage)}}  # OpenAI's responses
            | {"choices": [{"usage": dict(usage)}, *_]}  # Moonshot
        ):
            # OpenAI's input includes what was cached, and Anthropic's does not.
            included = (
                _count(usage.get("prompt_tokens_details"), "cached_tokens")
                or _count(usage.get("input_tokens_details"), "cached_tokens")
                or _count(usage, "prompt_cache_hit_tokens")
                or _count(usage, "cached_tokens")
            )
            apart = 0 if included else _count(usage, "cache_read_input_tokens")
            return Tokens(
                (_count(usage, "input_tokens") or _count(usage, "prompt_tokens")) + apart,
                _count(usage, "output_tokens") or _count(usage, "completion_tokens"),
                included + apart,
                _count(usage, "cache_creation_input_tokens"),
            )
    return Tokens()


def _count(counts: Any, name: str) -> int:
    count = counts.get(name) if isinstance(counts, dict) else None
    return count if isinstance(count, int) else 0
