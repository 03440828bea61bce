"""Find the words that mark out each document, by term frequency times inverse document frequency.

flumec run samples/tfidf.py -p top=3
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flumec

DOCUMENTS = str(Path(__file__).parent / "data" / "chapters.jsonl")


def term_frequencies(document: dict[str, Any]) -> Iterator[tuple[str, tuple[str, float]]]:
    counts = Counter(re.findall(r"[a-z]+", document["text"].lower()))
    total = counts.total()
    for word, count in counts.items():
        yield word, (document["id"], count / total)


def score(joined: tuple[str, tuple[tuple[str, float], int]], documents: int) -> tuple[str, tuple[float, str]]:
    word, ((document, frequency), documents_with_word) = joined
    return document, (round(frequency * math.log(documents / documents_with_word), 6), word)


def build(p: flumec.Pipeline, input: str = DOCUMENTS, output: str = "out/tfidf", top: int = 5) -> None:
    documents = p.read_jsonl(input)
    frequencies = documents.flat_map(term_frequencies)
    # map_values keeps the key, so this count and the join after it are one shuffle.
    documents_with_word = frequencies.map_values(lambda _: 1).combine_per_key(flumec.SUM)
    scores = frequencies.join(documents_with_word).map(score, side=[documents.length()])
    scores.top_per_key(top).write_jsonl(output)
