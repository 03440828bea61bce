"""Parses an Avro schema into types that hold each other directly, and not by name."""

from __future__ import annotations

import json
from dataclasses import field
from typing import Any

from flumec.runtime.formats.avro.container import BadAvroError
from flumec.runtime.records import dataclass

_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_TIMESTAMPS = [f"{local}timestamp-{unit}" for local in ("", "local-") for unit in ("millis", "micros", "nanos")]
_LOGICAL_TYPES = {
    "int": ("date", "time-millis"),
    "long": ("time-micros", *_TIMESTAMPS),
    "string": ("uuid",),
    "bytes": ("decimal",),
    "fixed": ("decimal", "uuid", "duration"),
}
_FIXED_SIZES = {"uuid": 16, "duration": 12}


@dataclass(eq=False, repr=False)
class AvroType:
    kind: str
    """This is a primitive's name, or record, enum, fixed, array, map or union."""
    members: dict[str, AvroType] = field(default_factory=dict)
    """A record has its fields here, and a union its branches. An array or a map has one member."""
    logical: str | None = None
    symbols: tuple[str, ...] = ()
    size: int = 0
    precision: int = 0
    scale: int = 0
    is_recursive: bool = False

    @property
    def item(self) -> AvroType:
        (item,) = self.members.values()
        return item


def parsed_schema(text: str | bytes) -> AvroType:
    try:
        return _SchemaParser().parse(json.loads(text), "")
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise BadAvroError(f"its Avro schema is not valid: {problem[:200]}") from None


class _SchemaParser:
    def __init__(self) -> None:
        self._named: dict[str, AvroType] = {}
        self._unfinished: set[AvroType] = set()

    def parse(self, schema: Any, namespace: str) -> AvroType:
        if isinstance(schema, list):
            return AvroType("union", {str(n): self.parse(branch, namespace) for n, branch in enumerate(schema)})
        if not isinstance(schema, dict):
            return AvroType(schema) if schema in _PRIMITIVES else self._known(schema, namespace)
        kind = schema["type"]
        if kind in ("array", "map"):
            return AvroType(kind, {"": self.parse(schema["items" if kind == "array" else "values"], namespace)})
        if kind in ("record", "error", "enum", "fixed"):
            return self._defined(schema, namespace)
        return _with_logical(AvroType(kind), schema) if kind in _PRIMITIVES else self.parse(kind, namespace)

    def _known(self, name: str, namespace: str) -> AvroType:
        found = self._named.get(_full_name(name, namespace)) or self._named.get(name)
        if found is None:
            raise ValueError(f"there is no type {name!r}")
        found.is_recursive |= found in self._unfinished
        return found

    def _defined(self, schema: dict[str, Any], namespace: str) -> AvroType:
        name = _full_name(schema["name"], schema.get("namespace", namespace))
        new = self._named[name] = AvroType(schema["type"].replace("error", "record"))
        if new.kind == "enum":
            new.symbols = tuple(schema["symbols"])
        elif new.kind == "fixed":
            new.size = schema["size"]
            if type(new.size) is not int or new.size < 0:
                raise ValueError(f"{name} has the size {new.size!r}")
        else:
            self._unfinished.add(new)
            for each in schema["fields"]:
                if not isinstance(each["name"], str) or each["name"] in new.members:
                    raise ValueError(f"{name} has a bad or repeated name for a field, {each['name']!r}")
                new.members[each["name"]] = self.parse(each["type"], name.rpartition(".")[0])
            self._unfinished.remove(new)
        return _with_logical(new, schema)


def _full_name(name: str, namespace: str | None) -> str:
    return f"{namespace}.{name}" if namespace and "." not in name else name


def _with_logical(new: AvroType, schema: dict[str, Any]) -> AvroType:
    """Avro's standard has readers ignore a logical type that is unknown or invalid."""
    logical = schema.get("logicalType")
    if logical not in _LOGICAL_TYPES.get(new.kind, ()):
        return new
    if new.kind == "fixed" and new.size != _FIXED_SIZES.get(logical, new.size):
        return new
    if logical == "decimal":
        precision, scale = schema.get("precision"), schema.get("scale", 0)
        if type(precision) is not int or type(scale) is not int or precision < 1 or not 0 <= scale <= precision:
            return new
        new.precision, new.scale = precision, scale
    new.logical = logical
    return new
