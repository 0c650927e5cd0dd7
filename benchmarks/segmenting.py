"""Segmenting a 4 x 240 x 240 x 155 case beside MONAI's sliding window, with the same weights.

.venv/bin/python benchmarks/segmenting.py [MODEL]

With no model, one is first trained for five minutes on the other tumour case.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from common import DATA, PRODUCT_FLOP, SCRATCH, first_tile_and_whole, product_seconds, timed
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

PEER = Path(__file__).with_name("sliding_window.py")
TRAINED_ON, CASE = (DATA / "tumour" / f"BraTS2021_0000{number}" for number in (0, 2))


def trained():
    shutil.copytree(TRAINED_ON, SCRATCH / "data" / TRAINED_ON.name)
    return mrigui.train("segment", SCRATCH / "data", SCRATCH / "run", minutes=5, depth=4, device="cpu")


def main():
    model = find_model(str(sys.argv[1] if len(sys.argv) > 1 else trained()))
    task, inputs, case = task_of(model), Inputs.of(model), mrigui.open_case(CASE)
    settings, network = task.inference_settings(device="cpu"), load_network(model, task.network)
    scans = task.jobs(model, case, settings)[0].volumes
    uncropped = tuple(slice(0, side) for side in scans[0].shape)

    fast, performed = for_inference(network), []

    def count(module, given, output):
        layer = module.convolution
        performed.append(2 * layer.weight.numel() * (given[0] if layer.transposed else output)[:, 0].numel())

    for module in fast.modules():
        if hasattr(module, "convolution"):
            module.register_forward_hook(count)

    def source():
        return prepare([scan.voxels for scan in scans], scans[0], inputs, uncropped)[0]

    def own():
        labels, tiler = np.zeros(scans[0].shape, np.uint16), Tiler.of(settings, Control())
        for region, values, _ in probability_tiles(fast, source(), inputs, tiler):
            labels[region] = inputs.to_labels(values)
        return labels

    def peer(layout):
        torch.save((torch.from_numpy(source().whole()), network.state_dict()), SCRATCH / "given.pt")
        given = json.dumps(model.metadata.blueprint.network | {"inputs": len(scans), "outputs": inputs.outputs})
        environment = {name: value for name, value in os.environ.items() if name != "THP_MEM_ALLOC_ENABLE"}
        subprocess.run([sys.executable, PEER, SCRATCH, given, layout], check=True, env=environment)
        seconds, logits = torch.load(SCRATCH / "found.pt")
        return seconds, inputs.to_labels((logits.sigmoid() if inputs.regions else logits.softmax(0)).numpy())

    before, (peer_seconds, theirs), after = timed(own), peer("contiguous_format"), timed(own)
    seconds = statistics.mean([before[0], after[0]])
    print(f"network: {model.metadata.blueprint.network}")
    print(f"mrigui {seconds:.1f} s, MONAI {peer_seconds:.1f} s: {peer_seconds / seconds:.1f} times as fast")
    tuned, _ = peer("channels_last_3d")
    print(f"MONAI with the network made channels-last: {tuned:.1f} s, {tuned / seconds:.1f} times as long")
    for name, values in inputs.scored.items():
        print(f"  Dice between the two, {name}: {dice(np.isin(after[1], values), np.isin(theirs, values)):.4f}")

    flop, products = sum(performed) / 2, PRODUCT_FLOP / product_seconds()
    rate = flop / seconds
    print(f"convolutions: {rate / 1e9:.0f} GFLOP/s over the whole run, {rate / products:.0%} of {products / 1e9:.0f}")
    with FlopCounterMode(display=False) as counter:
        network.to("meta")(torch.empty(1, len(scans), 64, 64, 64, device="meta"))
    useful = counter.get_total_flops() / 64**3 * np.prod(scans[0].shape)
    print(f"  without those of the tiles' borders: {useful / seconds / products:.0%}")
    first, whole = first_tile_and_whole(model.path, case, device="cpu")
    print(f"cropped, as the window runs it: first tile after {first:.2f} s of {whole:.1f} s, {first / whole:.1%}")


if __name__ == "__main__":
    main()
