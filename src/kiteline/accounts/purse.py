"""What a person, a team or a turn has to spend, and what a call costs. No I/O.

Credits are counted in millionths, and the balance in fen. A hold sets amounts aside in their pots,
and no pot ever has less than is held of it.
"""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from msgspec.structs import replace

from kiteline.config import Model, PackageKind, Plan, PlanName, Plans
from kiteline.egress.meter import Tokens
from kiteline.kernel.shapes import HOUR, Shape

CREDIT = 1_000_000

Pot = PackageKind | Literal["credits", "balance"]
Amounts = dict[Pot, int]
Cause = Literal["call", "recovery", "limit", "reset", "plan", "package", "recharge"]

_USUAL_PACKAGE: dict[str, PackageKind] = {
    "anthropic": "claudeCode",
    "openai": "codex",
    "gemini": "gemini",
}


class Move(NamedTuple):
    time: int
    cause: Cause
    amounts: Amounts


class Purse(Shape, frozen=True):
    pots: Amounts = {}
    holds: dict[str, Amounts] = {}
    plan: PlanName = "free"
    plan_ends: int | None = None
    counted_at: int = 0  # Recovery has been worked out up to here.
    recovered_at: int | None = None
    reset_at: int | None = None
    packages: int = 0
    recharges: int = 0

    def free(self, pot: Pot) -> int:
        return self.pots.get(pot, 0) - sum([hold.get(pot, 0) for hold in self.holds.values()])

    def share(self, order: Iterable[Pot], amount: int) -> Amounts:
        """As much of it as is free, from each pot in turn."""
        shares: Amounts = {}
        for pot in order:
            if amount and pot in self.pots and (part := min(amount, self.free(pot))):
                shares[pot] = part
                amount -= part
        return shares

    def plus(self, amounts: Mapping[Pot, int]) -> "Purse":
        changed = {pot: self.pots.get(pot, 0) + amount for pot, amount in amounts.items()}
        return replace(self, pots=self.pots | changed)

    def holding(self, id: str, shares: Amounts) -> "Purse":
        return replace(self, holds=self.holds | {id: shares})

    def released(self, id: str) -> "Purse":
        return replace(self, holds={key: hold for key, hold in self.holds.items() if key != id})


def terms_of(purse: Purse, plans: Plans) -> Plan:
    plan: Plan = getattr(plans, purse.plan)
    return plan


def caught_up(purse: Purse, plans: Plans, time: int) -> tuple[Purse, list[Move]]:
    """With the recovery of each full hour since it was last looked at, and the end of its plan."""
    moves: list[Move] = []
    if (ends := purse.plan_ends) is not None and ends <= time:
        purse, moves = caught_up(replace(purse, plan_ends=None), plans, ends)
        purse = replace(purse, plan="free")
    plan, hours = terms_of(purse, plans), time // HOUR - purse.counted_at // HOUR
    room = plan.limit * CREDIT - purse.pots.get("credits", 0)
    if hours > 0:
        if (gain := min(room, hours * plan.hourly * CREDIT)) > 0:
            hours_taken = -(-gain // (plan.hourly * CREDIT))
            last = (purse.counted_at // HOUR + hours_taken) * HOUR
            moves.append(Move(last, "recovery", {"credits": gain}))
            purse = replace(purse.plus({"credits": gain}), recovered_at=last)
        purse = replace(purse, counted_at=time)
    if room < 0 and (excess := min(-room, purse.free("credits"))):
        moves.append(Move(time, "limit", {"credits": -excess}))
        purse = purse.plus({"credits": -excess})
    return purse, moves


def spending_order(model: Model) -> tuple[Pot, ...]:
    """By the model, which the hub sees, and never by what a client says that it is."""
    usual = [_USUAL_PACKAGE.get(model.provider, "chatbot")]
    own: list[Pot] = [*(usual if model.packages is None else model.packages)]
    return tuple(dict.fromkeys([*own, "general", "credits"]))


def cost_of(tokens: Tokens, model: Model) -> int:
    """Rounded up, once."""
    return -(-sum(map(int.__mul__, tokens, _rates(model))) // CREDIT)


def most_cost(input: int, output: int, model: Model) -> int:
    dearest, of_output = _bounding_rates(model)
    return -(-(input * dearest + output * of_output) // CREDIT)


def affordable_output(amount: int, input: int, wanted: int, model: Model) -> int:
    """Negative if not even the input can be paid for."""
    dearest, of_output = _bounding_rates(model)
    left = amount * CREDIT - input * dearest
    return -1 if left < 0 else min(wanted, left // of_output) if of_output else wanted


def _rates(model: Model) -> list[int]:
    prices = (model.input, model.output, model.cached_read, model.cached_write)
    return [round(CREDIT * (model.input if price is None else price)) for price in prices]


def _bounding_rates(model: Model) -> tuple[int, int]:
    input, output, *cached = _rates(model)
    return max(input, *cached), output
