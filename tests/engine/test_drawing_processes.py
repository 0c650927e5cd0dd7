"""Batches that other processes draw."""

import itertools
import os
import threading
import time
from contextlib import closing

import numpy as np
import psutil
import pytest
import torch

from mrigui.engine.training import drawing_processes, feeding
from mrigui.engine.training.drawing_processes import DrawingProcesses, SeededBatch
from mrigui.engine.training.feeding import Feeder
from mrigui.engine.training.sharing import TooLargeToShare, share
from tests.cases import CASES, set_up

CPU = torch.device("cpu")


def empty(shape, dtype):
    return torch.empty(shape, dtype=dtype)


def started(draw):
    helpers = DrawingProcesses(draw, 1)
    helpers.wait_until_started()
    return closing(helpers)


def helper_processes():
    return [child for child in psutil.Process().children() if "drawing_processes" in child.cmdline()[-1]]


def odd_tensors(number):
    print("a recipe may print")
    if number < 0:
        raise ValueError("the recipe's own fault")
    batch = {
        "scalar": torch.tensor(number),
        "none": torch.zeros(0, 3),
        "flags": torch.tensor([True, False]),
        "turned": torch.arange(6.0).view(2, 3).T,
        "repeated": torch.ones(1).expand(4),
        "half": torch.ones(2, dtype=torch.bfloat16),
        "conjugate": torch.tensor([1 + 2j]).conj(),
        "large": torch.arange(2**20),
    }
    return [SeededBatch(batch, 2**62)]


def with_its_process(rng):
    drawn = rng.random()
    return ({"value": torch.tensor([drawn, use]), "process": torch.tensor(os.getpid())} for use in itertools.count())


class AllRecipes:
    def __init__(self, recipes):
        self.recipes = recipes

    def __call__(self, number):
        batches = self.recipes[number].batches(np.random.default_rng(number))
        return [SeededBatch(batch, 0) for batch in itertools.islice(batches, 2)]


def test_every_recipe_draws_the_same_batches_in_a_helper(heads):
    draw = AllRecipes([set_up(case, heads)[1] for case in CASES])
    with started(draw) as helpers:
        for number in range(len(CASES)):
            torch.testing.assert_close(helpers.draw(number, empty), draw(number))


def test_any_tensor_arrives_whole_and_a_failed_draw_is_left_to_the_caller():
    with started(odd_tensors) as helpers:
        torch.testing.assert_close(helpers.draw(3, empty), odd_tensors(3), rtol=0, atol=0)
        assert helpers.draw(-1, empty) is None
        assert helpers.draw(3, empty) is None


def test_a_recipe_that_cannot_be_handed_over_is_left_to_the_caller(monkeypatch):
    with started(lambda number: odd_tensors(number)) as helpers:
        assert helpers.draw(0, empty) is None
    monkeypatch.setattr(drawing_processes, "_MOST_SHARED_BYTES", 2**16)
    with started(AllRecipes([np.zeros(2**16)])) as helpers:
        assert not helper_processes()


@pytest.mark.parametrize("reuse", [1, 4])
def test_helpers_take_over_and_may_die_without_changing_a_batch(monkeypatch, reuse):
    monkeypatch.setattr(feeding, "_SECONDS_BEFORE_HELPERS", 0)
    plain = Feeder(with_its_process, 7, CPU, reuse)
    numbers = itertools.count()

    def take_until(is_wanted):
        for number in numbers:
            batch, seed = helped.take(number)
            expected, expected_seed = plain.take(number)
            assert batch["value"].equal(expected["value"])
            assert seed == expected_seed
            if is_wanted(int(batch["process"])):
                return
            time.sleep(0.01)

    with closing(Feeder(with_its_process, 7, CPU, reuse, ahead=True, helpers=1)) as helped:
        take_until(lambda process: process != os.getpid())
        [helper] = helper_processes()
        helper.kill()
        for _ in range(20 * reuse):
            take_until(lambda process: process == os.getpid())
    assert not helper.is_running()
    assert not any(thread.name.startswith("batches") for thread in threading.enumerate())


def test_large_arrays_are_stored_once_and_a_write_to_one_stays_private(tmp_path):
    large = np.arange(2**15, dtype=float).reshape(128, -1).T
    shared = share({"one": large, "same": large, "small": np.arange(3)}, tmp_path / "arrays", 2**20)
    assert len(shared.pickled) < 1000
    assert shared.arrays.stat().st_size < 1.01 * large.nbytes
    shared.load()["one"][...] = 0
    np.testing.assert_equal(shared.load(), {"one": large, "same": large, "small": np.arange(3)})
    with pytest.raises(TooLargeToShare):
        share(large, tmp_path / "refused", large.nbytes // 2)
