"""Programs that live in packages, and the operations that give them structure."""

import json
import random

import pytest
from programs import SPREAD, elements, python, write
from reference import check, rows_of

import flumec

JOB = """
    from ..rules import shout

    def late(word):
        from . import marks
        return word + marks.END

    def build(p):
        p.create(["a", "b"]).map(shout).map(late).write_jsonl("out")
"""


@pytest.fixture
def project(tmp_path):
    files = {"__init__": "", "rules": "shout = lambda word: word.upper()", "jobs/__init__": "", "jobs/daily": JOB}
    for name, text in {**files, "jobs/marks": "END = '!'"}.items():
        write(tmp_path / f"shop/{name}.py", text)
    return tmp_path


@pytest.mark.parametrize("program", ["shop.jobs.daily", "shop/jobs/daily.py"])
def test_a_program_in_a_package_runs_and_plans(project, program):
    finished = python("-m", "flumec", "run", program, cwd=project)
    assert finished.returncode == 0, finished.stderr.decode()
    assert sorted(rows_of(project / "out")) == ["A!", "B!"]
    plan = python("-m", "flumec", "plan", program, "--format", "json", cwd=project)
    assert json.loads(plan.stdout)["program"] == "shop/jobs/daily.py"


def test_its_compiled_folder_runs_without_the_package(project):
    assert python("-m", "flumec", "compile", "shop.jobs.daily", "-o", "built", cwd=project).returncode == 0
    (project / "shop").rename(project / "gone")
    finished = python("-m", "flumec", "run", "built", cwd=project)
    assert finished.returncode == 0, finished.stderr.decode()
    assert sorted(rows_of(project / "out")) == ["A!", "B!"]


def test_a_module_that_is_absent_is_named(project):
    finished = python("-m", "flumec", "run", "shop.weekly", cwd=project)
    assert finished.returncode == 2
    assert b"no such file, and no such module" in finished.stderr


def test_apply_names_its_steps_together(p):
    def frequent(words, least):
        return words.count().filter(lambda pair: pair[1] >= least, name="often")

    kept = p.create("abab" + "c").apply(frequent, 2).collect()
    assert "frequent/often" in p.plan().render()
    p.run(quiet=True)
    assert sorted(kept.value) == [("a", 2), ("b", 2)]


def test_for_each_sees_every_element_once(p, tmp_path):
    def note(n):
        with (tmp_path / "seen").open("a") as file:
            file.write(f"{n}\n")

    numbers = p.read_text(write(tmp_path / "numbers", "".join(f"{n}\n" for n in range(500)))).map(int)
    numbers.for_each(note)
    numbers.key_by(lambda n: n % 3).group_by_key().map(lambda group: -1 - group[0]).for_each(note)
    p.plan()
    assert not (tmp_path / "seen").exists()
    p.run(quiet=True, **SPREAD)
    assert sorted(map(int, (tmp_path / "seen").read_text().split())) == list(range(-3, 500))


def test_for_each_finishes_a_dofn(p, tmp_path):
    class Store(flumec.DoFn):
        def setup(self):
            self.held = []

        def process(self, element):
            self.held.append(element)

        def finish(self):
            (tmp_path / "stored").write_text("".join(self.held))

    p.create("abc").for_each(Store())
    p.run(quiet=True, cores=1)
    assert (tmp_path / "stored").read_text() == "abc"


@pytest.mark.parametrize("strategy", ["auto", "shuffle", "broadcast", "bloom"])
def test_semi_and_anti_joins_divide_the_left_side(p, strategy):
    rng = random.Random(5)
    left, right = ([(rng.choice([*range(30), None]), rng.choice([None, n])) for n in range(size)] for size in (200, 25))
    semi, anti = (p.create(left).join(p.create(right), how, strategy=strategy).collect() for how in ("semi", "anti"))
    check(p, **SPREAD)
    keys = dict(right).keys()
    assert sorted(semi.value, key=repr) == sorted((pair for pair in left if pair[0] in keys), key=repr)
    assert sorted(anti.value, key=repr) == sorted((pair for pair in left if pair[0] not in keys), key=repr)
    assert semi.value
    assert anti.value


def test_an_anti_join_with_nothing_keeps_everything(p):
    assert elements(p.create([(1, 2)]).join(p.create([]), "anti")) == [(1, 2)]
