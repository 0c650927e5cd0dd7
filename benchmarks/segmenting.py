"""Segmenting a 4 x 240 x 240 x 155 case beside MONAI's sliding window, with the same weights.

.venv/bin/python benchmarks/segmenting.py [MODEL]

With no model, one is first trained for five minutes on the other tumour case. MONAI runs the network with torch's own
convolutions, except in the one line that says otherwise.
"""

import json
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from common import DATA, PRODUCT_FLOP, SCRATCH, Timed, first_tile_and_whole, product_seconds, timed, untuned_environment

# isort: split
import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import mrigui
from mrigui.engine.control import Control
from mrigui.engine.tiled import Tiler
from mrigui.engine.weights import load_network
from mrigui.scans.measures.overlap import dice
from mrigui.tasks import find_model, task_of
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.preparation import prepare
from mrigui.tasks.segment.probabilities import for_inference, probability_tiles
from mrigui.winograd.library import SWITCH

PEER = Path(__file__).with_name("sliding_window.py")
TRAINED_ON = DATA / "tumour" / "BraTS2021_00000"
CASE = DATA / "tumour" / "BraTS2021_00002"
PROBE_SIDE = 64


def trained():
    """Train a model for five minutes on the other tumour case."""
    shutil.copytree(TRAINED_ON, SCRATCH / "data" / TRAINED_ON.name)
    return mrigui.train("segment", SCRATCH / "data", SCRATCH / "run", minutes=5, depth=4, device="cpu")


class Contest:
    """One model and one case, uncropped, which mrigui and MONAI each segment."""

    def __init__(self, model, case):
        task = task_of(model)
        self.model = model
        self.inputs = Inputs.of(model)
        self.settings = task.inference_settings(device="cpu")
        self.scans = task.jobs(model, case, self.settings)[0].volumes
        self.shape = self.scans[0].shape
        self.network = load_network(model, task.network)
        self.performed_flop = 0
        """The operations of mrigui's convolutions in its latest pass."""
        self._fast_network = for_inference(self.network)
        for module in self._fast_network.modules():
            if hasattr(module, "convolution"):
                module.register_forward_hook(self._count_flop)

    def by_mrigui(self):
        """Segment tile by tile, and return the labels."""
        self.performed_flop = 0
        labels = np.zeros(self.shape, np.uint16)
        tiler = Tiler.of(self.settings, Control())
        for region, values, _ in probability_tiles(self._fast_network, self._source(), self.inputs, tiler):
            labels[region] = self.inputs.to_labels(values)
        return labels

    def by_monai(self, memory_format, cropped=False, winograd=False):
        """Segment in the peer's process, and return the seconds that it measured with the labels."""
        torch.save((torch.from_numpy(self._source(cropped).whole()), self.network.state_dict()), SCRATCH / "given.pt")
        shape = self.model.metadata.blueprint.network | {"inputs": len(self.scans), "outputs": self.inputs.outputs}
        command = [sys.executable, PEER, SCRATCH, json.dumps(shape), memory_format]
        subprocess.run(command, check=True, env=untuned_environment() | {SWITCH: str(int(winograd))})
        seconds, logits = torch.load(SCRATCH / "found.pt")
        probabilities = logits.sigmoid() if self.inputs.regions else logits.softmax(0)
        return Timed(seconds, self.inputs.to_labels(probabilities.numpy()))

    def useful_flop(self):
        """Count the operations that the case would take with no borders around tiles. This spends the network."""
        probe = torch.empty(1, len(self.scans), PROBE_SIDE, PROBE_SIDE, PROBE_SIDE, device="meta")
        with FlopCounterMode(display=False) as counter:
            self.network.to("meta")(probe)
        return counter.get_total_flops() / PROBE_SIDE**3 * np.prod(self.shape)

    def _source(self, cropped=False):
        box = None if cropped else tuple(slice(0, side) for side in self.shape)
        return prepare([scan.voxels for scan in self.scans], self.scans[0], self.inputs, box)[0]

    def _count_flop(self, module, given, output):
        layer = module.convolution
        coarse_side = given[0] if layer.transposed else output
        positions = coarse_side[:, 0].numel()
        self.performed_flop += 2 * layer.weight.numel() * positions


def main():
    """Print the two times, the agreement of the results, mrigui's rate of arithmetic, and the wait for a tile."""
    model = find_model(str(sys.argv[1] if len(sys.argv) > 1 else trained()))
    case = mrigui.open_case(CASE)
    contest = Contest(model, case)

    # mrigui runs on both sides of the peer, so that a machine which slows down or speeds up favours neither.
    before = timed(contest.by_mrigui)
    peer = contest.by_monai("contiguous_format")
    after = timed(contest.by_mrigui)
    seconds = statistics.mean([before.seconds, after.seconds])
    print(f"network: {model.metadata.blueprint.network}")
    print(f"mrigui {seconds:.1f} s, MONAI {peer.seconds:.1f} s: {peer.seconds / seconds:.1f} times as fast")
    tuned = contest.by_monai("channels_last_3d").seconds
    print(f"MONAI with the network made channels-last: {tuned:.1f} s, {tuned / seconds:.1f} times as long")
    helped = contest.by_monai("channels_last_3d", winograd=True).seconds
    print(f"  and with mrigui's Winograd convolutions: {helped:.1f} s, {helped / seconds:.1f} times as long")
    cropped = contest.by_monai("contiguous_format", cropped=True).seconds
    for name, values in contest.inputs.scored.items():
        agreement = dice(np.isin(after.outcome, values), np.isin(peer.outcome, values))
        print(f"  Dice between the two, {name}: {agreement:.4f}")

    rate = contest.performed_flop / seconds
    best = PRODUCT_FLOP / product_seconds()
    print(
        f"as plain convolutions, the whole run is worth {rate / 1e9:.0f} GFLOP/s, {rate / best:.0%} of {best / 1e9:.0f}"
    )
    print(f"  without those of the tiles' borders: {contest.useful_flop() / seconds / best:.0%}")
    first, whole = first_tile_and_whole(model.path, case, device="cpu")
    print(f"as the window runs it, with the air skipped: {whole:.1f} s, {peer.seconds / whole:.1f} times as fast")
    print(f"  first tile after {first:.2f} s, {first / whole:.1%}")
    print(f"  MONAI on the same crop: {cropped:.1f} s, {cropped / whole:.1f} times as long")


if __name__ == "__main__":
    main()
