"""Turns the steps of an MRJob into flumec's own, which the planner then fuses like any others."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from flumec.api.shipped_files import shipped
from flumec.runtime.errors import UsageError
from flumec.runtime.mrjob_compat import import_mrjob
from flumec.runtime.streaming_jobs import phases
from flumec.runtime.streaming_jobs.commands import Command
from flumec.runtime.streaming_jobs.partitions import Partitioner, SortedLines
from flumec.runtime.streaming_jobs.protocols import JsonReader, is_json
from flumec.runtime.streaming_jobs.workplace import Belongings

if TYPE_CHECKING:
    from flumec.api.collection import PCollection

_PARTITIONS = 16
"""A reducer that needs its keys in order gets this many instances, unless the job sets their number."""
_MANY_PARTITIONS = 1024
_REDUCER_COUNTS = ("mapreduce.job.reduces", "mapred.reduce.tasks")
_KEY_SETTINGS = (
    *("mapreduce.partition.", "mapred.text.key.", "stream.num.map.output.key.fields"),
    *(
        "stream.map.output.field.separator",
        "mapreduce.map.output.key.field.separator",
        "map.output.key.field.separator",
    ),
    *("mapreduce.job.output.key.comparator.class", "mapred.output.key.comparator.class"),
)
_TASK_METHODS = ("run_mapper", "run_combiner", "run_reducer", "map_pairs", "combine_pairs", "reduce_pairs")


class JobTranslation:
    def __init__(self, job_class: Any, args: list[str], name: str | None, deterministic: bool) -> None:
        self._base = import_mrjob("job").MRJob
        if not (isinstance(job_class, type) and issubclass(job_class, self._base)):
            raise UsageError(f"run_mrjob takes a subclass of MRJob, not {job_class!r}")
        self._class: Any = job_class
        self._name, self._deterministic = name or job_class.__name__, deterministic
        try:
            self._job = self._class(args)
        except ValueError as error:
            raise UsageError(f"{self._name} does not take args={args}: {error}") from None
        self._refuse_what_hadoop_does()
        self._arguments, file_arguments = self._task_arguments()
        paths = [*self._listed("files"), *self._listed("dirs"), *file_arguments]
        self._files = shipped(paths, self._listed("archives"))

    def _refusal(self, what: str, advice: str) -> UsageError:
        return UsageError(f"run_mrjob cannot run {self._name}, which {what}. {advice}")

    def _overrides(self, name: str) -> bool:
        return getattr(self._class, name) is not getattr(self._base, name)

    def _refuse_what_hadoop_does(self) -> None:
        job = self._job
        if job.options.args:
            raise self._refusal(f"is given the input {job.options.args[0]}", "Its input is the collection")
        if job.hadoop_input_format():
            raise self._refusal("has a HADOOP_INPUT_FORMAT", "Give it the lines from one of flumec's readers")
        if job.partitioner():
            raise self._refusal("has a PARTITIONER", "For a secondary sort, use SORT_VALUES")
        for method in _TASK_METHODS:
            if self._overrides(method):
                raise self._refusal(f"overrides {method}", "flumec calls its mappers and reducers itself")
        if not job.steps():
            raise self._refusal("has no steps", "Give it a mapper or a reducer")

    def _task_arguments(self) -> tuple[tuple[str, ...], list[str]]:
        """Return what mrjob would pass on to a task, and the files that those arguments name."""
        arguments, files = list[str](), list[str]()
        for each in self._job._non_option_kwargs()["extra_args"]:
            if isinstance(each, Mapping):
                name = each["name"] or each["path"].rpartition("/")[2]
                if any(other.endswith(f"#{name}") for other in files):
                    name = f"{len(files)}-{name}"
                files.append(f"{each['path']}#{name}")
                each = name
            arguments.append(each)
        return tuple(arguments), files

    def _listed(self, kind: str) -> list[str]:
        """A class from a notebook has no script, beside which mrjob would look for them."""
        job = self._job
        own = getattr(job, kind)() if job.mr_job_script() else getattr(job, kind.upper())
        return [*own, *(getattr(job.options, f"upload_{kind}") or ())]

    def applied_to(self, lines: PCollection[Any]) -> PCollection[Any]:
        steps = self._job.steps()
        shows_lines = self._overrides("pick_protocols") or any(phase != {"type": "script"} for phase in self._phases())
        for number, step in enumerate(steps):
            described = step.description(number)
            if described["type"] != "streaming":
                raise self._refusal(f"has a {type(step).__name__}", "Only an MRStep runs in Python")
            jobconf = {**self._job.jobconf(), **(self._job.options.jobconf or {}), **described.get("jobconf", {})}
            if setting := next((key for key in jobconf if key.startswith(_KEY_SETTINGS)), None):
                raise self._refusal(f"sets {setting}", "For a secondary sort, use SORT_VALUES")
            title = f"{self._name} step {number + 1}" if len(steps) > 1 else self._name
            belongings, sorts_values = self._belongings(jobconf), bool(self._job.sort_values())
            job_step = phases.JobStep(self._class, self._arguments, belongings, number, sorts_values, shows_lines)
            reducers = next((int(jobconf[key]) for key in _REDUCER_COUNTS if jobconf.get(key) is not None), None)
            if "mapper" in described:
                lines = self._mapped(lines, job_step, described, f"{title} mapper")
            if "reducer" in described and reducers != 0:
                lines = self._reduced(lines, job_step, described["reducer"], reducers, f"{title} reducer")
        if not self._has_protocol():
            return lines.map(phases.as_raw_pair, name=f"{self._name} output")
        if is_json(self._job.output_protocol().read):
            return lines.map(JsonReader(), name=f"{self._name} output")
        parser = phases.OutputParser(replace(job_step, belongings=Belongings(self._files)))
        return self._then(lines, parser, f"{self._name} output")

    def _phases(self) -> list[dict[str, str]]:
        described = (step.description(number) for number, step in enumerate(self._job.steps()))
        return [step[phase] for step in described for phase in ("mapper", "reducer") if phase in step]

    def _has_protocol(self) -> bool:
        """A job of commands alone has encoded nothing, unless it says so."""
        kinds = {phase["type"] for phase in self._phases()}
        return "script" in kinds or self._overrides("OUTPUT_PROTOCOL") or self._overrides("output_protocol")

    def _belongings(self, jobconf: Mapping[str, Any]) -> Belongings:
        """The settings of the job that flumec itself submits stay as they are."""
        own = {key: value for key, value in jobconf.items() if not key.startswith(("mapred.", "mapreduce."))}
        plain = import_mrjob("conf").combine_jobconfs(own)
        variables = {key.replace(".", "_"): value for key, value in plain.items()} | (self._job.options.cmdenv or {})
        return Belongings(self._files, tuple(sorted(variables.items())))

    def _then(self, lines: PCollection[Any], dofn: Any, name: str) -> PCollection[Any]:
        return lines.parallel_do(dofn, name=name, deterministic=self._deterministic)

    def _piped(
        self, lines: PCollection[Any], step: phases.JobStep, phase: Mapping[str, str], name: str
    ) -> PCollection[Any]:
        """mrjob ignores the status of a filter, such as that of a `grep` that has found nothing."""
        is_filter = "pre_filter" in phase
        words = shlex.split(phase["pre_filter" if is_filter else "command"])
        words = ["sh", "-c", phase["pre_filter"]] if is_filter else words
        command = Command(words, step.belongings, as_text=False, may_fail=is_filter)
        return self._then(lines, command, f"{name}'s filter" if is_filter else name)

    def _mapped(
        self, lines: PCollection[Any], step: phases.JobStep, described: Mapping[str, Any], name: str
    ) -> PCollection[Any]:
        """Hadoop may leave out a combiner, and this does unless both it and the mapper are plain methods."""
        mapper = described["mapper"]
        if mapper != {"type": "script"}:
            lines = self._piped(lines, step, mapper, name)
        if mapper["type"] == "command":
            return lines
        if described.get("input_manifest"):
            return self._then(lines, phases.FileMapper(step), name)
        if described.get("combiner") == {"type": "script"}:
            return self._then(lines, phases.CombiningMapper(step), name)
        return self._then(lines, phases.JobMapper(step), name)

    def _reduced(
        self, lines: PCollection[Any], step: phases.JobStep, reducer: Mapping[str, str], count: int | None, name: str
    ) -> PCollection[Any]:
        """Only a reducer that can carry something from key to key needs the keys in order."""
        if "pre_filter" in reducer:  # it sees one line at a time, so it may as well come before the shuffle
            lines = self._piped(lines, step, reducer, name)
        is_script = reducer["type"] == "script"
        by_key = count is None and is_script and not self._job.steps()[step.number]["reducer_final"]
        dealt = self._then(lines, Partitioner(count or (_MANY_PARTITIONS if by_key else _PARTITIONS)), name)
        partitions = dealt.group_by_key(name=name).values(name=name, scale=1)
        if not is_script:
            return self._piped(partitions.flat_map(SortedLines(step.sorts_values), name=name), step, reducer, name)
        return self._then(partitions, (phases.JobReducer if by_key else phases.PartitionReducer)(step), name)
