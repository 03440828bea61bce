"""Estimates how many keys a collection has from how often each recurs in a sample."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable


def distinct_keys(incidence: Iterable[int], weight: float) -> float:
    """`incidence` is, for each key seen, the number of chunks that hold it. The data is `weight` times the sample.

    Chao's estimator is right for uniform keys and too low for a long tail. A negative binomial fitted to the keys seen
    once, twice and three times follows the tail, but cannot know where it ends. Their geometric mean is used.
    """
    times = Counter(incidence)
    seen, once, twice, thrice = times.total(), times[1], times[2], times[3]
    if weight <= 1 or not once:
        return seen
    if twice < 3:  # too few collisions to tell from none
        return seen + once * (weight - 1) * (once / seen) ** 2
    unseen = once * once / (2 * twice)
    chao = seen + unseen * (1 - math.exp(-once * (weight - 1) / unseen))
    spread = min(1.0, 3 * thrice / twice - 2 * twice / once)
    if thrice < 3 or spread < 0.02:
        return chao
    shape = max(-0.95, 2 * twice / once / spread - 1)
    shape = shape if abs(shape) > 1e-3 else 1e-3
    tailed = seen + once / (shape * spread) * (1 - (1 + spread * (weight - 1)) ** -shape)
    return min(seen + once * (weight - 1), math.sqrt(chao * max(chao, tailed)))
