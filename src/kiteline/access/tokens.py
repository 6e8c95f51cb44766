"""Tokens. Each stands for one name and one role, and is stored only as a hash."""

import hashlib
import secrets
from pathlib import Path
from typing import Annotated, Literal

import sqlalchemy as sa
from msgspec import Meta

from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import Shape, now
from kiteline.store.database import Store, Transaction, metadata

OWNER = Caller("owner", Role.ADMIN)

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, index=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
)

Name = Annotated[str, Meta(pattern=r"\A[\w.@-]{1,64}\Z")]


class Issued(Shape, frozen=True):
    token: str


class Revoked(Shape, frozen=True):
    revoked: int


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def issue(tx: Transaction, holder: Caller, prefix: str = "kt_") -> str:
    token = f"{prefix}{secrets.token_hex(32)}"
    tx.insert(tokens, digest=_digest(token), name=holder.name, role=holder.role, created_at=now())
    return token


def revoke(tx: Transaction, name: str) -> int:
    return tx.delete(tokens, name=name)


def holder_of(tx: Transaction, token: str) -> Caller | None:
    row = tx.find(tokens, digest=_digest(token))
    return Caller(row.name, Role(row.role)) if row else None


class Access:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def ensure_owner_token(self, file: Path) -> None:
        """See that `file` holds the owner's token. Deleting it replaces the token."""
        stored = file.read_text(errors="replace").strip() if file.exists() else ""
        if await self._store.read(lambda tx: holder_of(tx, stored)) != OWNER:
            await self._store.write(lambda tx: revoke(tx, OWNER.name))
            file.write_text(await self._store.write(lambda tx: issue(tx, OWNER)) + "\n")

    async def rotate(self, holder: Caller) -> str:
        """A bare token of 64 hex digits, in place of the holder's others."""

        def change(tx: Transaction) -> str:
            revoke(tx, holder.name)
            return issue(tx, holder, prefix="")

        return await self._store.write(change)

    async def authenticate(self, token: str) -> Caller:
        if caller := await self._store.read(lambda tx: holder_of(tx, token)):
            return caller
        raise KitelineError(
            Code.UNAUTHORIZED,
            "This hub does not know that token.",
            "Unset KITELINE_TOKEN, or ask the hub's owner for a new one.",
        )

    @operation("token.create", Role.ADMIN)
    async def create(
        self, caller: Caller, *, name: Name, role: Literal["admin", "operator", "member", "viewer"]
    ) -> Issued:
        """Make a token for a person or a managing agent. It is shown only this once."""
        _refuse_owner(name)
        return Issued(await self._store.write(lambda tx: issue(tx, Caller(name, Role(role)))))

    @operation("token.revoke", Role.ADMIN)
    async def revoke(self, caller: Caller, *, name: Name) -> Revoked:
        """Revoke every token of a name."""
        _refuse_owner(name)
        return Revoked(await self._store.write(lambda tx: revoke(tx, name)))


def _refuse_owner(name: str) -> None:
    if name == OWNER.name:
        raise KitelineError(Code.BAD_PARAMS, "The name 'owner' is the hub's own.", "Use another.")
