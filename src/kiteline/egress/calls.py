"""A call to a model, read far enough to know the most that it can cost. No I/O."""

import re
from collections.abc import Collection
from typing import Any, Literal, NoReturn

import msgspec

from kiteline.config import ProviderName
from kiteline.kernel import jsonrpc
from kiteline.kernel.errors import Code, KitelineError

Api = Literal["messages", "chat/completions", "responses", "gemini"]

_PATH = re.compile(
    r"(?:v1\w*/)?(?:(messages|chat/completions|responses)|models/(.+):(?:streamG|g)enerateContent)"
)
_LIMITS: dict[Api, tuple[str, ...]] = {
    "messages": ("max_tokens",),
    "chat/completions": ("max_tokens", "max_completion_tokens"),
    "responses": ("max_output_tokens",),
    "gemini": ("maxOutputTokens", "max_output_tokens"),
}
_FRAMING, _TOOL_FRAMING = 32, 2000  # tokens that a provider puts around a prompt
_LEAST_OUTPUT = 16  # OpenAI's responses take no lower limit,
_LEAST_THINKING = 1024  # and Anthropic no lower budget.

# Providers keep adding fields that have prices of their own, so only these are taken.
_PLAIN_FIELDS = {
    *_LIMITS["chat/completions"],
    *("model", "messages", "input", "system", "instructions", "n", "max_output_tokens"),
    *("stream", "stream_options", "store", "metadata", "client_metadata", "user", "include"),
    *(
        "tools",
        "tool_choice",
        "parallel_tool_calls",
        "max_tool_calls",
        "functions",
        "function_call",
    ),
    *("temperature", "top_p", "top_k", "min_p", "seed", "stop", "stop_sequences", "logit_bias"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty", "logprobs", "top_logprobs"),
    *("thinking", "enable_thinking", "reasoning", "reasoning_effort", "verbosity", "truncation"),
    *("text", "response_format", "output_config", "output_format", "modalities", "diagnostics"),
    *("cache_control", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
    *("safety_identifier", "service_tier", "speed", "context_management"),
    *("previous_response_id", "conversation", "cachedContent"),
    *("contents", "systemInstruction", "generationConfig", "toolConfig", "safetySettings"),
}
_USUAL_TIERS = (None, "auto", "default", "flex", "standard", "standard_only")
_CLIENTS_TOOL = re.compile(
    r"function|custom|namespace|local_shell|apply_patch|tool_search|(bash|text_editor|computer|memory)_\d+"
)
# These stand for more tokens than they have bytes.
_REFERENCES = ("previous_response_id", "conversation", "cachedContent")
_MEDIA = re.compile(
    rb'"(?:type":"(?:(?:input_)?(?:image|file)|(?:image|video)_url|document|item_reference)"'
    rb'|(?:fileData|inlineData|file_data|inline_data)":\{'
    rb'|(?:file_id|file_url|image_url)":")'
)
_BASE64 = re.compile(rb'(?:base64,|"data":")[\w+/=-]*')


def is_free(method: str, path: str) -> bool:
    return method == "GET" or path.endswith(("/count_tokens", ":countTokens"))


class ModelCall:
    def __init__(self, path: str, body: bytes) -> None:
        found = _PATH.fullmatch(path.removesuffix("/count_tokens"))
        if found is None:
            _refuse(f"The cost of {path} cannot be known beforehand.", "Use another call.")
        try:
            fields = jsonrpc.decode_value(body)
        except (ValueError, RecursionError, msgspec.DecodeError):
            fields = None
        if not isinstance(fields, dict):
            _refuse("The request is not a JSON object.", "Send one, uncompressed, in UTF-8.")
        self.api: Api = found[1] or "gemini"  # type: ignore[assignment]
        if not isinstance(model := found[2] or fields.get("model"), str):
            _refuse("The request names no model.", "Give `model`.")
        self.model = model
        self.size = len(body)
        self._fields = fields
        self._settings = _object(fields, "generationConfig") if self.api == "gemini" else fields

    @property
    def choices(self) -> int:
        return max(
            _count(self._settings, n) or 1 for n in ("n", "candidateCount", "candidate_count")
        )

    @property
    def wanted_output(self) -> int | None:
        limits = (_count(self._settings, name) for name in _LIMITS[self.api])
        return min((limit for limit in limits if limit is not None), default=None)

    @property
    def least_output(self) -> int:
        return _LEAST_THINKING + 1 if self._thinking_budget else _LEAST_OUTPUT

    @property
    def lacks_usage(self) -> bool:
        """Such a stream has no counts unless they are asked for."""
        is_stream = self.api == "chat/completions" and bool(self._fields.get("stream"))
        return (
            is_stream and _object(self._fields, "stream_options").get("include_usage") is not True
        )

    def most_input(self, context: int) -> int:
        """No token is shorter than a byte."""
        fields = self._fields
        encoded = msgspec.json.encode(fields)
        if b'"type":"input_audio"' in encoded:
            _refuse("Audio has no price here.", "Leave it out.")
        most = len(encoded) + (_TOOL_FRAMING if fields.get("tools") else _FRAMING)
        names_an_item = any(not (i.get("type") or i.get("role")) for i in _objects(fields, "input"))
        if names_an_item or any(map(fields.get, _REFERENCES)) or _MEDIA.search(encoded):
            return max(context, most - sum(map(len, _BASE64.findall(encoded))))
        return most

    def limited_to(self, output: int, provider: ProviderName) -> bytes:
        """Written anew, so that the provider cannot read it otherwise than we did."""
        known = _LIMITS[self.api]
        settings = {name: value for name, value in self._settings.items() if name not in known}
        # OpenAI's newer models refuse the old name, and other providers may not know the new.
        is_new = provider == "openai" and self._settings.get("max_tokens") is None
        settings[known[-1 if is_new else 0]] = output
        if self._thinking_budget and self._thinking_budget >= output > 0:
            settings["thinking"] = settings["thinking"] | {"budget_tokens": output - 1}
        if self.lacks_usage:
            options = _object(settings, "stream_options")
            settings["stream_options"] = options | {"include_usage": True}
        is_nested = self.api == "gemini"
        return msgspec.json.encode(
            self._fields | {"generationConfig": settings} if is_nested else settings
        )

    @property
    def _thinking_budget(self) -> int | None:
        return _count(_object(self._fields, "thinking"), "budget_tokens")

    def refuse_extras(self, also_plain: Collection[str]) -> None:
        """Whatever a provider may charge for beside this model's tokens."""
        fields = self._fields
        given = {name for name, value in fields.items() if value not in (None, False, [])}
        extras = sorted(given.difference(_PLAIN_FIELDS, also_plain))
        extras += [
            name for name in ("service_tier", "speed") if fields.get(name) not in _USUAL_TIERS
        ]
        if b"compact" in msgspec.json.encode(fields.get("context_management")):
            extras.append("compaction")
        items = _objects(fields, "input")
        extras += [item["type"] for item in items if item.get("type") == "compaction_trigger"]
        for tool in (tool for holder in (fields, *items) for tool in _objects(holder, "tools")):
            if self.api == "gemini":
                extras += tool.keys() - {"functionDeclarations", "function_declarations"}
            elif not _CLIENTS_TOOL.fullmatch(kind := str(tool.get("type") or "custom")):
                extras.append(kind)
        if extras:
            _refuse(f"`{extras[0][:60]}` has no price here.", "Leave it out.")


def _objects(fields: dict[str, Any], name: str) -> list[dict[str, Any]]:
    listed = fields.get(name)
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []


def _object(fields: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(value := fields.get(name) or {}, dict):
        _refuse(f"`{name}` is not an object.", "Correct it.")
    return value


def _count(fields: dict[str, Any], name: str) -> int | None:
    value = fields.get(name)
    if value is not None and not (type(value) is int and 0 <= value < 1 << 31):
        _refuse(f"`{name}` is not a count.", "Correct it.")
    return value


def _refuse(message: str, remedy: str) -> NoReturn:
    raise KitelineError(Code.BAD_PARAMS, message, remedy)
