"""The options of `Pipeline.plan` and `Pipeline.run`, which the command line's flags mirror."""

from __future__ import annotations

import difflib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from flumec.runtime.errors import UsageError

_LEAST = {"cores": 1, "reducers": 1, "memory_mb": 16, "split_bytes": 1, "replication": 0, "watch_seconds": 0}
_LEAST |= {"collect_mb": 1, "core_instances": 0, "spot_task_instances": 0}


@dataclass(frozen=True)
class Options:
    runner: str = "local"
    cut: str = "io"
    replication: float = 3
    optimize: bool = True
    sample: bool = True
    replan: bool = True
    policy: Any = ()
    partitioner: str = "auto"
    overwrite: bool = False
    resume: bool = False
    reuse: bool = False
    cores: int | None = None
    reducers: int | None = None
    memory_mb: int = 512
    collect_mb: int = 8192
    split_bytes: int | None = None
    jobconf: Mapping[str, str] = field(default_factory=dict)
    queue: str | None = None
    conf_path: str | os.PathLike[str] | None = None
    python_bin: str | None = None
    py_files: Sequence[str | os.PathLike[str]] = ()
    requirements: str | os.PathLike[str] | None = None
    env_archive: str | os.PathLike[str] | None = None
    state: str | os.PathLike[str] | None = None
    watch: bool = False
    watch_seconds: float = 5
    cluster_id: str | None = None
    region: str | None = None
    profile: str | None = None
    s3_temp: str | None = None
    release_label: str | None = None
    subnet: str | None = None
    tag: Mapping[str, str] = field(default_factory=dict)
    instance_type: str | None = None
    core_instances: int | None = None
    spot_task_instances: int | None = None
    report: str | os.PathLike[str] | None = None
    temp_dir: str | os.PathLike[str] | None = None
    keep_temp: bool = False
    quiet: bool = False

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            value = getattr(self, name)
            kinds = (int, float) if name in ("replication", "watch_seconds") else int
            if value is not None and (not isinstance(value, kinds) or not value >= least):
                raise UsageError(f"{name} must be a number of at least {least}, not {value!r}")

    @property
    def policies(self) -> list[Any]:
        return list(self.policy) if isinstance(self.policy, list | tuple) else list(filter(None, [self.policy]))

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Options:
        """Accepts `no_optimize=True` as well as `optimize=False`, so that every flag is also a keyword."""
        known = {option.name: option.default for option in fields(cls)}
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
