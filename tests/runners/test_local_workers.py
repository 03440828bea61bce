"""Local workers and samples share no threads, file offsets or random numbers with the driver, and keep its settings."""

import functools
import json
import os
import random
import signal
import threading

import numpy as np
import pytest
from programs import elements, python, write

import flumec
from flumec.planner.sampling.sandbox import in_child
from flumec.runners import pool
from flumec.runtime.processes.forking import ANY_LIBRARY, Needs
from flumec.storage.local import LocalFileSystem
from flumec.storage.storage import Storage

SHOP = """
    import threading
    from collections import namedtuple
    from concurrent.futures import ThreadPoolExecutor

    print("shop is imported")
    POOL = ThreadPoolExecutor(1)
    RATE, MISSING, TABLE, LINK = 1, object(), {}, None
    Price = namedtuple("Cost", "cents")

    class Settings:
        tax = 0

        def __init__(self):
            self.lock, self.currency = threading.Lock(), "EUR"

    settings = Settings()

    def rounded(n):
        return n

    def price(n, table=TABLE, default=MISSING):
        cents = POOL.submit(lambda: rounded(n * RATE + Settings.tax + table["fee"])).result()
        return Price(cents), settings.currency, default is MISSING
"""
SCRIPT = """
    import decimal, json, os, sys, threading
    sys.path.append("lib")
    import flumec, shop

    print("the script runs")
    shop.RATE, shop.Settings.tax, shop.settings.currency, shop.TABLE["fee"] = 100, 20, "CZK", 3
    shop.rounded, shop.LINK = lambda n: -n, threading.Lock()
    os.environ["BRANCH"] = "Brno"
    decimal.getcontext().prec = 3
    expected = shop.price(1)

    def work(n):
        print("a task prints")
        return shop.price(n), os.environ["BRANCH"], str(decimal.Decimal(1) / 3), os.getcwd()

    p = flumec.Pipeline()
    result = p.create([1]).map(work, name="work").distinct().collect()
    p.run(quiet=True, cores=2)
    assert result.value == [(expected, "Brno", "0.333", os.getcwd())], result.value
    assert type(result.value[0][0][0]) is shop.Price
"""
DEFINITIONS = """
    import dataclasses, enum, functools, threading, typing
    import flumec, msgspec

    threading.Thread(target=threading.Event().wait, daemon=True).start()

    class Planet(enum.Enum):
        EARTH = (6, 1)
        HOME = (6, 1)

        def __init__(self, mass, moons):
            self.moons = moons

    class Access(enum.Flag):
        READ = 1
        WRITE = 2

    class Item(msgspec.Struct, frozen=True, rename="upper"):
        name: str
        size: int = 4
        tags: tuple = msgspec.field(default_factory=tuple)

    class Pair(typing.NamedTuple):
        left: int

    class Rule:
        pass

    class Plugin(Rule):
        rate = 7

    @dataclasses.dataclass
    class Shape:
        side: int

        @functools.cached_property
        def area(self):
            return self.side**2

        @functools.singledispatchmethod
        def fit(self, other):
            return "anything"

        @fit.register
        def _(self, other: int):
            return self.side + other

    @functools.singledispatch
    def depth(value):
        return 0

    @depth.register
    def _(value: list):
        return 1 + depth(value[0])

    fit = Shape(2).fit

    def work(n):
        assert threading.current_thread()
        item = msgspec.json.decode('{"NAME": "pen"}', type=Item)
        classes = Planet.HOME, Planet.EARTH.moons, Access.READ | Access.WRITE, item, Pair(n), Shape(n)
        return *classes, Shape(3).area, fit(n), Shape(1).fit(""), depth([[n]]), Rule.__subclasses__()[0].rate

    p = flumec.Pipeline()
    result = p.create([5]).map(work).collect()
    p.run(quiet=True, cores=1, sample=False)
    assert result.value == [work(5)], result.value
    assert type(result.value[0][4]) is Pair
"""


