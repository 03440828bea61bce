"""Word count for Hadoop Streaming, as fast as plain Python gets: `fused_by_hand.py map` or `reduce`.

A mapper counts its whole split in memory, and sends each bucket of words as one compressed line.
"""

from __future__ import annotations

import base64
import json
import pickle
import sys
import zlib
from collections import Counter

BUCKETS = 16


def count() -> None:
    counts: Counter[bytes] = Counter()
    while chunk := sys.stdin.buffer.read(1 << 18) + sys.stdin.buffer.readline():
        counts.update(chunk.split())
    buckets: list[dict[bytes, int]] = [{} for _ in range(BUCKETS)]
    for word, number in counts.items():
        buckets[zlib.crc32(word) % BUCKETS][word] = number
    for index, bucket in enumerate(buckets):
        print(index, base64.b64encode(zlib.compress(pickle.dumps(bucket), 1)).decode(), sep="\t")


def add_up() -> None:
    totals: Counter[bytes] = Counter()
    for line in sys.stdin:
        totals.update(pickle.loads(zlib.decompress(base64.b64decode(line.partition("\t")[2]))))
    sys.stdout.writelines(f"{json.dumps(word.decode())}\t{number}\n" for word, number in totals.items())


if __name__ == "__main__":
    {"map": count, "reduce": add_up}[sys.argv[1]]()
