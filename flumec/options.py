"""Declare the options of `Pipeline.plan`, `compile` and `run`. An option's flag follows from its declaration."""

# ruff: noqa: RUF009 - `option` returns a field

import difflib
import os
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, fields
from enum import Flag, auto
from pathlib import Path
from typing import Any, TypeVar

from flumec.runtime.errors import UsageError
from flumec.units import parse_bytes

T = TypeVar("T")
LocalPath = Path | str | os.PathLike[str]
PathOrUri = str | os.PathLike[str]


class Trait(Flag):
    """The commands and the driver ask for options by trait. `flumec run` takes every option."""

    NONE = 0
    PLAN = auto()  # `flumec plan` takes it
    COMPILE = auto()  # `flumec compile` takes it
    REPLAY = auto()  # `flumec replay` takes it
    ONE_RUN = auto()  # a replay does not repeat it
    CHANGES_RESULTS = auto()  # a job is reused only under the same value, though its code may be the same
    SHIPPED = auto()  # it names files that tasks load, and a job is reused only while they are unchanged
    LOCATES = auto()  # it decides which cluster or account a path is in


@dataclass(frozen=True)
class Declaration:
    """A flag parses its value as `annotation`, or as the first type of a union."""

    name: str
    annotation: Any
    default: Any
    help: str
    traits: Trait
    least: int | None = None
    short: str | None = None
    metavar: str | None = None


def option(default: T, help: str, traits: Trait = Trait.NONE, **details: Any) -> T:
    """Declare an option. `details` are fields of `Declaration`.

    An option that is True by default gets the flag `--no-NAME`, which `help` then describes.
    """
    declared = {"default": default, "help": help, "traits": traits, **details}
    if isinstance(default, dict):
        return field(default_factory=lambda: copy(default), metadata=declared)
    return field(default=default, metadata=declared)


_PLANNING = Trait.PLAN | Trait.COMPILE
_ACCOUNT = Trait.PLAN | Trait.LOCATES
_SHIPPING = Trait.PLAN | Trait.SHIPPED
_EACH_RUN = Trait.REPLAY | Trait.ONE_RUN


