"""What a caller wishes of a turn's sandbox."""

from collections.abc import Mapping
from dataclasses import dataclass

from kiteline.agents.catalog import Entry
from kiteline.config import SandboxKind
from kiteline.kernel.hosts import Rule


@dataclass(frozen=True)
class Request:
    entry: Entry
    model: str | None
    workspace: str
    sandbox: SandboxKind
    read_only: bool
    shell: Mapping[str, str]
    servers: list[str]
    hosts: list[Rule]
    mounts: list[str]
    for_owner: bool  # It may have the owner's secrets, login, instructions and name.
    inbox: str | None = None  # the folder of the files that people have sent it
    is_metered: bool = False  # Its calls have to pass the gateway, which a login's do not.

    @property
    def isolated(self) -> bool:
        return self.sandbox != "none"
