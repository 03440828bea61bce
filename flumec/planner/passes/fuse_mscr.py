from __future__ import annotations

from itertools import count

from flumec.graph.nodes import Collect, Do, Group, Node, Sink, SmallSide, Store
from flumec.graph.walk import in_order
from flumec.planner.carried import keep_in_buckets
from flumec.planner.cut.model import PhaseFlow
from flumec.planner.engines import PYTHON
from flumec.planner.flowgraph import collects_behind
from flumec.planner.rounds import Channel, Op, Port, Reduce, Round, Scan, Target
from flumec.planner.shuffles import Shuffle
from flumec.planner.stages import PhysicalPlan, PlacedPlan
from flumec.runtime.arrow.column_formats import ColumnBlocks
from flumec.runtime.formats.base import LineFormat
from flumec.runtime.formats.blocks import Blocks
from flumec.runtime.formats.read_back import ReadBack


def fuse_mscr(plan: PlacedPlan) -> PhysicalPlan:
    """Make one job of all that the cuts put in one round: a tagged channel for each input, grouping and output."""
    builder = _Builder(plan)
    for index, flow in enumerate(plan.layout.flows):
        builder.add(index, flow)
    physical = PhysicalPlan(**vars(plan), rounds=tuple(builder.rounds))
    keep_in_buckets(physical)
    return physical


class _Builder:
    def __init__(self, plan: PlacedPlan) -> None:
        self._layout, self._problem, self._sizes = plan.layout, plan.problem, plan.sizes
        self.rounds = [Round(plan.context.first_round + number) for number in range(plan.layout.rounds)]
        self._engines, self._column_slots = plan.engines, plan.context.column_slots
        self._ops: dict[int, Op] = {}
        self._files: dict[int, Channel] = {}
        self._outputs: dict[tuple[Node, int], Channel] = {}
        self._members: dict[Node, Op | Reduce] = {}
        self._ranks, self._numbers = count(), count(plan.context.first_channel)
        nodes = in_order(plan.roots)
        behind = collects_behind(nodes)
        sides = (side for node in nodes if isinstance(node, Do) for side in node.sides)
        self._side_inputs = {collect for side in sides for collect in behind[side]}

    def add(self, index: int, flow: PhaseFlow) -> None:
        node, job = self._problem.nodes[flow.vertex], self.rounds[flow.phase // 2]
        if flow.vertex in self._problem.shuffles:
            self._add_shuffle(job, self._problem.shuffles[flow.vertex])
            return
        targets = [self._target(flow, edge, fed) for edge, fed in flow.feeds]
        if flow.writes is not None:
            targets += self._store(flow.writes, node, flow, targets)
        if flow.reads is not None:
            job.scans += (Scan(self._files[flow.reads], self._layout.files[flow.reads].size, [t]) for t in targets)
        elif self._problem.graph.vertices[flow.vertex].kind == "input":
            job.scans += (Scan(node, flow.size, [target]) for target in targets)
        elif flow.vertex in self._problem.exits:
            self._members[node].targets += targets
        elif isinstance(node, Group):
            self._reduce(job, node, f"shuffle {len(job.reduces) + 1}").targets = targets
        else:
            op = self._op(index)
            op.targets, op.rank = targets, next(self._ranks)
            (job.reduce_ops if flow.phase % 2 else job.map_ops).append(op)

    def _reduce(self, job: Round, group: Group, shuffle: str) -> Reduce:
        size = self._sizes[group].bytes
        crossing = sum(self._sizes[p].bytes for index, p in enumerate(group.parents) if index not in group.local)
        shuffled = min(size, crossing) if group.combiner else crossing
        job.reduces.append(Reduce(group, size, shuffled, shuffle=shuffle, rank=next(self._ranks)))
        return job.reduces[-1]

    def _add_shuffle(self, job: Round, shuffle: Shuffle) -> None:
        name = f"shuffle {len(job.reduces) + 1}"
        for node in shuffle:
            if isinstance(node, Group):
                self._members[node] = self._reduce(job, node, name)
                for index in sorted(node.local):
                    self._members[node.parents[index]].targets.append(Port(node, node.ports[index]))
            else:
                op = self._members[node] = Op(node, self._sizes[node].bytes, repeat=False, rank=next(self._ranks))
                job.reduce_ops.append(op)
                for parent in node.parents:
                    self._members[parent].targets.append(op)

    def _op(self, index: int) -> Op:
        flow = self._layout.flows[index]
        return self._ops.setdefault(index, Op(self._problem.nodes[flow.vertex], flow.size, flow.repeat))

    def _target(self, flow: PhaseFlow, edge: int, fed: int | None) -> Target:
        if fed is not None:
            return self._op(fed)
        if edge in self._problem.ports:
            return Port(*self._problem.ports[edge])
        node = self._problem.nodes[self._problem.graph.edges[edge].target]
        # A channel that a later round reads back must hold this flow alone. Others are shared by the phase.
        read_back = flow.writes is not None and self._layout.files[flow.writes].output_edge == edge
        channel = None if read_back else self._outputs.get((node, flow.phase))
        channel = channel or self._output(node)
        if not read_back:
            self._outputs[node, flow.phase] = channel
        channel.ordered = node in self._problem.ordered
        channel.size += flow.size * self._sizes[node].ratio
        return channel

    def _output(self, node: Node) -> Channel:
        if isinstance(node, Store):
            format = self._blocks_of(*node.parents) if node.serial in self._column_slots else Blocks()
            return Channel(self._name("kept"), "intermediate", node, format, 0)
        if isinstance(node, Sink):
            return Channel(self._name("output"), "output", node, node.format, 0)
        if isinstance(node, Collect):
            format = self._blocks_of(*node.parents) if isinstance(node, SmallSide) else Blocks()
            return Channel(
                self._name("value"), "intermediate" if node in self._side_inputs else "output", node, format, 0
            )
        return Channel(self._name("cache"), "intermediate", node, Blocks(), 0, "cache() asks for it")

    def _store(self, index: int, node: Node, flow: PhaseFlow, targets: list[Target]) -> list[Target]:
        file = self._layout.files[index]
        if file.output_edge is None:
            name = self._name("cut")
            self._files[index] = Channel(
                name, "intermediate", node, self._blocks_of(node), file.size, file.reason, is_cut=True
            )
            self._files[index].ordered = node in self._problem.ordered
            return [self._files[index]]
        channel = targets[[edge for edge, _ in flow.feeds].index(file.output_edge)]
        assert isinstance(channel, Channel)
        self._files[index], channel.reason = channel, file.reason
        if isinstance(channel.node, Sink):
            assert isinstance(channel.format, LineFormat)
            channel.read_back = ReadBack(channel.format, str(self._sizes[channel.node].read_back))
            blocks = Channel(self._name("cut"), "intermediate", node, channel.read_back, 0, is_cut=True)
            blocks.reason = "It takes only the records that the output's format would change."
            channel.fallback = self._output(channel.node), blocks
        return []

    def _blocks_of(self, *nodes: Node) -> Blocks:
        has_columns = any(self._engines.get(node, PYTHON).gives_columns for node in nodes)
        return ColumnBlocks() if has_columns and self._problem.ordered.isdisjoint(nodes) else Blocks()

    def _name(self, prefix: str) -> str:
        return f"{prefix}_{next(self._numbers)}"
