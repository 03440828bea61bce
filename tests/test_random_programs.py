import pytest
from random_programs import random_program
from reference import check


@pytest.mark.parametrize("seed", range(250))
def test_optimized_programs_match_the_interpreter(seed, tmp_path):
    check(random_program(seed, tmp_path), cores=1 + seed % 2, reducers=1 + seed % 3)


@pytest.mark.parametrize("seed", range(150))
def test_unoptimized_programs_match_the_interpreter(seed, tmp_path):
    check(random_program(seed, tmp_path), optimize=False, cores=1, reducers=1 + seed % 2)


@pytest.mark.parametrize("seed", range(100))
def test_the_optimizer_adds_no_rounds_and_is_repeatable(seed, tmp_path):
    plan = random_program(seed, tmp_path).plan()
    assert len(plan.rounds) <= len(random_program(seed, tmp_path).plan(optimize=False).rounds)
    assert plan.render() == random_program(seed, tmp_path).plan().render()
