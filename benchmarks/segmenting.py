"""Segmenting a 4 x 240 x 240 x 155 case beside MONAI's sliding window, with the same weights.

.venv/bin/python benchmarks/segmenting.py [MODEL]

With no model, one is first trained for five minutes on the other tumour case.
"""

import copy
import shutil
import statistics
import sys

import numpy as np
import torch
from common import DATA, PRODUCT_FLOP, SCRATCH, first_tile_and_whole, product_seconds, timed
from monai.inferers import sliding_window_inference
from torch.utils.flop_counter import FlopCounterMode

import mrigui
from mrigui.engine.control import Control
from mrigui.engine.tiled import Tiler
from mrigui.engine.weights import load_network
from mrigui.scans.labels import dice
from mrigui.tasks import find_model, task_of
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.preparation import prepare
from mrigui.tasks.segment.probabilities import for_inference, probability_tiles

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

    def source():
        return prepare([scan.voxels for scan in scans], scans[0], inputs, uncropped)[0]

    def own():
        labels, tiler = np.zeros(scans[0].shape, np.uint16), Tiler.of(settings, Control())
        for region, values, _ in probability_tiles(for_inference(network), source(), inputs, tiler):
            labels[region] = inputs.to_labels(values)
        return labels

    @torch.inference_mode()
    def peer():
        images = torch.from_numpy(source().whole())[None]
        logits = sliding_window_inference(images, (128, 128, 128), 1, network, overlap=0.5, mode="gaussian")[0]
        return inputs.to_labels((logits.sigmoid() if inputs.regions else logits.softmax(0)).numpy())

    before, (peer_seconds, theirs), after = timed(own), timed(peer), timed(own)
    seconds = statistics.mean([before[0], after[0]])
    print(f"network: {model.metadata.blueprint.network}")
    print(f"mrigui {seconds:.1f} s, MONAI {peer_seconds:.1f} s: {peer_seconds / seconds:.1f} times as fast")
    for name, values in inputs.scored.items():
        print(f"  Dice between the two, {name}: {dice(np.isin(after[1], values), np.isin(theirs, values)):.4f}")

    # Borders are left out, so that computing a voxel twice earns nothing.
    with FlopCounterMode(display=False) as counter:
        copy.deepcopy(network).to("meta")(torch.empty(1, len(scans), 64, 64, 64, device="meta"))
    rate = counter.get_total_flops() / 64**3 * np.prod(scans[0].shape) / seconds
    products = PRODUCT_FLOP / product_seconds()
    print(
        f"useful convolutions over the whole run: {rate / 1e9:.0f} GFLOP/s, {rate / products:.0%} of a matrix product's"
    )
    first, whole = first_tile_and_whole(model.path, case, device="cpu")
    print(f"cropped, as the window runs it: first tile after {first:.2f} s of {whole:.1f} s, {first / whole:.1%}")


if __name__ == "__main__":
    main()
