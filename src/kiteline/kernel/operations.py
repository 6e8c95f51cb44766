"""Operations: declared once, as typed async methods, and reached through every door.

    @operation("prompt.abort", Role.MEMBER)
    async def abort(self, caller: Caller, *, conversation_key: Key) -> Aborted:
        '''Cancel the running turn.'''

The keyword-only parameters are the operation's own. Validation and command-line options derive
from their annotations.
"""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.roles import Caller, Role

Handler = Callable[..., Awaitable[Any]]
H = TypeVar("H", bound=Handler)
R = TypeVar("R")


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    role: Role
    description: str
    params: type[msgspec.Struct]
    for_agents: bool


def operation(name: str, role: Role, *, for_agents: bool = False) -> Callable[[H], H]:
    """Declare a method as the operation `name`, open to `role` and the roles above it.

    Sandboxes stand apart from that ladder, and `for_agents` lets them in as well.
    """

    def declare(method: H) -> H:
        fields = [
            (p.name, p.annotation, msgspec.NODEFAULT if p.default is p.empty else p.default)
            for p in inspect.signature(method).parameters.values()
            if p.kind is p.KEYWORD_ONLY
        ]
        params = msgspec.defstruct(
            name, fields, kw_only=True, rename="camel", forbid_unknown_fields=True
        )
        vars(method)["operation"] = Operation(
            name, role, inspect.getdoc(method) or "", params, for_agents
        )
        return method

    return declare


def declaration(method: Handler) -> Operation:
    declared: Operation = vars(method)["operation"]
    return declared


class Kernel:
    """The table of operations. Every call passes its role check, then its validation."""

    def __init__(self) -> None:
        self._table: dict[str, tuple[Operation, Handler]] = {}

    def host(self, *modules: object) -> None:
        for module in modules:
            for attribute, method in inspect.getmembers(type(module), inspect.isfunction):
                if "operation" in vars(method):
                    declared = declaration(method)
                    self._table[declared.name] = declared, getattr(module, attribute)

    async def call(self, caller: Caller, name: str, params: object) -> Any:
        """Call by name, with parameters as JSON has them."""
        if name not in self._table:
            known = ", ".join(sorted(self._table))
            raise KitelineError(
                Code.UNKNOWN_METHOD, f"There is no operation {name!r}.", f"There are: {known}."
            )
        declared, handler = self._table[name]
        if not (declared.for_agents and caller.role is Role.AGENT):
            caller.require(declared.role, name)
        try:
            valid = msgspec.convert(params, declared.params)
        except msgspec.ValidationError as error:
            raise _misfit(str(error)) from None
        return await handler(caller, **msgspec.structs.asdict(valid))


@dataclass(frozen=True)
class Client:
    """One caller's way to the operations, for a door."""

    kernel: Kernel
    caller: Caller

    async def call(self, method: Callable[..., Awaitable[R]], **params: Any) -> R:
        """Call by declaration, with Python's names: the same checks, and a typed result."""
        declared = declaration(method)
        fields = declared.params.__struct_fields__, declared.params.__struct_encode_fields__
        names = dict(zip(*fields, strict=True))
        result: R = await self.kernel.call(
            self.caller, declared.name, {names[k]: v for k, v in params.items()}
        )
        return result


def _misfit(error: str) -> KitelineError:
    problem, _, place = error.partition(" - at `$.")
    if "matching regex" in problem:
        problem = "It is empty, too long, or has a character that it may not have"
    subject = place.rstrip("`") or "the parameters"
    return KitelineError(Code.BAD_PARAMS, f"Something is wrong with {subject}.", f"{problem}.")
