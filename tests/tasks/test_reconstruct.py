import json

import h5py
import nibabel as nib
import numpy as np
import pytest

import mrigui
from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice, TileDone
from mrigui.engine.models import Blueprint
from mrigui.engine.training.history import read_history
from mrigui.engine.training.runs import Run
from mrigui.networks.unrolled import Unrolled
from mrigui.scans.kspace import KSpace
from mrigui.scans.volume import Origin
from mrigui.scans.zero_filled import zero_filled_volume
from mrigui.tasks import TASKS, find_model, task_of
from tests.cases import set_up
from tests.helpers import SHARED, needs_real_data, oblique_affine, save_nifti
from tests.kspace import TINY_UNROLLED, gain, head_slices, lines, rss, save_fastmri, scanned

IMAGE = head_slices()
WIDTH = IMAGE.shape[2]
METHODS = ["reconstruct", "compressed-sensing"]


def reconstructed(model, kspace, **settings):
    """As (slice, readout, phase)."""
    outputs = mrigui.infer(model, zero_filled_volume(KSpace(kspace[None])), **settings)
    return np.moveaxis(outputs["reconstruction"].voxels, 2, 0)


@pytest.mark.parametrize(
    ("model", "coils", "least"), [(m, c, g) for m in METHODS for c, g in ((1, 2.5), (8, 12), (16, 12))]
)
def test_undersampled_scans_gain_and_keep_their_size(model, coils, least):
    kspace = scanned(IMAGE, coils) * lines(WIDTH, 3 if coils > 1 else None)
    image = reconstructed(model, kspace)
    assert image.shape == IMAGE.shape
    assert gain(image, kspace, IMAGE) > least


@pytest.mark.parametrize("model", METHODS)
@pytest.mark.parametrize("coils", [1, 4])
def test_the_result_follows_the_datas_scale_and_its_axis_order(model, coils):
    kspace = scanned(IMAGE, coils) * lines(WIDTH, 2)
    expected = reconstructed(model, kspace)
    for scale in (1e-22, 1e9j):
        np.testing.assert_allclose(reconstructed(model, scale * kspace) / abs(scale), expected, atol=5e-3)
    np.testing.assert_allclose(reconstructed(model, kspace.swapaxes(2, 3)).swapaxes(1, 2), expected, atol=1e-3)


def test_a_fully_sampled_or_empty_slice_is_left_as_measured():
    kspace = scanned(head_slices(2), 4) * np.reshape([1, 0], (2, 1, 1, 1))
    np.testing.assert_allclose(reconstructed("reconstruct", kspace), rss(kspace), atol=1e-5)


@pytest.mark.parametrize(("step", "notices"), [(1, 1), (3, 0)])
def test_a_fully_sampled_scan_gets_a_notice_and_no_ordinary_scan_a_warning(step, notices):
    scan = zero_filled_volume(KSpace((scanned(IMAGE, 4) * lines(WIDTH, step))[None]))
    model = find_model("reconstruct")
    predictor = task_of(model).predictor(model, task_of(model).inference_settings())
    events = list(predictor.predict(mrigui.Case("", (scan,)), Control()))
    assert sum(isinstance(event, Notice) for event in events) == notices
    assert not any(isinstance(event, Doubt) for event in events)


