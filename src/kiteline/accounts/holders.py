"""The operations on accounts. With no phone, each is about the caller's own."""

from typing import Annotated, Any, Literal, get_args

import sqlalchemy as sa
from msgspec import Meta

from kiteline.access.audit import Audit
from kiteline.access.people import people
from kiteline.access.tokens import Access
from kiteline.accounts import books, caps, entry, registry
from kiteline.accounts.credits import Funds, funds_of
from kiteline.accounts.registry import Registry
from kiteline.accounts.tables import accounts, members, teams
from kiteline.config import Accounts
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import Shape
from kiteline.store.database import Row, Transaction

Phone = Annotated[str, Meta(max_length=40)]
Nickname = Annotated[
    str, Meta(pattern=r"\A[^\x00-\x1f\x7f-\x9f]{0,60}\Z", description="Their name.")
]
Avatar = Annotated[
    str,
    Meta(pattern=r"\A(https?://[^\s\"'<>\x00-\x1f]{1,2000})?\Z", description="A picture's URL."),
]
Gateway = Annotated[str, Meta(description="The code of a gateway in config.toml, or ''.")]
HubRole = Annotated[
    Literal["guest", "viewer", "member", "operator", "admin"],
    Meta(description="What they may do on the hub. A guest has only their account."),
]


class Account(Shape, frozen=True, omit_defaults=False):
    id: int
    phone: str
    nickname: str
    role: Role
    disabled: bool
    key_enabled: bool
    has_password: bool
    invite_code: str
    invited: int
    team: str | None  # the one that pays
    gateway: str | None
    created_at: int
    seen_at: int | None
    address: str | None
    device: str | None
    funds: Funds


class Listing(Shape, frozen=True):
    accounts: list[Account]


class Key(Shape, frozen=True):
    api_key: str


def checked_gateway(code: str, settings: Accounts) -> str | None:
    if code not in ("", "kiteline", *settings.gateways):
        remedy = f"There are: {', '.join(['kiteline', *settings.gateways])}."
        raise KitelineError(Code.NOT_FOUND, f"There is no gateway {code[:60]!r}.", remedy)
    return code or None


