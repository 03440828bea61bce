"""Translates calls. The user's own functions are translated in place, and others must be known to have no effect."""

from __future__ import annotations

import ast
import functools
import inspect
import operator
from collections.abc import Callable
from dataclasses import field
from enum import Enum
from types import FunctionType, MethodDescriptorType, MethodType
from typing import Any, cast

from flumec.analysis.source import source_of
from flumec.analysis.translation import known
from flumec.analysis.translation.escapes import YIELDED, escape, refuse_unreadable
from flumec.analysis.translation.expressions import (
    NONE,
    ExpressionTranslator,
    build,
    call,
    items_of,
    listed,
    unpacked,
    written_defaults,
)
from flumec.analysis.translation.scopes import (
    FunctionBody,
    InnerFunction,
    Point,
    UntranslatableError,
    is_generator,
    is_shipped_by_name,
)
from flumec.analysis.translation.statements import StatementTranslator
from flumec.runtime.counters import Counter, counter
from flumec.runtime.errors import is_own_file
from flumec.runtime.expressions.assumptions import Assumption, definition_of, look_up
from flumec.runtime.expressions.functions import (
    Attribute,
    Listed,
    Method,
    WithKeywords,
    max_by,
    merged_dicts,
    min_by,
    sorted_by,
)
from flumec.runtime.expressions.inert import is_inert, is_named_tuple
from flumec.runtime.expressions.needs import Narrow
from flumec.runtime.expressions.tree import (
    Branch,
    Build,
    Call,
    Count,
    Each,
    Expression,
    Fail,
    Global,
    Literal,
    Member,
    Opaque,
)
from flumec.runtime.libraries import is_library
from flumec.runtime.mutation import OnCopies
from flumec.runtime.records import dataclass

_DEEPEST = 8
_BY_KEY: dict[Any, Callable[..., Any]] = {min: min_by, max: max_by, sorted: sorted_by}


class Want(Enum):
    """Says how the caller uses a result."""

    VALUE = "as it is"
    ITEMS = "by iterating it once"
    ITEMS_OR_NONE = "by iterating it once, unless it is None"


@dataclass
class _Site:
    """One call, with its arguments translated."""

    arguments: list[Expression]
    state: Point
    location: str
    want: Want = Want.VALUE
    keywords: dict[str, Expression] = field(default_factory=dict)
    starred: Expression | None = None
    """This comes last, and has as many items as the function still takes."""
    may_stop_early: bool = False

    def opaque(self, construct: str, *more: Expression) -> Opaque:
        given = (*self.arguments, *self.keywords.values(), *filter(None, [self.starred]), *more)
        return Opaque(given, construct, self.location)


