"""The functions, methods and operators that a translation may use. None has an effect, or changes an argument."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from itertools import pairwise
from typing import Any

from flumec.runtime.counters import counter
from flumec.runtime.operations.joins import may_match

OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}

CONSTRUCTORS = frozenset([date, datetime, time, timedelta, timezone, Decimal, frozenset])
"""Their results depend on nothing but their arguments, so the compiler may call them itself."""

TAKE_ITERABLES = frozenset([sum, min, max, any, all, sorted, list, tuple, dict, math.fsum, math.prod])
GIVE_ITERABLES = frozenset([range, zip, pairwise, enumerate, reversed, set, frozenset, iter])
VIEWS = frozenset(["keys", "values", "items"])

_FUNCTIONS = frozenset(
    [
        *(abs, bool, bytes, chr, divmod, float, format, hex, int, isinstance, len, ord, pow, repr, round, str, type),
        *(ascii, bin, oct, date.fromisocalendar, datetime.fromtimestamp, time.fromisoformat),
        *(date.fromisoformat, date.fromordinal, datetime.fromisoformat, datetime.strptime, datetime.combine),
        *(re.sub, re.split, re.findall, operator.getitem, operator.contains, counter, may_match),
        *(member for member in vars(math).values() if callable(member) and not isinstance(member, type)),
        *OPERATORS.values(),
        *TAKE_ITERABLES,
        *(CONSTRUCTORS - {frozenset}),
    ]
)
SYNONYMS: dict[Any, Callable[..., Any]] = {operator.truth: bool, operator.abs: abs}

METHODS = frozenset(
    [
        *(name for kind in (str, bytes) for name in vars(kind) if not name.startswith("_")),
        *("get", "copy", "index", "count", "is_integer", "bit_length", "_replace", "_asdict"),
        *("quantize", "normalize", "to_integral_value", "is_zero", "is_nan", "copy_abs", "sqrt", "scaleb"),
        *("date", "time", "weekday", "isoweekday", "isoformat", "strftime", "toordinal", "total_seconds"),
        *("is_finite", "is_infinite", "is_signed", "ln", "log10", "exp", "timestamp", "astimezone"),
        *("sub", "findall"),
    ]
)

STEADY_MODULES = frozenset(["math", "operator", "re", "string", "datetime", "decimal", "builtins", "flumec"])
"""These are the same on every node, so the compiler may take their constants from the driver's."""


def is_known(function: Any) -> bool:
    return is_among(function, _FUNCTIONS)


def is_among(function: Any, functions: Any) -> bool:
    """Only the interpreter's own kinds of callable are looked up, as a user's object may hash and compare oddly."""
    return type(function) in _PLAIN_CALLABLES and function in functions


_PLAIN_CALLABLES = (type, type(len), type(is_known))
