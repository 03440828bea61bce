"""`dataclass` as the standard library has it, in half the time.

That one compiles the source of six methods for each frozen class. With some 250 classes this was a quarter of
flumec's start, in the driver and in each task. Here three of those methods are closures.
"""

from __future__ import annotations

import dataclasses
from operator import attrgetter
from reprlib import recursive_repr
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dataclasses import dataclass as dataclass
else:

    def dataclass(cls: Any = None, /, *, eq: bool = True, repr: bool = True, **options: bool) -> Any:
        def complete(cls: Any) -> Any:
            own = set(vars(cls))
            cls.__doc__ = cls.__doc__ or cls.__name__  # or one would be made, from its signature
            cls = dataclasses.dataclass(cls, eq=False, repr=False, **options)
            methods = {**(_equality(cls) if eq else {}), **({"__repr__": _representation(cls)} if repr else {})}
            for name in methods.keys() - own:
                setattr(cls, name, methods[name])
            return cls

        return complete(cls) if cls else complete


def _equality(cls: Any) -> dict[str, Any]:
    compared = attrgetter("__class__", "__class__", *(each.name for each in dataclasses.fields(cls) if each.compare))

    def equals(self: Any, other: Any) -> Any:
        return compared(self) == compared(other) if self.__class__ is other.__class__ else NotImplemented

    def hashed(self: Any) -> int:
        return hash(compared(self)[2:])

    return {"__eq__": equals, "__hash__": hashed if cls.__dataclass_params__.frozen else None}


def _representation(cls: Any) -> Any:
    names = [each.name for each in dataclasses.fields(cls) if each.repr]

    @recursive_repr()
    def represent(self: Any) -> str:
        return f"{type(self).__qualname__}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    return represent
