"""Writes the fused loops of one phase, and the spec that tells the runtime how they connect."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field

from flumec.codegen.arrow import arrow_phase, notes_on_step
from flumec.codegen.names import Names
from flumec.codegen.ownership import Ownership, Producer
from flumec.graph.nodes import Do, Node
from flumec.planner.engines import PYTHON
from flumec.planner.rounds import Channel, Op, Port, Reduce, Scan, Target
from flumec.planner.stages import PhysicalPlan
from flumec.runtime.combiners import Sum
from flumec.runtime.dofn import has_finish
from flumec.runtime.expressions.needs import Narrow
from flumec.runtime.mutation import Guard
from flumec.runtime.records import dataclass
from flumec.runtime.shapes import Shape
from flumec.runtime.spec import PhaseSpec, PortSpec, StepSpec, WriteSpec


@dataclass(frozen=True)
class CodeLine:
    depth: int
    code: str
    comment: str = ""
    blame: tuple[str, str] | None = None
    """The step that this line runs, and the variable that holds its record."""
    metered: str = ""
    """The same statement, with the step's result measured."""


@dataclass
class RecordLoop:
    name: str
    title: str
    notes: list[str] = field(default_factory=list)
    locals: dict[str, str] = field(default_factory=dict)
    body: list[CodeLine] = field(default_factory=list)
    meters: list[str] = field(default_factory=list)
    meters_input: str = ""

    @property
    def metered_records(self) -> str:
        """Return what the measuring twin loops over. It binds its meters here, so as to have no line of its own."""
        bound = "".join(f'({name}_meter := flow.meters.meter("{name}")), ' for name in self.meters)
        return f"({bound}{f'map({self.meters_input}, records)' if self.meters_input else 'records'},)[-1]"


