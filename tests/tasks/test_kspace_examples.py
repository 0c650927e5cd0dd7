"""The training examples that are simulated on the device."""

from itertools import islice

import numpy as np
import pytest
import torch

from mrigui.engine.task import DataSource
from mrigui.physics.fourier import to_kspace
from mrigui.tasks.kspace import anatomy
from mrigui.tasks.kspace.acquisition import scanned
from mrigui.tasks.kspace.cutting import Cutter
from mrigui.tasks.kspace.data import load_data
from mrigui.tasks.kspace.examples import examples_of
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.kspace.settings import SupervisedTraining
from tests import kspace

NOISE = (1.0, 1.0)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def batches_of(folder, count=4, **settings):
    settings = SupervisedTraining(**settings)
    data = load_data(DataSource(folder), settings, lambda *_: None)
    return Cutter(data.training, settings).batches(np.random.default_rng(0), count)


@pytest.mark.parametrize("mask", ["regular", "poisson"])
@pytest.mark.parametrize("coil_share", [0, 1])
def test_a_batch_is_prepared_as_a_scan_is_in_use(heads, mask, coil_share):
    batch = next(batches_of(heads, masks=mask, multi_coil_share=coil_share))
    problem, truth, _, _ = examples_of(batch, NOISE)
    for index, sampled in enumerate(batch["mask"]):
        in_use = Problem.of(to_kspace(problem.aliased[index]) * sampled, sampled[0].numpy(), problem.coils)
        agreement = (in_use.encoding.maps[0].conj() * problem.encoding.maps[index]).sum(0).real
        assert np.average(agreement, weights=truth[index] ** 2) > 0.99
        assert float(in_use.scale) == pytest.approx(1, abs=1e-3)
        assert 0.5 < in_use.noise / problem.noise[index] < 2


@pytest.mark.parametrize("coil_share", [0, 1])
def test_strips_hold_only_what_their_masks_measure_and_differ_from_batch_to_batch(heads, coil_share):
    batches = list(islice(batches_of(heads, masks="gaussian", multi_coil_share=coil_share), 3))
    assert len({batch["mask"].numpy().tobytes() for batch in batches}) == 3
    for batch in batches:
        problem, truth, image, lesions = examples_of(batch, NOISE, rows=24)
        assert truth.shape == image.shape == lesions.shape == (len(batch["mask"]), 24, batch["mask"].shape[-1])
        np.testing.assert_allclose(problem.encoding.aliased(problem.aliased), problem.aliased, atol=1e-4)
        assert np.corrcoef(problem.measured.abs().flatten(), truth.flatten())[0, 1] > 0.8
        assert (image.abs() - truth).abs().mean() < 0.05


@pytest.mark.parametrize("mask", ["random", "gaussian-2d"])
def test_raw_files_give_their_own_images_mirrored(tmp_path, mask):
    full = kspace.scanned(kspace.head_slices(), 3)
    kspace.save_fastmri(tmp_path / "a.h5", full)
    problem, truth, _, lesions = examples_of(next(batches_of(tmp_path, masks=mask)), NOISE)
    assert problem.coils == 3
    assert not lesions.any()
    image = kspace.rss(full)[0]
    for drawn in truth.numpy():
        np.testing.assert_allclose(drawn.sum() / drawn.max(), image.sum() / image.max(), rtol=0.02)


@pytest.mark.parametrize("coil_share", [0, 1])
def test_no_value_is_read_back_from_the_device(heads, coil_share):
    batch = next(batches_of(heads, multi_coil_share=coil_share))
    examples = examples_of({name: values.to("meta") for name, values in batch.items()}, NOISE, rows=16)
    assert examples.truth.is_meta


def test_small_lesions_are_bright_and_dark_and_lie_in_tissue_where_their_mask_says(monkeypatch):
    monkeypatch.setattr(anatomy, "_LARGE", anatomy._LARGE._replace(contrasts=(1e-9, 1e-9)))
    images = torch.zeros(16, 128, 128)
    images[:, :, :64] = 0.7
    diseased, lesions = anatomy.with_lesions(images)
    change = diseased - images
    assert torch.equal(change.abs() > 1e-4, lesions * change.abs() > 1e-4 * lesions)
    assert change.max() > 0.2
    assert change.min() < -0.2
    assert diseased.min() >= 0
    assert not lesions[:, :, 67:].any()


def test_large_lesions_lie_in_tissue_too_but_not_in_the_mask():
    images = torch.zeros(16, 128, 128)
    images[:, :, :64] = 0.7
    diseased, lesions = anatomy.with_lesions(images)
    assert ((diseased - images).abs()[lesions == 0] > 0.1).any()
    assert not diseased[:, :, 67:].any()


@pytest.mark.parametrize("coils", [1, 8])
def test_a_coarser_matrix_keeps_the_intensity_and_gets_the_noise_asked_for(coils):
    scan = scanned(torch.ones(8, 128, 128), coils, 64, (2.0, 2.0))
    assert scan.clean.shape == (8, coils, 64, 64)
    assert np.median(kspace.rss(scan.clean.numpy())) == pytest.approx(1, abs=0.15)
    assert float((scan.noisy - scan.clean)[..., :8, :].real.std()) == pytest.approx(0.02, rel=0.1)
