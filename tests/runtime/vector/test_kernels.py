"""Each operation gives on columns what Python gives, whatever their types and values."""

import random
from decimal import ROUND_FLOOR, Decimal, localcontext

import pyarrow as pa
import pytest
from awkward_columns import KINDS, NAN, batch_of, decimals
from seeds import for_seeds
from translating import Batch, Compiled, Ran, script

from flumec.runtime.vector.values import UnsuitedError

KERNELS, BY_VALUE, PYTHON = Ran.IN_KERNELS, Ran.BY_VALUE, Ran.IN_PYTHON
MONEY = pa.decimal128(15, 2)


def functions_of(folder, expressions):
    """Each expression may use `a` and `b`, which are fields of the record."""
    source = "".join(
        f"def f{number}(r):\n    a, b = r['a'], r.get('b')\n    return {expression}\n"
        for number, expression in enumerate(expressions)
    )
    variables = script(folder, source)
    return {expression: Compiled(variables[f"f{number}"]) for number, expression in enumerate(expressions)}


WHERE_ARROW_IS_NOT_PYTHON = [
    # The expression, its column, Python's answers or its error, and how the batch runs.
    ("a // 2, a % 2", [-7, 7], [(-4, 1), (3, 1)], KERNELS),
    ("a + 1", [2**63 - 1], [2**63], BY_VALUE),
    ("a * a", [2**32], [2**64], BY_VALUE),
    ("a * a", pa.array([2**31 - 1], pa.int32()), [(2**31 - 1) ** 2], KERNELS),
    ("a - 2", pa.array([1], pa.uint8()), [-1], KERNELS),
    ("sum(a)", [[2**63 - 1, 1]], [2**63], BY_VALUE),
    ("1.0 / a", [2.0, 0.0], ZeroDivisionError, PYTHON),
    ("a * 3", pa.array([0.1], pa.float32()), [0.30000000447034836], KERNELS),
    ("a == float(2**53)", [2**53 + 1], [False], BY_VALUE),
    ("a < 1", [0, None], TypeError, PYTHON),
    ("a != 1", [1, None], [False, True], KERNELS),
    ("round(a, 2)", [2.675], [2.67], BY_VALUE),
    ("a.split()", [" a b ", ""], [["a", "b"], []], KERNELS),
    ("a.split()", ["a\x1cb"], [["a", "b"]], BY_VALUE),
    ("a.split()", ["é b", "x"], [["é", "b"], ["x"]], KERNELS),
    ("a.split()", ["a\u3000b\x85c"], [["a", "b", "c"]], BY_VALUE),
    ("a.upper()", ["a", "ß", "b"], ["A", "SS", "B"], KERNELS),
    ("sorted(a)", [[0.0, -0.0, -1.0]], [[-1.0, 0.0, -0.0]], KERNELS),
    (
        "sorted(a)",
        [["é", "12345678z", "12345678y", "1\0", "1"]],
        [["1", "1\0", "12345678y", "12345678z", "é"]],
        KERNELS,
    ),
    ("int(a)", ["9" * 19, "007"], [10**19 - 1, 7], BY_VALUE),
    ("a.upper()", ["ß"], ["SS"], BY_VALUE),
    ("a.lower()", ["ΟΣ", "İ"], ["ος", "i\u0307"], BY_VALUE),
    ("int(a)", [" 1", "+1", "1_0"], [1, 1, 10], BY_VALUE),
    ("int(a)", ["1", "0x10"], ValueError, PYTHON),
    ("str(a)", [1.0], ["1.0"], BY_VALUE),
    (r"re.findall(r'\w', a)", ["é"], [["é"]], BY_VALUE),
    ("a * a * a", pa.array(decimals("1.10"), MONEY), decimals("1.331000"), KERNELS),
    ("a * a * a", pa.array(decimals("9999999999.99"), MONEY), decimals("9.999999999970000000000030000E+29"), BY_VALUE),
    ("a / 3", pa.array(decimals("1.00"), MONEY), decimals("0.3333333333333333333333333333"), BY_VALUE),
    ("a * 0.5", pa.array(decimals("1.00"), MONEY), TypeError, PYTHON),
    ("max(a, 1.0), max(1.0, a)", [NAN], [(NAN, 1.0)], KERNELS),
    ("max(a)", [[NAN, 1.0], [1.0, NAN]], [NAN, 1.0], PYTHON),
    ("a.upper()", pa.array(["view"], pa.string_view()), ["VIEW"], KERNELS),
    # Keys are in test_keys.py. These go beyond Arrow's own differences.
    ("a.lower()", pa.array(["X", "Ab", "C"], pa.large_string()).slice(1), ["ab", "c"], KERNELS),
    ("a * 0", pa.array(decimals("-1.00"), MONEY), decimals("-0.00"), BY_VALUE),
    ("'-'.join(a)", [["a", "b"], ["a", None]], TypeError, PYTHON),
    ("'-'.join((a, 'b'))", ["a", None], TypeError, PYTHON),
    ("a in (a, 1.0), (a,) == (a,)", [NAN], [(True, True)], PYTHON),
]  # fmt: skip


