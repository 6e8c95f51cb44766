"""Trying a kind of sandbox for real, before a turn depends on it, and building the image."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from kiteline.agents import catalog
from kiteline.agents.catalog import Entry, Environment
from kiteline.agents.presets import PRESETS
from kiteline.config import Config, ConfigFile, Containers, Engine
from kiteline.kernel import subprocesses
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.subprocesses import Errand
from kiteline.sandbox import bubblewrap, cgroups, containers
from kiteline.sandbox.plan import Container, Limits

# All that an engine gets of the caller's shell.
_FOR_ENGINES = re.compile(
    r"HOME|PATH|XDG_(RUNTIME_DIR|CONFIG_HOME|DATA_HOME)|DBUS_SESSION_BUS_ADDRESS|(DOCKER|CONTAINERS?)_.*"
)
_LOOK_AROUND = """
import glob, json, os, shutil, sys, tomllib
programs = {}
for name, (executable, binary) in json.loads(sys.argv[1]).items():
    if found := shutil.which(executable):
        packages = os.path.realpath(found).partition("/node_modules/")[0]
        beside = glob.glob(f"{packages}/node_modules/{binary}") if binary else []
        programs[name] = min(beside, key=len, default=found)
print(json.dumps([os.environ["PATH"], programs]))
"""


@dataclass(frozen=True)
class Image:
    container: Container
    path: str
    programs: dict[str, str]  # of the presets that it has

    def program(self, entry: Entry) -> str | None:
        if entry.config.command:
            return os.path.expanduser(entry.config.command[0])
        return self.programs.get(entry.name) if entry.preset else "bash"

    def require_program(self, entry: Entry) -> str:
        if program := self.program(entry):
            return program
        message = f"The image {self.container.image} does not have {entry.name}."
        remedy = f"Run: kiteline sandbox build --agent {entry.name}"
        if self.container.image != Containers().image:
            remedy = "Install it in that image."
        raise KitelineError(Code.UNAVAILABLE, message, remedy)


class Trials:
    """What has worked is remembered, until `forget`."""

    def __init__(self, config: ConfigFile) -> None:
        self._config = config
        self._known: dict[bytes, Image | Limits] = {}

    def forget(self) -> None:
        self._known.clear()

    async def bubblewrap(self, config: Config) -> Limits:
        """The limits, with what can hold it to them here."""
        wanted = limits_of(config)
        if not isinstance(limits := self._known.get(key := msgspec.json.encode(wanted)), Limits):
            trial = await subprocesses.run(bubblewrap.trial(), env={})
            if trial.status:
                raise bubblewrap.explain(trial.output)
            limits = self._known[key] = await _keepable(wanted)
        return limits

    async def image(
        self, config: Config, engine: Engine, name: str | None, shell: Mapping[str, str]
    ) -> Image:
        stated = config.containers
        container = _container(config, engine, name or stated.image, shell)
        key = msgspec.json.encode([container, limits := limits_of(config)])
        if not isinstance(image := self._known.get(key), Image):
            options = [*await _as_the_user(container, engine), *stated.options]
            container = replace(container, options=options)
            presets = {name: (p.executable, p.binary) for name, p in PRESETS.items()}
            look = ["python3", "-I", "-c", _LOOK_AROUND, msgspec.json.encode(presets).decode()]
            command = [*containers.run(container, (), containers.limited(limits)), *look]
            trial = await subprocesses.run(command, env=container.env)
            if trial.status:
                raise containers.explain(container, engine, trial.output)
            answer = next(line for line in trial.output.splitlines() if line.startswith('["'))
            image = self._known[key] = Image(container, *msgspec.json.decode(answer))
        return image

    async def locate(self, config: Config, entry: Entry, shell: Mapping[str, str]) -> str | None:
        """An agent's program, where the sandbox of the settings would look for it."""
        if config.engine is None:
            return entry.program(shell)
        image = await self.image(config, config.engine, entry.config.image, shell)
        return image.program(entry)

    @operation("sandbox.build", Role.ADMIN)
    async def build(
        self,
        caller: Caller,
        *,
        agents: Annotated[list[str], Meta(description="A preset to add. By default, all.")]
        | None = None,
        sandbox: Annotated[Engine, Meta(description="The engine, if config.toml names none.")]
        | None = None,
        base: Annotated[str, Meta(description="Another image of Debian, with Node.js 24.")]
        | None = None,
        env: Environment | None = None,
    ) -> Errand:
        """Say how to build the image of the container sandbox. The command runs that."""
        config, shell = self._config.load(), catalog.shell_of(caller, env)
        if (engine := sandbox or config.engine) is None:
            message = f"The sandbox is {config.sandbox}, which needs no image."
            raise KitelineError(Code.BAD_PARAMS, message, "Pass --sandbox podman, or docker.")
        names = agents or [name for name in PRESETS if name != "dsh"]  # That one may not install.
        packages = [catalog.choose(config, name, shell).require_preset().package for name in names]
        container = _container(config, engine, Containers().image, shell)
        with suppress(KitelineError):  # Those that it has stay.
            present = (await self.image(config, engine, container.image, shell)).programs
            packages = sorted({*packages, *(PRESETS[name].package for name in present)})
        self.forget()
        return Errand(
            [
                *(*container.command, "build", "--tag", container.image),
                *("--build-arg", f"AGENTS={' '.join(packages)}"),
                *(("--build-arg", f"BASE={base}") if base else ()),
                *("--file", str(containers.CONTAINERFILE), str(containers.CONTAINERFILE.parent)),
            ],
            container.env | catalog.ways_out(shell),
        )


