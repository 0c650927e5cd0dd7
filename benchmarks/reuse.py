"""What a model loses by making several batches of one draw: its validation score after the same number of steps.

.venv/bin/python benchmarks/reuse.py TASK STEPS REUSE...

Each is the mean of six seeds and its standard error, on one split of anatomy/train.
"""

import sys

import numpy as np
from common import DATA, SCRATCH
from scipy.stats import sem

from mrigui.engine.control import Control
from mrigui.engine.models import read_model
from mrigui.engine.training.config import Config
from mrigui.engine.training.runs import request_run
from mrigui.engine.training.trainer import train
from mrigui.tasks import find_task

SEEDS = range(6)


def compare(name, steps, *reuses):
    """Train a task with each value of `reuse`, and print the mean score. The arguments are the command line's words."""
    task = find_task(name)
    data = None  # read once, so that every seed has the same split
    for reuse in reuses:
        scores = []
        for seed in SEEDS:
            settings = {"steps": steps, "validate_every": steps, "reuse": reuse, "seed": seed}
            wanted = Config(settings, name, DATA / "anatomy/train")
            request = request_run(SCRATCH / f"{reuse}-{seed}", wanted, find_task)
            data = data or task.load_data(request.source, request.settings, lambda _: None)
            train(request, lambda _: None, Control(), data)
            card = read_model(request.run.last).metadata.card
            metric = "gain" if "gain" in card.scores else next(iter(task.metrics))
            scores.append(card.scores[metric])
        print(f"{name}, {steps} steps, reuse {reuse}: {metric} {np.mean(scores):.3f} ± {sem(scores):.3f}")


if __name__ == "__main__":
    compare(*sys.argv[1:])
