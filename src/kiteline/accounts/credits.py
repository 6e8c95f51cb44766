"""The operations that put credits and money in a person's or a team's purse."""

from collections.abc import Callable
from typing import Annotated, get_args

from msgspec import Meta
from msgspec.structs import replace

from kiteline.accounts import books, registry
from kiteline.accounts.purse import CREDIT, Amounts, Cause, Purse, terms_of
from kiteline.accounts.registry import Registry
from kiteline.config import Accounts, PackageKind, PlanName, Plans
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import DAY, Shape, now
from kiteline.store.database import Transaction

Holder = Annotated[str, Meta(max_length=100)]  # a phone, or a team's name
Price = Annotated[float, Meta(ge=0, le=1e9, description="Yuan to take from the balance for it.")]
Note = Annotated[str, Meta(max_length=200, description="For the ledger.")]


class Funds(Shape, frozen=True, omit_defaults=False):
    plan: PlanName
    plan_ends: int | None
    credits: float
    limit: int
    hourly: int
    packages: dict[PackageKind, float]
    held: float  # of all those, for calls that are under way
    balance: float


def funds_of(purse: Purse, plans: Plans) -> Funds:
    plan, pots = terms_of(purse, plans), purse.pots
    return Funds(
        plan=purse.plan,
        plan_ends=purse.plan_ends,
        credits=pots.get("credits", 0) / CREDIT,
        limit=plan.limit,
        hourly=plan.hourly,
        packages={kind: pots[kind] / CREDIT for kind in get_args(PackageKind) if kind in pots},
        held=sum(sum(hold.values()) for hold in purse.holds.values()) / CREDIT,
        balance=pots.get("balance", 0) / 100,
    )


def purse_named(tx: Transaction, holder: str) -> str:
    if registry.as_dialled(holder).isdigit():
        return str(registry.account_of(tx, holder).person)
    return registry.purse_of(registry.team_named(tx, holder).id)


class Credits:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    @operation("accounts.set_plan", Role.ADMIN)
    async def set_plan(
        self,
        caller: Caller,
        *,
        holder: Holder,
        plan: PlanName,
        days: Annotated[
            float, Meta(gt=0, le=36_500, description="For how long; 30 by default.")
        ] = 30,
        price: Price = 0,
    ) -> Funds:
        """Put a phone or a team on a plan, with its credits full. The same plan is extended."""

        def change(purse: Purse, plans: Plans) -> tuple[Purse, Amounts]:
            start = purse.plan_ends if purse.plan == plan and purse.plan_ends else now()
            ends = None if plan == "free" else start + round(days * DAY)
            purse = replace(purse, plan=plan, plan_ends=ends)
            return purse, {"credits": _to_the_limit(purse, plans), "balance": -_fen(price)}

        return await self._enter(caller, holder, "plan", plan, change)

    @operation("accounts.reset", Role.ADMIN)
    async def reset(self, caller: Caller, *, holder: Holder, note: Note | None = None) -> Funds:
        """Fill the recovering credits to their limit now."""

        def change(purse: Purse, plans: Plans) -> tuple[Purse, Amounts]:
            return replace(purse, reset_at=now()), {"credits": _to_the_limit(purse, plans)}

        return await self._enter(caller, holder, "reset", note, change)

    @operation("accounts.recharge", Role.ADMIN)
    async def recharge(
        self,
        caller: Caller,
        *,
        holder: Holder,
        yuan: Annotated[float, Meta(ge=-1e9, le=1e9)],
        note: Note | None = None,
    ) -> Funds:
        """Add money that was paid to the balance. Less than nothing is a refund."""

        def change(purse: Purse, _: Plans) -> tuple[Purse, Amounts]:
            return replace(purse, recharges=purse.recharges + (yuan > 0)), {"balance": _fen(yuan)}

        return await self._enter(caller, holder, "recharge", note, change)

    @operation("accounts.add_package", Role.ADMIN)
    async def add_package(
        self,
        caller: Caller,
        *,
        holder: Holder,
        kind: PackageKind,
        credits: Annotated[float, Meta(ge=-1e9, le=1e9)],
        price: Price = 0,
        note: Note | None = None,
    ) -> Funds:
        """Give a package of credits, which never expire. Less than nothing takes some back."""

        def change(purse: Purse, _: Plans) -> tuple[Purse, Amounts]:
            amounts: Amounts = {kind: round(credits * CREDIT), "balance": -_fen(price)}
            return replace(purse, packages=purse.packages + (credits > 0)), amounts

        return await self._enter(caller, holder, "package", note, change)

    async def _enter(
        self,
        caller: Caller,
        holder: str,
        cause: Cause,
        note: str | None,
        change: Callable[[Purse, Plans], tuple[Purse, Amounts]],
    ) -> Funds:
        def enter(tx: Transaction, settings: Accounts) -> Funds:
            name, plans = purse_named(tx, holder), settings.plans
            purse, amounts = change(books.current(tx, name, plans), plans)
            for pot, amount in amounts.items():
                if purse.free(pot) + amount < 0:
                    left = purse.free(pot) / (100 if pot == "balance" else CREDIT)
                    message = f"{holder} has only {left:g} of {pot} to take."
                    raise KitelineError(Code.CONFLICT, message, "Take less, or add to it first.")
            moved = {pot: amount for pot, amount in amounts.items() if amount}
            purse = books.enter(tx, name, purse, cause, moved, person=caller.name, note=note)
            return funds_of(purse, plans)

        return await self._registry.write(caller, enter)


def _to_the_limit(purse: Purse, plans: Plans) -> int:
    lacking = terms_of(purse, plans).limit * CREDIT - purse.pots.get("credits", 0)
    return max(lacking, -purse.free("credits"))


def _fen(yuan: float) -> int:
    if round(yuan, 2) != yuan:
        raise KitelineError(Code.BAD_PARAMS, f"{yuan} yuan is no whole fen.", "Give two decimals.")
    return round(yuan * 100)
