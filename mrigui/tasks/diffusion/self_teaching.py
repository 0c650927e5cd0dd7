"""The loss `self-taught`: GSURE on undersampled scans, and lessons from the denoiser's own images of them.

Each step has three parts, none of which sees a clean scan:

1. GSURE scores the network on measured slices, with some lines withheld. It also calibrates the error bar.
2. The network reconstructs those slices from all their lines, and keeps every measured sample as it is.
3. Its images are turned, given lesions, and scanned again in simulation. Their errors are then known at every pixel,
   and teach the denoiser and its error bar.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.hardware.devices import in_float32
from mrigui.engine.recipe import Batch, Losses, Recipe, Validation
from mrigui.engine.tiled import Tiler
from mrigui.networks.diffuser import Diffuser
from mrigui.physics.coils import blurred_maps
from mrigui.physics.encoding import Encoding
from mrigui.physics.fields import Dice
from mrigui.physics.fourier import to_image, to_kspace
from mrigui.physics.masks import Mask, outer_part
from mrigui.tasks.diffusion.denoising import SIGMA_MAX, TRAINED_SIGMAS, State, traced
from mrigui.tasks.diffusion.error_bar import log_variance
from mrigui.tasks.diffusion.gsure import gsure_terms, topped_up
from mrigui.tasks.diffusion.measurements import Measurements, by_mask_shape, square_side
from mrigui.tasks.diffusion.own_images import own_images, simulated_terms
from mrigui.tasks.diffusion.settings import DiffusionTraining
from mrigui.tasks.diffusion.validation import validate_on_held_out_lines
from mrigui.tasks.kspace.cutting import Cutter
from mrigui.tasks.kspace.drawing import strip_of
from mrigui.tasks.kspace.examples import examples_of
from mrigui.tasks.kspace.problem import Problem, phase_centre
from mrigui.tasks.kspace.settings import SupervisedTraining

_BATCH_SIZE = 4
_CUDA_BATCH_SIZE = 24
# A batch has one measured slice for so many simulated strips.
_STRIPS_PER_SLICE = 6
# GSURE scores one row of the measured slices for so many simulated rows.
_ROWS_PER_SCORED_ROW = 3
_SLICES_PER_PROBE = 2
# At one step in so many, the state holds the withheld lines under noise. At the others it is noise alone.
_NOISED_EVERY = 4
_GSURE_WEIGHT = 0.5
_CALIBRATION_WEIGHT = 0.1
# No single batch may claim a larger ratio of the real error to the expected one.
_MOST_RATIO = 10
_LEAST_ERROR = 1e-5


class _Protocol(NamedTuple):
    """How a batch of the network's own images is scanned."""

    coils: int
    points: bool
    matrix_share: float
    share: float


_PROTOCOLS = (_Protocol(1, False, 1, 0.78), _Protocol(8, False, 0.625, 0.15), _Protocol(1, True, 0.5, 0.07))


class _Prepared(NamedTuple):
    """What is worked out once about a measurement."""

    scale: float
    noise: float
    """As a reconstruction would estimate it, on that scale."""
    centre: tuple[int, int]
    outer: Mask
    brightness: Tensor
    """The zero-filled image's mean along each row, as (row, 1)."""