class Translator(ExpressionTranslator):
    def __init__(self) -> None:
        self.assumptions: list[Assumption] = []
        self._statements = StatementTranslator(self)
        self._running: list[ast.AST] = []
        self._record: Expression | None = None
        self._counts = 0

    def apply(self, function: Any, arguments: list[Expression], location: str, want: Want = Want.VALUE) -> Expression:
        """Translate a call of a step's function. It is all opaque if the function cannot be read."""
        self._record = next((each for each in arguments if not isinstance(each, Opaque)), None)
        # It only gathers effects, as no code of the user's is around the call.
        state = Point(cast("FunctionBody", None), {})
        return state.ending_in(self._of_object(function, "", _Site(list(arguments), state, location, want)))

    def call(self, node: ast.Call, state: Point, *, as_items: bool = False) -> Expression:
        want = Want.ITEMS if as_items else Want.VALUE
        if any(each.arg is None for each in node.keywords) or any(isinstance(a, ast.Starred) for a in node.args[:-1]):
            return escape(node, state)
        site = _Site([], state, state.body.location(node), want)
        if isinstance(node.func, ast.Attribute):
            owner = self.value(node.func.value, state)
            if not (isinstance(owner, Literal) and (inspect.ismodule(owner.value) or inspect.isclass(owner.value))):
                self._give(node, site, iterated=int(node.func.attr == "join"))
                return self._of_method(owner, node.func.attr, site)
            callee = self.attribute(owner, node.func.attr, node, state)
        else:
            callee = self.value(node.func, state)
        function = callee.value if isinstance(callee, Literal) else None
        site.may_stop_early = known.is_among(function, (any, all, next, zip))
        if as_items and known.is_among(function, (map, filter)) and _is_plain(node) and len(node.args) > 1:
            return self._of_map(function, node, site)
        if function is len and _is_plain(node) and len(node.args) == 1 and self._is_set(node.args[0], state):
            return _as_wanted(Call(len, (self.items(node.args[0], state),)), want)
        if function is next and _is_plain(node) and len(node.args) in (1, 2) and type(node.args[0]) is ast.GeneratorExp:
            self._give(node, site, iterated=1)
            items, *default = map(state.now, site.arguments)
            first = Call(operator.getitem, (items, Literal(0)))
            return _as_wanted(Branch(items, first, default[0] if default else Fail()), want)
        self._give(node, site, iterated=_iterated_by(function, node, state, as_items))
        return self._of(callee, site)

    def searched(self, node: ast.Call, state: Point) -> Expression:
        """Translate a call that stands after `in`."""
        if _called(node, state) is range and _is_plain(node):
            return Call(range, tuple(self.value(each, state) for each in node.args))
        return self.call(node, state, as_items=isinstance(node.func, ast.Attribute) and node.func.attr == "values")

    def _is_set(self, node: ast.expr, state: Point) -> bool:
        return isinstance(node, ast.SetComp) or _called(node, state) is set

    def _give(self, node: ast.Call, site: _Site, *, iterated: int) -> None:
        """`iterated` says how many of the first arguments the function only goes through."""
        for position, argument in enumerate(node.args):
            if isinstance(argument, ast.Starred):
                site.starred = self.value(argument.value, site.state)
            elif position < iterated and self._is_lazy(argument, site.state):
                site.arguments.append(self._used_up(argument, site))
            else:
                site.arguments.append(self.value(argument, site.state))
        site.keywords = {str(each.arg): self.value(each.value, site.state) for each in node.keywords}
        if site.starred and (items := items_of(site.starred)) is not None:
            site.arguments, site.starred = [*site.arguments, *items], None

    def _is_lazy(self, node: ast.expr, state: Point) -> bool:
        """Say whether an argument is an iterator, a view or a set, for which a list of its items will do."""
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            return node.func.attr in known.VIEWS
        function = _called(node, state)
        if isinstance(function, InnerFunction):
            return is_generator(function.body.node)
        if type(function) is FunctionType:
            return inspect.isgeneratorfunction(function)
        gives_items = known.is_among(function, known.GIVE_ITERABLES | {map, filter})
        return gives_items or isinstance(node, ast.GeneratorExp | ast.SetComp)

    def _used_up(self, node: ast.expr, site: _Site) -> Expression:
        """`any` or `zip` may stop early, so making the items must not count."""
        counts = self._counts
        items = self.arm(node, site.state, self.items)
        if site.may_stop_early and self._counts > counts:
            return site.opaque("a counter inside a generator", items)
        return items

    def _of_map(self, function: Any, node: ast.Call, site: _Site) -> Expression:
        state, (first, *sources) = site.state, node.args
        site.may_stop_early = len(sources) > 1
        callee, lists = self.value(first, state), [self._used_up(each, site) for each in sources]
        member = Member("item", lists[0] if len(lists) == 1 else Call(Listed(zip), tuple(lists)))
        inner = state.fork(is_conditional=True)
        arguments = [member] if len(lists) == 1 else unpacked(member, len(lists), inner)
        if function is filter and isinstance(callee, Literal) and callee.value is None:
            callee = Literal(bool)
        made = inner.ending_in(self._of(callee, _Site(list(arguments), inner, site.location)))
        if function is map:
            return Each(member, made)
        return Each(member, member, made) if len(lists) == 1 else site.opaque("a wrong call of filter", member, made)

    def _of(self, callee: Expression, site: _Site) -> Expression:
        if isinstance(callee, InnerFunction):
            return self._in_place(callee.body, site, callee.inputs)
        if isinstance(callee, Literal):
            return self._of_object(callee.value, callee.name, site)
        return site.opaque(f"a call of {callee.name}" if isinstance(callee, Global) else "a call of a value", callee)

    def _of_object(self, function: Any, label: str, site: _Site) -> Expression:
        kind = type(function)
        if known.is_among(function, known.SYNONYMS):
            return self._of_object(known.SYNONYMS[function], label, site)
        if known.is_among(function, _BY_KEY) and (made := self._of_keyed(function, site)):
            return _as_wanted(made, site.want)
        if known.is_known(function) or kind is Narrow:
            return self._of_known(function, site)
        if site.want is not Want.VALUE and known.is_among(function, known.GIVE_ITERABLES):
            return self._of_known(Listed(function), site)
        if kind is functools.partial:
            site.arguments[:0] = (Literal(value, "<given to partial>") for value in function.args)
            site.keywords = {
                **{name: Literal(value, name) for name, value in function.keywords.items()},
                **site.keywords,
            }
            return self._of_object(function.func, label, site)
        if kind is OnCopies:
            return self._of_object(function.function, label, site)
        if kind in (operator.itemgetter, operator.attrgetter) and len(site.arguments) == 1 and _has_no_extras(site):
            return _as_wanted(self._of_getter(function, site), site.want)
        if kind is operator.methodcaller and len(site.arguments) == 1 and _has_no_extras(site):
            maker, given = function.__reduce__()
            if maker is kind:  # it has no keywords
                owner = site.arguments.pop()
                site.arguments += (Literal(value, "<given to methodcaller>") for value in given[1:])
                return self._of_method(owner, given[0], site)
        if kind is MethodDescriptorType and function.__objclass__ is str and site.arguments:
            site.state.now(Branch(Call(isinstance, (site.arguments[0], Literal(str))), NONE, Fail()))
            return self._of_method(site.arguments.pop(0), function.__name__, site)
        if kind is type(len) and (owner := function.__self__) is not None and is_inert(owner):
            return self._of_method(Literal(owner, label or "<an object>"), function.__name__, site)
        if kind is type and is_named_tuple(function):
            return _as_wanted(self._of_named_tuple(function, site), site.want)
        if kind is MethodType:
            site.arguments.insert(0, Literal(function.__self__, "self"))
            return self._of_object(function.__func__, label, site)
        if kind is FunctionType:
            return self._of_function(function, site)
        if not isinstance(function, type) and type(inspect.getattr_static(kind, "__call__", None)) is FunctionType:
            return self._of_object(function.__call__, label, site)
        return site.opaque(f"a call of {label or getattr(function, '__name__', kind.__name__)}")

    def _of_known(self, function: Any, site: _Site) -> Expression:
        given = [*site.arguments, *site.keywords.values()]
        if site.starred or (function is not isinstance and any(map(_is_function, given))):
            name = getattr(function, "__name__", None) or getattr(function, "name", "a function")
            return site.opaque(f"{name} with a function or a starred argument")
        if function is dict and site.keywords and len(site.arguments) < 2:
            added = Build(dict, tuple(site.keywords.values()), tuple(site.keywords))
            made: Expression = (
                Call(merged_dicts, (Call(dict, tuple(site.arguments)), added)) if site.arguments else added
            )
        elif site.keywords and isinstance(function, Listed):
            if function.function is zip and site.keywords.keys() == {"strict"}:
                made = self._of_strict_zip(site)
            else:
                made = Call(Listed(WithKeywords(function.function, tuple(site.keywords))), tuple(given))
        elif site.keywords:
            made = Call(WithKeywords(function, tuple(site.keywords)), tuple(given))
        else:
            made = call(function, *given)
        return made if isinstance(function, Listed) else _as_wanted(made, site.want)

    def _of_keyed(self, function: Any, site: _Site) -> Expression | None:
        """Translate `min`, `max` or `sorted` of one iterable with a key. Return None for any other call of them."""
        key, option = site.keywords.get("key"), "reverse" if function is sorted else "default"
        if not key or not _is_function(key) or site.starred or len(site.arguments) != 1:
            return None
        if not site.keywords.keys() <= {"key", option}:
            return None
        items, inner = site.state.now(listed(site.arguments[0])), site.state.fork(is_conditional=True)
        member = Member("item", items)
        keys = Each(member, inner.ending_in(self._of(key, _Site([member], inner, site.location))))
        if function is sorted:
            return Call(sorted_by, (items, keys, site.keywords.get(option, Literal(False))))
        chosen = Call(_BY_KEY[function], (items, keys))
        return Branch(items, chosen, site.state.now(site.keywords[option])) if option in site.keywords else chosen

    def _of_strict_zip(self, site: _Site) -> Expression:
        """Unequal lengths are left to Python, whether or not it is strict about them."""
        lengths = [Call(len, (each,)) for each in site.arguments]
        site.state.now(site.keywords["strict"])
        for length in lengths[1:]:
            site.state.now(Branch(Call(operator.eq, (lengths[0], length)), NONE, Fail()))
        return Call(Listed(zip), tuple(site.arguments))

    def _of_method(self, owner: Expression, name: str, site: _Site) -> Expression:
        if name == "add" and (counted := _counter_name(owner)) and not site.starred:
            amounts = [*site.arguments, *(site.keywords[key] for key in site.keywords if key == "n")]
            if len(amounts) == len(site.arguments) + len(site.keywords) < 2:
                self._counts += 1
                site.state.now(Count(counted, amounts[0] if amounts else Literal(1)))
                return _as_wanted(NONE, site.want)
        if isinstance(owner, Literal) and not is_inert(owner.value):
            if type(inspect.getattr_static(owner.value, name, None)) is FunctionType:
                return self._of_object(getattr(owner.value, name), f"{owner.name}.{name}", site)
            return site.opaque(f"a call of {owner.name}.{name}")
        site.arguments.insert(0, owner)
        if name in known.VIEWS and site.want is not Want.VALUE:
            return self._of_known(Listed(Method(name)), site)
        return self._of_known(Method(name), site) if name in known.METHODS else site.opaque(f"the method {name}")

    def _of_getter(self, getter: Any, site: _Site) -> Expression:
        parts, owner = [], site.arguments[0]
        for key in getter.__reduce__()[1]:
            if type(getter) is operator.itemgetter:
                parts.append(self.item(owner, Literal(key), site.state))
            else:
                parts.append(functools.reduce(lambda of, name: Call(Attribute(name), (of,)), key.split("."), owner))
        return parts[0] if len(parts) == 1 else build(tuple, parts)

    def _of_named_tuple(self, kind: Any, site: _Site) -> Expression:
        defaults: dict[str, Expression] = {name: Literal(value, name) for name, value in kind._field_defaults.items()}
        bound = _bound(list(kind._fields), [], defaults, site)
        if bound is None:
            return site.opaque(f"this call of {kind.__name__}")
        return Build(kind, tuple(bound[name] for name in kind._fields))

    def _of_function(self, function: FunctionType, site: _Site) -> Expression:
        path, name = function.__code__.co_filename, function.__name__
        if is_library(path) and not is_own_file(path) and not path.startswith("<"):
            return site.opaque(f"a call of {function.__module__}.{name}")
        if (source := source_of(function)) is None:
            return site.opaque(f"{name}, whose source is not at hand")
        if is_shipped_by_name(function):
            variable = Global(function.__module__, function.__qualname__)
            self.assumptions.append(Assumption(variable, definition_of(function)))
        defaults = _defaults(function, source.node.args)
        body = FunctionBody(function, source.node, source.rebound, self.assumptions, defaults=defaults)
        return self._in_place(body, site, ())

    def _in_place(self, body: FunctionBody, site: _Site, captured: tuple[Expression, ...]) -> Expression:
        node, signature = body.node, body.node.args
        if node in self._running or len(self._running) > _DEEPEST:
            return site.opaque("recursion", *captured)
        if is_generator(node) and site.want is Want.VALUE:
            return site.opaque("a generator that is passed on", *captured)
        positional = [each.arg for each in (*signature.posonlyargs, *signature.args)]
        named = [each.arg for each in signature.kwonlyargs]
        extra = site.arguments[len(positional) :] if signature.vararg and not site.starred else None
        given = _Site(
            site.arguments[: len(positional)] if extra is not None else site.arguments, site.state, site.location
        )
        given.keywords, given.starred = site.keywords, site.starred
        variables = _bound(positional, named, body.defaults, given)
        is_misnamed = any(each.arg in site.keywords for each in signature.posonlyargs)
        if variables is None or is_misnamed or signature.kwarg or (signature.vararg and extra is None):
            return site.opaque("a call whose arguments do not plainly fit", *captured)
        if signature.vararg:
            variables[signature.vararg.arg] = Build(tuple, tuple(extra or ()))
        if not self._running:
            body.owned = next((name for name, value in variables.items() if value is self._record), None)
        for argument in (*site.arguments, *site.keywords.values()):
            site.state.now(argument)
        self._running.append(node)
        try:
            refuse_unreadable(body)
            return self._result(Point(body, variables), site.want)
        except UntranslatableError as error:
            return Opaque(site.opaque("", *captured).inputs, error.construct, error.location)
        finally:
            self._running.pop()

    def _result(self, state: Point, want: Want) -> Expression:
        node = state.body.node
        yields = is_generator(node)

        def ending(value: ast.expr | None, end: Point) -> Expression:
            if yields:
                end.now(self.value(value, end) if value else NONE)
                return end.variables[YIELDED]
            if value is not None and want is Want.ITEMS:
                return self.items(value, end)
            if value is not None and want is Want.ITEMS_OR_NONE and self._is_lazy(value, end):
                return self.items(value, end)
            return _as_wanted(self.value(value, end) if value else NONE, want)

        if yields:
            state.variables[YIELDED] = Build(list, ())
        statements = node.body if isinstance(node.body, list) else [ast.Return(node.body)]
        return self._statements.block(list(statements), state, ending)


