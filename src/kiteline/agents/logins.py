"""Logins by subscription.

An agent logs in by its own command, in a scratch home. Only its credentials are kept, and every
sandbox of that agent has those same files. So all see a renewed token, as two terminals would.
"""

import glob
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from kiteline import home
from kiteline.agents import catalog
from kiteline.agents.catalog import Entry, Environment
from kiteline.agents.presets import PRESETS
from kiteline.agents.recipes import Login
from kiteline.agents.trials import Trials
from kiteline.config import Config, ConfigFile
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.operations import operation
from kiteline.kernel.redaction import Redactor, tokens_in
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import Shape
from kiteline.kernel.subprocesses import Errand
from kiteline.sandbox import containers, untrusted
from kiteline.sandbox.plan import HOME, Mount

Attempt = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]

_MAX_FILES, _MAX_TOKENS = 10, 50  # Agents can write these files.


class Begun(Shape, frozen=True):
    attempt: str
    errand: Errand


class LoggedIn(Shape, frozen=True):
    name: str
    hosts: list[str]


class LoggedOut(Shape, frozen=True):
    name: str


class Logins:
    def __init__(self, config: ConfigFile, trials: Trials, redactor: Redactor) -> None:
        self._config = config
        self._trials = trials
        self._redactor = redactor
        self._folder = Path(home.AGENT_LOGINS).absolute()
        self._watched: dict[Path, int] = {}  # with the time at which each was last changed
        self._watch()
        redactor.catch_up = self._learn_tokens

    @operation("agents.begin_login", Role.ADMIN)
    async def begin(
        self,
        caller: Caller,
        *,
        name: str,
        words: list[str] | None = None,
        env: Environment | None = None,
    ) -> Begun:
        """Say how to run an agent's own login. The command runs that, in its terminal."""
        config, shell = self._config.load(), catalog.shell_of(caller, env)
        entry, login = _with_login(config, name, shell)
        for stale in self._folder.glob(f".{entry.name}-*"):
            untrusted.remove(stale)
        draft = self._draft(entry, attempt := os.urandom(8).hex())
        errand = await self._errand(config, entry, login, shell, str(draft))
        (draft / login.credentials).parent.mkdir(parents=True)
        for file, text in login.files.items():
            (draft / file).write_text(text, "utf-8")
        return Begun(attempt, replace(errand, command=[*errand.command, *(words or ())]))

    @operation("agents.finish_login", Role.ADMIN)
    async def finish(self, caller: Caller, *, name: str, attempt: Attempt) -> LoggedIn:
        """Keep the credentials that a login has left. An earlier login stays if there are none."""
        entry, login = _with_login(self._config.load(), name, {})
        draft, kept = self._draft(entry, attempt), self._folder / entry.name
        try:
            found = {name: untrusted.read_text(draft / name) or "" for name in _files(draft, login)}
            if not any(map(_tokens, found.values())):
                message = f"{entry.name} did not log in."
                remedy = f"Try again: kiteline agents login {entry.name}"
                raise KitelineError(Code.NOT_SIGNED_IN, message, remedy)
            if login.settings:
                found[login.settings] = untrusted.read_text(draft / login.settings) or ""
            for shared in login.shared:
                folder = (kept / shared).parent if shared == login.credentials else kept / shared
                folder.mkdir(parents=True, exist_ok=True)
            for file, text in found.items():
                _overwrite(kept, file, text)
        finally:
            untrusted.remove(draft)
        self._watch()
        return LoggedIn(entry.name, list(login.hosts))

    @operation("agents.logout", Role.ADMIN)
    async def logout(self, caller: Caller, *, name: str) -> LoggedOut:
        """Delete an agent's login. It then needs a key again."""
        entry, login = _with_login(self._config.load(), name, {})
        if not (kept := self._folder / entry.name).exists():
            message = f"{entry.name} is not logged in."
            raise KitelineError(Code.NOT_FOUND, message, "See `kiteline agents`.")
        self._learn_tokens()
        for file in _files(kept, login):
            _overwrite(kept, file, "")  # A running sandbox keeps a file that is only deleted.
        untrusted.remove(kept)
        self._watch()
        return LoggedOut(entry.name)

    def _draft(self, entry: Entry, attempt: str) -> Path:
        return self._folder / f".{entry.name}-{attempt}"

    async def _errand(
        self, config: Config, entry: Entry, login: Login, shell: Mapping[str, str], draft: str
    ) -> Errand:
        """In a container, if turns are: an agent for macOS would use the keychain."""
        env = {"HOME": draft, "TERM": shell.get("TERM", "xterm"), "LANG": "C.UTF-8"}
        env |= {name: value.replace(HOME, draft) for name, value in login.env.items()}
        if config.engine:
            image = await self._trials.image(config, config.engine, entry.config.image, shell)
            proxies = {k: v for k, v in catalog.ways_out(shell).items() if "proxy" in k.lower()}
            options = ["--tty", f"--workdir={draft}", *(f"--env={name}" for name in proxies)]
            options += [f"--env={name}={value}" for name, value in env.items()]
            mounts = [Mount(draft, draft, writable=True)]
            prefix = containers.run(image.container, mounts, options, network=True)
            return Errand(
                [*prefix, image.require_program(entry), *login.arguments],
                image.container.env | proxies,
            )
        program = entry.require_program(shell)
        await catalog.check_node(entry, shell)
        env |= catalog.ways_out(shell) | {"PATH": os.pathsep.join(catalog.search_path(shell))}
        return Errand([program, *login.arguments], env, draft)

    def _watch(self) -> None:
        self._watched = {
            self._folder / name / file: 0
            for name, preset in PRESETS.items()
            for file in (_files(self._folder / name, preset.login) if preset.login else ())
        }

    def _learn_tokens(self) -> None:
        for path, known in self._watched.items():
            with suppress(OSError):
                if (changed := os.lstat(path).st_ctime_ns) != known:
                    self._watched[path] = changed
                    self._redactor.learn(_tokens(untrusted.read_text(path) or "")[:_MAX_TOKENS])


def mounts(name: str, login: Login) -> list[Mount]:
    """For the agent's home."""
    kept = Path(home.AGENT_LOGINS, name).absolute()
    return [Mount(str(kept / shared), shared, writable=True) for shared in login.shared]


def settings(name: str, login: Login) -> str:
    return (
        login.settings and untrusted.read_text(Path(home.AGENT_LOGINS, name, login.settings))
    ) or ""


def _files(folder: Path, login: Login) -> list[str]:
    return sorted(glob.glob(login.credentials, root_dir=folder))[:_MAX_FILES]


def _overwrite(kept: Path, name: str, text: str) -> None:
    """In place, as running sandboxes may have this very file."""
    with untrusted.reach(str(kept), name, clear=True) as path:
        if not untrusted.is_file(path):
            untrusted.remove(path)
        untrusted.write_text(path, text)


def _tokens(text: str) -> list[str]:
    try:
        return list(tokens_in(msgspec.json.decode(text)))
    except (msgspec.DecodeError, RecursionError):
        return []


def _with_login(config: Config, name: str, shell: Mapping[str, str]) -> tuple[Entry, Login]:
    entry = catalog.choose(config, name, shell)
    if not (entry.preset and entry.preset.login):
        able = ", ".join(name for name, preset in PRESETS.items() if preset.login)
        raise KitelineError(Code.BAD_PARAMS, f"{entry.name} has no login.", f"These have: {able}.")
    return entry, entry.preset.login
