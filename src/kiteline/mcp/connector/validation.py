"""Holding a tool's arguments against its schema, before anything is sent.

Only a sure misfit is refused. What cannot be judged here is left to the server: a schema that is
broken, refers to the network, or has a pattern that Python reads otherwise or takes too long over.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry

from kiteline.mcp.protocol import Failure

_PATIENCE = 1.0
_MAX_DETAIL = 300


def misfit(schema: Any, arguments: dict[str, Any]) -> Failure | None:
    errors: list[ValidationError] = []
    with suppress(Exception), _within(_PATIENCE):
        validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        errors.extend(islice(filter(_is_sure, validator.iter_errors(arguments)), 20))
    error = best_match(errors) if errors else None
    if error is None:
        return None
    path = [*error.absolute_path]
    if error.validator == "required":
        path.append(next(name for name in error.schema["required"] if name not in error.instance))
    field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]
    detail = error.message
    if len(detail) > _MAX_DETAIL:
        detail = f"{detail[: _MAX_DETAIL // 2]} … {detail[-_MAX_DETAIL // 2 :]}"
    return Failure("missing" if error.validator == "required" else "misfit", detail, field or None)


def _is_sure(error: ValidationError) -> bool:
    match error.validator, error.validator_value:
        case "multipleOf", float():  # 0.07 is no multiple of 0.01, in binary.
            return False
        case "exclusiveMinimum" | "exclusiveMaximum", bool():  # draft 4, with no `$schema`
            return False
    return not (error.instance is None and _is_nullable(error.schema))


def _is_nullable(schema: Any) -> bool:
    """As OpenAPI says it, or as MCP allows for a parameter that is mirrored in a header."""
    return isinstance(schema, dict) and (schema.get("nullable") is True or "x-mcp-header" in schema)


@contextmanager
def _within(seconds: float) -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
