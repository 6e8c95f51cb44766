"""Trying, for real, what a task depends on."""

import os
import shutil
from collections.abc import Mapping
from functools import partial

from kiteline.agents import catalog
from kiteline.agents.catalog import Entry, Environment
from kiteline.agents.planning import Planner
from kiteline.config import ConfigFile
from kiteline.egress.secrets import Secrets
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.findings import Diagnosis, Grade, examine
from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.system.lifecycle import Lifecycle

_LOW_DISK = 200 << 20


class Doctor:
    def __init__(
        self, config: ConfigFile, planner: Planner, secrets: Secrets, lifecycle: Lifecycle
    ) -> None:
        self._lifecycle = lifecycle
        self._config = config
        self._planner = planner
        self._secrets = secrets

    @operation("hub.doctor", Role.ADMIN)
    async def doctor(self, caller: Caller, *, env: Environment | None = None) -> Diagnosis:
        """Check the settings, the sandbox and the installed agents, and name each fix."""
        shell, config = catalog.shell_of(caller, env), self._config.last_good()
        sandbox_matters: Grade = "warning" if config.sandbox == "none" else "failed"
        checks = [
            await examine("state", self._check_state),
            await examine("config", self._check_config),
            await examine("sandbox", self._check_sandbox, sandbox_matters),
        ]
        if checks[1].status == "ok":
            checks += [
                await examine(name, partial(self._check_agent, entry, shell), "warning")
                for name, entry in catalog.entries(config).items()
                if name in config.agents or entry.program(shell)
            ]
        if config.remote:
            checks.append(await examine("remote", self._check_remote))
        return Diagnosis.of(checks)

    async def _check_state(self) -> str:
        free = shutil.disk_usage(".").free
        if free < _LOW_DISK:
            message = f"{os.getcwd()} has only {free >> 20} MiB free."
            raise KitelineError(Code.UNAVAILABLE, message, "Make room.")
        return f"{os.getcwd()}, {free >> 30} GiB free"

    async def _check_config(self) -> str:
        config = self._config.load()
        for entry in catalog.entries(config).values():
            for path in (*config.mounts, *entry.config.mounts):
                if not os.path.exists(os.path.expanduser(path)):
                    message = f"The mount {path} does not exist."
                    raise KitelineError(Code.BAD_CONFIG, message, "Correct it in config.toml.")
        if config.default_agent:
            catalog.choose(config, config.default_agent, {})
        return str(self._config.path) if self._config.path.exists() else "the defaults"

    async def _check_sandbox(self) -> str:
        await self._planner.try_sandbox()
        return "bubblewrap makes one"

    async def _check_remote(self) -> str:
        if url := self._lifecycle.remote_url:
            return url
        message = "The hub was started without its remote listener."
        raise self._lifecycle.remote_failure or KitelineError(
            Code.BAD_CONFIG, message, "Run `kiteline restart`."
        )

    async def _check_agent(self, entry: Entry, shell: Mapping[str, str]) -> str:
        program = entry.require_program(shell)
        if entry.preset is None:
            return program
        await catalog.check_node(entry, shell)
        providers = (entry.config.provider,) if entry.config.provider else entry.preset.providers
        routes = await self._secrets.credentials(providers, shell)
        if not routes:
            raise entry.missing_key(providers)
        return f"{program}, with its model at {next(iter(routes.values())).origin}"
