"""Sending one request to a chosen server, and putting its failure into words."""

import os
import shlex
from typing import Any

import msgspec

from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.wording import say
from kiteline.mcp import addresses
from kiteline.mcp.choosing import Chosen
from kiteline.mcp.credentials import Credentials
from kiteline.mcp.flags import Parameters
from kiteline.mcp.link import Connector, Listener
from kiteline.mcp.protocol import MAX_RESULT, Failed, Failure, Listed, Method, Order, Target


class Orders:
    def __init__(self, connector: Connector, credentials: Credentials) -> None:
        self._connector = connector
        self._credentials = credentials

    async def send(
        self,
        chosen: Chosen,
        listener: Listener,
        method: Method,
        params: dict[str, Any],
        *,
        schema: Any = None,
        sign_in: bool = False,
        lent: Target | None = None,
        discreet: bool = False,
    ) -> Any:
        """`lent` is a worker's target. With `discreet`, nothing of the target comes back."""
        known = chosen.catalog_if_any()
        is_list = method.endswith("/list")
        order = Order(
            os.urandom(8).hex(),
            chosen.outlook.caller.name,
            lent or await self._credentials.target(chosen),
            method,
            params,
            chosen.timeout_ms,
            self._connector.idle_seconds,
            chosen.concurrency,
            known.greeting.way if known and method != "tools/list" else None,
            schema,
            may_sign_in=sign_in,
            redact=is_list or discreet,
        )
        try:
            return await self._connector.carry_out(order, listener)
        except Failed as failed:
            raise explain(failed.failure, chosen, order, discreet=discreet) from None

    async def fetch_all(
        self, chosen: Chosen, listener: Listener, method: Method, *, sign_in: bool
    ) -> Listed:
        return msgspec.convert(
            await self.send(chosen, listener, method, {}, sign_in=sign_in), Listed
        )


def explain(failure: Failure, chosen: Chosen, order: Order, *, discreet: bool) -> KitelineError:
    if failure.kind in ("missing", "misfit"):
        return _bad_arguments(failure, chosen, order)
    name, command, detail = chosen.name, chosen.command, failure.detail.rstrip(".")
    where = name if discreet else f"{name} ({whereabouts(chosen)})"
    code, doctor = (
        Code.COMMAND_FAILED,
        say("`{command} doctor` checks the set-up.", command=command),
    )
    is_call = order.method == "tools/call"
    caution = [say("Nothing was retried. A tool may have run.")] * is_call
    match failure.kind:
        case "unreachable":
            message = say("{server} cannot be reached: {detail}.", server=where, detail=detail)
            remedy = say("Check that it is running, and at that address.")
        case "closed":
            message = say(
                "{server} stopped before it answered: {detail}.", server=where, detail=detail
            )
            remedy = " ".join([*caution, doctor])
        case "disconnected" | "displaced":
            message = (
                say("{server} was disconnected.", server=name)
                if failure.kind == "disconnected"
                else say(
                    "While the call waited, {server} had to be connected to anew.", server=name
                )
            )
            remedy = " ".join([*caution, say("Make the call again.")])
        case "timeout":
            message = say("{server} did not answer in {ms} ms.", server=name, ms=order.timeout_ms)
            overrides, setting = (
                chosen.outlook.overrides,
                f"{command} config set timeout MILLISECONDS",
            )
            how = overrides.name("MCP_TIMEOUT") if overrides.timeout_ms else setting
            remedy = " ".join([*caution, say("To wait longer: {how}", how=how)])
        case "auth":
            code = Code.AUTH_REQUIRED
            message = say(
                "{server} did not let the call in: {detail}.", server=where, detail=detail
            )
            remedy = _way_in(chosen, failure)
        case "too large":
            message = say("The result is larger than {size} MiB.", size=MAX_RESULT >> 20)
            remedy = say("Ask the tool for less.")
        case _:
            message = say("{server} refused: {detail}.", server=where, detail=detail)
            remedy = doctor
            if failure.error and not failure.status and not order.method.endswith("/list"):
                stale = say("If its tools have changed, run `{command} refresh`.", command=command)
                listing = f"{command} {order.method.partition('/')[0]} list"
                remedy = stale if is_call else say("See `{command}`.", command=listing)
    stderr = None if discreet else failure.stderr
    details = {"status": failure.status, "error": failure.error}
    return KitelineError(
        code,
        f"{message}\n{stderr}" if stderr else message,
        remedy,
        stderr="\n".join(filter(None, (failure.detail, stderr))),
        **{key: value for key, value in details.items() if value},
    )


def whereabouts(chosen: Chosen) -> str:
    if not chosen.url:
        return shlex.join(chosen.server.command[:1])
    is_trusted = chosen.outlook.caller.has_trusted_shell  # A path may be a key too.
    return addresses.shown(chosen.url) if is_trusted else chosen.origin()


def withheld(chosen: Chosen) -> str | None:
    """A word on the headers that belong to another origin."""
    origin = chosen.url and addresses.origin(chosen.url)
    kept = [f"{h.name} ({h.origin})" for h in chosen.server.headers if h.origin != origin]
    if not kept:
        return None
    return say("Not sent, as they were set for another address: {names}.", names=", ".join(kept))


def _way_in(chosen: Chosen, failure: Failure) -> str:
    if "insufficient_scope" in failure.detail:
        return say("It needs more rights. Run this on a terminal, or with --login.")
    remedy = say(
        "Sign in with `{command} login`, or set its key with "
        "`{command} config set header NAME --value-stdin`.",
        command=chosen.command,
    )
    return " ".join(filter(None, (withheld(chosen), remedy)))


def _bad_arguments(failure: Failure, chosen: Chosen, order: Order) -> KitelineError:
    field = failure.field or ""
    flag = Parameters(order.schema).flags.get(field)
    subject = f"{field} ({flag})" if flag and flag != f"--{field}" else flag or field
    if failure.kind == "missing":
        message = say("The argument {field} is missing.", field=subject)
    elif subject:
        message = say(
            "The argument {field} is wrong: {detail}.", field=subject, detail=failure.detail
        )
    else:
        message = say("The arguments are wrong: {detail}.", detail=failure.detail)
    show = f"{chosen.command} tools show {shlex.quote(order.params['name'])}"
    return KitelineError(
        Code.BAD_PARAMS, message, say("See `{command}`.", command=show), field=field
    )
