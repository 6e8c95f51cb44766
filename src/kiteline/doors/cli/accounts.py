"""`kiteline accounts`."""

import time
from typing import Any, get_args

import click

from kiteline.access.people import Rank
from kiteline.accounts import holders, teams
from kiteline.accounts.codes import Codes, Unsent
from kiteline.accounts.credits import Credits, Funds
from kiteline.accounts.holders import Account, Holders
from kiteline.accounts.purse import CREDIT
from kiteline.accounts.statements import Entry, Page, Statements, Totals
from kiteline.accounts.teams import Team, Teams
from kiteline.config import PackageKind, PlanName
from kiteline.doors.cli import text
from kiteline.doors.cli.building import group, plain


def commands() -> click.Group:
    phone, own = click.Argument(["phone"]), click.Argument(["phone"], required=False)
    holder = click.Argument(["holder"], metavar="PHONE|TEAM")
    any_holder = click.Argument(["holder"], metavar="[PHONE|TEAM]", required=False)
    kind, amount = _choice("kind", PackageKind), click.Argument(["credits"], type=float)
    return group(
        "accounts",
        "People who sign in by phone, their teams, and what they spend.",
        plain("list", Holders.list_accounts, _listing),
        plain("show", Holders.show, _account, own),
        plain("add", Holders.add, _account, phone),
        plain("update", Holders.update, _account, own),
        plain("set", Holders.set_terms, _account, phone),
        plain("disable", Holders.disable, _account, phone),
        plain("enable", Holders.enable, _account, phone),
        plain("rotate-key", Holders.rotate_key, lambda key: f"{key.api_key}\n", own),
        plain("outbox", Codes.outbox, _outbox),
        plain("plan", Credits.set_plan, _funds, holder, _choice("plan", PlanName)),
        plain("reset", Credits.reset, _funds, holder),
        plain("recharge", Credits.recharge, _funds, holder, click.Argument(["yuan"], type=float)),
        plain("package", Credits.add_package, _funds, holder, kind, amount),
        plain("ledger", Statements.entries, _ledger, any_holder),
        plain("usage", Statements.usage, _usage, any_holder),
        _teams(phone),
    )


def _teams(phone: click.Argument) -> click.Group:
    team = click.Argument(["team"])
    return group(
        "teams",
        "Teams, which pay for their members.",
        plain("list", Teams.list_teams, _all_teams),
        plain("add", Teams.add, _team, team, phone),
        plain("set", Teams.set_terms, _team, team),
        plain("grant", Teams.grant, _team, team, phone, _choice("rank", Rank, required=False)),
        plain("revoke", Teams.revoke, _team, team, phone),
    )


def _choice(name: str, values: Any, *, required: bool = True) -> click.Argument:
    kind = click.Choice(get_args(values), case_sensitive=False)
    return click.Argument([name], type=kind, required=required)


def _when(milliseconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(milliseconds / 1000))


def _facts_of(funds: Funds) -> list[tuple[str, object]]:
    until = f" until {_when(funds.plan_ends)}" if funds.plan_ends else ""
    packages = ", ".join(f"{kind} {text.amount(left)}" for kind, left in funds.packages.items())
    return [
        ("plan", funds.plan + until),
        ("credits", f"{text.amount(funds.credits)} of {funds.limit:,}, +{funds.hourly:,} an hour"),
        ("packages", packages),
        ("held", funds.held and text.amount(funds.held)),
        ("balance", f"{funds.balance:,.2f} yuan"),
    ]


def _table(*facts: tuple[str, object]) -> str:
    return text.table([fact for fact in facts if fact[1]])


def _funds(funds: Funds) -> str:
    return _table(*_facts_of(funds))


def _state(account: Account) -> str:
    return (
        "disabled" if account.disabled else account.role + ", key off" * (not account.key_enabled)
    )


def _account(account: Account) -> str:
    seen = account.seen_at and f"{_when(account.seen_at)}, from {account.address}"
    return _table(
        ("phone", account.phone),
        ("name", account.nickname),
        ("role", _state(account)),
        ("signed in", seen or "never"),
        ("invite code", f"{account.invite_code}, used by {account.invited}"),
        ("paid for by", account.team),
        ("gateway", account.gateway),
        *_facts_of(account.funds),
    )


def _listing(listed: holders.Listing) -> str:
    rows = [
        (
            *(a.id, a.phone, a.nickname or "-", _state(a), a.funds.plan),
            text.amount(a.funds.credits + sum(a.funds.packages.values())),
            a.team or "-",
        )
        for a in listed.accounts
    ]
    if not rows:
        return "No accounts. One is made at a first sign-in, or by `kiteline accounts add PHONE`.\n"
    return text.table([("ID", "PHONE", "NAME", "ROLE", "PLAN", "CREDITS", "TEAM"), *rows])


def _outbox(unsent: list[Unsent]) -> str:
    rows = [(each.phone, each.code, each.code_type, _when(each.expires_at)) for each in unsent]
    return text.table([("PHONE", "CODE", "FOR", "UNTIL"), *rows]) if rows else "No codes wait.\n"


def _team(team: Team) -> str:
    ranks = [(rank, phone) for phone, rank in team.members.items()]
    return _table(("team", team.name), *ranks, ("gateway", team.gateway), *_facts_of(team.funds))


def _all_teams(listed: teams.Listing) -> str:
    none = "No teams. Make one with `kiteline accounts teams add TEAM PHONE`.\n"
    return "\n".join(map(_team, listed.teams)) or none


def _change(entry: Entry) -> str:
    return ", ".join(
        f"{pot} {'+' * (amount > 0)}{text.amount(amount / (100 if pot == 'balance' else CREDIT))}"
        for pot, amount in entry.amounts.items()
    )


def _ledger(page: Page) -> str:
    rows = [
        (e.id, _when(e.time), e.cause, _change(e), e.person or "", e.model or "", e.note or "")
        for e in page.entries
    ]
    head = ("ID", "TIME", "CAUSE", "CHANGE", "BY", "MODEL", "")
    return text.table([head, *rows]) if rows else "The ledger has no rows.\n"


def _usage(usage: Totals) -> str:
    rows = [
        (
            *(t.name or "-", f"{t.calls:,}", text.amount(t.credits)),
            *(f"{count:,}" for count in (t.input, t.output, t.cached_read, t.cached_write)),
        )
        for t in usage.totals
    ]
    head = ("", "CALLS", "CREDITS", "IN", "OUT", "CACHE READ", "CACHE WRITE")
    return text.table([head, *rows]) if rows else "No calls to a model that has a price.\n"
