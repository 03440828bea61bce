"""Random samples. The draws come from the records, so that the split has as little say as it can."""

from __future__ import annotations

from random import SystemRandom
from typing import TYPE_CHECKING, Any

from flumec.api.combining import check_count
from flumec.api.hashing import record_hash
from flumec.api.order import head
from flumec.api.primitives import K, T_co, V
from flumec.api.sorting import Sorting
from flumec.graph.functions import Arbitrary
from flumec.graph.nodes import Do
from flumec.graph.walk import in_order
from flumec.runtime.dofn import ITERATION, DoFn
from flumec.runtime.errors import UsageError

if TYPE_CHECKING:
    from flumec.api.collection import PCollection

_MOST_REMEMBERED = 1 << 18


class _Drawing(DoFn[Any, Any]):
    """A record's first draw in a task is its hash. Its later ones also depend on all that the task has seen."""

    def __init__(self, salt: bytes) -> None:
        self.salt = salt

    def setup(self) -> None:
        self.seen: set[int] = set()
        self.history = 0
        self.salt_now = self.salt + b"".join(b"%d." % counter for counter in ITERATION.get())

    def draw(self, record: Any) -> int:
        """A number below 2**64."""
        number = record_hash(record, self.salt_now)
        self.history = hash((self.history, number))
        if number in self.seen:
            return record_hash((number, self.history))
        if len(self.seen) == _MOST_REMEMBERED:
            self.seen.clear()
        self.seen.add(number)
        return number


class _Keep(_Drawing):
    def __init__(self, fraction: float, salt: bytes) -> None:
        super().__init__(salt)
        self.below = int(fraction * 2**64)

    def process(self, element: Any, /, *sides: Any) -> list[Any] | None:
        return [element] if self.draw(element) < self.below else None


class _Rank(_Drawing):
    def process(self, pair: Any, /, *sides: Any) -> list[Any]:
        key, value = pair
        return [(key, (self.draw(pair), value))]


def _no_key(_: Any) -> None:
    return None


class Sampling(Sorting[T_co]):
    def sample(self, fraction: float, seed: int | None = None, *, name: str | None = None) -> PCollection[T_co]:
        """Each element with probability `fraction`. Without a seed, each call draws another sample."""
        if not isinstance(fraction, int | float) or not 0 <= fraction <= 1:
            raise UsageError(f"the fraction must be from 0 to 1, not {fraction!r}. For a number of elements: sample_n")
        keep = _Keep(fraction, self._salt(seed))
        return self.parallel_do(keep, name=name or "sample", scale=fraction, deterministic=False)

    def sample_n(self, n: int, seed: int | None = None, *, name: str | None = None) -> PCollection[T_co]:
        """`n` elements drawn without replacement, or all if there are fewer."""
        name = name or "sample_n"
        keyed: PCollection[Any] = self.key_by(_no_key, name=name)
        return keyed.sample_per_key(n, seed, name=name).values(name=name, scale=1).flat_map(list, name=name, scale=1)

    def sample_per_key(
        self: Sampling[tuple[K, V]], n: int, seed: int | None = None, *, name: str | None = None
    ) -> PCollection[tuple[K, list[V]]]:
        """For each key, a list of `n` of its values drawn without replacement, or all if there are fewer."""
        check_count(n)
        name = name or "sample_per_key"
        ranked = self.parallel_do(_Rank(self._salt(seed)), name=name, scale=1.5, deterministic=False)
        return ranked.combine_per_key(head(n), name=name)

    def _salt(self, seed: int | None) -> bytes:
        """A missing seed is chosen here and not in the task, so that a retried task draws what it drew before."""
        if seed is not None and not isinstance(seed, int):
            raise UsageError(f"seed= must be an integer, or None for a new sample each time, not {seed!r}")
        # With the same draws, a sample of a sample would keep everything.
        earlier = sum(isinstance(node, Do) and isinstance(node.function, _Drawing) for node in in_order([self._node]))
        salt = b"%d:%d:" % (SystemRandom().getrandbits(64) if seed is None else seed, earlier)
        return Arbitrary(salt) if seed is None else salt
