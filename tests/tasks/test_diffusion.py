import numpy as np
import pytest
import torch
from torch import nn

import mrigui
from mrigui.engine.control import Cancelled, Control
from mrigui.engine.events import TileDone
from mrigui.engine.task import DataSource
from mrigui.engine.training.history import read_history
from mrigui.engine.training.runs import Run
from mrigui.networks.diffuser import Diffuser, Trace
from mrigui.physics.encoding import Encoding
from mrigui.physics.fourier import power, to_image, to_kspace
from mrigui.scans.kspace import KSpace
from mrigui.scans.measures.quality import rank_agreement
from mrigui.scans.volume import Origin
from mrigui.scans.zero_filled import zero_filled_volume
from mrigui.tasks import find_model, find_task
from mrigui.tasks.diffusion import measurements, sampling, self_teaching
from mrigui.tasks.diffusion.denoising import State, denoised
from mrigui.tasks.diffusion.gsure import gsure_terms, normal_like, topped_up
from mrigui.tasks.diffusion.measurements import by_mask_shape
from mrigui.tasks.kspace.problem import Problem
from tests.kspace import TINY_UNROLLED, gain, head_slices, lines, save_fastmri, scanned

TASK = find_task("diffusion")
IMAGE = head_slices()
TINY = TINY_UNROLLED | {"slices_per_scan": 8, "precision": "float32"}


def scan_of(coils=1):
    return zero_filled_volume(
        KSpace((scanned(IMAGE, coils, 0.01) * lines(IMAGE.shape[2], 3 if coils > 1 else None))[None])
    )


def loaded(folder, **values):
    settings = TASK.training_settings.parse(TINY | values)
    return TASK.load_data(DataSource(folder), settings, lambda _: None), settings