@dataclass(frozen=True)
class Options:
    runner: str = option(
        "local",
        "Where the rounds run: local, hadoop, docker or emr.",
        _PLANNING | Trait.CHANGES_RESULTS | Trait.LOCATES,
        short="-r",
    )
    cut: str = option("io", "How the cuts between rounds are placed: io, writes, crunch or naive.", _PLANNING)
    replication: float = option(3, "The cost of writing a byte, where reading one costs 1.", _PLANNING, least=0)
    optimize: bool = option(True, "One round per operation.", _PLANNING)
    vectorize: bool = option(True, "Run every function in Python, on whole records.", _PLANNING)
    sample: bool = option(True, "Never run functions on a sample to learn sizes.", _PLANNING)
    replan: bool = option(True, "Keep the first plan, whatever the sizes turn out to be.")
    policy: Sequence[str] | Any = option(
        (), "large-shuffle, transient[:LABEL], geo:SITES.json, or your own file or module.", _PLANNING | Trait.ONE_RUN
    )
    partitioner: str = option("auto", "How keys are placed: auto, hash, shuffle, pk2, greedy or learned.")
    overwrite: bool = option(False, "Replace the outputs of an earlier run.", _EACH_RUN)
    resume: bool = option(False, "Go on after the rounds that an unfinished run committed.", Trait.ONE_RUN)
    reuse: bool = option(False, "Keep every round's result, and use those that earlier runs kept.", Trait.ONE_RUN)
    cores: int | None = option(None, "Local tasks at once.  [default: all cores]", least=1)
    local_below: str | int | None = option(
        None,
        "With a cluster's runner, a round that reads less runs on the driver, such as 64MB.",
        Trait.PLAN | Trait.REPLAY,
        metavar="SIZE",
    )
    reducers: int | None = option(None, "Reducers in each round.  [default: by size]", Trait.CHANGES_RESULTS, least=1)
    memory_mb: int = option(512, "The memory budget of one task.", _PLANNING, least=16)
    collect_mb: int = option(8192, "The most memory that one PObject may take in the driver.", least=1)
    split_bytes: int | None = option(None, "Input bytes for each mapper.  [default: by size]", least=1)
    jobconf: Mapping[str, str] = option({}, "A Hadoop property for every job.", Trait.REPLAY | Trait.CHANGES_RESULTS)
    queue: str | None = option(None, "The YARN queue.")
    conf_path: LocalPath | None = option(None, "The mrjob.conf to use.", _ACCOUNT)
    python_bin: str | None = option(None, "The Python that tasks run on the nodes.", Trait.PLAN | Trait.CHANGES_RESULTS)
    py_files: Sequence[LocalPath] = option((), "A module, package, zip or wheel to ship to the nodes.", _SHIPPING)
    requirements: LocalPath | None = option(None, "A pip requirements file, installed here and shipped.", _SHIPPING)
    env_archive: PathOrUri | None = option(None, "A packed environment, whose bin/python runs the tasks.", _SHIPPING)
    state: PathOrUri | None = option(
        None, "Where a program with read_epochs keeps its state.", Trait.PLAN, metavar="FOLDER"
    )
    watch: bool = option(False, "Run an epoch whenever new files arrive, until Ctrl-C.")
    watch_seconds: float = option(5, "How often --watch looks for files.", least=0)
    cluster_id: str | None = option(None, "EMR: an existing cluster, which is left running.", _ACCOUNT)
    region: str | None = option(None, "EMR: the AWS region.", _ACCOUNT)
    profile: str | None = option(None, "EMR: the AWS profile.", _ACCOUNT)
    s3_temp: str | None = option(None, "EMR: an s3:// folder for temporary files and logs.", _ACCOUNT)
    release_label: str | None = option(None, "EMR: a new cluster's release.", Trait.PLAN)
    subnet: str | None = option(None, "EMR: a new cluster's subnet.", Trait.PLAN)
    tag: Mapping[str, str] = option({}, "EMR: a tag for a new cluster.", Trait.PLAN)
    instance_type: str | None = option(
        None, "EMR: the type of a new cluster's workers.  [default: m5.xlarge]", Trait.PLAN
    )
    core_instances: int | None = option(
        None, "EMR: on-demand workers, which hold HDFS.  [default: 2]", Trait.PLAN, least=0
    )
    spot_task_instances: int | None = option(
        None, "EMR: spot workers, which only run tasks.  [default: 0]", Trait.PLAN, least=0
    )
    disk_gb: int | None = option(None, "EMR: GiB of disk on each of a new cluster's workers.", Trait.PLAN, least=10)
    service_role: str | None = option(None, "EMR: the IAM role with which EMR starts a new cluster.", Trait.PLAN)
    instance_profile: str | None = option(None, "EMR: the IAM instance profile of a new cluster's nodes.", Trait.PLAN)
    check_account: bool = option(True, "EMR: start a cluster without checking roles, network and quotas.", Trait.PLAN)
    report: LocalPath | None = option(None, "Also write the report as JSON.", _EACH_RUN, metavar="FILE.json")
    temp_dir: LocalPath | None = option(None, "The local folder for temporary files.", Trait.ONE_RUN)
    keep_temp: bool = option(False, "Keep generated code and intermediate data.", Trait.ONE_RUN)
    quiet: bool = option(False, "Show no progress.", _EACH_RUN, short="-q")

    def __post_init__(self) -> None:
        for each in declarations():
            value = getattr(self, each.name)
            if each.least is None or value is None:
                continue
            if not (isinstance(value, int | each.annotation) and value >= each.least):
                raise UsageError(f"{each.name} must be a number of at least {each.least}, not {value!r}")
        try:
            parse_bytes(0 if self.local_below is None else self.local_below)
        except ValueError:
            raise UsageError(
                f"--local-below must be a number of bytes or a size such as 500kB or 64MB, not {self.local_below!r}"
            ) from None

    @property
    def driver_limit(self) -> int:
        """A round with fewer bytes than this runs on the driver instead of the cluster. It is 0 if none does."""
        return 0 if self.runner == "local" else parse_bytes(self.local_below or 0)

    def having(self, trait: Trait) -> dict[str, Any]:
        """Return the values of the options with this trait, by name."""
        return {each.name: getattr(self, each.name) for each in declarations(trait)}

    @property
    def shipped_paths(self) -> list[Path]:
        paths: list[PathOrUri] = []
        for value in filter(None, self.having(Trait.SHIPPED).values()):
            paths += [value] if isinstance(value, str | os.PathLike) else value
        return [Path(path) for path in paths if path]

    @property
    def policies(self) -> list[Any]:
        return list(self.policy) if isinstance(self.policy, list | tuple) else list(filter(None, [self.policy]))

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Options":
        """Accept `no_optimize=True` as well as `optimize=False`, so that every flag is also a keyword."""
        known = {each.name: each.default for each in declarations()}
        values = {}
        for name, value in keywords.items():
            if name in known:
                values[name] = value
            elif known.get(name.removeprefix("no_")) is True:
                values[name.removeprefix("no_")] = not value
            else:
                close = difflib.get_close_matches(name, known, n=1)
                hint = f"Did you mean {close[0]}?" if close else f"The options are {', '.join(known)}"
                raise UsageError(f"there is no option {name!r}. {hint}")
        return cls(**values)


_DECLARATIONS = [Declaration(each.name, each.type, **each.metadata) for each in fields(Options)]


def declarations(trait: Trait = Trait.NONE) -> list[Declaration]:
    """List the options with this trait, or all of them."""
    return [each for each in _DECLARATIONS if trait in each.traits]
