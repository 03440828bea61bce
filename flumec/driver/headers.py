"""Refuses an input whose files name their columns differently. No task can tell, as each sees only its own files."""

from __future__ import annotations

from flumec.codegen.manifest import Job
from flumec.runners.base import JobResult
from flumec.runtime.errors import TaskError, show_record


def check_headers(job: Job, result: JobResult) -> None:
    for source in job.inputs:
        seen = sorted(each for summary in result.summaries for each in summary.get("headers", {}).get(source.name, ()))
        for path, columns in seen[1:]:
            first_path, first = seen[0]
            if set(columns) != set(first):
                raise TaskError(
                    f"{source.label} reads files with different columns: {first_path} has {show_record(first)}, "
                    f"and {path} has {show_record(columns)}. Pass columns=[...] to take the same ones from each, "
                    "in any letter case, or read the files apart and union them"
                )
