"""What a preset is made of."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from kiteline.config import GrantKind, ProviderName
from kiteline.runner.mail import Dialect
from kiteline.sandbox import untrusted
from kiteline.sandbox.plan import GATEWAY, is_within

EVERY_GRANT: tuple[GrantKind, ...] = get_args(GrantKind)

# An MCP call includes the wait for its approval, and the hub has timeouts of its own for both.
MCP_PATIENCE = 86_400


def gateway_url(provider: ProviderName) -> str:
    """What an agent uses in place of the provider's base URL."""
    return f"{GATEWAY}/{provider}"


def toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


class Keyed(NamedTuple):
    """A model that is reached with a key, through the gateway."""

    provider: ProviderName
    upstream: str

    @property
    def url(self) -> str:
        return gateway_url(self.provider)


@dataclass(frozen=True)
class Wish:
    """What a recipe works from."""

    key: Keyed | None  # None if the agent is logged in,
    settings: str  # with these settings
    model: str | None
    workspace: str
    shell: Mapping[str, str]  # the caller's variables
    servers: list[str]  # the MCP servers that are granted

    def instructions(self, name: str) -> str:
        """For agents that drop a project's instructions along with its settings."""
        path = os.path.realpath(os.path.join(self.workspace, name))
        return (is_within(path, self.workspace) and untrusted.read_text(path)) or ""


@dataclass(frozen=True)
class Recipe:
    arguments: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    dialect: Dialect = field(default_factory=Dialect)


@dataclass(frozen=True)
class Login:
    """An agent's own login. Paths are in its home."""

    arguments: tuple[str, ...]
    credentials: str  # a pattern for the files
    shared: tuple[str, ...]  # that file, or folders that hold only those files and their locks
    hosts: tuple[str, ...]
    renewing_host: str | None = None  # if the agent takes no lock while it renews its token there
    settings: str | None = None  # a file that the login writes, and that the recipe needs
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Belongings:
    """Where in their home a user keeps what they have written for an agent."""

    instructions: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    moved_by: dict[str, str] = field(default_factory=dict)  # for a folder, the variable


@dataclass(frozen=True)
class Preset:
    package: str  # on npm, at the version that the recipe was made for
    executable: str
    providers: tuple[ProviderName, ...]
    recipe: Callable[[Wish], Recipe]
    belongings: Belongings
    login: Login | None = None
    node: tuple[int, ...] = (22,)
    enforces: tuple[GrantKind, ...] = EVERY_GRANT
    binary: str | None = None  # the real program, where only an install script would link it
