"""Teams. The hub's admins make them, and their own owner and admins run them."""

from typing import Annotated, Literal

from msgspec import Meta

from kiteline.access.people import Rank
from kiteline.accounts import books, registry
from kiteline.accounts.credits import Funds, funds_of
from kiteline.accounts.holders import Avatar, Gateway, Phone, checked_gateway
from kiteline.accounts.registry import Registry
from kiteline.accounts.tables import accounts, members, teams
from kiteline.config import Accounts
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import Shape
from kiteline.store.database import Row, Transaction

TeamName = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f\x7f-\x9f]{1,60}\Z")]

_LADDER: tuple[Rank | None, ...] = (None, "member", "admin", "owner")


class Team(Shape, frozen=True, omit_defaults=False):
    id: int
    name: str
    avatar: str | None
    gateway: str | None
    shows_usage: bool
    members: dict[str, Rank]  # A plain member sees only their own phone.
    funds: Funds


class Listing(Shape, frozen=True):
    teams: list[Team]


def rank_in(tx: Transaction, caller: Caller, team: int) -> Rank | None:
    if caller.has(Role.ADMIN):
        return "owner"
    row = tx.find(members, team=team, person=registry.holder_of(caller))
    return row.rank if row else None


def team_for(tx: Transaction, caller: Caller, name: str, least: Rank) -> Row:
    team = tx.find(teams, name=name.strip())
    if caller.has(Role.ADMIN):
        return registry.team_named(tx, name)
    if team is None or _LADDER.index(rank_in(tx, caller, team.id)) < _LADDER.index(least):
        message = f"You are no {least} of a team {name!r}."
        raise KitelineError(Code.FORBIDDEN, message, "Ask its owner.")
    return team


class Teams:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    @operation("teams.list", Role.GUEST, audited=False)
    async def list_teams(self, caller: Caller) -> Listing:
        """List your teams, or for an admin all, with their members and credits."""

        def read(tx: Transaction, settings: Accounts) -> Listing:
            own = (row for row in tx.find_all(teams) if rank_in(tx, caller, row.id))
            return Listing([_shown(tx, caller, row.id, settings) for row in own])

        return await self._registry.write(caller, read)

    @operation("teams.add", Role.ADMIN)
    async def add(self, caller: Caller, *, team: TeamName, phone: Phone) -> Team:
        """Make a team, with this phone as its owner."""
        name = team.strip()
        if not name or registry.as_dialled(name).isdigit():
            message = "A team's name has to be told from a phone."
            raise KitelineError(Code.BAD_PARAMS, message, "Put a letter in it.")

        def change(tx: Transaction, settings: Accounts) -> Team:
            if tx.find(teams, name=name):
                raise KitelineError(
                    Code.CONFLICT, f"There is a team {name!r}.", "Use another name."
                )
            id = tx.add(teams, name=name)
            tx.insert(members, team=id, person=registry.account_of(tx, phone).person, rank="owner")
            books.open_purse(tx, registry.purse_of(id), settings.plans)
            return _shown(tx, caller, id, settings)

        return await self._registry.write(caller, change)

    @operation("teams.set", Role.GUEST)
    async def set_terms(
        self,
        caller: Caller,
        *,
        team: TeamName,
        avatar: Avatar | None = None,
        member_usage: Annotated[
            Literal["shown", "hidden"], Meta(description="Whether its admins see who used what.")
        ]
        | None = None,
        gateway: Gateway | None = None,
    ) -> Team:
        """For a team's owner: change what is given. Its gateway takes an admin of the hub."""
        if gateway is not None:
            caller.require(Role.ADMIN, "Choosing a gateway")

        def change(tx: Transaction, settings: Accounts) -> Team:
            row = team_for(tx, caller, team, "owner")
            tx.update(
                teams,
                {"id": row.id},
                avatar=row.avatar if avatar is None else avatar or None,
                shows_usage=member_usage == "shown" if member_usage else row.shows_usage,
                gateway=row.gateway if gateway is None else checked_gateway(gateway, settings),
            )
            return _shown(tx, caller, row.id, settings)

        return await self._registry.write(caller, change)

    @operation("teams.grant", Role.GUEST)
    async def grant(
        self, caller: Caller, *, team: TeamName, phone: Phone, rank: Rank = "member"
    ) -> Team:
        """Put a phone in a team, or change its rank. A new owner makes the old one an admin."""

        def change(tx: Transaction, settings: Accounts) -> Team:
            id = team_for(tx, caller, team, "admin" if rank == "member" else "owner").id
            person = registry.account_of(tx, phone).person
            _take_out(tx, caller, team, id, person)
            if rank == "owner":
                tx.update(members, {"team": id, "rank": "owner"}, rank="admin")
            tx.insert(members, team=id, person=person, rank=rank)
            return _shown(tx, caller, id, settings)

        return await self._registry.write(caller, change)

    @operation("teams.revoke", Role.GUEST)
    async def revoke(self, caller: Caller, *, team: TeamName, phone: Phone) -> Team:
        """Take a phone out of a team, or leave one. They pay for themselves again."""

        def change(tx: Transaction, settings: Accounts) -> Team:
            person = registry.person_of(registry.as_dialled(phone))
            is_leaving = person == registry.holder_of(caller)
            id = team_for(tx, caller, team, "member" if is_leaving else "admin").id
            if not _take_out(tx, caller, team, id, person):
                message = f"{phone} is not in {team}."
                raise KitelineError(Code.NOT_FOUND, message, "See `kiteline accounts teams list`.")
            tx.update(accounts, {"person": person, "team": id}, team=None)
            return _shown(tx, caller, id, settings)

        return await self._registry.write(caller, change)


def _take_out(tx: Transaction, caller: Caller, name: str, team: int, person: str) -> bool:
    if (held := tx.find(members, team=team, person=person)) and held.rank == "owner":
        raise KitelineError(Code.CONFLICT, "That is its owner.", "Make another the owner first.")
    if held and held.rank == "admin" and person != registry.holder_of(caller):
        team_for(tx, caller, name, "owner")
    return bool(tx.delete(members, team=team, person=person))


def _shown(tx: Transaction, caller: Caller, id: int, settings: Accounts) -> Team:
    row, sees_all = tx.get(teams, id=id), rank_in(tx, caller, id) in ("owner", "admin")
    ranks = {
        registry.phone_of(member.person): member.rank
        for member in tx.find_all(members, team=id)
        if sees_all or member.person == registry.holder_of(caller)
    }
    funds = funds_of(books.current(tx, registry.purse_of(id), settings.plans), settings.plans)
    return Team(id, row.name, row.avatar, row.gateway, row.shows_usage, ranks, funds)
