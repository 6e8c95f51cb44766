"""A server's secrets, in the hub's encrypted store, and the target that they complete."""

import os
from functools import partial

from yarl import URL

from kiteline.egress.secrets import Secrets, is_credential
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.shapes import now
from kiteline.kernel.wording import say
from kiteline.mcp import addresses
from kiteline.mcp.choosing import Chosen
from kiteline.mcp.protocol import OAuthClient, Target
from kiteline.mcp.variables import Filler, placeholder
from kiteline.store.database import Store, Transaction

_LOCAL = "local"  # the origin of what goes to a program, or is bound to its address by the SDK


class Credentials:
    def __init__(self, store: Store, secrets: Secrets) -> None:
        self._store = store
        self._secrets = secrets

    async def target(self, chosen: Chosen) -> Target:
        return await self._store.read(partial(self._target, chosen))

    async def set_header(self, server: str, name: str, origin: str, value: str | None) -> None:
        await self._replace(f"mcp/{server}/header/{name.lower()}/", origin, value)

    async def set_variable(self, server: str, name: str, value: str | None) -> None:
        await self._replace(f"mcp/{server}/env/{name}/", _LOCAL, value)

    async def set_address(self, server: str, kind: str, words: list[str]) -> None:
        """A `url` or a `command` in full, if it may hold a key, which its file then hides."""
        shown = (
            list(map(addresses.shown, words)) if kind == "url" else addresses.shown_command(words)
        )
        await self._replace(f"mcp/{server}/{kind}/", _LOCAL, None if shown == words else words)

    async def set_client(self, server: str, origin: str, client: OAuthClient | None) -> None:
        await self._replace(f"mcp/{server}/client/", origin, client)

    async def forget(self, server: str) -> None:
        await self._replace(f"mcp/{server}/", _LOCAL, None)

    async def token(self, server: str, key: str) -> str | None:
        return await self._store.read(partial(self._token, server, key))

    async def swap_token(
        self, server: str, key: str, expected: str | None, value: str | None, seconds: int | None
    ) -> bool:
        def swap(tx: Transaction) -> bool:
            if self._token(server, key, tx) != expected:
                return False
            kept = value and (value, seconds and now() + 1000 * seconds)
            self._secrets.keep(tx, f"mcp/{server}/oauth/{key}", _LOCAL, kept)
            return True

        return await self._store.write(swap)

    def _token(self, server: str, key: str, tx: Transaction) -> str | None:
        name = f"mcp/{server}/oauth/{key}"
        value, ends = self._secrets.look_up(tx, name, _LOCAL, tuple[str, int | None]) or (None, 0)
        return value if ends is None or now() < ends else None

    async def _replace(self, name: str, origin: str, value: object) -> None:
        """Each name ends in a slash, so that none begins another by chance."""

        def change(tx: Transaction) -> None:
            self._secrets.forget(tx, name)
            self._secrets.keep(tx, name, origin, value)

        await self._store.write(change)

    def _target(self, chosen: Chosen, tx: Transaction) -> Target:
        server, fill, own = chosen.server, Filler(chosen.outlook.shell), chosen.place.id

        def stored(kind: str, name: str, key: str, origin: str) -> str:
            value = self._secrets.look_up(tx, f"mcp/{own}/{kind}/{key}/", origin, str)
            if value is None:
                again = f"{chosen.command} config set {kind} {name} --value-stdin"
                message = say("This hub has no stored value for {name}.", name=name)
                raise KitelineError(
                    Code.BAD_CONFIG, message, say("Run `{command}`.", command=again)
                )
            return value

        def in_full(kind: str, shown: list[str]) -> list[str]:
            if not any(addresses.HIDDEN in word for word in shown):
                return list(map(fill, shown))
            kept = self._secrets.look_up(tx, f"mcp/{own}/{kind}/", _LOCAL, list[str]) or shown
            same = [addresses.shown(kept[0])] if kind == "url" else addresses.shown_command(kept)
            return list(map(fill, kept if same == shown else shown))

        if not chosen.url:
            env = {name: fill(stored("env", name, name, _LOCAL)) for name in server.env}
            command = in_full("command", server.command)
            path = os.pathsep.join(filter(None, (server.path, os.environ.get("PATH"))))
            hidden = _secrets_among(env | fill.taken) + addresses.keys_in(command)
            return Target(
                own, command=command, cwd=server.cwd, env={"PATH": path} | env, secrets=hidden
            )

        [url] = in_full("url", [chosen.url])
        origin = addresses.origin(url)
        given = {
            name.lower(): (name, value) for name, value in chosen.outlook.overrides.headers.items()
        }
        for header in server.headers:
            if header.origin == origin and (key := header.name.lower()) not in given:
                variable = header.variable and placeholder(header.variable)
                given[key] = header.name, variable or stored("header", header.name, key, origin)
        headers = {
            addresses.check_header_name(name): addresses.check_header_value(name, fill(value))
            for name, value in sorted(given.values())
        }
        client = self._secrets.look_up(tx, f"mcp/{own}/client/", origin, OAuthClient)
        hidden = _secrets_among(dict(URL(url).query) | headers | fill.taken)
        return Target(own, url, headers, client, secrets=hidden)


def _secrets_among(values: dict[str, str]) -> list[str]:
    """Blanking every value would garble results: `production` and `/srv/data` are no secrets."""
    found = set()
    for name, value in values.items():
        if is_credential(name):
            found |= {
                value,
                value.rpartition(" ")[2],
            }  # with its scheme, such as Bearer, or without
        elif len(value) >= 12 and not value.startswith("/"):
            found.add(value)
    return sorted(found)