def _is_plain(node: ast.Call) -> bool:
    return not node.keywords and not any(isinstance(each, ast.Starred) for each in node.args)


def _called(node: ast.expr, state: Point) -> Any:
    """Return the function that a call names, if that is known."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        return None
    callee = state.look_up(node.func.id, node)
    return callee.value if isinstance(callee, Literal) else callee


def _iterated_by(function: Any, node: ast.Call, state: Point, as_items: bool) -> int:
    """Return how many of a call's first arguments may as well be lists of their items."""
    if not known.is_among(function, known.TAKE_ITERABLES | known.GIVE_ITERABLES if as_items else known.TAKE_ITERABLES):
        return 0
    if function is reversed:  # it refuses a set or an iterator
        return int(bool(node.args) and _called(node.args[0], state) is range)
    if function in (min, max):  # of several arguments, they compare the arguments themselves
        return int(len(node.args) == 1)
    return len(node.args) if function is zip else 1


def _has_no_extras(site: _Site) -> bool:
    return not site.keywords and not site.starred


def _is_function(expression: Expression) -> bool:
    return isinstance(expression, InnerFunction) or (isinstance(expression, Literal) and callable(expression.value))


def _as_wanted(value: Expression, want: Want) -> Expression:
    if want is Want.ITEMS_OR_NONE:
        return Branch(Call(operator.is_, (value, NONE)), Build(list, ()), listed(value))
    return listed(value) if want is Want.ITEMS else value