@pytest.mark.parametrize(("expression", "column", "answers", "ran"), WHERE_ARROW_IS_NOT_PYTHON)
def test_where_arrow_is_not_python(tmp_path, expression, column, answers, ran):
    compiled, batch = functions_of(tmp_path, [expression])[expression], Batch.of(pa.record_batch({"a": column}))
    assert compiled.check(batch) is ran
    if isinstance(answers, list):
        assert repr(list(map(compiled.function, batch.records))) == repr(answers)
    else:
        with pytest.raises(answers):
            list(map(compiled.function, batch.records))


def test_values_of_json_stay_as_they_were_written(tmp_path):
    records = [{"a": 1}, {"a": 1.5, "b": None}, {"a": "2024-02-29", "b": 10**30}, {"b": 0, "a": True}]
    compiled = functions_of(tmp_path, ["a, a * 2, 'b' in r, r"]).popitem()[1]
    assert compiled.check(records) is not PYTHON


@pytest.mark.parametrize("context", [{"prec": 3}, {"rounding": ROUND_FLOOR}, {"Emax": 2}])
def test_decimals_follow_the_context(tmp_path, context):
    batch = Batch.of(pa.record_batch({"a": pa.array(decimals("123.45 0.00"), MONEY)}))
    for compiled in functions_of(tmp_path, ["a * a", "a - a", "-a", "sum([a, a])"]).values():
        with localcontext() as current:
            for name, value in context.items():
                setattr(current, name, value)
            assert compiled.check(batch) is not KERNELS


