"""Place cards in columns, and route the arrows between them.

Records flow left to right along a strip, and strips follow each other down the page like lines of text. Each round
starts one, and a round too deep for a strip continues on the next, so the page never grows wide. An arrow to a later
strip leaves on the right, returns underneath, and goes down a lane on the left.

networkx is slow to import, so only code that draws may import this module.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import field
from itertools import groupby, pairwise
from typing import NamedTuple

import networkx as nx

from flumec.report.cards import CARD_WIDTH, Arrow, Band, Card
from flumec.runtime.records import dataclass

MARGIN = 16
_COLUMNS = 5
_MOST_UNWRAPPED = 7
_GAP = 58
_PITCH = CARD_WIDTH + _GAP
_PADDING = 18
_LANE = 10
_WIDEST_LANES = 120
_TURN = 9
_HEAD = 7
_PHASES = ("", "map", "reduce", "writes")


@dataclass(eq=False)
class _Slot:
    """A slot is a card in a column, or the room that an arrow needs to pass through it."""

    height: float
    card: Card | None = None
    y: float = 0
    before: list[tuple[_Slot, float]] = field(default_factory=list)
    after: list[tuple[_Slot, float]] = field(default_factory=list)
    """Each neighbour comes with how far below its top this slot's would be if the arrow between them were level."""

    @property
    def room(self) -> float:
        return self.height + (14 if self.card else 6)


@dataclass(eq=False)
class _Strip:
    band: Band
    columns: list[dict[Hashable, _Slot]]
    leaving: dict[Hashable, _Slot] = field(default_factory=dict)
    bottom: float = 0


class _Cell(NamedTuple):
    strip: int
    column: int


class _Stop(NamedTuple):
    """An arrow meets this slot, `offset` below its top."""

    column: int
    slot: _Slot
    offset: float


@dataclass(frozen=True)
class Frame:
    band: Band
    y: float
    height: float


@dataclass(frozen=True)
class ArrowPath:
    arrow: Arrow
    path: str
    x: float
    y: float
    """The arrow's tip is at `x` and `y`."""


@dataclass
class Picture:
    left: float = 0
    right: float = 0
    """Every frame has its sides at `left` and `right`."""
    width: float = 0
    bottom: float = 0
    frames: list[Frame] = field(default_factory=list)
    headings: list[tuple[float, float, float, str]] = field(default_factory=list)
    """Each has its left, its right, its y and the phase of the columns below."""
    routes: list[ArrowPath] = field(default_factory=list)


def lay_out(bands: list[Band], arrows: list[Arrow], top: float, least_width: float) -> Picture:
    """Route the arrows, and set each card's position."""
    return _Layout(bands, arrows).draw(top, least_width)


def _levels(band: Band, graph: nx.DiGraph[Card]) -> dict[Card, int]:
    """Choose each card's column: after the cards that feed it, and after all cards of an earlier phase."""
    columns = []
    for phase in _PHASES:
        columns += nx.topological_generations(graph.subgraph(card for card in band.cards if card.phase == phase))
    return {card: level for level, cards in enumerate(columns) for card in cards}


def _pack(slots: list[_Slot], height: float) -> None:
    """Move slots as little as keeps them in order, apart and within `height`: runs that collide are centred."""
    starts, reach = [], 0.0
    runs: list[tuple[float, int]] = []
    for slot in slots:
        starts.append(reach)
        total, count = slot.y - reach, 1
        while runs and runs[-1][0] / runs[-1][1] > total / count:
            earlier = runs.pop()
            total, count = total + earlier[0], count + earlier[1]
        runs.append((total, count))
        reach += slot.room
    shifts = (max(0, min(total / count, height - reach)) for total, count in runs for _ in range(count))
    for slot, start, shift in zip(slots, starts, shifts, strict=True):
        slot.y = start + shift