def _counter_name(owner: Expression) -> Expression | None:
    if isinstance(owner, Call) and owner.function is counter and len(owner.arguments) == 1:
        return owner.arguments[0]
    value = look_up(owner) if isinstance(owner, Global) else getattr(owner, "value", None)
    return Call(Attribute("name"), (owner,)) if type(value) is Counter else None


def _defaults(function: FunctionType, signature: ast.arguments) -> dict[str, Expression]:
    """A literal is the same on every node. A task looks up any other default of a function that it imports."""
    positional = reversed([each.arg for each in (*signature.posonlyargs, *signature.args)])
    places: list[tuple[str, str, int | str]] = [
        *(
            (name, "__defaults__", -1 - back)
            for back, name in enumerate(positional)
            if back < len(function.__defaults__ or ())
        ),
        *((name, "__kwdefaults__", name) for name in function.__kwdefaults__ or ()),
    ]
    written, defaults = written_defaults(signature), dict[str, Expression]()
    for name, holder, key in places:
        if isinstance(written.get(name), ast.Constant) or not is_shipped_by_name(function):
            defaults[name] = Literal(getattr(function, holder)[key], name)
        else:
            variable = Global(function.__module__, f"{function.__qualname__}.{holder}")
            defaults[name] = Call(operator.getitem, (variable, Literal(key)))
    return defaults


def _bound(
    positional: list[str], named: list[str], defaults: dict[str, Expression], site: _Site
) -> dict[str, Expression] | None:
    """Return the value of each parameter, or None if the arguments do not plainly fit."""
    arguments = site.arguments
    if site.starred:
        if defaults or site.keywords or len(arguments) > len(positional):
            return None
        arguments = [*arguments, *unpacked(site.starred, len(positional) - len(arguments), site.state)]
    bound = dict(zip(positional, arguments, strict=False))
    if len(arguments) > len(positional) or not site.keywords.keys() <= {*positional, *named} - bound.keys():
        return None
    bound = {**defaults, **bound, **site.keywords}
    return bound if bound.keys() == {*positional, *named} else None