NUMBERS, TEXTS = "int int8 int32 uint64 float float32 decimal", "text view encoded"
UNARY = {
    # Each operation has the kinds of column on whose ordinary values it must need nothing but kernels.
    "a, [a], {'k': (a, 1)}": " ".join(KINDS),
    "a is None, a is not None, a is True, a == None": f"{NUMBERS} {TEXTS} bool date time",
    "not a, bool(a), a or 0, a and 'yes'": f"{NUMBERS} {TEXTS} bool date ints point pair",
    "isinstance(a, int), isinstance(a, (str, float)), type(a) is str": f"{NUMBERS} {TEXTS} bool ints",
    "-a, abs(a), a + 1, 1 - a, a * -3": NUMBERS,
    "+a": "", "~a": "", "a << 2": "", "divmod(a, 3)": "",
    "a / 4, 1 / a, a * 0.5, a < 2.5": "int int32 float float32",
    "a // 3, a % 3, a // -3, a % -3": "int int8 bool", "-7 // a, 7 % a": "int", "a // -1": "int",
    "a ** 2, a ** 0": "int", "a ** -1": "", "a ** 0.5": "",
    "a & 6, a | 1, a ^ True": "int bool",
    "a * Decimal('0.5'), a - Decimal('1.000'), a >= Decimal('1.5')": "int decimal", "a == 1.5": "float",
    "int(a)": f"{NUMBERS} bool digits", "float(a)": f"{NUMBERS} digits",
    "round(a), math.floor(a), math.ceil(a), math.trunc(a)": "int float", "round(a, 1)": "",
    "math.sqrt(a)": "int float", "math.isnan(a), math.isinf(a), math.isfinite(a)": "int float", "math.log(a)": "",
    "min(a, 2), max(2, a)": "int", "min(a, 0.0), max(-0.0, a)": "float",
    "str(a), f'<{a}>'": f"int bool date {TEXTS}", "repr(a), f'{a!r:>9}', '%s' % (a,)": "", "f'{a:.2f}'": "",
    "a in (1, 2, None), a not in ['apple', 'a b']": "int", "a in {1, 7}": "int",
    "a in {'apple', ''}": TEXTS, "a in (1.0, True)": "", "a in range(2, 8)": "", "a in 'an apple'": "",
    "{1: 'one', 'apple': 2}.get(a, a)": "", "('x', 'y', 'z')[a]": "",
    "len(a)": f"{TEXTS} bytes ints point pair",
    "a.lower(), a.upper(), a.title(), a.capitalize(), a.casefold()": TEXTS,
    "a.isdigit(), a.isalpha(), a.isalnum(), a.islower(), a.isupper(), a.isnumeric()": TEXTS,
    "a.strip(), a.lstrip(), a.rstrip(), a.strip('aé')": TEXTS, "a.strip('')": "",
    "a.startswith('a'), a.endswith(('e', 'é')), a.startswith('')": TEXTS,
    "'a' in a": f"{TEXTS} point", "'' in a": "", "1 in a": "",
    "a.find('b'), a.count('aa'), a.replace('a', 'é'), a.replace('aa', '')": TEXTS, "a.replace('', '-')": "",
    "a.split()": TEXTS, "a.split(','), a.split('aa'), a.split(',', 1), a.split(' ', 0)": TEXTS,
    "a.split(None, 1), a.partition(' '), a.encode()": "", "a.zfill(4)": TEXTS,
    "a[0], a[-1]": f"{TEXTS} ints points pair", "a[1]": "text pair", "a[-2]": "text pair",
    "a[:2], a[1:], a[1:3], a[:10**9]": f"{TEXTS} ints pair",
    "a[-2:], a[:-1], a[3:1], a[:0]": f"{TEXTS} ints",
    "a[::-1]": "pair", "a[1:-1], a[-3:2], a[-1:-2]": "ints pair",
    "'-'.join(a)": "texts", "', '.join([a, a])": TEXTS, "a + 'é'": TEXTS, "a * 2": "", "a < 'b'": TEXTS,
    "a.year, a.month, a.day, a.weekday(), a.isoweekday()": "date time utc",
    "a.hour, a.minute, a.second, a.date()": "time utc", "a.isoformat()": "date", "a.strftime('%Y-%m')": "",
    "a + timedelta(hours=25)": "date time utc span", "a - timedelta(hours=1)": "date time utc span",
    "a.days, a.total_seconds()": "span", "a - date(2000, 1, 1), a < date(2000, 1, 1)": "date",
    "datetime(2000, 1, 1) - a, a > datetime(2000, 1, 1)": "time", "a == datetime(1995, 1, 1)": "time",
    "a <= datetime(2001, 9, 9, 2, 46, 40, tzinfo=timezone(timedelta(hours=1)))": "utc",
    "sum(a)": "ints prices", "min(a), max(a)": "ints texts prices", "any(a), all(a)": "",
    "any(x > 2 for x in a), all(x > 2 for x in a)": "ints floats", "list(reversed(a))": "",
    "sorted(a), sorted(a, reverse=True)": "ints floats texts prices",
    "list(zip(a, a[1:])), [(x, y) for x, y in itertools.pairwise(a)]": "ints texts points",
    "list(a), [*a, 0]": "ints points pair", "tuple(a)": "pair", "len(set(a))": "", "max(a, default=None)": "",
    "[x for x in a if x], [(x, y) for x in a for y in a]": "ints texts points", "list(enumerate(a, 1))": "",
    "a['x'], a.get('name'), a.get('z', 0)": "point", "{**a, 'x': 0}, dict(a, z=1), list(a.items())": "point",
    "[p['x'] for p in a]": "points", "dict(a)": "point", "a.count(a[0]), a.index(a[-1]), a[0] in a": "",
}  # fmt: skip
BINARY = {
    "a + b": "int float decimal text span ints pair", "a - b": "int float decimal date time utc span",
    "-a * -b": "int float decimal", "a / b": "int float", "a // b, a % b": "int", "a & b, a | b, a ^ b": "int bool",
    "a == b, a != b": "int float decimal text date time", "a < b, a >= b": "int float decimal text bytes date utc span",
    "min(a, b), max(a, b)": "int float decimal text date bool", "a if a else b": "int ints",
    "a in b": "", "(a, b) < (b, a)": "", "a[b]": "", "[a, b], [x for x in (a, b) if x is not None]": "int text",
    "sum([a, b])": "int decimal", "f'{a}{b}'": "int text", "a.join(b)": "", "a | b": "int point",
}  # fmt: skip


@pytest.fixture(scope="module")
def operations(tmp_path_factory):
    return functions_of(tmp_path_factory.mktemp("operations"), [*UNARY, *BINARY])


def test_ordinary_values_need_only_kernels(operations):
    slow = []
    for expression, kinds in (UNARY | BINARY).items():
        for name in kinds.split():
            kind = KINDS[name]
            batch = batch_of({"a": kind.column(kind.ordinary), "b": kind.column(kind.ordinary[::-1])})
            if operations[expression].check(batch) is not KERNELS:
                slow.append((expression, name))
    assert slow == []


