"""This module decides how many hash buckets a shuffle gets."""

from __future__ import annotations

import math

_MEMORY_PER_SHUFFLED_BYTE, _COLUMNS_PER_SHUFFLED_BYTE = 30, 20
_BUCKET_SHARE = 1 / 8
"""A bucket gets this much of a task's memory. That is well under where it spills, as the estimate is rough."""
_CACHED_BYTES = 2 << 20
_CACHED_COLUMN_BYTES = 32 << 20
"""Columns are dense, and each bucket of them costs some hundreds of calls into Arrow."""
_MOST_FOR_CACHE = 128
_MOST_BUCKETS = 2048
"""Every mapper sends a block to every bucket, so more would leave each block a handful of records."""


def count_buckets(shuffle_bytes: float, reducers: int, memory_mb: int, *, in_columns: bool = False) -> int:
    """Return enough for one to fit in memory and, while that takes only a few, in the processor's cache."""
    memory = shuffle_bytes * (_COLUMNS_PER_SHUFFLED_BYTE if in_columns else _MEMORY_PER_SHUFFLED_BYTE)
    cached = _CACHED_COLUMN_BYTES if in_columns else _CACHED_BYTES
    wanted = max(memory / (_BUCKET_SHARE * (memory_mb << 20)), min(_MOST_FOR_CACHE, memory / cached))
    return reducers * max(1, math.ceil(min(_MOST_BUCKETS, wanted) / reducers))
