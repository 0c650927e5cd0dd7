import itertools
import threading
from collections import Counter

import pytest
import torch

from mrigui.engine.recipe import Losses, Recipe, turned
from mrigui.engine.settings import TrainingSettings
from mrigui.engine.training.feeding import LANES, Feeder
from mrigui.engine.training.learner import Learner
from mrigui.engine.training.schedule import rate_factor
from mrigui.engine.training.team import Team


class Slopes(Recipe):
    """The loss is the weight times a slope, so each gradient is known."""

    validate = None

    def __init__(self, slopes):
        self.slopes = iter(slopes)

    def batch(self, rng):
        return {"slope": torch.tensor([float(next(self.slopes))])}

    def losses(self, network, batch, step):
        self.output_type = (output := network(batch["slope"])).dtype
        return Losses({"linear": output.sum()})


def learner(slopes, **settings):
    network = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(network.weight)
    plain = {
        "optimiser": "sgd",
        "momentum": 0,
        "weight_decay": 0,
        "learning_rate": 1,
        "clip": 0,
        "precision": "float32",
    }
    chosen = TrainingSettings(**plain | settings)
    return Learner(network, Slopes(slopes), chosen, Team(torch.device("cpu")), chosen.accumulate)


def test_accumulation_takes_the_mean_gradient():
    accumulating = learner([1, 2, 6], accumulate=3)
    accumulating.step(0, 0.5)
    assert accumulating.collect() == [{"learning_rate": 0.5, "loss/linear": 0}]
    assert accumulating.network.weight.item() == -1.5


def test_clipping_bounds_the_step():
    clipped = learner([100, 0.5], clip=2)
    for step in range(2):
        clipped.step(step, 1)
    assert clipped.network.weight.item() == pytest.approx(-2.5)


def test_the_average_follows_its_start_interval_and_decay():
    averaging, averages = learner([-1] * 7, ema_decay=0.15, ema_start=2, ema_every=2), []
    for step in range(7):
        averaging.step(step, 1)
        averages.append(averaging.averaged.weight.item())
    first = 0.1 * 2 + 0.9 * 4
    second = 0.15 * first + 0.85 * 6
    assert averages == pytest.approx([1, 2, 2, first, first, second, second])


def test_mixed_precision_computes_in_half_and_keeps_float32_weights():
    mixed = learner([1], precision="mixed")
    mixed.step(0, 1)
    assert (mixed._recipe.output_type, mixed.network.weight.dtype) == (torch.bfloat16, torch.float32)


def test_a_float16_overflow_moves_nothing_and_lowers_the_scale(monkeypatch):
    monkeypatch.setattr("mrigui.engine.training.learner.mixed_precision", lambda *_: torch.float16)
    scaled = learner([1, 0.25, 0.25])
    scaled.step(0, 1)
    assert (scaled.network.weight.item(), scaled.state()["scaler"]["scale"]) == (0, 2**15)
    scaled.step(1, 1)
    assert scaled.network.weight.item() == -0.25


def numbered_uses(rng):
    drawn = rng.random()
    return ({"value": torch.tensor([drawn, use], dtype=torch.float64)} for use in itertools.count())


@pytest.mark.parametrize("reuse", [1, 3, 8, 16])
@pytest.mark.parametrize("processes", [1, 4])
def test_each_use_of_a_draw_is_taken_once_and_a_draw_is_made_once(reuse, processes):
    draws, taken = [], []

    def counted(rng):
        draws.append(None)
        return numbered_uses(rng)

    feeders = [Feeder(counted, 7, torch.device("cpu"), reuse, processes) for _ in range(processes)]
    for number in range(count := 10 * LANES * reuse):
        batch, seed = feeders[number % processes].take(number)
        taken.append((*batch["value"].tolist(), seed))
    assert len({each[:2] for each in taken}) == len({each[2] for each in taken}) == count
    assert max(Counter(each[0] for each in taken).values()) == reuse
    assert len(draws) == len({each[0] for each in taken}) <= count / reuse + LANES
    assert all(before[0] != after[0] for before, after in itertools.pairwise(taken))
    resumed = Feeder(numbered_uses, 7, torch.device("cpu"), reuse).take(count - 1)
    assert (*resumed[0]["value"].tolist(), resumed[1]) == taken[-1]


def test_a_batch_is_turned_eight_ways_with_its_planes_alike():
    image = torch.arange(9.0).view(1, 3, 3)
    batches = list(
        itertools.islice(turned({"input": image, "target": 2 * image, "level": image}, "input", "target"), 8)
    )
    assert len({tuple(batch["input"].flatten().tolist()) for batch in batches}) == 8
    assert all(batch["target"].equal(2 * batch["input"]) and batch["level"].equal(image) for batch in batches)


@pytest.mark.parametrize("reuse", [1, 4])
def test_batches_drawn_ahead_are_the_same_batches(reuse):
    def draw(rng):
        return ({"value": batch["value"].sum()} for batch in numbered_uses(rng))

    plain, ahead = (Feeder(draw, 7, torch.device("cpu"), reuse, 2, ahead) for ahead in (False, True))
    numbers = [1, 3, 5, 41, 43]
    assert [ahead.take(number) for number in numbers] == [plain.take(number) for number in numbers]
    assert len({plain.take(number)[1] for number in numbers}) == len(numbers)
    ahead.close()
    assert not any(thread.name.startswith("batches") for thread in threading.enumerate())


@pytest.mark.parametrize(
    ("settings", "factors"),
    [
        ({"schedule": "cosine"}, [0.5, 1, 0.5, 0]),
        ({"schedule": "polynomial", "decay_power": 2}, [0.5, 1, 0.25, 0]),
        ({"schedule": "step"}, [0.5, 1, 0.1, 0.01]),
        ({"schedule": "constant"}, [0.5, 1, 1, 1]),
    ],
)
def test_schedules(settings, factors):
    chosen = TrainingSettings(warmup=0.2, **settings)
    assert [rate_factor(chosen, progress) for progress in (0.1, 0.2, 0.6, 1)] == pytest.approx(factors)
