"""The part of a text plan that says what would be sent to AWS."""

from __future__ import annotations

import json
import shlex
import textwrap
from typing import Any


def render(emr: dict[str, Any]) -> str:
    if emr["cluster_id"]:
        out = [f"EMR cluster: {emr['cluster_id']}, which is left running"]
    else:
        out = ["EMR cluster request (RunJobFlow)", textwrap.indent(json.dumps(emr["run_job_flow"], indent=1), "  ")]
    out += ["", "EMR steps, where RUN is the run's id"]
    for step in emr["steps"]:
        command = step["HadoopJarStep"]
        out += [f"  {step['Name']}", f"    {command['Jar']} {shlex.join(command['Args'])}"]
    out += ["", "Uploads"]
    width = max(len(upload["to"]) for upload in emr["uploads"])
    return "\n".join(out + [f"  {upload['to']:<{width}}  {upload['what']}" for upload in emr["uploads"]])
