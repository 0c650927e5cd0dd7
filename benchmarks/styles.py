"""How well a Hierarchy Flow model follows a style: `.venv/bin/python benchmarks/styles.py MODEL...`.

Each head of anatomy/validation gets simulated scans. The style is the middle slice of the next head, whose T1 is 20%
longer and whose T2 is 15% shorter. The aim is the true maps with the mean and spread of the style's true maps.
"""

import sys

import numpy as np
import torch
from common import DATA

from mrigui.engine.weights import load_network
from mrigui.networks.mappers import Statistics
from mrigui.scans.datasets.scan_sets import for_testing
from mrigui.tasks import find_model, task_of
from mrigui.tasks.relaxometry.data import find_examples
from mrigui.tasks.relaxometry.mapping import inputs_of, logs_of
from mrigui.tasks.relaxometry.scoring import Trial
from mrigui.tasks.relaxometry.settings import CaseSettings

CHANGE = torch.tensor([1.2, 0.85, 1.0]).log()[:, None, None]
LEAST_DENSITY = 0.4


def slices_of(example):
    """A head's inputs and true logs, with its slices as the batch."""
    truth = Trial.of(example).truth
    inputs = {
        name: torch.from_numpy(array) for name, array in inputs_of(truth.scans, truth.triple, truth.noise).items()
    }
    start = inputs["start"].transpose(0, 1)
    conditions = inputs["conditions"].expand(len(start), -1)
    return (start, inputs["guides"].transpose(0, 1), conditions), torch.from_numpy(logs_of(truth.maps)).transpose(0, 1)


def errors(network, head, other):
    """The median error of each map in tissue, in %: with no style against the truth, and with one against the aim."""
    inputs, truth = head
    (other_start, *_), other_truth = other
    aim = Statistics.in_tissue(truth).changed_to(Statistics.in_tissue(other_truth[2:3] + CHANGE), truth)
    plain = network(*inputs)
    styled = network(*inputs, other_start[2:3] + CHANGE)
    tissue = truth[:, 2].exp() > LEAST_DENSITY
    differences = [plain - truth, styled - aim, plain - aim]
    return [100 * each.transpose(0, 1)[:, tissue].expm1().abs().median(1).values.numpy() for each in differences]


@torch.no_grad()
def main(names):
    """Print each model's errors, as the mean over the heads."""
    examples, _ = find_examples(
        for_testing(DATA / "anatomy/validation"), CaseSettings(), "simulation", "", lambda _: None
    )
    heads = [slices_of(example) for example in examples]
    for name in names:
        model = find_model(name)
        network = load_network(model, task_of(model).network)
        means = np.mean([errors(network, head, heads[index - 1]) for index, head in enumerate(heads)], 0)
        for title, (t1, t2, density) in zip(("no style", "style", "if it ignored the style"), means, strict=True):
            print(f"{name}, {title}: T1 {t1:.2f}%, T2 {t2:.2f}%, PD {density:.2f}%")


if __name__ == "__main__":
    main(sys.argv[1:])
