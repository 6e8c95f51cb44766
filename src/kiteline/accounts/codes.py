"""Codes by SMS: six digits, good once, for one phone and one purpose.

A new code leaves the earlier ones good, so that nobody can void another's by asking for more. A
wrong guess counts against them all.
"""

import hmac
import logging
import secrets

from kiteline.accounts import caps, senders
from kiteline.accounts.caps import Cap
from kiteline.accounts.refusals import Refused, Why
from kiteline.accounts.registry import Registry, person_of
from kiteline.accounts.senders import NotSent, Purpose
from kiteline.accounts.tables import accounts, codes, tallies
from kiteline.egress.secrets import NAMED
from kiteline.egress.swapping import Secret
from kiteline.kernel.events import Journal
from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import DAY, HOUR, MINUTE, Shape, now
from kiteline.store.database import Row, Store, Transaction

log = logging.getLogger(__name__)

MAX_GUESSES = 5


class Unsent(Shape, frozen=True):
    phone: str
    code: str
    code_type: Purpose
    expires_at: int


def _is_live(code: Row) -> bool:
    return bool(code.expires_at > now() and code.guesses < MAX_GUESSES)


class Codes:
    def __init__(self, store: Store, journal: Journal, registry: Registry) -> None:
        self._store = store
        self._journal = journal
        self._registry = registry

    async def send(self, phone: str, purpose: Purpose, address: str) -> None:
        settings, code = self._registry.settings(), f"{secrets.randbelow(10**6):06}"
        to_phone, from_address = f"sms to {phone}", f"sms for {address}"
        limits = (
            Cap(to_phone, 1, MINUTE),
            Cap(to_phone, 5, HOUR),
            Cap(to_phone, settings.sms_a_day_to_a_phone, DAY),
            Cap(from_address, settings.sms_an_hour_for_an_address, HOUR),
            Cap("sms", settings.sms_a_day, DAY),
        )

        if settings.sign_up == "closed" and not await self._store.read(
            lambda tx: tx.find(accounts, person=person_of(phone))
        ):
            # It is answered like any other, so that nobody learns who has an account.
            await self._store.write(lambda tx: caps.tally(tx, limits[:-1], Why.SENT_TOO_OFTEN))
            return

        def reserve(tx: Transaction) -> tuple[int, dict[str, int]]:
            counted = caps.tally(tx, limits, Why.SENT_TOO_OFTEN)
            is_kept = not (settings.aliyun or settings.webhook)
            number = tx.add(
                codes,
                phone=phone,
                purpose=purpose,
                digest=self._digest(tx, phone, purpose, code),
                sealed=self._registry.secrets.seal(code) if is_kept else None,
                expires_at=now() + round(settings.code_minutes * MINUTE),
            )
            return number, counted

        def take_back(tx: Transaction) -> None:
            tx.delete(codes, id=number)
            for of in (
                to_phone,
                "sms",
            ):  # The address keeps its count, or failing would be endless.
                tx.delete(tallies, id=counted[of])
            self._journal.announce(tx, "accounts.sms_failed", facts, Role.ADMIN)

        number, counted = await self._store.write(reserve)
        try:
            await senders.send(settings, await self._store.read(self._keys), phone, code, purpose)
        except NotSent as error:
            facts = {"cause": error.message, "remedy": error.remedy}
            log.warning("An SMS was not sent", extra={"facts": facts})
            await self._store.write(take_back)
            raise Refused(error.why) from None

    def redeem(self, tx: Transaction, phone: str, purpose: Purpose, code: str) -> bool:
        """Commit after False too, or the guess is not counted."""
        live = list(filter(_is_live, tx.find_all(codes, phone=phone, purpose=purpose)))
        if not live:
            return False
        caps.guess(tx, "code", phone)
        digest = self._digest(tx, phone, purpose, code)
        if any(hmac.compare_digest(row.digest, digest) for row in live):
            tx.delete(codes, phone=phone, purpose=purpose)
            caps.forgive(tx, "code", phone)
            return True
        for row in live:
            tx.update(codes, {"id": row.id}, guesses=row.guesses + 1)
        return False

    async def check_sender(self) -> str:
        keys = await self._store.read(self._keys)
        return f"codes go to {senders.check(self._registry.settings(), keys)}"

    @operation("accounts.outbox", Role.ADMIN)
    async def outbox(self, caller: Caller) -> list[Unsent]:
        """List the codes that are good now, oldest first, on a hub that has no sender."""
        rows = await self._registry.write(caller, lambda tx, _: tx.find_all(codes))
        return [
            Unsent(row.phone, code, row.purpose, row.expires_at)
            for row in sorted(rows)
            if row.sealed and _is_live(row)
            if (code := self._registry.secrets.unseal(row.sealed, str))
        ]

    def _digest(self, tx: Transaction, phone: str, purpose: Purpose, code: str) -> str:
        return self._registry.sign(tx, "code", f"{phone} {purpose} {code}")

    def _keys(self, tx: Transaction) -> dict[str, str]:
        look_up = self._registry.secrets.look_up
        found = {name: look_up(tx, NAMED + name, "", Secret) for name in senders.SECRETS}
        return {name: secret.value for name, secret in found.items() if secret}
