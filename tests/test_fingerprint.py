import threading

import pytest
from programs import python, write

from flumec.graph.fingerprint import DoubtError, fingerprint

PROGRAM = """
    import dataclasses, enum, functools, re, sys, typing
    import helper
    from flumec.graph.fingerprint import fingerprint

    STOP = {"the", "a", "of", "and"}
    TABLE = {str(n): n for n in range(500)}
    PATTERN = re.compile("a+")

    class Kind(enum.Enum):
        ONE = 1

    class Pair(typing.NamedTuple):
        left: int = 10

    @dataclasses.dataclass
    class Row:
        size: int = 20

        @property
        def double(self):
            return 2 * self.size

    @functools.cache
    def cached(n):
        return n + 30

    def make(offset):
        def function(word, scale=40):
            import late
            return word in STOP, TABLE, PATTERN, Kind.ONE, Pair(), Row(), cached(offset), helper.help(), late.N
        return function

    def unused():
        return 60

    print(fingerprint(make(50)))
"""


def test_every_edit_that_matters_changes_it_and_no_other(tmp_path):
    def of(old="", new="", seed="0"):
        sources = {"program": PROGRAM, "helper": "def help():\n    return 70", "late": "N = 80"}
        for name, source in sources.items():
            write(tmp_path / f"{name}.py", source.replace(old, new))
        done = python("-B", "program.py", cwd=tmp_path, PYTHONHASHSEED=seed)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    assert of() == of(seed="1") == of("60", "61") == of("    STOP =", "\n\n    # a comment\n    STOP =")
    edits = [('"of"', '"if"'), ("str(n): n", "str(n): n % 499"), ("a+", "a*"), ("ONE = 1", "ONE = 2"), ("2 *", "3 *")]
    edits += [(f"{n}0", f"{n}1") for n in (1, 2, 3, 4, 7, 8)] + [("(50)", "(51)")]
    assert len({of(), *(of(*edit) for edit in edits)}) == len(edits) + 1


def test_what_cannot_be_read_is_in_doubt():
    lock = threading.Lock()
    with pytest.raises(DoubtError):
        fingerprint(lambda: lock)
