"""Lines of text and of JSON give in columns what they give in Python."""

import json
import pickle
import random

import pyarrow as pa
import pytest
from seeds import for_seeds

from flumec.runtime.arrow.column_formats import JsonColumns, TextColumns
from flumec.runtime.expressions.needs import WHOLE, Need, narrower
from flumec.runtime.formats.base import BadLineError, as_records
from flumec.runtime.formats.jsonl import JsonLines
from flumec.runtime.formats.text import Text
from flumec.runtime.vector import json_lines
from flumec.runtime.vector.arrays import integers, sorted_rows
from flumec.runtime.vector.packing import Packed

SCALARS = ["0", "-0", "17", "-5", str(2**63), "1.5", "-0.0", "1e5", "1E-7", "1e999", "0.1234567890123456789", "true"]
SCALARS += ["false", "null", '""', '"é"', '"a, b: c}"', '"\\n"', '"\\""', "[1, 2]", '{"a": 9}', "[]", "NaN"]
BROKEN = ["01", "+1", "1.", ".5", "tru", '"\t"', '"open', "1 2", "", '"\udcff"']


def outcome(format, chunk, narrow):
    try:
        return repr([sorted(narrow(row).items()) for row in as_records(format.decode(chunk))])
    except BadLineError as error:
        return error.index, error.problem


@for_seeds(range(3), quick=1)
def test_json_lines_that_are_nearly_alike(seed):
    draw, quick = random.Random(seed), 0
    for _ in range(1500):
        names = draw.choices(["a", "b", "c", "é :"], k=draw.randrange(1, 5))
        comma, colon = draw.choice([(",", ":"), (", ", ": "), (" ,\t", " : ")])
        values = draw.choices(SCALARS, k=len(names))
        rows = [values.copy() for _ in range(3)]
        for _ in range(draw.randrange(3)):
            draw.choice(rows)[draw.randrange(len(names))] = draw.choice(SCALARS + BROKEN)
        lines = ("{" + comma.join(f'"{n}"{colon}{v}' for n, v in zip(names, row, strict=True)) + "}\n" for row in rows)
        chunk = "".join(lines).encode(errors="surrogateescape")
        need = Need(dict.fromkeys(draw.sample(names, 1), WHOLE))
        expected = outcome(JsonLines(), chunk, narrower(need))
        assert outcome(JsonColumns(need=need), chunk, narrower(need)) == expected, chunk
        quick += isinstance(expected, str) and json_lines._of_like_lines(chunk, need.fields) is not None
    assert quick > 200


def test_floats_are_rounded_as_python_rounds_them():
    draw = random.Random(1)
    texts = [f"{draw.getrandbits(70)}.{draw.getrandbits(70)}e{draw.randrange(-99, 99)}" for _ in range(3000)]
    chunk = "".join(f'{{"a": {text}}}\n' for text in texts).encode()
    assert json_lines._of_like_lines(chunk, ("a",))[0].to_python() == list(map(json.loads, texts))


@pytest.mark.parametrize("chunk", [b"\n", b"a\n\n b \n", "é\u2028x\x0c\n".encode(), b"a\n\xff\n"])
@pytest.mark.parametrize("errors", ["replace", "surrogateescape"])
def test_text(chunk, errors):
    assert as_records(TextColumns(errors=errors).decode(chunk)) == Text(errors=errors).decode(chunk)


@pytest.mark.parametrize("span", [100, 4096, 4097, 2**24, 2**36, 2**63])
def test_integers_are_sorted_stably_and_stored_exactly(span):
    draw = random.Random(span)
    numbers = draw.choices([draw.randrange(span) - span // 2 for _ in range(1000)], k=5000)
    assert sorted_rows(integers(numbers)).to_pylist() == sorted(range(5000), key=numbers.__getitem__)
    assert pickle.loads(pickle.dumps(Packed(integers(numbers)[7:99]))).to_pylist() == numbers[7:99]


@pytest.mark.parametrize("values", [["", ""], ["a", "é", "", "x" * 300], ["a", None], [2**63 - 1, -(2**63), 0], []])
def test_a_slice_is_stored_exactly(values):
    assert pickle.loads(pickle.dumps(Packed(pa.array(values)[1:]))).to_pylist() == values[1:]
