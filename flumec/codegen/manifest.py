"""Describes what the driver needs to run a compiled folder, stored in it as JSON."""

from __future__ import annotations

import json
from dataclasses import asdict, field
from pathlib import Path
from typing import Any

import msgspec

from flumec.planner.loops.divide import Stage
from flumec.runtime.errors import UsageError
from flumec.runtime.records import dataclass

FORMAT_VERSION = 4
MANIFEST_FILE = "manifest.json"


@dataclass
class JobInput:
    """An input comes from the user's `paths`, from a `file` in the compiled folder, or from an earlier job's
    `channels`.
    """

    name: str
    label: str
    estimate: float
    paths: list[str] = field(default_factory=list)
    file: str | None = None
    channels: list[str] = field(default_factory=list)
    direct: bool = False
    """Tasks open its files themselves."""
    whole: bool = False
    """One task reads all of each file."""


@dataclass
class JobChannel:
    name: str
    kind: str
    label: str
    estimate: float
    part_of: int | None = None
    """The serial of the output, value or cache that it belongs to. Without one it only feeds later rounds."""
    measures: str | None = None
    """The step whose whole result it holds."""
    inexact: bool = False
    """It takes the part of an output that could not be read back."""
    is_dealt: bool = False
    """Its blocks each hold one of the job's buckets."""


@dataclass
class Keyed:
    """This describes one shuffle of a job."""

    label: str
    width: int
    movable: bool
    """Its keys can be heavy, and may go to any reducer."""
    splittable: list[int]
    """The sides of a join whose records may be dealt to several reducers."""
    why_whole: str
    skew_join: bool


@dataclass
class Job:
    name: str
    number: int
    inputs: list[JobInput]
    shuffles: list[JobChannel]
    channels: list[JobChannel]
    sides: list[str]
    estimate: dict[str, float]
    meters: dict[str, int]
    """The serial of the operation behind each step that the tasks measure."""
    keyed: dict[str, Keyed]
    """By tag."""
    deterministic: bool
    """Its mappers may be run on a sample."""
    signature: str
    """Names it in later runs."""
    properties: dict[str, Any]
    code: str | None
    """The fingerprint of all that it runs, or None if that is in doubt."""
    deterministic_reducers: bool
    shuffles_columns: bool = False
    """All its groupings are in Arrow."""


@dataclass
class Output:
    label: str
    path: str
    mode: str
    suffix: str
    empty_part: str | None
    """In base 64, the one part file to write if there are no records."""
    serial: int
    partition_by: list[str] = field(default_factory=list)
    shards: int | None = None
    delimiter: str | None = None
    """Only CSV has one. The commit reads the headers of its files with it."""
    is_table: bool | None = None
    """It is Parquet, ORC or Avro from flumec's own writers. The first release's folders do not say."""
    max_file_bytes: int | None = None


@dataclass
class Value:
    """A PObject is the records of its channels, a function of other values, a constant, or an earlier stage's."""

    name: str
    label: str
    serial: int
    kind: str
    arguments: list[str] = field(default_factory=list)


@dataclass
class Manifest:
    format_version: int
    flumec_version: str
    jobs: list[Job]
    outputs: list[Output]
    values: list[Value]
    """Each after its arguments."""
    caches: list[int]
    packages: list[str] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    """A program with loops has no jobs here, but in its parts: the compiled folders `part_N` inside this one."""

    def save(self, folder: Path) -> None:
        (folder / MANIFEST_FILE).write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")

    @staticmethod
    def load(folder: Path) -> Manifest:
        try:
            stored = json.loads((folder / MANIFEST_FILE).read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise UsageError(f"{folder} was compiled by flumec {stored['flumec_version']}. Upgrade to run it")
            return msgspec.convert(stored, Manifest)
        except (OSError, ValueError, TypeError, KeyError, msgspec.ValidationError) as error:
            raise UsageError(f"{folder} is not a folder that `flumec compile` wrote: {error}") from None
