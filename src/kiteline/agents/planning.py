"""From a caller's wishes to the setup of a turn. What would keep it from running is said here."""

import dataclasses
import os
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from kiteline import home
from kiteline.agents import catalog
from kiteline.agents.catalog import Entry
from kiteline.agents.presets import Recipe, Wish, gateway_url
from kiteline.config import Config, ProviderName
from kiteline.egress.providers import PROVIDERS, Routes
from kiteline.egress.secrets import Secrets
from kiteline.kernel import subprocesses
from kiteline.runner.mail import Dialect, Setup
from kiteline.sandbox import bubblewrap, visibility
from kiteline.sandbox.plan import (
    COMMAND,
    PYTHON,
    TOKEN,
    WAY_OUT,
    Mount,
    Plan,
    inner_command,
    is_within,
)

# The caller's variables that an agent gets. They locate toolchains, and none is a secret.
_PASSED_ON = (
    *("USER", "LOGNAME", "TZ", "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION"),
    *("NVM_DIR", "JAVA_HOME", "GOROOT", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"),
)
_INNER_AGENT = "/run/kiteline/agent"


@dataclass(frozen=True)
class Request:
    entry: Entry
    model: str | None
    workspace: str
    isolated: bool
    read_only: bool
    shell: Mapping[str, str]
    servers: list[str]


@dataclass(frozen=True)
class Blueprint:
    """A setup, but for the session that it will belong to."""

    agent: str
    plan: Plan
    dialect: Dialect
    sealed_routes: str | None
    servers: list[str]

    def for_session(self, session: str) -> Setup:
        folder = os.path.abspath(os.path.join(home.AGENT_HOMES, session))
        env = self.plan.env if self.plan.isolated else self.plan.env | {"HOME": folder}
        plan = replace(self.plan, home=folder, env=env)
        plan = _with_command(plan) if self.servers else plan
        return Setup(session, self.agent, plan, self.dialect, self.servers)


class Planner:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._state = os.getcwd()
        user_home = os.path.realpath(os.path.expanduser("~"))
        self._user_home = "/home/agent" if user_home == "/" else user_home
        self._sandbox_works = False

    def workspace(self, config: Config, folder: str) -> str:
        return visibility.check_workspace(
            folder, roots=config.workspace_roots, home=self._user_home, state=self._state
        )

    async def try_sandbox(self) -> None:
        trial = await subprocesses.run(bubblewrap.trial(), env={})
        self._sandbox_works = trial.status == 0
        if not self._sandbox_works:
            raise bubblewrap.explain(trial.output)

    async def plan(self, config: Config, request: Request) -> Blueprint:
        entry, shell = request.entry, request.shell
        program = entry.require_program(shell)
        if request.isolated and not self._sandbox_works:
            await self.try_sandbox()
        recipe, routes = await self._recipe(request)
        # By their real paths, as the links on the way to them are not in the sandbox.
        folders = {
            f: visibility.resolve_folder(f, request.workspace) for f in catalog.search_path(shell)
        }
        visible = [*config.mounts, *entry.config.mounts]
        mounts: tuple[Mount, ...] = ()
        if request.isolated and is_within(program, str(entry.folder)):
            mounts = (Mount(str(entry.folder), _INNER_AGENT),)  # The hub's state is absent.
            program = _INNER_AGENT + program.removeprefix(str(entry.folder))
        elif folder := visibility.resolve_folder(os.path.dirname(program), request.workspace):
            program = os.path.join(folder, os.path.basename(program))
            visible += [program, visibility.installation_of(program)]
        if entry.config.command:
            command = [program, *entry.config.command[1:]]
        elif entry.preset:
            command = [program, *recipe.arguments]
        else:
            command = inner_command("kiteline.sandbox.shell_worker", isolated=request.isolated)
        if request.isolated:
            visible += visibility.toolchains(self._user_home, filter(None, folders.values()))
            mounts += self._mounts(request.workspace, visible)
        env = {
            **{name: shell[name] for name in _PASSED_ON if name in shell},
            "PATH": os.pathsep.join(dict.fromkeys(real or f for f, real in folders.items())),
            "HOME": self._user_home,
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            "SHELL": "/bin/bash",
            **recipe.env,
            **entry.config.env,
        }
        plan = Plan(
            command=command,
            env=env,
            workspace=request.workspace,
            home="",
            isolated=request.isolated,
            read_only=request.read_only and request.isolated,
            overlays=config.private_view == "overlay",
            files=recipe.files,
            mounts=mounts,
            hidden=visibility.hidden_paths(mounts, home=self._user_home, state=self._state),
        )
        sealed = self._secrets.seal(routes) if routes else None
        return Blueprint(entry.name, plan, recipe.dialect, sealed, request.servers)

    def _mounts(self, workspace: str, visible: list[str]) -> tuple[Mount, ...]:
        paths = [
            *map(os.path.expanduser, visible),
            *(PYTHON, os.path.realpath(f"{sys.base_prefix}/{sys.platlibdir}")),  # for the tether
            *visibility.repository_of(workspace),
        ]
        return visibility.read_only_mounts(
            paths, workspace=workspace, home=self._user_home, state=self._state
        )

    async def _recipe(self, request: Request) -> tuple[Recipe, Routes]:
        entry = request.entry
        model = request.model or entry.config.model
        wanted: tuple[ProviderName, ...] = ()
        if entry.config.provider:
            wanted = (entry.config.provider,)
        elif entry.preset:
            wanted = entry.preset.providers
            prefix, _, bare = (model or "").partition("/")
            if len(wanted) > 1 and (named := tuple(name for name in wanted if name == prefix)):
                wanted, model = named, bare
        elif entry.config.command:
            wanted = tuple(PROVIDERS)
        routes = await self._secrets.credentials(wanted, request.shell) if wanted else {}
        if entry.preset is None:
            dialect = Dialect(model=model, runs_its_prompt=not entry.config.command)
            return Recipe(env=_usual_variables(routes), dialect=dialect), routes
        if not routes:
            raise entry.missing_key(wanted)
        provider, credential = next(iter(routes.items()))
        wish = Wish(
            provider, credential.url, model, request.workspace, request.shell, request.servers
        )
        recipe = entry.preset.recipe(wish)
        recipe = dataclasses.replace(recipe, dialect=replace(recipe.dialect, reads_prose=True))
        return recipe, {provider: credential}


def _with_command(plan: Plan) -> Plan:
    """The token is in the script, since agents keep such variables from what they run."""
    relay = shlex.join(inner_command("kiteline.relay", isolated=plan.isolated))
    script = f'#!/bin/sh\n{home.WAY_OUT}={WAY_OUT} KITELINE_TOKEN={TOKEN} exec {relay} "$@"\n'
    path = os.path.dirname(f"{plan.env['HOME']}/{COMMAND}") + os.pathsep + plan.env["PATH"]
    return replace(plan, env=plan.env | {"PATH": path}, files=plan.files | {COMMAND: script})


def _usual_variables(routes: Routes) -> dict[str, str]:
    env: dict[str, str] = {}
    for name in routes:
        for variables in PROVIDERS[name].variables:
            if variables.url not in env:
                env |= {variables.url: gateway_url(name), variables.key: TOKEN}
    return env
