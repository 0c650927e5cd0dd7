import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mrigui.physics import coils, espirit, masks, wavelets
from mrigui.physics.encoding import Encoding
from mrigui.physics.fourier import to_image, to_kspace
from tests.kspace import fft, head_slices, lines, scanned

SIDES = st.integers(5, 20)
KINDS = [*masks.LINE_MASKS, *masks.POINT_MASKS]


def normal(*shape):
    return torch.randn(shape, dtype=torch.complex64, generator=torch.Generator().manual_seed(sum(shape)))


def assert_adjoint(forward, adjoint, x):
    y = 1j * normal(*forward(x).shape).flip(-1)
    np.testing.assert_allclose((forward(x) * y.conj()).sum(), (x * adjoint(y).conj()).sum(), rtol=1e-3, atol=1e-3)


def encoding(count, rows, columns, points):
    mask = normal(2, 1, rows if points else 1, columns).real > 0
    return Encoding(coils.normalised(normal(2, count, rows, columns)), mask.float())


@given(SIDES, SIDES)
def test_the_transform_is_centred_and_unitary_at_odd_and_even_sizes(rows, columns):
    x = normal(rows, columns)
    np.testing.assert_allclose(to_kspace(x), fft(x.numpy()), atol=1e-5)
    assert to_kspace(torch.ones(rows, columns))[rows // 2, columns // 2] == pytest.approx((rows * columns) ** 0.5, 1e-5)
    assert_adjoint(to_kspace, to_image, x)


@given(st.integers(1, 4), SIDES, SIDES, st.booleans())
def test_the_encodings_operators_have_their_adjoints(count, rows, columns, points):
    operator, x = encoding(count, rows, columns, points), normal(2, rows, columns)
    assert_adjoint(operator.forward, operator.adjoint, x)
    assert_adjoint(operator.spread, operator.combined, x)
    assert_adjoint(operator.aliased, operator.aliased, operator.spread(x))
    np.testing.assert_allclose(operator.normal(x), operator.adjoint(operator.forward(x)), atol=1e-5)


@given(SIDES, SIDES, st.integers(1, 2))
def test_the_wavelets_are_a_tight_frame(rows, columns, levels):
    x = normal(rows, columns)
    assert_adjoint(lambda images: wavelets.analysis(images, levels), wavelets.synthesis, x)
    np.testing.assert_allclose(wavelets.synthesis(wavelets.analysis(x, levels)), x, atol=1e-5)


@pytest.mark.parametrize("points", [False, True])
@pytest.mark.parametrize("count", [1, 3])
def test_data_consistency_solves_its_normal_equations(count, points):
    operator, prior = encoding(count, 9, 12, points), normal(2, 9, 12)
    measured = operator.normal(prior.flip(1))
    x = operator.nearest_consistent(measured, prior, 0.2, 20)
    np.testing.assert_allclose(operator.normal(x) + 0.2 * x, measured + 0.2 * prior, atol=1e-3)


def test_data_consistency_has_the_right_gradients():
    operator = encoding(2, 4, 6, True)
    operator, prior = Encoding(operator.maps.cdouble(), operator.mask.double()), normal(2, 4, 6).cdouble()
    measured, weight = operator.normal(prior.flip(1)), torch.tensor(0.3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda x, w: operator.nearest_consistent(measured, x, w, 2), (prior.requires_grad_(), weight), fast_mode=True
    )


def test_compression_keeps_all_of_a_signal_of_that_rank():
    kspace = coils.mixed(normal(8, 3), normal(3, 10, 12))
    matrix = coils.compression(kspace, 3)
    np.testing.assert_allclose(coils.rss(coils.mixed(matrix, kspace)), coils.rss(kspace), rtol=1e-4)
    assert_adjoint(lambda x: coils.mixed(matrix, x), lambda y: coils.mixed(matrix.mH, y), kspace)


@pytest.mark.parametrize("noise", [0.0003, 0.02])
def test_espirit_finds_the_maps_and_the_noise(noise):
    image = head_slices()
    true = to_image(torch.from_numpy(scanned(np.ones_like(image), 8, 0)[0]))
    maps, support, found = espirit.calibrate(torch.from_numpy(scanned(image, 8, noise)[0]), (36, 24))
    assert (maps * true.conj()).sum(0).abs()[image[0] > 0.1].min() > 0.99
    assert support[image[0] > 0.1].all()
    assert found == pytest.approx(noise, rel=0.1)


@pytest.mark.parametrize("kind", KINDS)
def test_masks_have_their_centre_and_acceleration_and_follow_the_seed(kind):
    mask, again = (masks.make_mask(kind, (90, 121), 4, 12, np.random.default_rng(1)) for _ in range(2))
    np.testing.assert_array_equal(mask, again)
    assert mask.shape == (1 if kind in masks.LINE_MASKS else 90, 121)
    assert min(masks.sampled_centre(np.broadcast_to(mask, (90, 121)), (12, 12))) == 12
    if kind == "regular":
        assert mask[0, 60 % 4 :: 4].all()
    assert mask.mean() == pytest.approx(
        0.25 + {"regular": 9 / 121, "regular-2d": 108 / (90 * 121)}.get(kind, 0), abs=0.01
    )


def test_poisson_discs_keep_apart_and_gaussian_points_do_not():
    def touching(kind):
        edge = masks.make_mask(kind, (96, 96), 8, 10, np.random.default_rng(0))[:30]
        return (edge[:, 1:] & edge[:, :-1]).sum()

    assert touching("poisson") == 0 < touching("gaussian-2d")


def test_the_outer_part_leaves_out_the_centre():
    mask = lines(64, 4)[None]
    assert (np.flatnonzero(masks.outer_part(mask)) - 32).tolist() == [k for k in range(-32, 32, 4) if abs(k) > 8]


@pytest.mark.parametrize("count", [1, 3])
def test_steered_consistency_is_the_minimum_of_its_weighted_problem(count):
    torch.manual_seed(0)
    maps = coils.simulated_maps((4, 6), count, np.random.default_rng(0))[None]
    encoding = Encoding(maps, torch.tensor([1.0, 0, 1, 1, 0, 0]).view(1, 1, 1, 6))
    kspace = encoding.forward(torch.randn(1, 4, 6, dtype=torch.complex64))
    prior = torch.randn(1, 4, 6, dtype=torch.complex64)
    freedom = 0.2 + torch.rand(1, 4, 6)
    images = encoding.steered_consistent(encoding.adjoint(kspace), prior, torch.tensor(0.1), freedom, 12)
    images.requires_grad_()
    cost = (encoding.forward(images) - kspace).abs().square().sum() + 0.1 * (
        (images - prior) / freedom
    ).abs().square().sum()
    cost.backward()
    assert images.grad.abs().max() < 1e-3


@pytest.mark.parametrize("acceleration", [2, 3, 4, 6])
@pytest.mark.parametrize("seed", range(3))
def test_a_lattice_measures_its_share_and_passes_through_the_centre(acceleration, seed):
    mask = masks.make_mask("regular-2d", (36, 72), acceleration, 0, np.random.default_rng(seed))
    assert mask.mean() == pytest.approx(1 / acceleration)
    assert mask[18, 36]
