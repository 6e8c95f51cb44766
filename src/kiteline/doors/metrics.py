"""`/metrics`, for Prometheus. The counts are kept where they arise, and only read here."""

from collections.abc import Iterator
from typing import Any

from aiohttp import web

from kiteline.access.tokens import Access
from kiteline.doors import admission
from kiteline.doors.rpc.door import RpcDoor
from kiteline.kernel.operations import Client, Kernel
from kiteline.launcher.launcher import Launcher, Modules
from kiteline.system.lifecycle import Lifecycle, Status


class MetricsDoor:
    def __init__(self, kernel: Kernel, access: Access, rpc: RpcDoor) -> None:
        self._kernel = kernel
        self._access = access
        self._rpc = rpc

    async def serve(self, request: web.Request) -> web.Response:
        from prometheus_client import (
            CONTENT_TYPE_LATEST,
            CollectorRegistry,
            ProcessCollector,
            generate_latest,
        )

        caller = await admission.authenticate(self._access, admission.token_of(request))
        client, registry = Client(self._kernel, caller), CollectorRegistry()
        ProcessCollector(registry=registry)
        status, modules = (
            await client.call(Lifecycle.status),
            await client.call(Launcher.list_modules),
        )
        registry.register(_Figures(self._kernel, self._rpc, status, modules))
        return web.Response(
            body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )


class _Figures:
    def __init__(self, kernel: Kernel, rpc: RpcDoor, status: Status, modules: Modules) -> None:
        self._kernel, self._rpc, self._status, self._modules = kernel, rpc, status, modules.modules

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily as Counter
        from prometheus_client.core import GaugeMetricFamily as Gauge

        kernel, rpc, status = self._kernel, self._rpc, self._status
        strangers = len(rpc.anonymous)
        connections = {"signed_in": len(rpc.wires) - strangers, "anonymous": strangers}
        turns = {"running": status.running, "queued": status.queued}
        up = {module.name: module.state == "ready" for module in self._modules}
        restarts = {module.name: module.restarts for module in self._modules}
        families: list[tuple[Any, str, str, str, dict[Any, Any]]] = [
            (Counter, "calls", "Calls that were let in, at any door.", "method", kernel.calls),
            (Counter, "errors", "Operations that failed or were refused.", "code", kernel.errors),
            (Counter, "rpc_closes", "Sockets that the hub closed.", "code", rpc.closes),
            (Counter, "module_restarts", "Since the module was last started.", "module", restarts),
            (Gauge, "module_ready", "1 if the module takes calls.", "module", up),
            (Gauge, "rpc_connections", "Open sockets.", "state", connections),
            (Gauge, "turns", "Turns that have not ended.", "state", turns),
        ]
        for kind, name, description, label, values in families:
            family = kind(f"kiteline_{name}", description, labels=[label])
            for key, value in values.items():
                family.add_metric([str(key)], value)
            yield family
        yield Gauge("kiteline_interactions_waiting", "Requests with no answer.", status.waiting)
        yield Counter("kiteline_events", "Events stored.", status.last_seq)
