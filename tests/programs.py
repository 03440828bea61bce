"""Runs programs and generated rounds as a user would: from files, and in processes of their own."""

import glob
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from textwrap import dedent

SAMPLES = Path(__file__).parents[1] / "samples"
SPREAD = {"cores": 2, "reducers": 3}
"""Options under which equal keys start in different mappers and could end in different reducers."""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def tree(folder):
    """Everything below a folder, hidden or not, with the content of each file."""
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def value_of(pobject, **options):
    pobject._pipeline.run(**{"quiet": True, "cores": 1, **options})
    return pobject.value


def elements(collection, **options):
    return value_of(collection.collect(), **options)


def python(*arguments, cwd, stdin=subprocess.DEVNULL, **env):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, stdin=stdin, env={**os.environ, **env}, capture_output=True, timeout=120)


def settings_of(script):
    return json.loads(script.with_suffix(".json").read_text())


def stock(script, runner, *arguments, reducers=1):
    """Run a generated round on its own inputs with one of mrjob's runners. Each task gets its own hash seed."""
    settings = {**settings_of(script), "reducers": reducers}
    script.with_suffix(".json").write_text(json.dumps(settings))
    flags = ["-r", runner, "--no-conf", "--no-bootstrap-mrjob", "--num-cores", "2", "-D", "mapreduce.job.maps=2"]
    command = [script, *flags, *arguments, *map(glob.escape, settings["inputs"])]
    return python(*command, cwd=script.parent, PYTHONHASHSEED="random", TMPDIR=str(script.parents[1]))


def channels(finished):
    """The lines that a round printed, by the channel that each is tagged with."""
    assert finished.returncode == 0, finished.stderr.decode()
    lines = defaultdict(list)
    for line in finished.stdout.splitlines():
        tag, _, payload = line.partition(b"\t")
        lines[tag.decode()].append(payload)
    return lines


def lines_for(output, folder, printed):
    """The lines among `printed` that belong to the sink `output` of the compiled `folder`."""
    sources = "".join(script.read_text() for script in folder.glob("round_*.py"))
    names = re.findall(rf"^# writes +(\w+): (?:.*/)?{Path(output).name}$", sources, re.MULTILINE)
    assert names
    return [line for name in names for line in printed[name]]
