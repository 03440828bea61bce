"""Writes the fused loops of one phase, and the spec that tells the runtime how they connect."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from flumec.codegen.names import Names
from flumec.graph.nodes import Do, Node, Shape
from flumec.planner.plan import Channel, Op, Port, Target
from flumec.runtime.combiners import Sum
from flumec.runtime.dofn import has_finish
from flumec.runtime.spec import PhaseSpec, PortSpec, StepSpec, WriteSpec


@dataclass(frozen=True)
class Line:
    depth: int
    code: str
    comment: str = ""
    blame: tuple[str, str] | None = None
    """The step that this line runs, and the variable that holds its record."""


@dataclass
class Loop:
    name: str
    title: str
    locals: dict[str, str] = field(default_factory=dict)
    body: list[Line] = field(default_factory=list)


@dataclass(frozen=True)
class _Form:
    """A shape as code, in terms of {record}, {call} (the function applied), {key}, {value} and {each}."""

    argument: str = "{record}"
    result: str = "{record}"
    opens: str = ""

    @property
    def unpacks(self) -> bool:
        return self.argument != "{record}"


_FORMS = {
    Shape.PARALLEL_DO: _Form(result="{each}", opens="for {each} in () if (made := {call}) is None else made:"),
    Shape.MAP: _Form(result="{call}"),
    Shape.FLAT_MAP: _Form(result="{each}", opens="for {each} in {call}:"),
    Shape.FILTER: _Form(opens="if {call}:"),
    Shape.KEY_BY: _Form(result="({call}, {record})"),
    Shape.KEYS: _Form("{key}", "{key}"),
    Shape.VALUES: _Form("{value}", "{value}"),
    Shape.MAP_VALUES: _Form("{value}", "({key}, {call})"),
    Shape.FLAT_MAP_VALUES: _Form("{value}", "({key}, {each})", "for {each} in {call}:"),
    Shape.FILTER_KEYS: _Form("{key}", opens="if {call}:"),
    Shape.PAIR_WITH_ONE: _Form(result="({record}, 1)"),
    Shape.COMBINE_VALUES: _Form("{value}", "({key}, {call})"),
}


class PhaseWriter:
    def __init__(self, ops: list[Op], names: Names, value_name: Callable[[Node], str], *, maps: bool) -> None:
        self._ops, self._names, self._value_name, self._maps = ops, names, value_name, maps
        self.spec = PhaseSpec()
        self.loops: list[Loop] = []
        self._variables = 0
        for op in ops:
            if isinstance(op.node, Do):
                self.spec.steps[self._step_name(op)] = self._step_spec(op, op.node)

    def add_loop(self, name: str, title: str, targets: list[Target]) -> None:
        loop = self._start(name, title)
        self._send(loop, targets, "record", 0)

    def add_stages(self) -> None:
        """Add a loop for each step that is not fused, and for what follows each DoFn that has a `finish`."""
        for op in self._ops:
            if not op.fused and not self._counts_bare_keys(op):
                self.spec.stages.append(self._inbox(op))
                self._run(self._start(self._inbox(op), f"{op.node.label}, for all that feed it"), op, "record", 0)
            if outbox := self._outbox(op):
                self.spec.stages.append(outbox)
                self.add_loop(outbox, f"What {op.node.label} yields", op.targets)

    def _start(self, name: str, title: str) -> Loop:
        self._variables = 0
        self.loops.append(Loop(name, title))
        return self.loops[-1]

    def _step_name(self, op: Op) -> str:
        return self._names.of(op, op.node.name)

    def _inbox(self, op: Op) -> str:
        return self._names.of((op, "in"), f"into_{op.node.name}")

    def _outbox(self, op: Op) -> str | None:
        finishes = isinstance(op.node, Do) and has_finish(op.node.function)
        return self._names.of((op, "out"), f"after_{op.node.name}") if finishes else None

    def _step_spec(self, op: Op, node: Do) -> StepSpec:
        function = node.function._fold if node.shape is Shape.COMBINE_VALUES else node.function
        weight = 0 if op.repeat else node.weight
        return StepSpec(node.label, function, node.shape.yields, node.mutates, weight, self._outbox(op))

    def _counts_bare_keys(self, op: Op) -> bool:
        """Summing `(key, 1)` needs no pairs: the keys alone can be counted."""
        if not (self._maps and isinstance(op.node, Do) and op.node.shape is Shape.PAIR_WITH_ONE):
            return False
        return len(op.targets) == 1 and isinstance(op.targets[0], Port) and type(op.targets[0].group.combiner) is Sum

    def _buffer(self, loop: Loop, target: Target) -> str | None:
        """The local that holds the buffer for `target`, or None if it runs inside this loop."""
        if isinstance(target, Channel):
            name = target.name
            self.spec.writes[name] = WriteSpec(target.node.label, target.format)
        elif isinstance(target, Port):
            name = self._port(target, bare_keys=False)
        elif self._counts_bare_keys(target) and isinstance(target.targets[0], Port):
            name = self._port(target.targets[0], bare_keys=True)
        elif target.fused:
            return None
        else:
            name = self._inbox(target)
        return self._hold(loop, name)

    def _hold(self, loop: Loop, buffer: str) -> str:
        local = f"{buffer}_records" if buffer in self.spec.writes else buffer  # a step may share a channel's name
        loop.locals[local] = f'flow.buffers["{buffer}"]'
        return local

    def _port(self, port: Port, *, bare_keys: bool) -> str:
        name = self._names.of((port, bare_keys), f"to_{port.group.name}")
        self.spec.ports[name] = PortSpec(self._names.of(port.group, port.group.name), port.index, bare_keys)
        return name

    def _send(self, loop: Loop, targets: list[Target], record: str, depth: int) -> None:
        if not targets:
            loop.body.append(Line(depth, "pass"))
        for target in targets:
            if buffer := self._buffer(loop, target):
                loop.body.append(Line(depth, f"{buffer}.append({record})"))
            elif isinstance(target, Op):
                self._run(loop, target, record, depth)

    def _call(self, loop: Loop, op: Op, node: Do, argument: str) -> str:
        if node.function is None:
            return ""
        step, arguments = self._step_name(op), [argument]
        loop.locals[step] = f'flow.step("{step}")'
        for side in node.sides:
            value = self._value_name(side)
            arguments.append(self._names.of((side, "side"), f"side_{side.name}"))
            loop.locals[arguments[-1]] = f'flow.sides["{value}"]'
            if value not in self.spec.sides:
                self.spec.sides.append(value)
        return f"{step}({', '.join(arguments)})"

    def _run(self, loop: Loop, op: Op, record: str, depth: int) -> None:
        node = op.node
        if not isinstance(node, Do):
            self._send(loop, op.targets, record, depth)
            return
        self._variables += 1
        form, first, blame = _FORMS[node.shape], len(loop.body), (self._step_name(op), record)
        words = {"record": record, **{word: f"{word}{self._variables}" for word in ("key", "value", "each")}}
        words["call"] = self._call(loop, op, node, form.argument.format(**words))

        def write(indent: int, code: str) -> None:
            loop.body.append(Line(indent, code, node.label if len(loop.body) == first else "", blame))

        outbox = self._outbox(op)
        only = (
            self._hold(loop, outbox) if outbox else self._buffer(loop, op.targets[0]) if len(op.targets) == 1 else None
        )
        if form.unpacks:
            write(depth, "{key}, {value} = {record}".format(**words))
        if only and form.result == "{each}":
            write(depth, f"made = {words['call']}")
            write(depth, "if type(made) is list:")
            write(depth + 1, f"{only} += made")
            write(depth, "elif made is not None:" if node.shape is Shape.PARALLEL_DO else "else:")
            write(depth + 1, f"flow.spread(made, {only})")
            return
        if form.opens:
            write(depth, form.opens.format(**words))
            depth += 1
        result = form.result.format(**words)
        if only:
            write(depth, f"{only}.append({result})")
        elif result.isidentifier():
            self._send(loop, op.targets, result, depth)
        else:
            write(depth, f"record{self._variables} = {result}")
            self._send(loop, op.targets, f"record{self._variables}", depth)
        if node.shape.yields:
            loop.locals["room"] = "flow.room"
            loop.body += Line(depth, "if (room := room - 1) < 0:"), Line(depth + 1, "room = flow.drain()")
