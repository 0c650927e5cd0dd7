import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mrigui.engine.tile_planning import Footprint
from mrigui.engine.tiled import Batched, Tiler
from mrigui.networks.segmenter import Segmenter


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    network = Segmenter(2, 3, (4, 6), (1, 1), ((2, 2, 1),))
    for _ in range(20):
        network(3 * torch.randn(2, 2, 8, 8, 8) + 1)
    return network.eval().requires_grad_(False)


def test_folding_changes_no_result(network):
    images, folded = torch.randn(1, 2, 8, 12, 5), network.folded()
    assert not any(isinstance(module, torch.nn.BatchNorm3d) for module in folded.modules())
    with torch.inference_mode():
        torch.testing.assert_close(folded(images), network(images), atol=1e-5, rtol=1e-4)


@given(st.tuples(*[st.tuples(st.integers(0, 23), st.integers(1, 24))] * 3), st.sampled_from([1, 2, 3]))
def test_a_wanted_region_is_that_region_of_the_whole(parts, levels):
    torch.manual_seed(0)
    network = Segmenter(1, 2, (3, 4, 5)[:levels], (1,) * levels, ((2, 2, 1), (2, 2, 2))[: levels - 1]).folded()
    images, wanted = torch.randn(2, 1, 24, 24, 24), tuple(slice(start, min(24, start + size)) for start, size in parts)
    with torch.inference_mode():
        torch.testing.assert_close(network(images, wanted), network(images)[..., *wanted], atol=1e-6, rtol=1e-5)


@settings(max_examples=6)
@given(st.integers(1, 30), st.integers(1, 20), st.integers(1, 30), st.integers(12, 24))
def test_tiles_with_the_full_border_equal_a_whole_pass(network, x, y, z, tile):
    images, folded = torch.randn(2, 2 * x, 2 * y, z), network.folded()
    whole, tiler = folded(images[None])[0].numpy(), Tiler(torch.device("cpu"), 10**9, tile=tile)
    tiled = np.zeros_like(whole)
    for region, values, _ in tiler.run(Batched(folded), images, Footprint(network.radius, network.stride, 1)):
        tiled[:, *region] = values
    np.testing.assert_allclose(tiled, whole, atol=1e-4 * np.ptp(whole))