@pytest.mark.parametrize("passed_on", [0.3, 0.9])
def test_gsure_is_the_projected_error_plus_a_constant_but_not_without_its_divergence(passed_on):
    torch.manual_seed(0)
    count, expected = 20_000, torch.linspace(0.3, 1, 6)
    network = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.Tanh(), nn.Conv2d(4, 2, 3, padding=1)).requires_grad_(
        False
    )

    def estimate(kspace):
        change = network(torch.view_as_real(to_image(kspace)).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return passed_on * kspace + to_kspace(torch.view_as_complex(change.contiguous()))

    clean, mask = normal_like(torch.empty(count, 4, 6)), (torch.rand(count, 1, 6) < expected).float()
    sigma_0, weights = torch.full((count, 1, 1), 0.5), mask / expected
    measured = mask * (clean + sigma_0 * normal_like(clean))
    noised = topped_up(measured, mask, sigma_0, torch.tensor(0.8))
    error, divergence = gsure_terms(estimate, noised, measured, weights, sigma_0, count)
    supervised, constant = (weights * power(estimate(noised) - clean)).mean(), 2 * 0.5**2
    assert error + divergence - supervised == pytest.approx(constant, abs=0.01)
    assert error - supervised < constant - 0.2
    assert torch.view_as_real(noised - mask * clean).std((0, 1, 3)) == pytest.approx([0.8] * 6, rel=0.01)


@pytest.mark.parametrize("loss", ["gsure", "hidden-lines", "self-taught", "oracle"])
def test_only_the_oracle_reads_an_unmeasured_sample_or_a_clean_image(heads, monkeypatch, loss):
    """Every sample outside a slice's mask is made NaN, in the clean and in the noisy k-space, before any is kept."""

    def poisoned(image):
        return to_kspace(image).masked_fill(torch.from_numpy(~fixed(None, image.shape)), torch.nan)

    def fixed(_kind, shape, *_):
        return lines(shape[1])[None]

    monkeypatch.setattr(measurements, "to_kspace", poisoned)
    monkeypatch.setattr(measurements, "mask_for", fixed)
    data, settings = loaded(heads, loss=loss)
    blueprint = TASK.blueprint(data, settings, None)
    recipe, network = TASK.recipe(data, settings, blueprint), TASK.network(blueprint)
    batch = recipe.batch(np.random.default_rng(0))
    terms = [term for step in (0, 1) for term in recipe.losses(network, batch, step).terms.values()]
    assert all(term.isfinite() for term in terms) == (loss != "oracle")
    assert all(each.clean is None for each in data.training + data.validation) == (loss != "oracle")


def test_clean_scans_are_corrupted_once_with_the_stated_noise(heads):
    first, again, noisier = (loaded(heads, sigma_0=level)[0].training for level in (1, 1, 3))
    np.testing.assert_array_equal(first[0].values, again[0].values)
    assert (noisier[0].values - first[0].values).real.std() == pytest.approx(0.02, rel=0.1)
    assert len({each.mask.tobytes() for each in first}) > len(first) / 2


def test_the_expected_mask_comes_from_the_data_and_lines_that_nobody_measures_get_a_warning(tmp_path):
    images = head_slices(2, 4.0)
    masks = np.array([lines(width := images.shape[2], step) for step in (4, 6)])
    for number, mask in enumerate(masks):
        save_fastmri(tmp_path / f"sub-1_{number}.h5", scanned(images, 3) * mask)
    data, _ = loaded(tmp_path)
    [(group, expected)] = by_mask_shape(data.training).values()
    assert len(group) == 2 * 2 * 3
    np.testing.assert_allclose(expected[0], masks.mean(0))
    assert f"of {width} lines, none measures {(~masks.any(0)).sum()} of those" in data.report.notes[-1]
    with pytest.raises(mrigui.UserError, match="undersampled"):
        loaded(tmp_path, loss="oracle")


def test_undersampled_files_alone_teach_it_to_fill_held_out_lines(tmp_path):
    for seed in range(4):
        images = head_slices(6, 3.0, seed)
        masks = np.array([lines(images.shape[2], seed=9 * seed + index) for index in range(6)])
        save_fastmri(tmp_path / "data" / f"{seed}.h5", (scanned(images, 1, 0.01, seed) * masks[:, None, None])[:, 0])
    with pytest.warns(UserWarning, match="none measures"):
        mrigui.train(
            "diffusion", tmp_path / "data", tmp_path / "run", steps=150, validate_every=150, learning_rate=0.01, **TINY
        )
    history = read_history(Run(tmp_path / "run").history)
    assert np.diff(history["validation/held_out"].values)[0] > 0.2
    assert history.keys() >= {"loss/error", "loss/divergence"}


def test_a_sample_with_an_empty_mask_is_denoised_as_one_with_no_measurements():
    torch.manual_seed(0)
    network, sigma = Diffuser(2, 8), torch.full((1, 1, 1), 0.2)
    state = State(normal_like(torch.empty(1, 16, 16)), sigma)
    encoding = Encoding(torch.ones(1, 1, 16, 16, dtype=torch.complex64), torch.zeros(1, 1, 1, 16))
    empty = Problem(torch.zeros_like(encoding.maps), encoding, sigma / 10, sigma)
    torch.testing.assert_close(denoised(network, state, empty), denoised(network, state, None))


def test_withheld_lines_stand_for_all_that_are_missing(heads):
    data, settings = loaded(heads, loss="self-taught", slices_per_scan=30, acceleration=2, mask="random")
    recipe = self_teaching.SelfTaughtRecipe(data, settings)
    batches = [recipe.batch(np.random.default_rng(seed)) for seed in range(200)]
    missing = np.mean([1 - (batch["measured_mask"] - batch["withheld"]).mean() for batch in batches])
    assert np.mean([batch["stands_for"].mean() for batch in batches]) == pytest.approx(missing, rel=0.06)


def test_gsure_tells_the_calibration_the_true_error_of_the_whole_image(heads, monkeypatch):
    """The denoiser is a fixed blur, and its error bar claims a variance of 0.01 everywhere."""
    whole = {"slices_per_scan": 30, "acceleration": 2, "mask": "random", "sigma_0": 5, "batch_size": 18, "strip": 64}
    data, settings = loaded(heads, loss="oracle", **whole)
    recipe, network = self_teaching.SelfTaughtRecipe(data, settings), Diffuser(1, 8, error_bar=True)
    cleans = {each.values[0]: each.clean for each in data.training}
    scales = {each.values[0]: recipe._prepared(number).scale for number, each in enumerate(data.training)}
    firsts, outputs = list(cleans), []

    def blurred(_network, _state, guide):
        outputs.append(0.8 * guide.aliased[:, 0])
        return Trace(outputs[-1] / guide.encoding.maps[:, 0], None, None)

    monkeypatch.setattr(self_teaching, "traced", blurred)
    monkeypatch.setattr(self_teaching, "log_variance", lambda *_: torch.tensor(0.01).log())
    scaled_firsts = np.array([first / scales[first] for first in firsts])
    told, true = [], []
    for seed in range(60):
        batch = recipe.batch(np.random.default_rng(seed))
        told.append(self_teaching._measured_terms(network, batch, is_blind=True)["calibration"].item() / 0.1 * 0.01)
        for measured, output in zip(batch["measured"].numpy(), outputs[-2], strict=False):
            first = firsts[np.abs(scaled_firsts - measured[measured != 0][0]).argmin()]
            true.append(power(to_kspace(output) - torch.tensor(cleans[first]) / scales[first]).mean())
    assert np.mean(told) == pytest.approx(np.mean(true), rel=0.1)


@pytest.mark.filterwarnings("ignore:No step improved")
def test_a_self_taught_error_bar_has_the_size_of_the_error_and_lapses_under_another_loss(tmp_path, heads):
    settings = TINY | {"steps": 120, "validate_every": 120, "learning_rate": 0.01, "acceleration": 2}
    best = mrigui.train("diffusion", heads, tmp_path / "run", loss="self-taught", **settings)
    outputs = mrigui.infer(best, scan := scan_of())
    image, uncertainty = (outputs[name].voxels[..., 0] for name in ("reconstruction", "uncertainty"))
    assert gain(image, scan.raw.samples[0], IMAGE) > 1
    assert 0.8 < np.mean((np.abs(image - IMAGE[0]) < 1.645 * uncertainty)[IMAGE[0] > 0.05]) < 0.98

    with pytest.warns(UserWarning, match="Only loss=self-taught trains the error bar"):
        mrigui.train("diffusion", heads, tmp_path / "tuned", start_from=str(best), **settings | {"steps": 1})
    tuned = Run(tmp_path / "tuned").last
    # After one step all samples are alike, so their deviation is nothing.
    deviation = mrigui.infer(tuned, scan, steps=1)["uncertainty"].voxels
    assert deviation.max() < 0.1 * mrigui.infer(best, scan, steps=1)["uncertainty"].voxels.mean()


@pytest.mark.parametrize("eta", [0, 1])
def test_the_sampler_draws_from_a_known_gaussian_given_its_exact_denoiser(monkeypatch, eta):
    monkeypatch.setattr(
        sampling, "denoised", lambda _, state, __: to_image(state.kspace) * 0.25 / (0.25 + state.sigma**2)
    )
    settings = TASK.inference_settings(samples=16, steps=400, eta=eta)
    *_, images = sampling.sample(
        TASK.network(find_model("reconstruct-diffusion").metadata.blueprint), False, None, (16, 16), settings
    )
    assert torch.view_as_real(images).std() == pytest.approx(0.5, rel=0.04)


@pytest.mark.parametrize(("coils", "least"), [(1, 2), (4, 5)])
def test_the_bundled_model_gains_and_knows_where_it_is_unsure(coils, least):
    outputs = mrigui.infer("reconstruct-diffusion", scan := scan_of(coils))
    image, uncertainty = (outputs[name].voxels[..., 0] for name in ("reconstruction", "uncertainty"))
    assert gain(image, scan.raw.samples[0], IMAGE) > least
    assert rank_agreement(uncertainty, image, IMAGE[0], 1) > 0.15
    assert 0.8 < np.mean((np.abs(image - IMAGE[0]) < 1.645 * uncertainty)[IMAGE[0] > 0.05]) < 0.99


def test_the_seed_fixes_the_sample():
    first, again, other = (
        mrigui.infer("reconstruct-diffusion", scan_of(), samples=1, steps=2, seed=seed) for seed in (1, 1, 2)
    )
    assert list(first) == ["reconstruction"]
    np.testing.assert_array_equal(first["reconstruction"].voxels, again["reconstruction"].voxels)
    assert np.abs(first["reconstruction"].voxels - other["reconstruction"].voxels).max() > 1e-3


def test_each_step_is_shown_and_sampling_can_be_cancelled_between_two():
    control, settings = Control(), TASK.inference_settings(steps=10, samples=1)
    events = TASK.predictor(find_model("reconstruct-diffusion"), settings).predict(
        mrigui.Case("", (scan_of(),)), control
    )
    shares = (event.progress for event in events if isinstance(event, TileDone))
    assert [next(shares), next(shares)] == [0.1, 0.2]
    control.cancel()
    with pytest.raises(Cancelled):
        next(shares)


def test_generated_images_are_marked_and_owe_nothing_to_the_scan(tmp_path):
    first, second = (
        mrigui.infer("reconstruct-diffusion", scan_of(coils), generate=True, samples=2)["generated"] for coils in (1, 4)
    )
    np.testing.assert_array_equal(first.voxels, second.voxels)
    mrigui.save(first, tmp_path / "a.nii")
    assert (first.frames, mrigui.open_case(tmp_path / "a.nii").volumes[0].origin) == (2, Origin.GENERATED)
