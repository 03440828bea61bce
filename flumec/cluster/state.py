"""One command leaves this record of a cluster for the next."""

from __future__ import annotations

import json
from dataclasses import asdict, field
from pathlib import Path

from flumec.cluster.processes import Process
from flumec.runtime.errors import UsageError
from flumec.runtime.records import dataclass

FORMAT = 1


@dataclass
class State:
    workers: int
    port_offset: int
    labels: list[str] = field(default_factory=list)
    started: bool = False
    """It is true from the start of `up` to the end of `down`. The rest outlives that, as HDFS's data does."""
    hadoop_home: str = ""
    image: str = ""
    daemons: dict[str, Process] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".new")
        draft.write_text(json.dumps({"format": FORMAT, **asdict(self)}, indent=2) + "\n")
        draft.replace(path)

    @classmethod
    def load(cls, path: Path) -> State | None:
        try:
            values = json.loads(path.read_bytes())
            if (found := values.pop("format")) != FORMAT:
                raise UsageError(
                    f"{path} has format {found}, and this flumec reads format {FORMAT}. "
                    "Run `flumec cluster down --wipe` with the flumec that wrote it, or set another FLUMEC_HOME"
                )
            daemons = {name: Process(**process) for name, process in values.pop("daemons").items()}
            return cls(**values, daemons=daemons)
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UsageError(f"{path} is damaged. Stop the cluster by hand, then remove {path.parent}") from None
