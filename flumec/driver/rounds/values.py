"""The driver computes PObjects as the channels that they need are committed."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flumec.codegen.compiler import Compiled
from flumec.codegen.manifest import Value
from flumec.driver.context import Run
from flumec.graph.fingerprint import pickled_with_fingerprint
from flumec.graph.interpreter import call_operate
from flumec.runtime import wire
from flumec.runtime.arrow.column_formats import EncodedColumns
from flumec.runtime.errors import RunError
from flumec.runtime.memory import weigh_items
from flumec.runtime.streaming import side_file
from flumec.storage.base import Entry
from flumec.units import show_bytes

_MOST_SIDE_BYTES = 2_000_000_000


class Values:
    def __init__(self, run: Run, by_serial: dict[int, Any]) -> None:
        self._limit = run.options.collect_mb << 20
        self._storage, self._scratch = run.storage, run.scratch / "sides"
        self._known: dict[str, Any] = {}
        self._labels: dict[str, str] = {}
        self.by_serial = by_serial

    def __contains__(self, name: str) -> bool:
        return name in self._known

    def update(self, program: Compiled, parts: Mapping[int, list[Entry]], unfinished: set[int | None]) -> None:
        """`parts` and `unfinished` go by serial: the files so far, and the values that rounds will still add to."""
        for value in program.manifest.values:
            if value.name not in self and value.serial not in unfinished and all(a in self for a in value.arguments):
                computed = self._compute(value, program, parts.get(value.serial, []))
                self._known[value.name] = self.by_serial[value.serial] = computed
                self._labels[value.name] = value.label

    def _compute(self, value: Value, program: Compiled, parts: list[Entry]) -> Any:
        if value.kind == "carried":
            return self.by_serial[value.serial]
        if value.kind == "constant":
            return program.driver_objects[value.name]
        if value.kind == "operate":
            arguments = [self._known[name] for name in value.arguments]
            return call_operate(value.label, program.driver_objects[value.name], arguments)
        records: list[Any] = []
        stored, read, weight = sum(entry.size for entry in parts), 0, 0
        for entry in parts:
            with self._storage.of(entry.path).open(entry.path) as file:
                for line in file:
                    encoded = line.removesuffix(b"\n")
                    is_small_side = encoded.startswith(wire.COLUMNS_VERSION)  # of a broadcast join
                    block = [EncodedColumns(encoded)] if is_small_side else wire.decode(encoded)
                    records += block
                    read, weight = read + len(line), weight + weigh_items(block)
                    # Projected from the first part, so that the refusal comes long before the memory is gone.
                    needed = weight * stored // read if weight > self._limit // 32 else weight
                    if needed > self._limit:
                        raise RunError(
                            f"{value.label} would take about {show_bytes(needed)} in the driver, over --collect-mb "
                            f"{self._limit >> 20}. Write it to files, or use a join in place of a side input"
                        )
        return records

    def as_side_input(self, name: str) -> Path:
        path = self._scratch / side_file(name)
        if not path.exists():
            try:
                pickled = pickled_with_fingerprint(self._known[name])
            except Exception as error:
                raise RunError(f"the side input {self._labels[name]} cannot be sent to the tasks: {error}") from None
            if len(pickled) > _MOST_SIDE_BYTES:
                raise RunError(
                    f"the side input {self._labels[name]} takes {show_bytes(len(pickled))}, over the limit of "
                    f"{show_bytes(_MOST_SIDE_BYTES)} for what every task must load. Use a join in its place"
                )
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(pickled)
        return path

    def remove_side_inputs(self) -> None:
        """The next iteration has other values under the same names."""
        shutil.rmtree(self._scratch, ignore_errors=True)
