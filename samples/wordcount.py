"""Count the words of a text, and list the most frequent.

flumec run samples/wordcount.py -p input=books/ -p top=20
"""

import re
from pathlib import Path

import flumec

BOOK = str(Path(__file__).parent / "data" / "alice.txt")
WORD = re.compile(r"[^\W_]+(?:['\u2019][^\W_]+)*")  # Letters and digits, with apostrophes inside.


def words(line: str) -> list[str]:
    return WORD.findall(line.lower())


def build(p: flumec.Pipeline, input: str = BOOK, output: str = "out/wordcount", top: int = 10) -> None:
    counts = p.read_text(input).flat_map(words).count()
    counts.write_jsonl(f"{output}/counts")
    # The word itself breaks ties, so every run picks the same ones.
    counts.top(top, key=lambda pair: (pair[1], pair[0])).write_jsonl(f"{output}/top")
