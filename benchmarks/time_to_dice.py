"""Time to a Dice of 0.87 on the hippocampus data, beside MONAI's UNet with Adam.

.venv/bin/python benchmarks/time_to_dice.py [MINUTES]

Both learn from the same people in hippocampus/train, and are scored on the same others of that folder. mrigui follows
recipes/quick-look.toml, or its defaults for MINUTES. The peer has no augmentation. Scoring is not timed.
"""

import sys
import time

import numpy as np
import torch
from common import DATA, SCRATCH
from monai.inferers import sliding_window_inference
from monai.losses import DiceCELoss
from monai.networks.nets import UNet

from mrigui.engine import events
from mrigui.engine.control import Control
from mrigui.engine.training.config import Config
from mrigui.engine.training.runs import request_run
from mrigui.engine.training.trainer import train
from mrigui.files import RESOURCES
from mrigui.scans.measures.overlap import dice
from mrigui.tasks import find_task

GOAL, CASES, PEER_PATCH, PEER_BATCH, STEPS_BETWEEN_SCORES, PEER_ALLOWANCE = 0.87, 24, (32, 48, 32), 2, 100, 8


def own_seconds(request, data):
    control, reached, seconds, mark = Control(), [], 0.0, time.perf_counter()

    def listener(event):
        nonlocal seconds, mark
        if isinstance(event, events.Started | events.Stepped):
            seconds += time.perf_counter() - mark
        mark = time.perf_counter()
        if isinstance(event, events.Validated):
            print(f"mrigui, step {event.step}, {seconds:.0f} s: {event.metrics['dice']:.4f}")
            if event.metrics["dice"] >= GOAL:
                reached.append(seconds)
                control.cancel()

    train(request, listener, control, data)
    return reached[0] if reached else sys.exit("mrigui did not reach the goal: give it a larger budget.")


def padded(case):
    room = np.maximum(case.labels.shape, PEER_PATCH) - case.labels.shape
    around = [(each // 2, each - each // 2) for each in room]
    return np.pad(case.images.astype(np.float32), [(0, 0), *around]), np.pad(case.labels, around)[None].astype(int)


def peer_seconds(data, allowed):
    torch.manual_seed(0)
    network, rng = UNet(3, 1, 3, (16, 32, 64, 128, 256), (2, 2, 2, 2), num_res_units=2), np.random.default_rng(0)
    optimiser, loss = torch.optim.Adam(network.parameters(), 1e-3), DiceCELoss(to_onehot_y=True, softmax=True)
    cases = [padded(case) for case in data.training]
    scored = [data.validation[round(index)] for index in np.linspace(0, len(data.validation) - 1, CASES)]

    def patch():
        images, labels = cases[rng.integers(len(cases))]
        start = rng.integers(np.subtract(labels.shape[1:], PEER_PATCH) + 1)
        region = (slice(None), *map(slice, start, start + PEER_PATCH))
        return images[region], labels[region]

    @torch.inference_mode()
    def score(case):
        images, labels = padded(case)
        # In windows of the size that it learnt from, which its instance normalisation needs.
        logits = sliding_window_inference(torch.from_numpy(images)[None], PEER_PATCH, 4, network, 0.5, "gaussian")
        found = logits[0].argmax(0).numpy()
        return np.mean([dice(found == value, labels[0] == value) for value in (1, 2)])

    seconds, steps = 0.0, 0
    while seconds < allowed:
        started = time.perf_counter()
        for _ in range(STEPS_BETWEEN_SCORES):
            images, labels = (
                torch.from_numpy(np.stack(each)) for each in zip(*(patch() for _ in range(PEER_BATCH)), strict=True)
            )
            optimiser.zero_grad()
            loss(network(images), labels).backward()
            optimiser.step()
        seconds, steps = seconds + time.perf_counter() - started, steps + STEPS_BETWEEN_SCORES
        print(f"MONAI, step {steps}, {seconds:.0f} s: {(mean := np.mean(list(map(score, scored)))):.4f}", flush=True)
        if mean >= GOAL:
            return seconds, True
    return seconds, False


def main():
    recipe = {"minutes": sys.argv[1]} if sys.argv[1:] else Config.read(RESOURCES / "recipes/quick-look.toml").settings
    settings = recipe | {"cases_per_subject": 2, "validation_cases": CASES, "device": "cpu"}
    request = request_run(SCRATCH / "run", Config(settings, "segment", DATA / "hippocampus/train"), find_task)
    data = request.task.load_data(request.source, request.settings, lambda _: None)
    own = own_seconds(request, data)
    peer, reached = peer_seconds(data, PEER_ALLOWANCE * own)
    more = "" if reached else "more than "
    print(f"mrigui {own:.0f} s, MONAI {more}{peer:.0f} s: {more}{peer / own:.1f} times sooner")


if __name__ == "__main__":
    main()
