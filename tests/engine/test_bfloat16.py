"""Inference in bfloat16, which a CPU with instructions for it uses on large scans."""

import numpy as np
import pytest
import torch

from mrigui.engine import tiled
from mrigui.engine.control import Control
from mrigui.engine.hardware import devices
from mrigui.engine.settings import MixedInference, TiledInference
from mrigui.engine.tile_planning import Footprint, TileSource
from mrigui.engine.tiled import Tiler, assembled
from mrigui.engine.weights import load_network
from mrigui.tasks import find_model, task_of
from mrigui.tasks.denoise.noise import Noise
from mrigui.tasks.denoise.predictor import denoised_tiles
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.probabilities import for_inference, probability_tiles

EXACT = Tiler(torch.device("cpu"), 2**30)
MIXED = Tiler(torch.device("cpu"), 2**30, has_bfloat16=True)


def types_computed_in(tiler, side, bears_bfloat16):
    types = set()

    def compute(tile):
        types.add((torch.ones(2, 2) @ torch.ones(2, 2)).dtype)
        return tile

    list(tiler.run(compute, torch.zeros(1, side, side, side), Footprint((0, 0, 0), (1, 1, 1), 4, bears_bfloat16)))
    return types


def bundled(name):
    model = find_model(name)
    return model, load_network(model, task_of(model).network)


def test_only_a_large_scan_in_a_network_that_bears_it_gets_bfloat16():
    assert types_computed_in(MIXED, 100, True) == {torch.bfloat16}
    assert types_computed_in(MIXED, 99, True) == {torch.float32}
    assert types_computed_in(MIXED, 100, False) == {torch.float32}
    assert types_computed_in(EXACT, 100, True) == {torch.float32}


@pytest.mark.parametrize(
    ("settings", "native_type", "expected"),
    [
        (MixedInference(device="cpu"), torch.bfloat16, True),
        (MixedInference(device="cpu"), None, False),
        (MixedInference(device="cpu", precision="float32"), torch.bfloat16, False),
        (TiledInference(device="cpu"), torch.bfloat16, False),
    ],
)
def test_the_setting_and_the_processor_decide(monkeypatch, settings, native_type, expected):
    monkeypatch.setattr(devices, "mixed_precision", lambda *_: native_type)
    assert Tiler.of(settings, Control()).has_bfloat16 == expected


@pytest.mark.parametrize("shape", [(3, 41, 37), (4, 2, 50)])
def test_the_denoiser_moves_by_a_small_share_of_the_noise(monkeypatch, shape):
    monkeypatch.setattr(tiled, "_BFLOAT16_FROM_VOXELS", 0)
    _, network = bundled("denoise")
    noisy = np.random.default_rng(0).normal(0.7, 0.05, shape).astype(np.float32)
    exact, mixed = (assembled(denoised_tiles(network, noisy, 1, Noise(0.05), tiler), shape) for tiler in (EXACT, MIXED))
    assert 0 < np.abs(mixed - exact).max() < 0.05 * 0.05


def test_a_segmenters_probabilities_hardly_move(monkeypatch):
    monkeypatch.setattr(tiled, "_BFLOAT16_FROM_VOXELS", 0)
    model, network = bundled("hippocampus")
    images = TileSource.of(np.random.default_rng(0).standard_normal((1, 24, 32, 8), np.float32))
    exact, mixed = (
        assembled(probability_tiles(for_inference(network), images, Inputs.of(model), tiler), (3, 24, 32, 8))
        for tiler in (EXACT, MIXED)
    )
    assert 0 < np.abs(mixed - exact).max() < 0.03
