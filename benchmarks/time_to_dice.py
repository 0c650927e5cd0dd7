"""Time to a Dice of 0.87 on the hippocampus data, beside MONAI's UNet with Adam.

.venv/bin/python benchmarks/time_to_dice.py [MINUTES]

Both learn from the same people in hippocampus/train, and are scored on the same others of that folder. mrigui has its
default settings, apart from a budget of MINUTES. The peer has no augmentation. Each is run with three seeds, and
scoring is not timed.
"""

import statistics
import sys
import time

from common import DATA, SCRATCH, timed

# isort: split
import numpy as np
import torch
from monai.inferers import sliding_window_inference
from monai.losses import DiceCELoss
from monai.networks.nets import UNet

from mrigui.engine import events
from mrigui.engine.control import Control
from mrigui.engine.training.config import Config
from mrigui.engine.training.runs import request_run
from mrigui.engine.training.trainer import train
from mrigui.scans.measures.overlap import dice
from mrigui.tasks import find_task

GOAL = 0.87
SEEDS = (0, 1, 2)
USUAL_MINUTES = 0.4
SCORED_CASES = 24
PEER_PATCH = (32, 48, 32)
PEER_BATCH = 2
STEPS_BETWEEN_SCORES = 100
# The peer is stopped once it has had this many times mrigui's seconds.
PEER_ALLOWANCE = 8


def own_seconds(request, data):
    """Train with mrigui until a validation reaches the goal, and return the seconds spent outside validation."""
    control = Control()
    reached = []
    seconds = 0.0
    last_event_at = time.perf_counter()

    def listener(event):
        nonlocal seconds, last_event_at
        if isinstance(event, events.Started | events.Stepped):
            seconds += time.perf_counter() - last_event_at
        last_event_at = time.perf_counter()
        if isinstance(event, events.Validated):
            print(f"mrigui, step {event.step}, {seconds:.0f} s: {event.metrics['dice']:.4f}")
            if event.metrics["dice"] >= GOAL:
                reached.append(seconds)
                control.cancel()

    train(request, listener, control, data)
    if not reached:
        sys.exit("mrigui did not reach the goal: give it a larger budget.")
    return reached[0]


def padded(case):
    """Pad a case's images and labels to the peer's patch at least. Both get a channel axis first."""
    rooms = np.maximum(case.labels.shape, PEER_PATCH) - case.labels.shape
    around = [(room // 2, room - room // 2) for room in rooms]
    images = np.pad(case.images.astype(np.float32), [(0, 0), *around])
    labels = np.pad(case.labels, around)[None].astype(int)
    return images, labels


class Peer:
    """MONAI's UNet, trained with Adam on random patches."""

    def __init__(self, data, seed):
        torch.manual_seed(seed)
        self.rng = np.random.default_rng(seed)
        self.network = UNet(3, 1, 3, (16, 32, 64, 128, 256), (2, 2, 2, 2), num_res_units=2)
        self.optimiser = torch.optim.Adam(self.network.parameters(), 1e-3)
        self.loss = DiceCELoss(to_onehot_y=True, softmax=True)
        self.training = [padded(case) for case in data.training]
        evenly_spread = np.linspace(0, len(data.validation) - 1, SCORED_CASES)
        self.validation = [data.validation[round(index)] for index in evenly_spread]

    def train(self, steps):
        """Take this many steps."""
        for _ in range(steps):
            patches = [self._patch() for _ in range(PEER_BATCH)]
            images = torch.from_numpy(np.stack([images for images, _ in patches]))
            labels = torch.from_numpy(np.stack([labels for _, labels in patches]))
            self.optimiser.zero_grad()
            self.loss(self.network(images), labels).backward()
            self.optimiser.step()

    def score(self):
        """Compute the mean Dice of the validation cases."""
        return np.mean([self._dice(case) for case in self.validation])

    def _patch(self):
        images, labels = self.training[self.rng.integers(len(self.training))]
        start = self.rng.integers(np.subtract(labels.shape[1:], PEER_PATCH) + 1)
        region = (slice(None), *map(slice, start, start + PEER_PATCH))
        return images[region], labels[region]

    @torch.inference_mode()
    def _dice(self, case):
        images, labels = padded(case)
        # In windows of the size that it learnt from, which its instance normalisation needs.
        logits = sliding_window_inference(torch.from_numpy(images)[None], PEER_PATCH, 4, self.network, 0.5, "gaussian")
        predicted = logits[0].argmax(0).numpy()
        return np.mean([dice(predicted == value, labels[0] == value) for value in (1, 2)])


def peer_seconds(data, seed, allowed):
    """Train the peer until it reaches the goal or its time is up. Return its seconds, and whether it got there."""
    peer = Peer(data, seed)
    seconds = 0.0
    steps = 0
    while seconds < allowed:
        seconds += timed(peer.train, STEPS_BETWEEN_SCORES).seconds
        steps += STEPS_BETWEEN_SCORES
        score = peer.score()
        print(f"MONAI, step {steps}, {seconds:.0f} s: {score:.4f}", flush=True)
        if score >= GOAL:
            return seconds, True
    return seconds, False


def request_for(seed, minutes):
    """Ask for a run with the default settings and this budget."""
    settings = {"minutes": minutes, "seed": seed, "cases_per_subject": 2, "device": "cpu"}
    return request_run(SCRATCH / f"run-{seed}", Config(settings, "segment", DATA / "hippocampus/train"), find_task)


def main():
    """Print both times to the goal."""
    minutes = float(sys.argv[1]) if sys.argv[1:] else USUAL_MINUTES
    requests = [request_for(seed, minutes) for seed in SEEDS]
    first = requests[0]
    data = first.task.load_data(first.source, first.settings, lambda _: None)  # one split for all seeds
    own = statistics.mean(own_seconds(request, data) for request in requests)
    peers = [peer_seconds(data, seed, PEER_ALLOWANCE * own) for seed in SEEDS]
    peer = statistics.mean(seconds for seconds, _ in peers)
    more = "" if all(reached for _, reached in peers) else "more than "
    print(f"mrigui {own:.0f} s, MONAI {more}{peer:.0f} s: {more}{peer / own:.1f} times sooner")


if __name__ == "__main__":
    main()
