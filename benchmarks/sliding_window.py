"""The peer of segmenting.py: MONAI's sliding window, in a process that has none of mrigui's tuning."""

import json
import sys
import time
from pathlib import Path

import torch
from monai.inferers import sliding_window_inference

from mrigui.networks.segmenter import Segmenter

folder, network, layout = Path(sys.argv[1]), Segmenter(**json.loads(sys.argv[2])), getattr(torch, sys.argv[3])
images, weights = torch.load(folder / "given.pt")
network.load_state_dict(weights)
network.eval().to(memory_format=layout)
network.downs[0].register_forward_pre_hook(lambda _, given: given[0].contiguous(memory_format=layout))
# A U-Net's result changes a little with its input's place on the stride, so both get the same padding.
room = [-side % stride for side, stride in zip(images.shape[1:], network.stride, strict=True)]
padded = torch.nn.functional.pad(images, [part for each in reversed(room) for part in (each // 2, each - each // 2)])
with torch.inference_mode():
    started = time.perf_counter()
    logits = sliding_window_inference(padded[None], (128, 128, 128), 1, network, overlap=0.5, mode="gaussian")[0]
    seconds = time.perf_counter() - started
inside = (slice(each // 2, each // 2 + side) for each, side in zip(room, images.shape[1:], strict=True))
torch.save((seconds, logits[:, *inside]), folder / "found.pt")