def _settle(strip: _Strip) -> None:
    """Sweep back and forth, drawing each slot level with its neighbours, which also undoes most crossings."""
    columns = [list(column.values()) for column in strip.columns]
    height = max(sum(slot.room for slot in column) for column in columns)
    for column in columns:
        _pack(column, height)
    for forward in (True, False, True, False, True):
        for column in columns if forward else reversed(columns):
            for slot in column:
                if neighbours := slot.before if forward else slot.after:
                    slot.y = sum(other.y + offset for other, offset in neighbours) / len(neighbours)
            column.sort(key=lambda slot: slot.y + slot.height / 2)
            _pack(column, height)


def _rounded(points: list[tuple[float, float]]) -> str:
    """Continue a path from the first point along right angles."""
    path = ""
    for (x0, y0), (x, y), (x1, y1) in zip(points, points[1:], points[2:], strict=False):
        before, after = abs(x - x0) + abs(y - y0) or 1, abs(x1 - x) + abs(y1 - y) or 1
        back, on = min(0.5, _TURN / before), min(0.5, _TURN / after)
        path += f"L{x + (x0 - x) * back:.0f} {y + (y0 - y) * back:.0f}"
        path += f"Q{x:.0f} {y:.0f} {x + (x1 - x) * on:.0f} {y + (y1 - y) * on:.0f}"
    return f"{path}L{points[-1][0]:.0f} {points[-1][1]:.0f}"


def _spacing(lanes: int) -> float:
    return min(_LANE, _WIDEST_LANES / max(lanes, 1))


