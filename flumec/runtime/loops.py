"""Loads the loops of a generated round."""

from __future__ import annotations

import functools
from typing import Any

from flumec.runtime.spec import RoundSpec

_BASE_IMPORT = "\nfrom flumec.runtime.job import RoundJob\n"


class Loops:
    """Each kind is compiled when it is first wanted, which in a round that stays in Arrow is never."""

    def __init__(self, file: str, spec: RoundSpec, job: Any = None) -> None:
        """`job` is an instance of the round's MRJob. A round that is as it was generated does without."""
        self.file, self._spec, self.job = file, spec, job
        with open(file, encoding="utf-8") as opened:
            self.are_edited = opened.read() != spec.source
            """The loops of a round that the user has edited may do what no kernel and no meter knows of."""

    def plain(self, name: str) -> Any:
        return getattr(self.job or _without_mrjob(self._spec.source, self.file), name)

    def metered(self, name: str) -> Any:
        return getattr(_without_mrjob(self._spec.metered_source, self.file), name)


@functools.lru_cache(maxsize=8)
def _without_mrjob(source: str, file: str) -> Any:
    """The loops use nothing of mrjob, which is slow to import. The code gets the name of the file, by which
    an error finds its step.
    """
    base: Any = type("RoundJob", (), {})
    variables: dict[str, Any] = {"__name__": "loops", "RoundJob": base}
    exec(compile(source.replace(_BASE_IMPORT, "\n\n", 1), file, "exec"), variables)
    (generated,) = base.__subclasses__()
    return generated()
