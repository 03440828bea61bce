"""Says which parts of a record something reads, and leaves the others out of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import field
from enum import Enum
from typing import Any

from flumec.runtime.records import dataclass


class Aspect(Enum):
    """These stand beside a dict's keys and a tuple's positions, as things that can be read."""

    EACH = "each item"
    LENGTH = "how many items it has"
    EMPTINESS = "whether it is empty"


Part = str | int | Aspect


@dataclass(frozen=True)
class Need:
    """With no parts, a dict may lose all its fields, but a number or a string still stays as it is."""

    parts: Mapping[Part, Need] | None = field(default_factory=dict)
    """None means the whole value."""

    def __hash__(self) -> int:
        return hash(None if self.parts is None else frozenset(self.parts.items()))

    def __or__(self, other: Need) -> Need:
        if self.parts is None or other.parts is None:
            return WHOLE
        parts = dict(self.parts)
        for part, need in other.parts.items():
            parts[part] = parts[part] | need if part in parts else need
        return Need(parts)

    @property
    def is_whole(self) -> bool:
        return self.parts is None

    @property
    def fields(self) -> tuple[str, ...] | None:
        """Return the only keys that a dict must keep, or None if it must keep all."""
        if self.parts is None or not all(isinstance(part, str) or part is Aspect.EMPTINESS for part in self.parts):
            return None
        return tuple(part for part in self.parts if isinstance(part, str))

    @property
    def is_by_position(self) -> bool:
        """Say whether a tuple or a list may lose the items that are not named here."""
        return self.parts is not None and not any(isinstance(part, str) for part in self.parts)

    @property
    def sees_emptiness(self) -> bool:
        return Aspect.EMPTINESS in (self.parts or ())

    def of_field(self, name: str) -> Need | None:
        """Return what a dict must keep of a field, or None if it may lose the field."""
        return WHOLE if self.parts is None or self.fields is None else self.parts.get(name)

    def of_position(self, position: int) -> Need | None:
        """Return what a tuple or a list must keep of an item, or None if None may take its place."""
        if self.parts is None or not self.is_by_position:
            return WHOLE
        own, shared = self.parts.get(position), self.parts.get(Aspect.EACH)
        return own | shared if own and shared else own or shared

    @property
    def of_any_item(self) -> Need:
        if self.parts is None or not self.is_by_position:
            return WHOLE
        merged = NOTHING
        for need in self.parts.values():
            merged |= need
        return merged

    def kept_fields(self, names: tuple[str, ...]) -> list[str]:
        """Return those of a dict's keys that it must keep."""
        kept = [name for name in names if self.of_field(name)]
        return list(names[:1]) if not kept and self.sees_emptiness else kept


WHOLE = Need(None)
NOTHING = Need()


def narrower(need: Need) -> Callable[[Any], Any] | None:
    """Return a function that leaves out of a value what is not needed, or None if everything is."""
    if need.parts is None:
        return None
    inner = {part: narrower(each) for part, each in need.parts.items()}
    fields, by_position = need.fields, need.is_by_position and Aspect.EACH not in inner
    of_each = narrower(need.of_any_item) if Aspect.EACH in inner else None
    by_field = [(name, inner[name]) for name in fields or ()]
    keeps_one = Aspect.EMPTINESS in inner

    def item(position: int, value: Any) -> Any:
        if position not in inner:
            return None
        return value if (narrow := inner[position]) is None else narrow(value)

    def narrowed(value: Any) -> Any:
        kind = type(value)
        if kind is dict and fields is not None:
            kept = {name: narrow(value[name]) if narrow else value[name] for name, narrow in by_field if name in value}
            return value if keeps_one and not kept else kept
        if kind is tuple or kind is list:
            if of_each:
                return kind(map(of_each, value))
            if by_position:
                return kind([item(position, each) for position, each in enumerate(value)])
        return value

    return narrowed


class Narrow:
    """The function of a step that drops, ahead of a shuffle, the fields that nothing after it reads."""

    def __init__(self, need: Need | None) -> None:
        """With None, nothing reads the value at all."""
        self.need = need
        self._narrow = narrower(need) if need else _nothing

    def __call__(self, value: Any) -> Any:
        return self._narrow(value) if self._narrow else value

    def __reduce__(self) -> tuple[Any, ...]:
        return Narrow, (self.need,)


def _nothing(_: Any) -> None:
    return None
