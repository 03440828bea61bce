"""Turns a column of text into the type that `types=` asks for, or says why a value is not of that type."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from flumec.runtime.arrow import pa, pc
from flumec.runtime.errors import UsageError, show_record
from flumec.runtime.records import dataclass

_PLAIN = (str, int, float, bool, Decimal, date, datetime)


def checked_types(types: Mapping[str, Any] | None) -> tuple[tuple[str, Any], ...]:
    if not isinstance(types, Mapping | None) or not all(isinstance(name, str) for name in types or ()):
        raise UsageError(f"types= must be a dict such as {{'amount': float}}, not {types!r}")
    for name, kind in (types or {}).items():
        if not _is_type(kind):
            raise UsageError(
                f"types= has {kind!r} for {name!r}. It takes {', '.join(each.__name__ for each in _PLAIN)}, "
                "a pair such as (date, '%d/%m/%Y'), or a pyarrow type that text can be cast to"
            )
    return tuple((types or {}).items())


def _is_type(kind: Any) -> bool:
    if isinstance(kind, tuple):
        return len(kind) == 2 and kind[0] in (date, datetime) and isinstance(kind[1], str) and "%" in kind[1]
    if not type(kind).__module__.startswith("pyarrow"):
        return kind in _PLAIN
    try:
        pa.array([None], pa.string()).cast(kind)
    except (pa.ArrowException, TypeError):
        return False
    return True


@dataclass(frozen=True)
class Converter:
    column: str
    target: Any
    pattern: str | None
    decimal: str
    nulls: tuple[str, ...]

    @staticmethod
    def of(column: str, kind: Any, decimal: str, nulls: tuple[str, ...]) -> Converter:
        kind, pattern = kind if isinstance(kind, tuple) else (kind, None)
        moment = pa.timestamp("us", "UTC" if "%z" in (pattern or "") else None)
        targets = (pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.decimal128(38, 9), pa.date32(), moment)
        return Converter(column, dict(zip(_PLAIN, targets, strict=True)).get(kind, kind), pattern, decimal, nulls)

    def __call__(self, text: Any) -> Any:
        """Raise ValueError if any value is not of the type."""
        if pa.types.is_string(self.target) or pa.types.is_large_string(self.target):
            return text.cast(self.target)
        text = pc.utf8_trim_whitespace(text)
        text = pc.if_else(pc.is_in(text, pa.array(["", *self.nulls])), None, text)
        if self.pattern:
            return self._by_pattern(text)
        if pa.types.is_integer(self.target):
            if not pc.all(pc.ascii_is_decimal(text), min_count=0).as_py():
                # Arrow reads 0xFFFFFFFFFFFFFFFF as -1, and refuses +3 and 3.0. But 3.000 may be three thousand.
                if not pc.all(pc.match_substring_regex(text, r"^[-+]?\d+(\.00?)?$")).as_py():
                    raise ValueError
                text = pc.replace_substring_regex(text, r"^\+|\.0+$", "")
        elif self.decimal == "," and self._is_fraction:
            if pc.any(pc.match_substring(text, ".")).as_py():  # 1.234 may well be over a thousand
                raise ValueError
            text = pc.replace_substring(text, ",", ".")
        return text.cast(self.target)

    def refusals(self, text: Any, first: int = 0) -> Iterator[tuple[int, str]]:
        """Yield the index of each bad value and what is wrong with it. Arrow does not say which one it stopped at."""
        try:
            self(text)
        except ValueError:
            if len(text) == 1:
                yield first, f"{show_record(text[0].as_py())} in the column {self.column!r} is not {self._wanted()}"
            elif half := len(text) // 2:
                yield from self.refusals(text[:half], first)
                yield from self.refusals(text[half:], first + half)

    @property
    def _is_fraction(self) -> bool:
        return bool(pa.types.is_floating(self.target) or pa.types.is_decimal(self.target))

    def _by_pattern(self, text: Any) -> Any:
        """Use Python's strptime, since Arrow's reads 30 February as a day in March."""
        coded = text.dictionary_encode()
        moments = [datetime.strptime(value, self.pattern or "") for value in coded.dictionary.to_pylist()]
        values = [moment.date() for moment in moments] if pa.types.is_date(self.target) else moments
        return pa.array(values, self.target).take(coded.indices)

    def _wanted(self) -> str:
        otherwise = "list it in nulls= if it means no value, or leave the column out of types= and convert it in a map"
        if self.pattern:
            return f"a date of the form {self.pattern!r}. Correct the pattern in types=, {otherwise}"
        if pa.types.is_date(self.target):
            example = f"types={{{self.column!r}: (date, '%d/%m/%Y')}}"
            return f"a date of the form 2024-01-31. Give its pattern, as in {example}, {otherwise}"
        if pa.types.is_timestamp(self.target):
            example = f"types={{{self.column!r}: (datetime, '%d/%m/%Y %H:%M%z')}}"
            form = f"2024-01-31T09:30:00{'Z' if self.target.tz else ', with no zone'}"
            return f"a time of the form {form}. Give its pattern, as in {example} where %z is a zone, {otherwise}"
        if self._is_fraction:
            places = f" with up to {self.target.scale} places" if pa.types.is_decimal(self.target) else ""
            other = "," if self.decimal == "." else "."
            return (
                f"a number such as 1234{self.decimal}5{places}. "
                f"Pass decimal={other!r} if that is its decimal mark, {otherwise}"
            )
        if pa.types.is_integer(self.target):
            return f"an integer of {self.target.bit_width} bits in plain digits. Change its type, {otherwise}"
        kind = "true, false, 1 or 0" if pa.types.is_boolean(self.target) else f"a {self.target}"
        return f"{kind}. Change its type, {otherwise}"
