"""A step through the engine, data included, beside a bare PyTorch loop on batches that are already on the device.

.venv/bin/python benchmarks/training_step.py [DEVICE] [TASK]...

Both have the task's default network, loss, precision and optimiser. They take turns inside one run, so that a busy
machine slows both. What a task does to a batch on the device (denoise adds noise there, and segment augments) is in
both loops.
"""

import sys
import time
from typing import NamedTuple

from common import DATA, SCRATCH

# isort: split
import numpy as np
import torch

from mrigui.engine import events
from mrigui.engine.control import Control
from mrigui.engine.hardware import devices
from mrigui.engine.training.batching import Batching
from mrigui.engine.training.config import Config
from mrigui.engine.training.feeding import LANES, Feeder
from mrigui.engine.training.learner import optimiser_for
from mrigui.engine.training.runs import request_run
from mrigui.engine.training.trainer import train
from mrigui.tasks import TASKS, find_task

SECONDS = 20
WARM_UP_STEPS = LANES
NEVER = 10**6


class Turn(NamedTuple):
    """The same few steps, taken by the engine and then by the bare loop."""

    steps: int
    engine_seconds: float
    bare_seconds: float


def bare_loop(request, data, device):
    """Make the bare loop: a function that takes the steps with the given numbers, and returns their seconds.

    A number that is given again has its batches drawn only once.
    """
    task = request.task
    settings = request.settings
    blueprint = task.blueprint(data, settings, None)
    recipe = task.recipe(data, settings, blueprint)
    recipe.batch_size = Batching.planned(settings, recipe, device, 1).batch_size
    network = task.network(blueprint).to(device)
    precision = devices.mixed_precision(device, settings.precision)
    groups = recipe.parameter_groups(network)
    optimisers = {name: optimiser_for(group, settings, device) for name, group in groups.items()}
    feeder = Feeder(recipe.batches, settings.seed, device, settings.reuse)

    def batches_of(step):
        """Draw the engine's own batches for a step, since in some tasks a batch's size varies."""
        first = step * settings.accumulate
        return [feeder.take(number)[0] for number in range(first, first + settings.accumulate)]

    def take_steps(steps):
        ready = {step: batches_of(step) for step in sorted(set(steps))}
        started = time.perf_counter()
        for step in steps:
            for batch in ready[step]:
                with torch.autocast(device.type, precision, enabled=precision is not None):
                    losses = recipe.losses(network, batch, step)
                total = sum(losses.terms.values())
                total.backward()
            optimisers[losses.group].step()
            network.zero_grad()
        total.item()  # waits for the device
        return time.perf_counter() - started

    return take_steps


def endless_run(name, device):
    """The request for a task's default run with no end and no validation, and its data: real scans if there are any."""
    real = DATA / {"segment": "hippocampus/train", "brain": "brain/labelmaps"}.get(name, "anatomy/train")
    folder = real if real.is_dir() else find_task(name).write_sample_data(SCRATCH / f"{name}-data")
    settings = {"steps": NEVER, "validate_every": NEVER, "device": device}
    request = request_run(SCRATCH / name, Config(settings, name, folder), find_task)
    return request, request.task.load_data(request.source, request.settings, lambda _: None)


def compare(name, device):
    """Train a task through the engine, repeat each of its steps in the bare loop, and print both speeds."""
    request, data = endless_run(name, device)
    take_bare_steps = bare_loop(request, data, devices.choose_device(device))
    control = Control()
    turns = []
    engine_resumed_at = 0.0

    def listener(event):
        nonlocal engine_resumed_at
        if not isinstance(event, events.Stepped) or control.cancelled:
            return
        engine_seconds = time.perf_counter() - engine_resumed_at
        steps = (event.steps - 1).tolist()
        bare_seconds = take_bare_steps(steps)
        if steps[0] >= WARM_UP_STEPS:
            turns.append(Turn(len(steps), engine_seconds, bare_seconds))
        if sum(turn.engine_seconds for turn in turns) > SECONDS:
            control.cancel()
        engine_resumed_at = time.perf_counter()

    train(request, listener, control, data)
    steps, own, peer = np.sum(turns, axis=0)
    print(f"{name}: {steps / own:.2f} steps/s through the engine, {steps / peer:.2f} bare: {peer / own:.1%}")


if __name__ == "__main__":
    chosen_device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
    for task_name in sys.argv[2:] or TASKS:
        compare(task_name, chosen_device)