class _Layout:
    def __init__(self, bands: list[Band], arrows: list[Arrow]) -> None:
        self._strips: list[_Strip] = []
        self._place: dict[Card, _Cell] = {}
        graph = nx.DiGraph((arrow.source.card, arrow.target.card) for arrow in arrows)
        graph.add_nodes_from(card for band in bands for card in band.cards)
        for band in bands:
            levels, first = _levels(band, graph), len(self._strips)
            depth = max(levels.values(), default=0) + 1
            across = depth if depth <= _MOST_UNWRAPPED else _COLUMNS
            for start in range(0, depth, across):
                self._strips.append(_Strip(band, [{} for _ in range(min(across, depth - start))]))
            for card in band.cards:
                strip, column = self._place[card] = _Cell(first + levels[card] // across, levels[card] % across)
                self._strips[strip].columns[column][card] = _Slot(card.height, card)
        self._stops = {arrow: self._thread(arrow) for arrow in arrows}
        for each in self._strips:
            _settle(each)
        self._lanes = self._assign_lanes(arrows)

    def _thread(self, arrow: Arrow) -> list[list[_Stop]]:
        """List an arrow's stops on each of the one or two strips that it runs along."""
        source, target = self._place[arrow.source.card], self._place[arrow.target.card]
        if source.strip == target.strip:
            return [self._leg(arrow, source.strip, range(source.column, target.column + 1))]
        leaving = self._leg(arrow, source.strip, range(source.column, len(self._strips[source.strip].columns)))
        self._strips[source.strip].leaving[arrow.source] = leaving[-1].slot
        return [leaving, self._leg(arrow, target.strip, range(target.column + 1))]

    def _leg(self, arrow: Arrow, strip: int, columns: range) -> list[_Stop]:
        stops = []
        for column in columns:
            slots = self._strips[strip].columns[column]
            if end := next((end for end in (arrow.source, arrow.target) if end.card in slots), None):
                stops.append(_Stop(column, slots[end.card], end.offset))
            else:  # arrows from one row travel together
                stops.append(_Stop(column, slots.setdefault(arrow.source, _Slot(8)), 4))
        for left, right in pairwise(stops):
            left.slot.after.append((right.slot, right.offset - left.offset))
            right.slot.before.append((left.slot, left.offset - right.offset))
        return stops

    def _assign_lanes(self, arrows: list[Arrow]) -> dict[Hashable, int]:
        firsts: dict[Hashable, int] = {}
        lasts: dict[Hashable, int] = {}
        for arrow in arrows:
            first, last = self._place[arrow.source.card].strip, self._place[arrow.target.card].strip
            if first != last:
                firsts[arrow.source], lasts[arrow.source] = first, max(last, lasts.get(arrow.source, 0))
        free_from: list[int] = []
        lanes = {}
        # The highest exit runs lowest under its strip, so it takes the innermost lane without crossing the others.
        for source in sorted(
            firsts, key=lambda end: (firsts[end], lasts[end], self._strips[firsts[end]].leaving[end].y)
        ):
            first, last = firsts[source], lasts[source]
            lane = lanes[source] = next((n for n, free in enumerate(free_from) if free <= first), len(free_from))
            free_from[lane : lane + 1] = [last]
        return lanes

    def draw(self, top: float, least_width: float) -> Picture:
        lanes = max(self._lanes.values(), default=-1) + 1
        exits = max((len(strip.leaving) for strip in self._strips), default=0)
        columns = max((len(strip.columns) for strip in self._strips), default=1)
        drawing = Picture(left=MARGIN + round(lanes * _spacing(lanes)))
        drawing.right = max(drawing.left + columns * _PITCH - _GAP + 2 * _PADDING, least_width - MARGIN)
        drawing.width = drawing.right + round(exits * _spacing(exits)) + MARGIN
        y = top
        for _, grouped in groupby(self._strips, key=lambda strip: id(strip.band)):
            strips, frame_top = list(grouped), y
            y += 34 if strips[0].band.title else _PADDING
            for strip in strips:
                y = self._position(strip, drawing, y) + len(strip.leaving) * _spacing(len(strip.leaving)) + 14
            drawing.frames.append(Frame(strips[0].band, frame_top, strips[-1].bottom - frame_top))
        drawing.bottom = y
        turns = {
            source: (rank + 1) * _spacing(len(strip.leaving))
            for strip in self._strips
            for rank, source in enumerate(sorted(strip.leaving, key=lambda each: -strip.leaving[each].y))
        }
        for arrow in self._stops:
            lane = drawing.left - (self._lanes.get(arrow.source, 0) + 1) * _spacing(lanes)
            drawing.routes.append(self._route(arrow, drawing, lane, turns.get(arrow.source, 0)))
        return drawing

    def _position(self, strip: _Strip, drawing: Picture, top: float) -> float:
        phases = [next((slot.card.phase for slot in column.values() if slot.card), "") for column in strip.columns]
        x = drawing.left + _PADDING
        for phase, run in groupby(phases):
            start, x = x, x + len(list(run)) * _PITCH
            if phase:
                drawing.headings.append((start, x - _GAP, top + 12, phase))
        placed = [(index, slot) for index, column in enumerate(strip.columns) for slot in column.values()]
        shift = top + (26 if any(phases) else 0) - min((slot.y for _, slot in placed), default=0)
        for index, slot in placed:
            slot.y = round(slot.y + shift)
            if slot.card:
                slot.card.x, slot.card.y = drawing.left + _PADDING + index * _PITCH, slot.y
        strip.bottom = max((slot.y + slot.height for _, slot in placed), default=top) + 14
        return strip.bottom

    def _route(self, arrow: Arrow, drawing: Picture, lane: float, turn: float) -> ArrowPath:
        x, y = arrow.source.card.x + CARD_WIDTH, arrow.source.card.y + arrow.source.offset
        path = f"M{x:.0f} {y:.0f}"
        for index, leg in enumerate(self._stops[arrow]):
            for stop, (column, slot, offset) in enumerate(leg):
                if not (index or stop):
                    continue
                arrives = slot.card is arrow.target.card
                to_x, to_y = drawing.left + _PADDING + column * _PITCH, slot.y + offset
                if arrives:
                    to_x -= _HEAD
                if stop:
                    middle = (x + to_x) / 2
                    path += f"C{middle:.0f} {y:.0f} {middle:.0f} {to_y:.0f} {to_x:.0f} {to_y:.0f}"
                else:
                    side = drawing.right + turn
                    under = self._strips[self._place[arrow.source.card].strip].bottom + turn + 2
                    path += _rounded([(x, y), (side, y), (side, under), (lane, under), (lane, to_y), (to_x, to_y)])
                x, y = to_x, to_y
                if not arrives:
                    x += CARD_WIDTH
                    path += f"H{x:.0f}"
        return ArrowPath(arrow, path, x + _HEAD, y)
