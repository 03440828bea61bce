"""Find the strongest two-word phrases of a text, by pointwise mutual information (PMI).

PMI compares how often two words are adjacent with how often chance would make them so:

    log2(count(first second) * count(any any) / (count(first any) * count(any second)))

Round 1 takes all four counts in one reading of the text, round 2 joins them, and round 3 ranks the phrases.

    flumec run samples/phrases.py -p input=books/ -p min_count=50
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import flumec

BOOK = str(Path(__file__).parent / "data" / "alice.txt")
WORD = r"[^\W_]+(?:['\u2019][^\W_]+)*"  # Letters and digits, with apostrophes inside.
RUN_OF_WORDS = re.compile(rf"{WORD}(?: +{WORD})*")

Candidate = tuple[str, int, int]  # The first word, count(first second) and count(first any).


def adjacent_words(line: str) -> Iterator[tuple[str, str]]:
    """Yield each pair of words with only spaces between them."""
    for run in RUN_OF_WORDS.findall(line.lower()):
        yield from pairwise(run.split())


def score(joined: tuple[str, tuple[Candidate, int]], total: int) -> dict[str, Any]:
    second, ((first, together, as_first), as_second) = joined
    pmi = math.log2(together * total / (as_first * as_second))
    return {"phrase": f"{first} {second}", "count": together, "pmi": round(pmi, 3)}


def build(
    p: flumec.Pipeline, input: str = BOOK, output: str = "out/phrases", top: int = 20, min_count: int = 8
) -> None:
    def frequent_followers(group: tuple[str, Iterable[str]]) -> Iterator[tuple[str, Candidate]]:
        first, followers = group
        counts = Counter(followers)
        as_first = counts.total()
        for second, together in counts.items():
            if together >= min_count:  # PMI overrates rare pairs.
                yield second, (first, together, as_first)

    pairs = p.read_text(input).flat_map(adjacent_words)
    candidates = pairs.group_by_key().flat_map(frequent_followers)
    phrases = candidates.join(pairs.values().count()).map(score, side=[pairs.length()])
    phrases.top(top, key=lambda row: (row["pmi"], row["phrase"])).write_jsonl(output)
