"""An account as the SMS API's clients know it: its field names, numbers and form of dates."""

import hmac
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import Any, get_args

from kiteline.access.people import people
from kiteline.accounts import books, registry
from kiteline.accounts.purse import CREDIT, Purse, terms_of
from kiteline.accounts.registry import Registry
from kiteline.accounts.tables import accounts, members, teams
from kiteline.config import Accounts, ModelGateway, PackageKind, PlanName, Plans
from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import DAY, Shape, now
from kiteline.store.database import Row, Transaction

Document = dict[str, Any]

_PLANS = get_args(PlanName)
_RANKS = {"owner": "0", "admin": "1", "member": "2"}
_CHINA = timezone(timedelta(hours=8))
_SIGNATURE_SECONDS = 300


class Vouched(Shape, frozen=True):
    phone: str | None  # None if the signature is wrong or stale, or the account disabled


class Info:
    def __init__(self, registry: Registry, own_url: Callable[[], str]) -> None:
        self._registry = registry
        self._own_url = own_url

    @operation("accounts.info", Role.GUEST, audited=False)
    async def info(self, caller: Caller) -> Document:
        """Your own account with its API key, as `userInfo` has it."""

        def gather(tx: Transaction, settings: Accounts) -> Document:
            account = registry.own_or(tx, caller, None)
            purse = books.current(tx, account.person, settings.plans)
            return {
                "userInfo": self._user(tx, account),
                "accountInfo": account_info(account.id, purse, settings.plans, now()),
                "teamInfo": _teams(tx, account, settings.plans),
                "gatewayInfo": self._gateway(tx, account, settings),
            }

        return await self._registry.write(caller, gather)

    @operation("accounts.vouch", Role.OPERATOR, audited=False)
    async def vouch(self, caller: Caller, *, aid: str, ts: int, sig: str) -> Vouched:
        """Say whose `aid`, `ts` and `sig` these are, within five minutes of their making."""

        def look(tx: Transaction, _: Accounts) -> Vouched:
            account = tx.find(accounts, aid=aid, disabled=False)
            is_true = hmac.compare_digest(sig.encode(), self._signature(tx, aid, ts).encode())
            is_good = is_true and now() // 1000 - ts <= _SIGNATURE_SECONDS
            return Vouched(registry.phone_of(account.person) if account and is_good else None)

        return await self._registry.write(caller, look)

    def _signature(self, tx: Transaction, aid: str, seconds: int) -> str:
        return self._registry.sign(tx, "aid", f"{aid} {seconds}")

    def _user(self, tx: Transaction, account: Row) -> Document:
        name, seconds = tx.get(people, id=account.person).name, now() // 1000
        phone = registry.phone_of(account.person)
        return {
            "userId": account.id,
            "aid": account.aid,
            "userName": phone,
            "nickName": name or None,
            "phone": phone,
            "avatar": account.avatar,
            "isProfileComplete": bool(name),
            "sig": self._signature(tx, account.aid, seconds),
            "ts": seconds,
        }

    def _gateway(self, tx: Transaction, account: Row, settings: Accounts) -> Document:
        url = self._own_url()
        own = ModelGateway(1, "Kiteline", f"{url}/api", f"{url}/v1")
        known = {"kiteline": own} | settings.gateways
        of_the_team = account.team and tx.get(teams, id=account.team).gateway
        choices = (account.gateway, of_the_team, settings.default_gateway)
        gateway = known[code := next(code for code in choices if code in known)]
        key = self._registry.secrets.unseal(account.sealed_key, str)
        return {
            "gatewayId": gateway.id,
            "gatewayName": gateway.name,
            "gatewayCode": code,
            "apiUrl": gateway.api_url,
            "modelBaseUrl": gateway.model_base_url,
            "apiKey": key,
            "apiKeyEnabled": account.key_enabled if key else None,
        }


def account_info(id: int, purse: Purse, plans: Plans, time: int) -> Document:
    plan, ends = terms_of(purse, plans), purse.plan_ends
    packages = {
        f"{kind}Credits": purse.pots.get(kind, 0) // CREDIT for kind in get_args(PackageKind)
    }
    return {
        "accountId": id,
        "rechargeCount": purse.recharges,
        "balance": purse.pots.get("balance", 0) / 100,
        "vipType": _PLANS.index(purse.plan),
        "vipTypeName": purse.plan.title(),
        "vipExpireTime": _date(ends),
        "vipRemainingDays": (ends - time) // DAY if ends else -1,
        "credits": purse.pots.get("credits", 0) // CREDIT,
        "creditsLimit": plan.limit,
        "lastResetTime": _date(purse.reset_at),
        "lastRecoveryTime": _date(max(purse.reset_at or 0, purse.recovered_at or 0)),
        "creditsRecoveryRate": plan.hourly,
        "lastAutoRecoveryTime": _date(purse.recovered_at),
        "creditsPackageSummary": {"totalPackageCount": purse.packages, **packages},
    }


def _teams(tx: Transaction, account: Row, plans: Plans) -> Document:
    ranks = {row.team: _RANKS[row.rank] for row in tx.find_all(members, person=account.person)}
    joined = {id: tx.get(teams, id=id) for id in sorted(ranks)}
    paying = joined.get(account.team)
    return {
        "currentTeamId": account.team,
        "currentTeamName": paying.name if paying else None,
        "currentTeamRole": ranks.get(account.team),
        "currentTeamAnalyzeTeamMemberData": int(paying.shows_usage) if paying else 0,
        "teams": [
            {
                "teamId": id,
                "teamName": team.name,
                "teamAvatar": team.avatar,
                "memberRole": ranks[id],
                "memberCount": len(tx.find_all(members, team=id)),
                "vipType": _PLANS.index(books.current(tx, registry.purse_of(id), plans).plan),
            }
            for id, team in joined.items()
        ],
    }


def _date(time: int | None) -> str | None:
    if not time:
        return None
    return f"{datetime.fromtimestamp(time // 1000, _CHINA):%Y-%m-%dT%H:%M:%S}.{time % 1000:03}+0800"
