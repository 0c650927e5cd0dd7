"""A step through the engine, data included, beside a bare PyTorch loop on batches that are already on the device.

.venv/bin/python benchmarks/training_step.py [DEVICE] [TASK]...

Both have the task's default network, loss, precision and optimiser. They take turns inside one run, so that a busy
machine slows both. What a task does to a batch on the device (denoise adds noise there, and segment augments) is in
both loops.
"""

import sys
import time

import numpy as np
import torch
from common import DATA, SCRATCH

from mrigui.engine import events
from mrigui.engine.control import Control
from mrigui.engine.hardware import devices
from mrigui.engine.training.config import Config
from mrigui.engine.training.feeding import LANES, Feeder
from mrigui.engine.training.learner import optimiser_for
from mrigui.engine.training.runs import request_run
from mrigui.engine.training.trainer import train
from mrigui.scans.sample import write_sample_set
from mrigui.tasks import TASKS, find_task

SECONDS, WARM_UP_STEPS = 20, LANES


def bare_loop(request, data, device):
    """Returns a function that takes the given steps, and says how long they took."""
    task, settings = request.task, request.settings
    blueprint = task.blueprint(data, settings, None)
    recipe, network = task.recipe(data, settings, blueprint), task.network(blueprint).to(device)
    groups, precision = recipe.parameter_groups(network), devices.mixed_precision(device, settings.precision)
    optimisers = {name: optimiser_for(group, settings, device) for name, group in groups.items()}

    feeder = Feeder(recipe.batches, settings.seed, device, settings.reuse)

    def drawn(number):
        """The engine's own batch, since in some tasks a batch's size varies."""
        return feeder.take(number)[0]

    def run(steps):
        batches = [[drawn(step * settings.accumulate + n) for n in range(settings.accumulate)] for step in steps]
        started = time.perf_counter()
        for step, parts in zip(steps, batches, strict=True):
            for batch in parts:
                with torch.autocast(device.type, precision, enabled=precision is not None):
                    losses = recipe.losses(network, batch, step)
                (total := sum(losses.terms.values())).backward()
            optimisers[losses.group].step()
            network.zero_grad()
        total.item()
        return time.perf_counter() - started

    return run


def compare(name, device):
    real = DATA / ("hippocampus/train" if name == "segment" else "anatomy/train")
    folder = real if real.is_dir() else write_sample_set(SCRATCH / "heads")
    settings = {"steps": 10**6, "validate_every": 10**6, "device": device}
    request = request_run(SCRATCH / name, Config(settings, name, folder), find_task)
    data = request.task.load_data(request.source, request.settings, lambda _: None)
    bare, control, turns, resumed = bare_loop(request, data, devices.choose_device(device)), Control(), [], [0.0]

    def listener(event):
        if isinstance(event, events.Stepped) and not control.cancelled:
            own, steps = time.perf_counter() - resumed[0], (event.steps - 1).tolist()
            peer = bare(steps)
            turns.extend([(len(steps), own, peer)] if steps[0] >= WARM_UP_STEPS else [])
            if sum(turn[1] for turn in turns) > SECONDS:
                control.cancel()
            resumed[0] = time.perf_counter()

    train(request, listener, control, data)
    steps, own, peer = np.sum(turns, axis=0)
    print(f"{name}: {steps / own:.2f} steps/s through the engine, {steps / peer:.2f} bare: {peer / own:.1%}")


if __name__ == "__main__":
    for task in sys.argv[2:] or TASKS:
        compare(task, sys.argv[1] if len(sys.argv) > 1 else "cpu")
