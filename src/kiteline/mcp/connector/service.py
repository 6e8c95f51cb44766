"""What the connector does for the hub."""

import asyncio
from collections.abc import Awaitable
from typing import Any

import msgspec
from mcp.client.oauth import OAuthError

from kiteline.kernel.jsonrpc import RpcError
from kiteline.mcp.connector import oauth, validation, verbatim
from kiteline.mcp.connector.job import Job
from kiteline.mcp.connector.lane import Lane
from kiteline.mcp.connector.redaction import redact
from kiteline.mcp.protocol import FAILED, MAX_RESULT, Failed, Failure, Line, Listed, Order, Target


class Service:
    def __init__(self) -> None:
        self._line = Line(lambda *_: None, self._requested)
        self._lanes: dict[tuple[str, str | None], Lane] = {}

    async def serve(self, descriptor: int) -> None:
        verbatim.install()
        await self._line.serve(descriptor)
        await asyncio.gather(*(lane.close() for lane in self._lanes.values()))

    def _requested(self, method: str, params: Any) -> Awaitable[object]:
        if method == "order":
            return self._carry_out(msgspec.convert(params, Order))
        if method == "disconnect":
            return self._disconnect(params)
        return self._authorization(method, msgspec.convert(params, Target))

    async def _carry_out(self, order: Order) -> msgspec.Raw:
        job = Job(order, self._line)
        try:
            if order.schema and (
                misfit := validation.misfit(order.schema, order.params["arguments"])
            ):
                raise Failed(misfit)
            result = await self._lane(order.target).carry_out(job)
            encoded = redact(
                result, job.secrets if order.redact else (), only_prose=isinstance(result, Listed)
            )
            if len(encoded) > MAX_RESULT:
                raise Failed(Failure("too large"))
        except Failed as failed:
            raise RpcError(
                FAILED, "Failed", redact(failed.failure, job.secrets - {failed.failure.kind})
            ) from None
        return encoded

    async def _disconnect(self, server: str) -> bool:
        lanes = [lane for (name, _), lane in self._lanes.items() if name == server]
        return any(await asyncio.gather(*(lane.close() for lane in lanes)))

    async def _authorization(self, method: str, target: Target) -> object:
        try:
            auth = oauth.auth(target, self._line)
            if method == "issuer":
                return (await auth.discover()).authorization_server.issuer
            return await auth.delete_tokens()
        except OAuthError as error:
            raise RpcError(FAILED, "Failed", Failure("refused", str(error))) from None

    def _lane(self, target: Target) -> Lane:
        key = target.id, target.url
        if key not in self._lanes:
            self._lanes[key] = Lane(self._line, lambda: self._lanes.pop(key))
        return self._lanes[key]