def check(operations, expression, batch):
    compiled = operations[expression]
    try:
        if compiled.check_apart(batch) is PYTHON:
            is_lazy = "any(x" in expression  # Python stops at the first true item, and may never meet a bad one
            assert is_lazy or isinstance(compiled.refusal, UnsuitedError), repr(compiled.refusal)
    except AssertionError as error:
        raise AssertionError(f"{expression} on {batch.records}: {error}") from None


def meant_for(expression, kind, operations):
    """Say whether Python takes the kind's ordinary values, without which most tries would only raise."""
    try:
        operations[expression].function({"a": kind.column(kind.ordinary[:1])[0][0]})
    except Exception:
        return False
    return True


@pytest.mark.parametrize("name", KINDS)
def test_each_operation_on_all_the_values_of_a_kind(operations, name):
    kind = KINDS[name]
    batch = batch_of({"a": kind.column([*kind.ordinary, *kind.odd, None])})
    for expression in UNARY:
        check(operations, expression, batch)


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
def test_each_operation_on_each_odd_value(operations, name):
    """One odd value may turn a whole batch away from a kernel, which would then never meet the others."""
    kind = KINDS[name]
    expressions = [expression for expression in UNARY if meant_for(expression, kind, operations)]
    for value in kind.odd:
        batch = batch_of({"a": kind.column([kind.ordinary[0], value])})
        for expression in expressions:
            check(operations, expression, batch)


@for_seeds(range(8), quick=1)
def test_operations_on_two_columns(operations, seed):
    chance = random.Random(seed)
    numbers = [*NUMBERS.split(), "bool", "wide_decimal", "exact", "json"]
    related = [numbers, numbers, ["date", "time", "utc", "zoned", "nanoseconds", "span"], list(KINDS)]
    for _ in range(40):
        names = (
            chance.choices(chance.choice(related), k=2) if chance.random() < 0.7 else [chance.choice(related[-1])] * 2
        )
        batch = batch_of({field: KINDS[name].draw(chance, 8, 0.7) for field, name in zip("ab", names, strict=True)})
        for expression in BINARY:
            check(operations, expression, batch)


@pytest.mark.parametrize("name", KINDS)
def test_long_columns_whose_values_repeat(operations, name):
    batch = batch_of({"a": KINDS[name].draw(random.Random(name), 300, 0.05)})
    assert operations["repr(a), f'{a!r:>9}', '%s' % (a,)"].check(batch) is BY_VALUE
    assert operations["a, [a], {'k': (a, 1)}"].check(batch) is KERNELS


@pytest.mark.parametrize(
    "array",
    [
        pa.array([Decimal("1.5"), None], pa.decimal32(5, 1)),
        pa.array([Decimal("-1.5"), None], pa.decimal64(12, 3)),
        pa.array([Decimal("1.5"), Decimal(10) ** 40], pa.decimal256(60, 2)),
        pa.array([Decimal("1.5")], pa.decimal256(10, 2)),
        pa.array([Decimal("1E+3")], pa.decimal128(5, -2)),
        pa.array([86_400_000, None], pa.date64()),
        pa.array([1, None], pa.time32("s")),
        pa.array([1, 1000], pa.duration("ns")),
        pa.array([b"ab", None], pa.binary(2)),
        pa.array([b"ab", None], pa.binary_view()),
        pa.array([b"0123456789abcdef", None], pa.uuid()),
        pa.array([[1, 2], None], pa.list_(pa.int8(), 2)),
        pa.array([[1], None, []], pa.list_view(pa.int8())),
        pa.array([["a"], None, [None]], pa.list_(pa.string_view())),
        pa.array([{}, None], pa.struct([])),
        pa.array([None, None]),
        pa.array([3, None, 3]).dictionary_encode(),
        pa.array(["a", None]).dictionary_encode(null_encoding="encode"),
        pa.DictionaryArray.from_arrays(pa.array([None, None], pa.int32()), pa.array([], pa.string())),
        pa.RunEndEncodedArray.from_arrays([2, 3], ["a", None]),
    ],
    ids=lambda array: str(array.type),
)
def test_rare_types_keep_their_values(operations, array):
    batch = Batch.of(pa.record_batch({"a": array}))
    assert operations["a, [a], {'k': (a, 1)}"].check(batch) is KERNELS
    assert operations["a is None, a is not None, a is True, a == None"].check(batch) is not PYTHON