class SelfTaughtRecipe(Recipe[Diffuser]):
    """The batches, the losses and the validation of a denoiser that teaches itself.

    A batch holds the `mask`, `centres` and `coils` of the simulated scans, as `examples_of` takes them, and these of
    the measured slices:

    - `measured`: the k-space, with its `measured_mask`, and the `measured_centres` that give its phase
    - `noise`, as a reconstruction would estimate it, and `sigma_0`, as it is
    - `withheld`: the lines to withhold, and `stands_for`: how many missing lines each represents
    - `scored_rows`: the numbers of the rows that GSURE scores
    """

    def __init__(self, data: Measurements, settings: DiffusionTraining) -> None:
        self._data = data
        self._settings = settings
        self._groups = by_mask_shape(data.training)
        # The numbers of the measurements that can share a batch, by their shape and their mask's.
        self._alike: dict[tuple[tuple[int, ...], ...], list[int]] = {}
        for number, measurement in enumerate(data.training):
            self._alike.setdefault((measurement.shape, measurement.mask.shape), []).append(number)
        self._simulation = SupervisedTraining(seed=settings.seed)
        self._cutter = Cutter([], self._simulation)
        self._known: dict[int, _Prepared] = {}
        self.scored_cases = len({measurement.scan_number for measurement in data.validation})
        self.batch_size = settings.batch_size or _BATCH_SIZE
        self.cuda_batch_size = _CUDA_BATCH_SIZE
        self.samples_per_epoch = len(data.training)

    def batch(self, rng: np.random.Generator) -> Batch:
        return next(self.batches(rng))

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        """Batches from one draw of measured slices. Each has other withheld lines, and other simulated masks."""
        example = self._data.training[rng.integers(len(self._data.training))]
        alike = self._alike[example.shape, example.mask.shape]
        numbers = rng.choice(alike, math.ceil(self.batch_size / _STRIPS_PER_SLICE)).tolist()
        slices = [self._slice(number) for number in numbers]
        measured = {name: np.stack([each[name] for each in slices]) for name in slices[0]}
        while True:
            batch = measured | self._withholding(numbers, rng)
            batch["scored_rows"] = np.stack([self._scored_rows(number, rng) for number in numbers])
            tensors = {name: torch.from_numpy(values) for name, values in batch.items()}
            yield tensors | self._simulated_masks(square_side(max(example.shape)), rng)

    def _prepared(self, number: int) -> _Prepared:
        if number not in self._known:
            measurement = self._data.training[number]
            mask = measurement.mask
            problem = Problem.of(torch.from_numpy(measurement.kspace)[None], mask, virtual_coils=1)
            centre = phase_centre(mask, measurement.shape)
            brightness = problem.zero_filled[0].mean(1, keepdim=True)
            prepared = _Prepared(float(problem.scale), float(problem.noise), centre, outer_part(mask), brightness)
            self._known[number] = prepared
        return self._known[number]

    def _slice(self, number: int) -> dict[str, np.ndarray]:
        """One measured slice's part of a batch."""
        measurement = self._data.training[number]
        prepared = self._prepared(number)
        return {
            "measured": measurement.kspace * np.float32(1 / prepared.scale),
            "measured_mask": measurement.mask.astype(np.float32),
            "measured_centres": np.array(prepared.centre),
            "noise": np.full((1, 1), prepared.noise, np.float32),
            "sigma_0": np.full((1, 1), measurement.noise / prepared.scale, np.float32),
        }

    def _scored_rows(self, number: int, rng: np.random.Generator) -> np.ndarray:
        """Neighbouring rows under a mask of lines, where each row is a problem of its own. Under points, all rows."""
        measurement = self._data.training[number]
        rows = np.arange(measurement.shape[0])
        if len(measurement.mask) > 1:
            return rows
        simulated_rows = min(self.batch_size, _STRIPS_PER_SLICE) * self._settings.strip
        length = min(math.ceil(simulated_rows / _ROWS_PER_SCORED_ROW), len(rows))
        return rows[strip_of(self._prepared(number).brightness, length, rng)]

    def _withholding(self, numbers: list[int], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The lines to withhold from these measurements.

        A line that is measured with the probability p, and then withheld with h, stands for itself and for
        (1 - p) / (p h) lines that were not measured.
        """
        outer = np.stack([self._prepared(number).outer for number in numbers])
        group = self._groups[outer.shape[1:]]
        expected = np.maximum(group.expected_mask, 1 / len(group.members))
        share = self._settings.hidden_share
        withheld = (outer & (rng.random(outer.shape) < share)).astype(np.float32)
        return {"withheld": withheld, "stands_for": withheld * (1 + (1 - expected) / (expected * share))}

    def _simulated_masks(self, side: int, rng: np.random.Generator) -> dict[str, Tensor]:
        protocol = _PROTOCOLS[rng.choice(len(_PROTOCOLS), p=[each.share for each in _PROTOCOLS])]
        matrix = max(square_side(0), round(protocol.matrix_share * side))
        count = math.ceil(self.batch_size / 2) if protocol.coils > 1 or protocol.points else self.batch_size
        masks = self._cutter.masks(rng, count, (matrix, matrix), protocol.coils, protocol.points)
        return masks | {"coils": torch.zeros(protocol.coils)}

    def losses(self, network: Diffuser, batch: Batch, step: int) -> Losses:
        scans = own_images(network, _problem(batch, batch["measured_mask"]), count=len(batch["mask"]))
        scans |= {name: batch[name] for name in ("mask", "centres", "coils")}
        examples = examples_of(scans, self._simulation.noise_range, self._settings.strip)
        terms = _measured_terms(network, batch, is_blind=(step + 1) % _NOISED_EVERY > 0)
        terms["divergence"] = self._settings.divergence_weight * terms["divergence"]
        terms |= simulated_terms(network, examples, self._settings.lesion_weight)
        metrics = {"calibration": (network.error_bar.log_calibration / 2).exp()} if network.error_bar else {}
        return Losses(terms, metrics)

    def validate(self, network: Diffuser, tiler: Tiler) -> Validation:
        return validate_on_held_out_lines(network, self._data.validation, self._settings, tiler)


def _problem(batch: Batch, mask: Tensor) -> Problem:
    """The batch's measured slices, with only the samples in `mask`."""
    kspace = (mask * batch["measured"])[:, None]
    centres = batch["measured_centres"][..., None, None]
    phase = blurred_maps(kspace, (centres[:, 0], centres[:, 1]))
    noise = batch["noise"]
    return Problem(to_image(kspace), Encoding(phase, mask[:, None]), noise, scale=torch.ones_like(noise))


def _measured_terms(network: Diffuser, batch: Batch, is_blind: bool) -> dict[str, Tensor]:
    """The losses on the measurements: the terms of GSURE as shares of its error term, and the calibration.

    The denoiser gets the withheld lines only in its noisy state, which is noise alone if it `is_blind`. Those lines
    are weighted to stand for all that are missing. GSURE then estimates e², the mean squared error of the whole image,
    and with v the error bar's variance:

        calibration = e² / (c mean v) + log c, which is least where c v has the size of the real error
    """
    withheld = batch["withheld"]
    shown = batch["measured_mask"] - withheld
    sigma_0 = batch["sigma_0"]
    rows = batch["scored_rows"][..., None].expand(-1, -1, shown.shape[2])
    measured = to_kspace(to_image(batch["measured"]).gather(1, rows))
    phase = _problem(batch, shown).encoding.maps[:, 0].gather(1, rows)
    sigma = Dice.for_each(sigma_0).log_uniform(*TRAINED_SIGMAS).maximum(sigma_0)
    if is_blind:
        sigma = torch.full_like(sigma, SIGMA_MAX)
    noised = torch.where(shown > 0, measured, topped_up(measured, withheld, sigma_0, sigma))
    guides = []
    traces = []

    def estimate(kspace: Tensor) -> Tensor:
        part = slice(len(kspace))
        aliased = to_image(shown[part] * kspace)[:, None]
        noise = batch["noise"][part]
        guides.append(Problem(aliased, Encoding(phase[part, None], shown[part, None]), noise, torch.ones_like(noise)))
        state = State(kspace, sigma[part], withheld[part], phase[part], is_blind)
        traces.append(traced(network, state, guides[-1]))
        return to_kspace(phase[part] * traces[-1].images)

    weights = shown + batch["stands_for"]
    gsure = gsure_terms(estimate, noised, measured, weights, sigma_0, math.ceil(len(measured) / _SLICES_PER_PROBE))
    share = _GSURE_WEIGHT / (gsure.error.detach() + _LEAST_ERROR)
    terms = {"error": share * gsure.error, "divergence": share * gsure.divergence}
    if network.error_bar:
        log_calibration = network.error_bar.log_calibration
        terms["calibration"] = 0 * log_calibration  # every parameter needs a gradient at every step
        if is_blind:
            with torch.no_grad(), in_float32(measured):
                own_noise = (weights * 2 * sigma_0.square()).mean()
                squared_error = gsure.error + gsure.divergence - own_noise
                expected = log_variance(network.error_bar, traces[0], guides[0]).exp().mean()
                ratio = (squared_error / expected).clamp(0, _MOST_RATIO)
            terms["calibration"] = _CALIBRATION_WEIGHT * (ratio * (-log_calibration).exp() + log_calibration)
    return terms