def test_many_coils_with_no_centre_are_refused_with_the_cause():
    with pytest.raises(mrigui.UserError, match="centre is 1 samples wide, and coil maps need 8"):
        reconstructed("reconstruct", scanned(IMAGE, 4) * (np.arange(WIDTH) % 2 == WIDTH // 2 % 2))


def test_slices_arrive_one_by_one_from_the_crosshair():
    scan, control = zero_filled_volume(KSpace((scanned(head_slices(4)) * lines(WIDTH))[None])), Control()
    control.focus, model = scan.to_world(np.array([0, 0, 3])), find_model("compressed-sensing")
    predictor = task_of(model).predictor(model, task_of(model).inference_settings(iterations=1))
    tiles = [event for event in predictor.predict(mrigui.Case("", (scan,)), control) if isinstance(event, TileDone)]
    assert [(tile.region[2].start, tile.progress) for tile in tiles] == [(3, 0.25), (2, 0.5), (1, 0.75), (0, 1)]


def test_a_magnitude_scan_is_undersampled_marked_and_scored_on_its_own_grid(tmp_path, cli):
    truth, affine = 700 * head_slices(2).transpose(2, 0, 1), oblique_affine((2, 4, 2))
    path = save_nifti(tmp_path / "head.nii", truth, affine)
    assert "is not raw k-space" in cli("infer", "reconstruct", path, "-o", tmp_path)[2]
    assert cli("infer", "reconstruct", path, "-o", tmp_path, "--set", "acceleration=3", "--set", "coils=4")[0] == 0
    image, error = (nib.load(tmp_path / f"head_{name}.nii.gz") for name in ("reconstruction", "error"))
    np.testing.assert_allclose(image.affine, affine, atol=1e-5)
    np.testing.assert_allclose(error.get_fdata(), np.abs(image.get_fdata() - truth), atol=1e-3)
    assert mrigui.open_case(tmp_path / "head_undersampled.nii.gz").volumes[0].origin is Origin.SIMULATED
    scores = json.loads((tmp_path / "head_reconstruction.json").read_text())["Found"]["scores"]
    peak = np.percentile(truth[truth > 0], 99)
    squares = error.get_fdata()[truth > 0.05 * peak] ** 2
    assert scores["reconstruction"]["psnr"] == pytest.approx(10 * np.log10(peak**2 / squares.mean()), abs=0.01)
    assert scores["reconstruction"]["nmse"] < scores["zero-filled"]["nmse"] / 3


@pytest.mark.parametrize("source", ["magnitudes", "raw files"])
def test_training_learns(tmp_path, heads, source):
    if source == "raw files":
        heads = tmp_path / "raw"
        for seed in (1, 2, 3):  # other heads than IMAGE, at its voxel size
            save_fastmri(heads / f"{seed}.h5", 1e-6 * scanned(head_slices(3, 2.0, seed), 2, seed=seed))
    model = mrigui.train(
        "reconstruct",
        heads,
        tmp_path / "run",
        steps=120,
        validate_every=120,
        learning_rate=0.03,
        precision="float32",
        masks="gaussian",
        **TINY_UNROLLED,
    )
    first, last = read_history(Run(tmp_path / "run").history)["validation/psnr"].values
    assert last > first + 0.2
    kspace = scanned(IMAGE, 2) * lines(WIDTH)
    # An untrained network gains 0.4 dB, by data consistency alone. This training reaches 5 dB or more.
    assert gain(reconstructed(model, kspace), kspace, IMAGE) > 2


def test_undersampled_files_are_no_truth_to_train_on(tmp_path):
    save_fastmri(tmp_path / "data" / "a.h5", scanned(IMAGE) * lines(WIDTH))
    with pytest.raises(mrigui.UserError, match=r"a is undersampled \d\.\d times already"):
        mrigui.train("reconstruct", tmp_path / "data", tmp_path / "run", steps=1)


def test_air_has_the_noise_floor_of_the_full_scan():
    full = scanned(IMAGE, 8, noise=0.02)
    image = reconstructed("reconstruct", full * lines(WIDTH, 3))
    assert image[IMAGE == 0].mean() == pytest.approx(rss(full)[IMAGE == 0].mean(), rel=0.1)


@needs_real_data
def test_the_bundled_model_on_a_real_16_coil_scan():
    with h5py.File(SHARED / "kspace/brain_flash_16ch.h5") as file:
        full = file["kspace"][()]
    full /= np.percentile(rss(full), 99)
    assert gain(reconstructed("reconstruct", full * lines(128, 4)), full * lines(128, 4), rss(full)) > 9


@pytest.mark.parametrize("coil_share", [0, 1])
def test_a_training_step_reads_nothing_back_from_the_device(heads, coil_share):
    _, recipe, network = set_up("reconstruct", heads, multi_coil_share=coil_share)
    batch = {name: values.to("meta") for name, values in recipe.batch(np.random.default_rng(0)).items()}
    network.to("meta")
    recipe.losses(network, batch, 0).terms["log error"].backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_a_model_of_the_first_release_does_not_steer():
    released = Blueprint(network={"cascades": 8, "width": 24, "iterations": 4}, inputs={})
    assert isinstance(TASKS["reconstruct"].network(released), Unrolled)


def test_compressed_sensing_unfolds_a_clean_scan_from_coils_that_differ_little():
    image = head_slices(1, 1.5)
    kspace = scanned(image, 8, noise=1e-4) * lines(image.shape[2], 4)
    # Stopped early, or with a penalty that vanishes with the noise, it gains 15 dB at most.
    assert gain(reconstructed("compressed-sensing", kspace), kspace, image) > 22
