"""`config.toml`. It is read again whenever it changes, so an edit needs no restart."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from kiteline.kernel.errors import Code, KitelineError

SandboxKind = Literal["bubblewrap", "none"]
ProviderName = Literal["anthropic", "openai", "gemini", "deepseek", "moonshot"]
GrantKind = Literal["write", "edit", "bash", "fetch", "tools"]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
AbsolutePath = Annotated[str, Meta(pattern="^(/|~/|~$)")]


class AgentConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An agent of one's own, or changes to a preset."""

    command: Annotated[list[str], Meta(min_length=1)] | None = None
    mounts: list[AbsolutePath] = []
    env: dict[str, str] = {}
    provider: ProviderName | None = None
    model: str | None = None
    enforces: list[GrantKind] | None = None


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    default_agent: str | None = None
    sandbox: SandboxKind = "bubblewrap"
    private_view: Literal["overlay", "copy"] = "overlay"
    workspace_roots: list[AbsolutePath] = msgspec.field(default_factory=lambda: ["/"])
    mounts: list[AbsolutePath] = []
    max_parallel: Annotated[int, Meta(ge=1)] = 8
    interaction_timeout_seconds: Positive = 600
    idle_timeout_seconds: Positive = 600
    silence_timeout_seconds: Positive = 1800
    event_retention_days: Positive = 30
    agents: dict[str, AgentConfig] = {}


class ConfigFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._config = Config()
        self._source = b""

    def load(self) -> Config:
        """The settings as they are now. For whoever can be told of a mistake in them."""
        try:
            source = self.path.read_bytes() if self.path.exists() else b""
            if source != self._source:
                self._config = msgspec.convert(tomllib.loads(source.decode("utf-8-sig")), Config)
                self._source = source
        except (OSError, ValueError, msgspec.ValidationError) as error:
            raise KitelineError(
                Code.BAD_CONFIG, f"{self.path} cannot be used: {error}.", _remedy(error)
            ) from None
        return self._config

    def last_good(self) -> Config:
        """For work in progress, which a half-edited file must not stop."""
        try:
            return self.load()
        except KitelineError:
            return self._config


def _remedy(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "Save it as UTF-8."
    if "unknown field" in str(error):
        section = AgentConfig if "$.agents" in str(error) else Config
        return f"The settings there are: {', '.join(section.__struct_fields__)}."
    return "Write paths from / or ~/." if "regex" in str(error) else "Correct it and try again."
