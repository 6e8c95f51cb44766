"""The table of operations, as an OpenRPC document."""

import inspect
from collections.abc import Iterable
from typing import Any

import msgspec

from kiteline import __version__
from kiteline.kernel.operations import Operation
from kiteline.kernel.routes import Route

_REFERENCE = "#/components/schemas/{name}"


def document(operations: Iterable[Operation], routes: Iterable[Route]) -> dict[str, Any]:
    declared = sorted(operations, key=lambda operation: operation.name)
    types = [kind for operation in declared for kind in (operation.params, operation.result)]
    schemas, components = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    methods = [
        _method(operation, components.pop(params["$ref"].rpartition("/")[2]), result)
        for operation, params, result in zip(declared, schemas[::2], schemas[1::2], strict=True)
    ]
    methods += [_method(route, route.params, {}) for route in routes]
    return {
        "openrpc": "1.3.2",
        "info": {"title": "Kiteline", "version": __version__},
        "methods": sorted(methods, key=lambda method: method["name"]),
        "components": {"schemas": components},
    }


def _method(source: Operation | Route, params: Any, result: Any) -> dict[str, Any]:
    params = params or {}
    required = params.get("required", ())
    described = [
        {"name": name, "required": name in required, "schema": schema}
        for name, schema in params.get("properties", {}).items()
    ]
    return {
        "name": source.name,
        "description": inspect.cleandoc(source.description),
        "paramStructure": "either" if isinstance(source, Route) else "by-name",
        "params": sorted(described, key=lambda param: not param["required"]),
        "result": {"name": "result", "schema": result},
        "x-role": source.role,
    }
