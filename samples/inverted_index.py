"""List, for every word in alphabetical order, the documents that have it and its positions in each.

flumec run samples/inverted_index.py -p input=documents.jsonl
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

import flumec

DOCUMENTS = str(Path(__file__).parent / "data" / "chapters.jsonl")


def postings(document: dict[str, Any]) -> Iterator[tuple[str, tuple[str, list[int]]]]:
    positions = defaultdict(list)
    for position, word in enumerate(re.findall(r"[a-z]+", document["text"].lower())):
        positions[word].append(position)
    for word, found in positions.items():
        yield word, (document["id"], found)


def build(p: flumec.Pipeline, input: str = DOCUMENTS, output: str = "out/inverted_index") -> None:
    by_word = p.read_jsonl(input).flat_map(postings).group_by_key(sort_by=itemgetter(0))
    by_word.map_values(dict).sort(key=itemgetter(0)).write_jsonl(output)
