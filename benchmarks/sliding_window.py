"""The peer of segmenting.py: MONAI's sliding window, in a process that has none of mrigui's tuning."""

import json
import sys
import time
from pathlib import Path

import torch
from monai.inferers import sliding_window_inference

from mrigui.networks.segmenter import Segmenter

WINDOW = (128, 128, 128)


def main(folder, network_shape, format_name):
    """Segment `given.pt` in the folder, and save the seconds and the logits as `found.pt`."""
    memory_format = getattr(torch, format_name)
    images, weights = torch.load(Path(folder, "given.pt"))
    network = Segmenter(**json.loads(network_shape))
    network.load_state_dict(weights)
    network.eval().to(memory_format=memory_format)
    network.downs[0].register_forward_pre_hook(lambda _, given: given[0].contiguous(memory_format=memory_format))

    # A U-Net's result changes a little with its input's place on the stride, so both get the same padding.
    sides = images.shape[1:]
    rooms = [-side % stride for side, stride in zip(sides, network.stride, strict=True)]
    padding = []
    for room in reversed(rooms):
        padding += [room // 2, room - room // 2]
    padded = torch.nn.functional.pad(images, padding)

    with torch.inference_mode():
        started = time.perf_counter()
        logits = sliding_window_inference(padded[None], WINDOW, 1, network, overlap=0.5, mode="gaussian")[0]
        seconds = time.perf_counter() - started
    unpadded = [slice(room // 2, room // 2 + side) for room, side in zip(rooms, sides, strict=True)]
    torch.save((seconds, logits[:, *unpadded]), Path(folder, "found.pt"))


if __name__ == "__main__":
    main(*sys.argv[1:])
