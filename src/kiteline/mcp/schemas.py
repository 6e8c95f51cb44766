"""What a JSON Schema says of types and properties, in whichever form it says so.

This only reads. Whether a value fits is judged in the connector, by a full validator.
"""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

Kinds = frozenset[str]

ANY: Kinds = frozenset(("string", "number", "integer", "boolean", "array", "object", "null"))

_KIND_OF = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array"}
_KIND_OF |= {dict: "object", type(None): "null"}
_IMPLIED_BY = {
    **dict.fromkeys(("properties", "additionalProperties"), "object"),
    **dict.fromkeys(("items", "prefixItems"), "array"),
    **dict.fromkeys(("minimum", "maximum"), "number"),
    **dict.fromkeys(("pattern", "minLength", "maxLength"), "string"),
}
_MAX_DEPTH = 64


def kind_of(value: object) -> str:
    return _KIND_OF[type(value)]


class Reader:
    def __init__(self, root: Any) -> None:
        self.root = root
        self._kinds: dict[
            int, tuple[Any, Kinds]
        ] = {}  # The schema is held, to keep its id its own.

    def kinds(self, schema: Any, depth: int = 0) -> Kinds:
        """The types that it may allow. Where there is `number`, there is `integer`."""
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            return frozenset() if schema is False else ANY
        if id(schema) not in self._kinds:
            self._kinds[id(schema)] = schema, ANY  # for a schema that refers to itself
            allowed = _stated_kinds(schema)
            for part in (self._referent(schema), *_listed(schema, "allOf")):
                allowed &= self.kinds(part, depth + 1)
            for choices in filter(None, (_listed(schema, "anyOf"), _listed(schema, "oneOf"))):
                allowed &= frozenset().union(*(self.kinds(c, depth + 1) for c in choices))
            nullable = {"null"} if schema.get("nullable") is True else set()
            self._kinds[id(schema)] = schema, allowed | nullable
        return self._kinds[id(schema)][1]

    def properties(self) -> dict[str, Any]:
        """The root's, from every branch of it."""
        found: dict[str, list[Any]] = {}
        for part in self._parts(self.root):
            if isinstance(declared := part.get("properties"), dict):
                for name, schema in declared.items():
                    found.setdefault(name, []).append(schema)
        return {name: {} for name in self.required()} | {
            name: self._either(schemas) for name, schemas in found.items()
        }

    def required(self) -> list[str]:
        parts = self._parts(self.root, branches=False)
        return [n for part in parts for n in _listed(part, "required") if isinstance(n, str)]

    def item(self, schema: Any, position: int) -> Any:
        found = []
        for part in self._parts(schema):
            leading = _listed(part, "prefixItems") or _listed(part, "items")
            found.append(leading[position] if position < len(leading) else part.get("items"))
        return self._either([item for item in found if isinstance(item, dict)])

    def choices(self, schema: Any) -> list[Any]:
        return [value for part in self._parts(schema) for value in _values(part)]

    def keyword(self, schema: Any, name: str) -> Any:
        return next((part[name] for part in self._parts(schema) if name in part), None)

    def _either(self, schemas: list[Any]) -> Any:
        """A branch that only narrows a value does not make its type a free one."""
        typed = [schema for schema in schemas if self.kinds(schema) != ANY] or schemas
        return typed[0] if len(typed) == 1 else {"anyOf": typed}

    def _parts(self, schema: Any, *, branches: bool = True) -> Iterator[dict[str, Any]]:
        """It, and each schema that is applied to the same value."""
        pending, seen = [schema], set()
        for part in pending:
            if isinstance(part, dict) and id(part) not in seen:
                seen.add(id(part))
                yield part
                pending += [self._referent(part), *_listed(part, "allOf")]
                if branches:
                    pending += [*_listed(part, "anyOf"), *_listed(part, "oneOf")]
                    pending += [part.get("then"), part.get("else")]
                    if isinstance(dependent := part.get("dependentSchemas"), dict):
                        pending += dependent.values()

    def _referent(self, schema: dict[str, Any]) -> Any:
        """None if it refers to nothing within the root. Nothing is ever fetched."""
        reference = schema.get("$ref")
        if not isinstance(reference, str):
            return None
        base, _, fragment = unquote(reference).partition("#")
        target = self.root if base in ("", self.root.get("$id")) else _find(self.root, "$id", base)
        if fragment and not fragment.startswith("/"):
            return _find(target, "$anchor", fragment)
        for step in fragment.split("/")[1:]:
            if isinstance(target, list):
                target = {str(position): item for position, item in enumerate(target)}
            key = step.replace("~1", "/").replace("~0", "~")
            target = target.get(key) if isinstance(target, dict) else None
        return target


def _stated_kinds(schema: dict[str, Any]) -> Kinds:
    stated = schema.get("type")
    names = [stated] if isinstance(stated, str) else _listed(schema, "type")
    kinds = {name.lower() for name in names if isinstance(name, str)} & ANY
    kinds = kinds or set(map(kind_of, _values(schema)))
    kinds = kinds or {kind for keyword, kind in _IMPLIED_BY.items() if keyword in schema}
    return frozenset(kinds | {"integer"} if "number" in kinds else kinds) or ANY


def _values(schema: dict[str, Any]) -> list[Any]:
    return [schema["const"]] if "const" in schema else _listed(schema, "enum")


def _listed(schema: dict[str, Any], keyword: str) -> list[Any]:
    value = schema.get(keyword)
    return value if isinstance(value, list) else []


def _find(document: Any, keyword: str, value: str) -> Any:
    pending = [document]
    for node in pending:
        if isinstance(node, dict) and node.get(keyword) == value:
            return node
        pending += (
            node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
        )
    return None