def test_a_module_with_threads_works_and_has_what_the_driver_set(tmp_path):
    write(tmp_path / "lib" / "shop.py", SHOP)
    done = python(write(tmp_path / "script.py", SCRIPT), cwd=tmp_path)
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout.decode().splitlines() == ["shop is imported", "the script runs"]
    warning, printed = done.stderr.decode().splitlines()
    assert warning.startswith("warning: shop.LINK holds a lock")
    assert printed == "a task prints"


def test_a_new_interpreter_gets_the_scripts_classes_whole(tmp_path):
    done = python(write(tmp_path / "script.py", DEFINITIONS), cwd=tmp_path)
    assert done.returncode == 0, done.stderr.decode()


@pytest.fixture
def other_thread():
    stop = threading.Event()
    threading.Thread(target=stop.wait).start()
    yield
    stop.set()


def test_plain_functions_are_still_forked_beside_a_thread(p, other_thread, monkeypatch):
    monkeypatch.setattr(json, "patched", 3, raising=False)
    assert elements(p.create([1]).map(lambda n: n + json.patched)) == [4]


def test_a_new_interpreter_samples_and_survives_a_killed_worker(p, other_thread, tmp_path):
    def dies_once(n):
        if "mapreduce_task_attempt_id" in os.environ and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), 9)
        return n + threading.active_count() * 0

    numbers = p.create(range(4)).count().keys().map(dies_once, name="dies").count().keys().collect()
    flumec.operate(lambda _, lock=threading.Lock(): lock.locked(), numbers)  # noqa: B008 - it cannot be pickled
    assert '"sample"' in str(p.plan(format="json"))
    p.run(quiet=True, cores=1)
    assert sorted(numbers.value) == [0, 1, 2, 3]
    assert (tmp_path / "died").exists()


def test_a_sample_in_a_new_interpreter_reads_remote_files_through_the_driver(other_thread, tmp_path):
    class Remote(LocalFileSystem):
        def open(self, path):
            return (tmp_path / "data").open("rb")

    def work(storage):
        with storage.of("s3://b/data").open("s3://b/data") as file:
            file.seek(2)
            yield file.read().decode()

    write(tmp_path / "data", "abcdef")
    assert in_child(work, Storage({"s3": Remote}), Needs(libraries=frozenset([ANY_LIBRARY]))) == ["cdef"]


def test_the_drivers_place_in_a_file_stays(p, tmp_path):
    with write(tmp_path / "table", "abcdefgh").open("rb", buffering=0) as file:
        file.seek(2)
        read = functools.partial(os.read, file.fileno())
        assert elements(p.create([3]).count().keys().map(read).distinct()) == [b"cde"]
        assert file.tell() == 2


def draws(p, folder, draw, **options):
    for number in range(4):
        write(folder / "in" / str(number), "x\n")
    return set(elements(p.read_text(folder / "in").map(draw, **options), split_bytes=2, cores=2))


@pytest.mark.parametrize("source", [random.random, np.random.random, np.random.default_rng().random])
def test_every_task_draws_its_own_numbers(p, tmp_path, source, capsys):
    assert len(draws(p, tmp_path, lambda _: source(), deterministic=False) | {source()}) == 5
    assert "warning" not in capsys.readouterr().err


@pytest.mark.parametrize("make", [random.Random, np.random.default_rng, np.random.RandomState])
def test_a_generator_that_may_have_a_seed_keeps_it_and_is_named(p, tmp_path, make, capsys):
    dice = make(7)
    assert draws(p, tmp_path, lambda _: dice.random(), deterministic=False) == {make(7).random()}
    assert "the random generator 'dice'" in capsys.readouterr().err


def test_a_worker_that_outlives_its_kill_is_left_behind(monkeypatch):
    """This is how one that is stuck in the kernel looks to the driver."""
    monkeypatch.setattr(pool, "_SECONDS_TO_END", 0.1)
    workers = pool.Pool(1)
    ((_, pid),) = workers.run([os.getpid])
    monkeypatch.setattr(workers._workers[0].process, "kill", lambda: None)
    os.kill(pid, signal.SIGSTOP)
    try:
        workers.close()
        assert os.waitpid(pid, os.WNOHANG) == (0, 0)
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
