"""Size a job's containers from what its tasks need and from the site's settings.

YARN kills a container whose processes reserve more addresses than its size times a ratio. Left alone, a JVM reserves
1.3 GB that it never uses, and Arrow 1 GB, so both are told to reserve less.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from flumec.runtime.records import dataclass

TASK_VARIABLES = {
    "MALLOC_ARENA_MAX": "2",
    "MIMALLOC_ARENA_RESERVE": "65536",  # in kB
    "OMP_NUM_THREADS": "1",  # Arrow and numpy would start a thread for each of the node's cores
}
_SMALL_JVM = "-XX:CompressedClassSpaceSize=128m -XX:ReservedCodeCacheSize=64m"
_BESIDE_HEAP_MB = 128
_RESERVED_MB = 1200
"""The JVM beside its heap, and Python with Arrow beside its budget, reserve no more addresses than this."""
_HEAP_OPTION = re.compile(r"-Xm[snx]\S+|-XX:(Max|Initial|Min)?(New|Heap)Size=\S+")
_MASTER = "yarn.app.mapreduce.am"
_UNITS_MB = {"": 2**-20, "k": 2**-10, "m": 1, "g": 2**10}


@dataclass(frozen=True)
class TaskMemory:
    python_mb: int
    heap_mb: int


def container_jobconf(memory: TaskMemory, site: Mapping[str, str], *, in_master: bool) -> dict[str, str]:
    """No container is smaller than the site's own size, which may be what its nodes have for each core."""
    conf, needed = {}, max(memory.python_mb + memory.heap_mb + _BESIDE_HEAP_MB, _for_addresses(memory, site))
    sizes = {phase: max(needed, int(site.get(f"mapreduce.{phase}.memory.mb") or 0)) for phase in ("map", "reduce")}
    for phase, size in sizes.items():
        sites = site.get(f"mapreduce.{phase}.java.opts") or site.get("mapred.child.java.opts", "")
        conf[f"mapreduce.{phase}.memory.mb"] = str(size)
        conf[f"mapreduce.{phase}.java.opts"] = f"{_SMALL_JVM} {_HEAP_OPTION.sub('', sites)} -Xmx{memory.heap_mb}m"
    if in_master:  # Hadoop runs tasks there only if they would fit
        options = site.get(f"{_MASTER}.command-opts", "")
        together = _for_addresses(TaskMemory(memory.python_mb, _heap_mb(options)), site)
        conf[f"{_MASTER}.resource.mb"] = str(max(int(site.get(f"{_MASTER}.resource.mb", 0)), together, *sizes.values()))
        conf[f"{_MASTER}.command-opts"] = f"{_SMALL_JVM} {options}"
    return conf


def _for_addresses(memory: TaskMemory, site: Mapping[str, str]) -> int:
    """Return the size that passes the check of virtual memory, as far as YARN grants it."""
    if site.get("yarn.nodemanager.vmem-check-enabled", "true").lower() != "true":
        return 0
    ratio = float(site.get("yarn.nodemanager.vmem-pmem-ratio", 2.1))
    size = math.ceil((memory.python_mb + memory.heap_mb + _RESERVED_MB) / ratio)
    return min(size, int(site.get("yarn.scheduler.maximum-allocation-mb", size)))


def _heap_mb(options: str) -> int:
    """The last `-Xmx` counts."""
    amount, unit = [("1024", "m"), *re.findall(r"-Xmx(\d+)([kmg]?)", options, re.IGNORECASE)][-1]
    return math.ceil(int(amount) * _UNITS_MB[unit.lower()])
