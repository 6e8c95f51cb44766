"""Which server a caller means, and its settings as they hold for that caller."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import Shape
from kiteline.kernel.wording import say
from kiteline.mcp import addresses, catalog, servers
from kiteline.mcp.catalog import Catalog
from kiteline.mcp.profile import Profile
from kiteline.mcp.servers import Place, Server
from kiteline.mcp.variables import DEFAULT_TIMEOUT_MS, Overrides


class Selection(Shape, frozen=True):
    """A server's name, with what a command knows of the shell that it runs in."""

    name: str | None = None
    profile: Profile = Profile()
    env: dict[str, str] = {}
    cwd: str = "/"


Which = str | Selection | None


@dataclass(frozen=True)
class Outlook:
    """What one caller sees, before a server is picked."""

    caller: Caller
    wanted: str | None
    profile: Profile
    shell: Mapping[str, str]
    overrides: Overrides
    folder: Path
    cwd: str

    @classmethod
    def of(cls, caller: Caller, which: Which) -> "Outlook":
        asked = which if isinstance(which, Selection) else Selection(which)
        if caller.role is Role.AGENT:
            asked = Selection(asked.name)
        profile = asked.profile
        overrides = Overrides(profile, asked.env)
        data_dir = overrides.text("DATA_DIR")
        if not caller.has_trusted_shell and (
            data_dir or overrides.text("MCP_URL") or profile != Profile()
        ):
            caller.require(Role.ADMIN, say("Naming an endpoint or a data folder"))
        folder = (
            os.path.join(asked.cwd, os.path.expanduser(data_dir)) if data_dir else profile.data_dir
        )
        return cls(
            caller,
            profile.server or asked.name,
            profile,
            asked.env if caller.has_trusted_shell else {},
            overrides,
            Path(os.path.realpath(folder) if os.path.isabs(folder) else folder),
            asked.cwd,
        )

    def names(self) -> list[str]:
        return [self.profile.server] if self.profile.server else servers.names_in(self.folder)

    def choose(self, *, may_be_new: bool = False) -> "Chosen":
        """With an address from a variable or a launcher, a server needs no stored settings."""
        names, command = self.names(), self.profile.command
        if self.wanted is None and len(names) > 1:
            raise KitelineError(
                Code.BAD_PARAMS,
                say("There are several servers: {names}.", names=", ".join(names)),
                say("Pick one: {command} --server NAME …", command=command),
            )
        wanted = self.wanted or next(iter(names), servers.FIRST_NAME)
        alike = [name for name in names if name.casefold() == wanted.casefold()]
        name = alike[0] if len(alike) == 1 else servers.check_name(wanted)
        chosen = self.named(name)
        if may_be_new or chosen.server.command or chosen.url:
            return chosen
        if names and not (alike or self.profile.server):
            raise KitelineError(
                Code.NOT_FOUND,
                say("There is no server {name!r}.", name=name),
                say("There are: {names}.", names=", ".join(names)),
            )
        raise KitelineError(
            Code.NOT_FOUND,
            say("{name} has no endpoint.", name=name) if alike else say("No MCP server is set up."),
            say("Run `{command} config set endpoint URL`.", command=command)
            if alike
            else say(
                "Add one with `{command} add NAME URL` or `{command} import`.", command=command
            ),
        )

    def named(self, name: str) -> "Chosen":
        place = Place(self.folder, servers.check_name(name))
        return Chosen(self, place, place.load() or Server(1))


@dataclass(frozen=True)
class Chosen:
    outlook: Outlook
    place: Place
    server: Server

    @property
    def name(self) -> str:
        return self.place.name

    @property
    def command(self) -> str:
        """How to address this server, in a hint."""
        own, wanted = self.outlook.profile, self.outlook.wanted
        return f"{own.command} --server {self.name}" if wanted and not own.server else own.command

    @property
    def url(self) -> str | None:
        return self._other_url or self._usual_url

    @property
    def address(self) -> str:
        return catalog.digest(self.url or self.server.command)[:16]

    @property
    def timeout_ms(self) -> int:
        return self.outlook.overrides.timeout_ms or self.server.timeout_ms or DEFAULT_TIMEOUT_MS

    @property
    def concurrency(self) -> int | None:
        return self.server.concurrency or self.outlook.profile.concurrency

    @property
    def catalog_file(self) -> Path:
        return self.place.catalog_file(self._other_url)

    def origin(self) -> str:
        """For what only a server with an address can have."""
        if self.url:
            return addresses.origin(self.url)
        raise KitelineError(
            Code.BAD_PARAMS,
            say("{name} is a local program, and has no sign-in or headers.", name=self.name),
            say(
                "Give it its key with `{command} config set env NAME --value-stdin`.",
                command=self.command,
            ),
        )

    def catalog(self) -> Catalog:
        found = catalog.load(self.catalog_file) or catalog.load(self.place.catalog_file())
        if found is None:
            raise KitelineError(
                Code.ARTIFACT_MISSING,
                say("The tools of {name} have not been fetched yet.", name=self.name),
                say("Run `{command} refresh`.", command=self.command),
            )
        return found

    def catalog_if_any(self) -> Catalog | None:
        with suppress(KitelineError):
            return self.catalog()
        return None

    @property
    def _usual_url(self) -> str | None:
        return self.server.url or (None if self.server.command else self.outlook.profile.endpoint)

    @property
    def _other_url(self) -> str | None:
        overrides = self.outlook.overrides
        if (text := overrides.text("MCP_URL")) is None:
            return None
        try:
            url = addresses.check_url(text, self.outlook.shell)
        except KitelineError as error:
            message = f"{overrides.name('MCP_URL')}: {error.message}"
            raise KitelineError(Code.BAD_CONFIG, message, error.remedy) from None
        return None if url == self._usual_url else url
