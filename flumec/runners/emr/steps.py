"""Build a run's steps, and the JSON that the driver and the primary node leave for each other in a step's folder.

A step names only two places on S3, so no job is too large for EMR's 10,240 characters.
"""

from __future__ import annotations

import json
import shlex
from collections.abc import Sequence
from dataclasses import field
from typing import Any, TypeVar

import msgspec

from flumec.runners.base import JobResult
from flumec.runners.hadoop.jobs import StreamingJob
from flumec.runners.hadoop.shipping import LAUNCHER, Shipped
from flumec.runtime.records import dataclass
from flumec.runtime.retries import ATTEMPTS

SCRIPT_FILE = "runtime/step.sh"
_HOME = '"${TMPDIR:-/tmp}/flumec-$run"'
_SCRIPT = """\
run={run} step=$2
home={home}
mkdir -p "$home" && log=$(mktemp "$home/log.XXXXXX") || exit

start() {{
    set -e
    if [ ! -e "$home/ready" ]; then
        cd "$(mktemp -d "$home/files.XXXXXX")"
        {fetch}
        ln -sn "$PWD" "$home/ready" || true  # another step was quicker
    fi
    cd "$home/ready"
    # Hadoop's client is followed by what it prints, and the JVM that started this step may log elsewhere.
    unset HADOOP_OPTS HADOOP_CLIENT_OPTS
    export HADOOP_ROOT_LOGGER=INFO,console
    exec /bin/sh {launcher} flumec-runtime/primary.py "$step"
}}

start >"$log" 2>&1 &
trap 'kill $!; wait; exit 143' TERM
wait $!
status=$?
cat "$log" >&2
[ $status = 0 ] || aws s3 cp "$log" "$step/{log}"
exit $status
"""


ORDER_FILE, OUTCOME_FILE, LOG_FILE = "order.json", "outcome.json", "log"


@dataclass(frozen=True)
class StepOrder:
    job: StreamingJob | None
    """Without one, the step lists the folder."""
    folder: str
    """This folder on HDFS is the job's output, or that of an earlier one."""
    exports: list[str]
    """The step copies these channels into its own folder."""
    spent: list[str]
    """The step first removes these folders from HDFS."""
    distcp_bytes: int
    """From this size on, all the nodes do the copying."""
    queue: str | None


@dataclass(frozen=True)
class StepOutcome:
    result: JobResult | None = None
    error: str | None = None
    in_task: bool = False
    said: list[str] = field(default_factory=list)


_Message = TypeVar("_Message", StepOrder, StepOutcome)


def encode(message: StepOrder | StepOutcome) -> bytes:
    return json.dumps(msgspec.to_builtins(message)).encode()


def decode(data: bytes, kind: type[_Message]) -> _Message:
    return msgspec.convert(json.loads(data), kind)


def step_script(run_id: str, shipped: Shipped, jars: dict[str, str]) -> str:
    """Write the script that gives the primary node what a task has, once for the run, and starts `primary`."""
    files = {name: uri for uri, _, name in (each.rpartition("#") for each in shipped.files)}
    commands = [["aws", "s3", "cp", uri, name] for name, uri in {**files, **jars}.items()]
    for uri, _, name in (each.rpartition("#") for each in shipped.archives):
        if name == "flumec-runtime":
            commands += [["aws", "s3", "cp", uri, "archive"], ["python3", "-m", "zipfile", "-e", "archive", name]]
        elif name == "environment":
            unpack = ["unzip", "-q", "archive", "-d"] if uri.endswith(".zip") else ["tar", "-xf", "archive", "-C"]
            commands += [["aws", "s3", "cp", uri, "archive"], ["mkdir", name], [*unpack, name]]
    fetch = "\n        ".join(map(shlex.join, commands))
    return _SCRIPT.format(run=shlex.quote(run_id), home=_HOME, fetch=fetch, launcher=LAUNCHER, log=LOG_FILE)


def step_folder(folder: str, name: str) -> str:
    return f"{folder}/steps/{name}"


def hdfs_folder(run_id: str) -> str:
    return f"hdfs:///tmp/flumec-{run_id}"


def step_name(run_id: str, name: str) -> str:
    return f"flumec {run_id} {name}"


def order_step(run_id: str, folder: str, name: str) -> dict[str, Any]:
    # The command's own few attempts would not outlast S3's throttling.
    patient = f'aws() {{ AWS_MAX_ATTEMPTS={ATTEMPTS} command aws "$@"; }}'
    script = f'{patient}; script=$(aws s3 cp "$1" -) && eval "$script"'
    return _step(step_name(run_id, name), script, f"{folder}/{SCRIPT_FILE}", step_folder(folder, name))


def cleanup_step(run_id: str, runs: Sequence[str]) -> dict[str, Any]:
    """Build the step that removes the files of `runs`. It needs nothing from S3, so the driver does not wait for it."""
    script = f'for run; do rm -rf {_HOME}; hadoop fs -rm -r -f -skipTrash "{hdfs_folder("$run")}"; done'
    return _step(step_name(run_id, "cleanup"), script, *runs)


def _step(name: str, script: str, *arguments: str) -> dict[str, Any]:
    command = {"Jar": "command-runner.jar", "Args": ["bash", "-c", script, "flumec", *arguments]}
    return {"Name": name[:256], "ActionOnFailure": "CONTINUE", "HadoopJarStep": command}
