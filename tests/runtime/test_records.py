"""flumec's quicker `dataclass` behaves as the standard one."""

import dataclasses

import pytest

from flumec.runtime import records


def behaviour(dataclass, **options):
    @dataclass(**options)
    class Point:
        x: int
        hidden: str = dataclasses.field(default="", repr=False)
        ignored: int = dataclasses.field(default=0, compare=False)

    class Derived(Point):
        pass

    one, like = Point(1), Point(1, ignored=2)
    seen = [repr(one), one == like, one == Point(1, "a"), one == Derived(1), one == (1, ""), Point.__hash__ is None]
    return [*seen, Point.__hash__ and hash(one) == hash(like), dataclasses.replace(one, x=2).x]


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"eq": False}, {"frozen": True, "eq": False}])
def test_it_compares_hashes_and_prints_alike(options):
    assert behaviour(records.dataclass, **options) == behaviour(dataclasses.dataclass, **options)