@dataclass(frozen=True)
class _Form:
    """A form is a shape as code, in terms of {record}, {call} (the function applied), {key}, {value} and {each}."""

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
    def __init__(
        self,
        producers: Sequence[Producer],
        plan: PhysicalPlan,
        names: Names,
        value_name: Callable[[Node], str],
        *,
        maps: bool,
    ) -> None:
        self._names, self._value_name, self._maps = names, value_name, maps
        self._producers, self._plan = producers, plan
        self._ops = [each for each in producers if isinstance(each, Op)]
        self._ownership = Ownership(producers)
        self.spec = PhaseSpec()
        self.loops: list[RecordLoop] = []
        self.meters: dict[str, Op | Reduce] = {}
        self._variables = 0
        for op in self._ops:
            if isinstance(op.node, Do):
                self.spec.steps[self._step_name(op)] = self._step_spec(op, op.node)

    def add_loop(self, name: str, title: str, targets: list[Target], producer: Op | Reduce | None = None) -> None:
        """The loop's records are measured as the result of `producer`."""
        loop = self._start(name, title)
        loop.meters_input = self._meter(loop, producer) if producer else ""
        self._send(loop, targets, "record", 0)

    def add_stages(self) -> None:
        """Add a loop for each step that is not fused, and for what follows each DoFn that has a `finish`."""
        for op in self._ops:
            if not op.fused and not self._counts_bare_keys(op):
                self.spec.stages.append(self._inbox(op))
                notes = notes_on_step(self._plan.engines.get(op.node, PYTHON))
                loop = self._start(
                    self._inbox(op), op.node.label if notes else f"{op.node.label}, for all that feed it"
                )
                loop.notes = notes
                self._run(loop, op, "record", 0)
            if outbox := self._outbox(op):
                self.spec.stages.append(outbox)
                self.add_loop(outbox, f"What {op.node.label} yields", op.targets, op)

    def add_arrow(self, loop_names: Mapping[Scan | Reduce, str]) -> None:
        """Call this last, when every buffer has its name."""
        self.spec.arrow = arrow_phase(
            self._producers,
            self._plan.engines,
            name_of=lambda each: self._step_name(each) if isinstance(each, Op) else loop_names[each],
            buffer_of=self._buffer_name,
            value_name=self._value_name,
            meters=self.meters,
        )

    def _buffer_name(self, target: Target) -> str:
        if isinstance(target, Port):
            return self._port(target, bare_keys=False)
        return target.name if isinstance(target, Channel) else self._inbox(target)

    def _meter(self, loop: RecordLoop, producer: Op | Reduce) -> str:
        """Return the local that measures `producer`, or nothing where it repeats work that is measured elsewhere."""
        node = producer.group if isinstance(producer, Reduce) else producer.node
        if isinstance(producer, Op) and (producer.repeat or not isinstance(node, Do) or not node.weight):
            return ""
        name = self._names.of(node if isinstance(producer, Reduce) else producer, node.name)
        self.meters[name] = producer
        loop.meters.append(name)
        return f"{name}_meter"

    def _start(self, name: str, title: str) -> RecordLoop:
        self._variables = 0
        self.loops.append(RecordLoop(name, title))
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
        # A narrowing step is the first to unpack the pairs, and fails in the name of the grouping that it serves.
        served = [each.group for each in op.targets if isinstance(each, Port) and isinstance(function, Narrow)]
        return StepSpec(
            served[0].label if served else node.label,
            function,
            yields=node.shape.yields,
            weight=weight,
            outbox=self._outbox(op),
            record=self._ownership.record_guards(op),
            sides=self._ownership.side_guards(op),
            results=self._ownership.results(op),
            assumptions=self._plan.context.translations.assumptions_of(node),
        )

    def _counts_bare_keys(self, op: Op) -> bool:
        """Summing `(key, 1)` needs no pairs: the keys alone can be counted."""
        if not (self._maps and isinstance(op.node, Do) and op.node.shape is Shape.PAIR_WITH_ONE):
            return False
        if self._plan.engines.get(op.node, PYTHON).kernel:
            return False
        return len(op.targets) == 1 and isinstance(op.targets[0], Port) and type(op.targets[0].group.combiner) is Sum

    def _buffer(self, loop: RecordLoop, target: Target) -> str | None:
        """Return the local that holds the buffer for `target`, or None if it runs inside this loop."""
        if isinstance(target, Channel):
            name = target.name
            self.spec.writes[name] = WriteSpec(
                target.node.label,
                target.format,
                target.read_back,
                tuple(each.name for each in target.fallback),
                target.ordered,
                target.is_dealt,
            )
        elif isinstance(target, Port):
            name = self._port(target, bare_keys=False)
        elif self._counts_bare_keys(target) and isinstance(target.targets[0], Port):
            name = self._port(target.targets[0], bare_keys=True)
        elif target.fused:
            return None
        else:
            name = self._inbox(target)
        return self._hold(loop, name)

    def _hold(self, loop: RecordLoop, buffer: str) -> str:
        local = f"{buffer}_records" if buffer in self.spec.writes else buffer  # a step may share a channel's name
        loop.locals[local] = f'flow.buffers["{buffer}"]'
        return local

    def _port(self, port: Port, *, bare_keys: bool) -> str:
        name = self._names.of((port, bare_keys), f"to_{port.group.name}")
        group = self._names.of(port.group, port.group.name)
        self.spec.ports[name] = PortSpec(group, port.index, bare_keys, self._ownership.record_guards(port))
        return name

    def _send(self, loop: RecordLoop, targets: list[Target], record: str, depth: int, *, copies: bool = False) -> None:
        """With `copies`, the record may yet be changed by the step that made it, so a buffer takes a copy."""
        kept = f"flow.copy({record})" if copies else record
        if not targets:
            loop.body.append(CodeLine(depth, "pass"))
        for target in targets:
            if buffer := self._buffer(loop, target):
                loop.body.append(CodeLine(depth, f"{buffer}.append({kept})"))
            elif isinstance(target, Op):
                self._run(loop, target, record, depth)

    def _call(self, loop: RecordLoop, op: Op, node: Do, argument: str) -> str:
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

    def _run(self, loop: RecordLoop, op: Op, record: str, depth: int) -> None:
        node, copies = op.node, self._ownership.is_unsettled(op)
        if not isinstance(node, Do):
            self._send(loop, op.targets, record, depth, copies=copies)
            return
        self._variables += 1
        form, first, blame = _FORMS[node.shape], len(loop.body), (self._step_name(op), record)
        words = {"record": record, **{word: f"{word}{self._variables}" for word in ("key", "value", "each")}}
        words["call"] = self._call(loop, op, node, form.argument.format(**words))

        outbox = self._outbox(op)
        meter = "" if outbox else self._meter(loop, op)

        on_copies = self._ownership.record_guards(op).plain is Guard.EVERYTHING
        label = f"{node.label}, on a copy" if on_copies else node.label

        def write(indent: int, code: str, metered: str = "") -> None:
            comment = label if len(loop.body) == first else ""
            filled = (text.format(**words, meter=meter) for text in (code, metered if meter else ""))
            loop.body.append(CodeLine(indent, next(filled), comment, blame, next(filled)))

        only = self._hold(loop, outbox) if outbox else None
        only = only or (self._buffer(loop, op.targets[0]) if len(op.targets) == 1 and not copies else None)
        # A result that is only a variable is measured where the variable is set.
        plain = form.result.format(**words).isidentifier()
        if form.unpacks:
            measures = plain and not form.opens
            write(
                depth,
                "{key}, {value} = {record}",
                f"{{key}}, {{value}} = {{record}}; {{meter}}({form.result})" * measures,
            )
        if only and form.result == "{each}":
            write(depth, "made = {call}", "made = {meter}.each({call})")
            write(depth, "if type(made) is list:")
            write(depth + 1, f"{only} += made")
            write(depth, "elif made is not None:" if node.shape is Shape.PARALLEL_DO else "else:")
            write(depth + 1, f"flow.spread(made, {only})")
            return
        if form.opens:
            measured = "{meter}.each({call})" if node.shape.yields else "{call} and {meter}.passed({record})"
            write(depth, form.opens, form.opens.replace("{call}", measured) * plain)
            depth += 1
        measured = "" if plain else f"{{meter}}({form.result})"
        if only:
            write(depth, f"{only}.append({form.result})", measured and f"{only}.append({measured})")
        elif plain:
            self._send(loop, op.targets, form.result.format(**words), depth, copies=copies)
        else:
            result = f"record{self._variables}"
            write(depth, f"{result} = {form.result}", f"{result} = {measured}")
            self._send(loop, op.targets, result, depth, copies=copies)
        if node.shape.yields:
            loop.locals["room"] = "flow.room"
            loop.body += CodeLine(depth, "if (room := room - 1) < 0:"), CodeLine(depth + 1, "room = flow.drain()")