class Holders:
    def __init__(self, access: Access, audit: Audit, registry: Registry) -> None:
        self._audit = audit
        self._access = access
        self._registry = registry

    @operation("accounts.list", Role.ADMIN, audited=False)
    async def list_accounts(
        self,
        caller: Caller,
        *,
        after: Annotated[int, Meta(ge=0, lt=1 << 62, description="Only those after this id.")] = 0,
        limit: Annotated[int, Meta(ge=1, le=1000, description="How many, at most.")] = 200,
    ) -> Listing:
        """List the accounts, oldest first."""
        page = sa.select(accounts).where(accounts.c.id > after).order_by(accounts.c.id).limit(limit)
        return await self._registry.write(
            caller,
            lambda tx, settings: Listing([_shown(tx, r, settings) for r in tx.execute(page).all()]),
        )

    @operation("accounts.add", Role.ADMIN)
    async def add(self, caller: Caller, *, phone: Phone) -> Account:
        """Make a phone's account before its first sign-in. One that exists stays as it is."""
        number = entry.checked_phone(registry.as_dialled(phone))

        def change(tx: Transaction, settings: Accounts) -> Account:
            known = tx.find(accounts, person=registry.person_of(number))
            return _shown(tx, known or self._registry.create(tx, number, settings), settings)

        return await self._registry.write(caller, change)

    @operation("accounts.show", Role.GUEST, audited=False)
    async def show(self, caller: Caller, *, phone: Phone | None = None) -> Account:
        """Show an account, with its credits and its invite code."""
        return await self._registry.write(
            caller, lambda tx, settings: _shown(tx, registry.own_or(tx, caller, phone), settings)
        )

    @operation("accounts.update", Role.GUEST, audited=False)
    async def update(
        self,
        caller: Caller,
        *,
        phone: Phone | None = None,
        nickname: Nickname | None = None,
        avatar: Avatar | None = None,
        team: Annotated[str, Meta(description="The team that pays, or '' for none.")]
        | int
        | None = None,
    ) -> Account:
        """Change what is given of a profile, or which team pays."""

        def change(tx: Transaction, settings: Accounts) -> Account:
            account = self._to_change(tx, caller, phone, "accounts.update")
            if nickname is not None:
                tx.update(people, {"id": account.person}, name=nickname.strip())
            picture = account.avatar if avatar is None else avatar or None
            paying = account.team if team is None else _joined(tx, account, team) if team else None
            return _changed(tx, account, settings, avatar=picture, team=paying)

        return await self._registry.write(caller, change)

    @operation("accounts.rotate_key", Role.GUEST, audited=False)
    async def rotate_key(self, caller: Caller, *, phone: Phone | None = None) -> Key:
        """Replace an account's API key, and show the new one."""

        def change(tx: Transaction, _: Accounts) -> Key:
            key = self._registry.new_key()
            account = self._to_change(tx, caller, phone, "accounts.rotate_key")
            tx.update(accounts, {"id": account.id}, **key)
            return Key(self._registry.secrets.unseal(key["sealed_key"], str) or "")

        return await self._registry.write(caller, change)

    @operation("accounts.set", Role.ADMIN)
    async def set_terms(
        self,
        caller: Caller,
        *,
        phone: Phone,
        role: HubRole | None = None,
        key: Annotated[Literal["on", "off"], Meta(description="Whether their API key works.")]
        | None = None,
        gateway: Gateway | None = None,
        forget_password: Annotated[bool, Meta(description="Delete their password.")] = False,
    ) -> Account:
        """Change what is given of an account's rights. A new role signs them out."""

        def change(tx: Transaction, settings: Accounts) -> Account:
            account = registry.account_of(tx, phone)
            if forget_password or role not in (None, account.role):
                self._access.end(tx, name=account.person)
            return _changed(
                tx,
                account,
                settings,
                role=role or account.role,
                key_enabled=key == "on" if key else account.key_enabled,
                gateway=account.gateway if gateway is None else checked_gateway(gateway, settings),
                password=None if forget_password else account.password,
            )

        return await self._registry.write(caller, change)

    @operation("accounts.disable", Role.ADMIN)
    async def disable(self, caller: Caller, *, phone: Phone) -> Account:
        """End an account's tokens and connections, and refuse its key and its sign-ins."""

        def change(tx: Transaction, settings: Accounts) -> Account:
            self._access.end(tx, name=(account := registry.account_of(tx, phone)).person)
            return _changed(tx, account, settings, disabled=True)

        return await self._registry.write(caller, change)

    @operation("accounts.enable", Role.ADMIN)
    async def enable(self, caller: Caller, *, phone: Phone) -> Account:
        """Let an account in again, also one that wrong guesses have made to wait."""

        def change(tx: Transaction, settings: Accounts) -> Account:
            account = registry.account_of(tx, phone)
            for guessed in get_args(caps.Guessed):
                caps.forgive(tx, guessed, registry.phone_of(account.person))
            return _changed(tx, account, settings, disabled=False)

        return await self._registry.write(caller, change)

    def _to_change(self, tx: Transaction, caller: Caller, phone: str | None, deed: str) -> Row:
        """Only a change to another's is audited, or whoever signs up could fill the disk."""
        account = registry.own_or(tx, caller, phone)
        if account.person != registry.holder_of(caller):
            tx.after_commit(lambda: self._audit.witness(caller, deed, "ok", {"phone": phone}))
        return account


def _joined(tx: Transaction, account: Row, team: str | int) -> int:
    for membership in tx.find_all(members, person=account.person):
        if team in (membership.team, tx.get(teams, id=membership.team).name):
            return int(membership.team)
    message = f"{registry.phone_of(account.person)} is in no team {str(team)[:60]!r}."
    raise KitelineError(Code.NOT_FOUND, message, "One of its admins can add them.")


def _changed(tx: Transaction, account: Row, settings: Accounts, **values: Any) -> Account:
    tx.update(accounts, {"id": account.id}, **values)
    return _shown(tx, tx.get(accounts, id=account.id), settings)


def _shown(tx: Transaction, row: Row, settings: Accounts) -> Account:
    return Account(
        id=row.id,
        phone=registry.phone_of(row.person),
        nickname=tx.get(people, id=row.person).name,
        role=Role(row.role),
        disabled=row.disabled,
        key_enabled=row.key_enabled,
        has_password=bool(row.password),
        invite_code=row.invite_code,
        invited=len(tx.find_all(accounts, invited_by=row.id)),
        team=tx.get(teams, id=row.team).name if row.team else None,
        gateway=row.gateway,
        created_at=row.created_at,
        seen_at=row.seen_at,
        address=row.address,
        device=row.device,
        funds=funds_of(books.current(tx, row.person, settings.plans), settings.plans),
    )
