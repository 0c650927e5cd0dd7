"""The compiled convolutions, against torch's in double precision."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional

import mrigui
from mrigui.scans.sample import head_labels, head_scan
from mrigui.winograd import library, operations
from mrigui.winograd.layers import Conv2d, Conv3d, takes_kernels
from mrigui.winograd.operations import convolved, convolved_with_gradients

pytestmark = pytest.mark.skipif(not library._suits_machine(), reason="the kernels are for x86-64 with AVX2")
CHANNELS = st.sampled_from([8, 16, 24, 40, 48])
SPACES = st.lists(st.integers(1, 23), min_size=2, max_size=3)


@pytest.fixture
def calls(monkeypatch):
    """The names of the kernels that have run."""
    names = []

    def recorded(name, call):
        names.append(name)
        library.run(name, call)

    monkeypatch.setattr(operations, "run", recorded)
    return names


def exact(features, weight, bias=None):
    convolve = functional.conv3d if features.ndim == 5 else functional.conv2d
    return convolve(features.double(), weight.double(), None if bias is None else bias.double(), padding=1)


def assert_near(found, expected):
    torch.testing.assert_close(found.double(), expected.double(), rtol=0, atol=5e-5 * expected.abs().max().item())


def test_they_were_compiled_by_the_installation():
    assert library.is_available(), "run `mrigui doctor`"


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 3), CHANNELS, CHANNELS, SPACES, st.integers(1, 5))
def test_values_and_gradients_are_right_for_any_shape_and_number_of_threads(batch, inputs, outputs, space, threads):
    torch.manual_seed(0)
    features = torch.randn(batch, inputs, *space, requires_grad=True)
    weight = torch.randn(outputs, inputs, *[3] * len(space), requires_grad=True)
    bias = torch.randn(outputs, requires_grad=True)
    direction = torch.randn(batch, outputs, *space)
    expected = exact(features, weight, bias)
    expected_gradients = torch.autograd.grad(expected, (features, weight, bias), direction.double())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "get_num_threads", lambda: threads)
        found = convolved_with_gradients(features, weight, bias)
        gradients = torch.autograd.grad(found, (features, weight, bias), direction)
    assert_near(found, expected)
    for gradient, expected_gradient in zip(gradients, expected_gradients, strict=True):
        assert_near(gradient, expected_gradient)


@pytest.mark.parametrize("space", [(13, 30), (5, 9, 14)])
def test_a_shortcut_in_any_layout_is_added_before_rectifying_and_left_unchanged(space):
    torch.manual_seed(0)
    features = torch.randn(2, 16, *space)
    weight = torch.randn(8, 16, *[3] * len(space)) / 10
    shortcut = torch.randn(2, 16, *space)[:, ::2]
    before = shortcut.clone()
    assert_near(convolved(features, weight, None, shortcut, rectify=True), (exact(features, weight) + before).relu())
    assert torch.equal(shortcut, before)


def test_a_nan_survives_rectifying_and_stays_near():
    features = torch.ones(1, 8, 40, 40)
    features[0, 3, 21, 21] = torch.nan
    is_nan = convolved(features, torch.ones(8, 8, 3, 3), rectify=True).isnan()
    assert is_nan[0, :, 20:23, 20:23].all()
    assert is_nan.sum() <= 8 * 4 * 4


@pytest.mark.parametrize(
    ("arguments", "shape"),
    [
        ({"stride": 2}, (1, 8, 40, 40)),
        ({"dilation": 2}, (1, 8, 40, 40)),
        ({"padding": 0}, (1, 8, 40, 40)),
        ({"padding_mode": "reflect"}, (1, 8, 40, 40)),
        ({"groups": 2}, (1, 8, 40, 40)),
        ({"kernel_size": (3, 1)}, (1, 8, 40, 40)),
        ({"out_channels": 12}, (1, 8, 40, 40)),
        ({"in_channels": 4}, (1, 4, 40, 40)),
        ({"dtype": torch.float64}, (1, 8, 40, 40)),
        ({}, (8, 40, 40)),
        ({}, (1, 8, 8, 8)),
    ],
)
def test_any_other_layer_is_torchs_own(arguments, shape, calls):
    arguments = {"in_channels": 8, "out_channels": 8, "kernel_size": 3, "padding": 1} | arguments
    layer = Conv2d(**arguments)
    plain = nn.Conv2d(**arguments)
    plain.load_state_dict(layer.state_dict())
    features = torch.randn(shape, dtype=layer.weight.dtype)
    assert torch.equal(layer(features), plain(features))
    assert not calls


def test_wrong_channels_or_types_are_refused_before_any_memory_is_read():
    layer = Conv2d(8, 8, 3, padding=1)
    with pytest.raises(RuntimeError, match="8 channels"):
        layer(torch.randn(1, 16, 40, 40))
    with pytest.raises(ValueError, match="do not fit"):
        convolved(torch.randn(1, 16, 40, 40), layer.weight)
    with pytest.raises(ValueError, match="do not fit"):
        convolved(torch.randn(1, 8, 40, 40), layer.weight, layer.bias.half())
    with pytest.raises(ValueError, match="do not fit"):
        convolved(torch.randn(1, 8, 40, 40), layer.weight, layer.bias[:4])


def test_autocast_and_the_switch_leave_the_kernels_out(monkeypatch):
    layer = Conv3d(8, 8, 3, padding=1)
    features = torch.randn(1, 8, 12, 12, 12)
    assert takes_kernels(layer, features)
    with torch.autocast("cpu", torch.bfloat16):
        assert not takes_kernels(layer, features)
    monkeypatch.setenv(library.SWITCH, "0")
    assert not takes_kernels(layer, features)


@pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning", "ignore:.*torch.jit:FutureWarning")
def test_a_script_can_still_trace_export_map_and_differentiate_a_layer_twice(calls):
    torch.manual_seed(0)
    layer = Conv2d(8, 8, 3, padding=1)
    double = copy.deepcopy(layer).double()
    first, second = torch.randn(2, 1, 8, 40, 40)
    expected = double(second.double())
    assert_near(torch.jit.trace(layer, first, check_trace=False)(second), expected)
    assert_near(torch.export.export(layer, (first,)).module()(second), expected)
    assert_near(torch.vmap(layer)(second[None])[0], expected)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(layer(forward_ad.make_dual(first, second))).tangent
    assert_near(tangent, exact(second, layer.weight))

    def gradient_of_penalty(layer, features):
        features.requires_grad_()
        [slope] = torch.autograd.grad(layer(features).square().sum(), features, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), layer.weight)[0]

    assert not calls
    assert_near(gradient_of_penalty(layer, first.clone()), gradient_of_penalty(double, first.double()))
    assert calls


def test_the_bundled_denoiser_takes_them_and_gives_what_torch_gives(calls, monkeypatch):
    clean = head_scan(head_labels(spacing=4.0))
    noise = np.random.default_rng(0).normal(0, 0.04 * clean.voxels.max(), clean.shape)
    scan = mrigui.Volume(np.abs(clean.voxels + noise).astype(np.float32), clean.affine)
    found = mrigui.infer("denoise", scan, device="cpu")["denoised"].voxels
    assert calls
    calls.clear()
    monkeypatch.setenv(library.SWITCH, "0")
    expected = mrigui.infer("denoise", scan, device="cpu")["denoised"].voxels
    assert not calls
    np.testing.assert_allclose(found, expected, atol=1e-3 * noise.std())
