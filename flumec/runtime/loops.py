"""Loads the loops of a generated round."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from flumec.runtime.spec import RoundSpec

_BASE_IMPORT = "\nfrom flumec.runtime.job import RoundJob\n"


class Loops(NamedTuple):
    file: str
    plain: Any
    """This object has a method for each loop."""
    metered: Any | None
    """This has their twins. A round that the user has edited may do what no kernel and no meter knows of."""


def is_edited(file: str, spec: RoundSpec) -> bool:
    with open(file, encoding="utf-8") as opened:
        return opened.read() != spec.source


def loops_of(job: Any, file: str, spec: RoundSpec) -> Loops:
    """Return those of an instance of the round's MRJob."""
    return Loops(file, job, None if is_edited(file, spec) else _without_mrjob(spec.metered_source, file))


def generated_loops(file: str, spec: RoundSpec) -> Loops:
    """Return those of a round that is as it was generated. They use nothing of mrjob, which is slow to import."""
    return Loops(file, _without_mrjob(spec.source, file), _without_mrjob(spec.metered_source, file))


@functools.lru_cache(maxsize=8)
def _without_mrjob(source: str, file: str) -> Any:
    """The code gets the name of the file, by which an error finds its step."""
    base = type("RoundJob", (), {})
    variables: dict[str, Any] = {"__name__": "loops", "RoundJob": base}
    exec(compile(source.replace(_BASE_IMPORT, "\n\n", 1), file, "exec"), variables)
    (generated,) = base.__subclasses__()
    return generated()