def limits_of(config: Config) -> Limits:
    """By default, a quarter of the memory is left for all else."""
    stated = config.limits
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    memory = stated.memory_gb * (1 << 30) if stated.memory_gb else 0.75 * machine
    return Limits(int(memory), stated.cpus, stated.processes)


async def _keepable(wanted: Limits) -> Limits:
    for keeper in cgroups.keepers():
        limits, name = replace(wanted, keeper=keeper), f"kiteline-trial-{os.getpid()}"
        try:
            command = [*cgroups.enter(limits, name), *bubblewrap.trial()]
            if (await subprocesses.run(command, env={})).status == 0:
                return limits
        except OSError:
            continue
        finally:
            cgroups.remove(name)
    return wanted


def _container(config: Config, engine: Engine, image: str, shell: Mapping[str, str]) -> Container:
    program, *arguments = config.containers.command or [engine]
    # The system's first: a folder on PATH may be one that an agent has written to.
    path = os.pathsep.join(["/usr/local/bin", "/usr/bin", *catalog.search_path(shell), "/usr/sbin"])
    if not (found := shutil.which(os.path.expanduser(program), path=path)):
        message = f"The sandbox needs {program}, which is not installed."
        raise KitelineError(Code.UNAVAILABLE, message, "Install it, or choose another sandbox.")
    env = {name: value for name, value in shell.items() if _FOR_ENGINES.fullmatch(name)}
    system = f"/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin:{os.path.dirname(found)}"
    return Container([found, *arguments], env | {"PATH": system}, image, [])


async def _as_the_user(container: Container, engine: Engine) -> list[str]:
    """Options by which the files that it makes are the user's."""
    asked = "{{.Host.Security.Rootless}}" if engine == "podman" else "{{.SecurityOptions}}"
    info = await subprocesses.run(
        [*container.command, "info", "--format", asked], env=container.env
    )
    if info.status:
        raise containers.explain(container, engine, info.output)
    user = f"--user={os.getuid()}:{os.getgid()}"
    if engine == "podman":
        return [user, "--userns=keep-id"] if "true" in info.output.split() else [user]
    return ["--user=0:0"] if "name=rootless" in info.output else [user]
