"""Training the denoiser on measurements."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.recipe import Batch, Losses, Recipe, Validation
from mrigui.engine.tiled import Tiler
from mrigui.networks.diffuser import Diffuser
from mrigui.physics.encoding import Encoding
from mrigui.physics.fourier import power, to_image, to_kspace
from mrigui.physics.masks import outer_part
from mrigui.tasks.common import log_uniform
from mrigui.tasks.diffusion.denoising import SIGMA_MAX, SIGMA_MIN, TRAINED_SIGMAS, State, denoised
from mrigui.tasks.diffusion.gsure import gsure_terms, topped_up
from mrigui.tasks.diffusion.measurements import Measurement, Measurements, by_mask_shape
from mrigui.tasks.diffusion.settings import DiffusionTraining
from mrigui.tasks.diffusion.validation import validate_on_held_out_lines
from mrigui.tasks.kspace.drawing import strip_of
from mrigui.tasks.kspace.problem import LEAST_NOISE, Problem

_BATCH_SIZE = 4
_SAMPLES_PER_PROBE = 4
_UNGUIDED_EVERY = 5
# The share of guided samples whose state is noise alone, as it is at the first step of sampling.
_BLIND_SHARE = 0.5
# The share of guided samples that stand for a noisier scan, and by how much at most.
_NOISIER_SHARE = 0.2
_MOST_NOISIER = 5.0


class DiffusionRecipe(Recipe[Diffuser]):
    """The batches, the three losses and the validation of the denoiser.

    A batch holds `_noise_levels`, each as (batch, 1, 1), and these, as (batch, row, column) or with one row for lines:

    - `measured`: the k-space y, and `mask`: the P that it was measured with
    - `withheld`: the part of P that `hidden-lines` keeps from the input
    - `weights`: P / E[P]
    - `phase`: the image's smooth phase, as numbers of magnitude 1
    - `clean`: all of the clean k-space, for the oracle alone
    """

    def __init__(self, data: Measurements, settings: DiffusionTraining, has_error_bar: bool = False) -> None:
        self.skips_parameters = has_error_bar
        self._data = data
        self._settings = settings
        self._groups = by_mask_shape(data.training)
        self.scored_cases = len({measurement.scan_number for measurement in data.validation})
        self.batch_size = settings.batch_size or _BATCH_SIZE
        self.samples_per_epoch = len(data.training)

    def batch(self, rng: np.random.Generator) -> Batch:
        return next(self.batches(rng))

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        """Batches from one draw of slices. Each has other strips of them, noise levels and withheld lines."""
        example = self._data.training[rng.integers(len(self._data.training))]
        group = self._groups[example.mask.shape]
        is_lines = len(example.mask) == 1
        # Under a mask of points a sample is a whole slice, which is as much work as a batch of strips.
        count = self.batch_size if is_lines else max(1, self.batch_size // _BATCH_SIZE)
        chosen = [group.members[index] for index in rng.integers(len(group.members), size=count)]
        length = min(self._settings.strip, *(measurement.shape[0] for measurement in chosen))
        expected_mask = torch.from_numpy(group.expected_mask).clamp(min=1 / len(group.members))
        samples_by_slice = [self._samples(measurement, length, rng) for measurement in chosen]
        for samples in zip(*samples_by_slice, strict=True):
            batch = {name: torch.stack([sample[name] for sample in samples]) for name in samples[0]}
            batch["weights"] = batch["mask"] / expected_mask
            yield batch

    def _samples(self, measurement: Measurement, length: int, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        """Samples of one measurement, without end: strips of this length under lines, and all of it under points."""
        mask = measurement.mask
        outer = outer_part(mask)
        problem = Problem.of(torch.from_numpy(measurement.kspace)[None], mask, virtual_coils=1)
        zero_filled = problem.zero_filled[0]
        sigma_0 = max(measurement.noise / float(problem.scale), LEAST_NOISE)
        clean_image = None
        if measurement.clean is not None:
            clean_image = to_image(torch.tensor(measurement.clean)) / problem.scale[0]
        while True:
            rows = strip_of(zero_filled, length, rng) if len(mask) == 1 else slice(None)
            withheld = outer & (rng.random(mask.shape) < self._settings.hidden_share)
            sample = {name: torch.full((1, 1), level) for name, level in _noise_levels(sigma_0, rng).items()}
            sample["mask"] = torch.from_numpy(mask).float()
            sample["withheld"] = torch.from_numpy(withheld).float()
            sample["measured"] = to_kspace(problem.aliased[0, 0, rows])
            sample["phase"] = problem.encoding.maps[0, 0, rows]
            if clean_image is not None:
                sample["clean"] = to_kspace(clean_image[rows])
            yield sample

    def losses(self, network: Diffuser, batch: Batch, step: int) -> Losses:
        """The loss of the denoiser's k-space f, relative to the error that is usual at the sample's noise.

            oracle:                 |f - clean|²
            gsure, hidden-lines:    |W P (f - y)|² + divergence_weight 2 sigma_0² div(P W² f)

        `gsure` explains the second. With `hidden-lines`, P also holds lines that the denoiser is not given, or is given
        under heavy noise, and that is what rewards filling a missing line.
        """
        settings = self._settings
        guided = settings.is_guided and step % _UNGUIDED_EVERY > 0
        evidence = _Evidence.of(batch, settings.loss, guided)
        noised = topped_up(batch["measured"], batch["mask"], batch["sigma_0"], evidence.noise_by_line())
        # With this weight, no noise level outweighs the rest.
        level_weight = 1 / _usual_error(evidence.guide_noise if guided else evidence.sigma)

        if settings.loss == "oracle":
            state = topped_up(batch["clean"], evidence.state_mask, torch.zeros_like(evidence.sigma), evidence.sigma)
            output = evidence.estimate(network, state, guide=noised)
            return Losses({"error": (level_weight * power(output - batch["clean"])).mean()})

        def estimate(kspace: Tensor) -> Tensor:
            return evidence.estimate(network, state=kspace, guide=kspace)

        weights = level_weight * batch["weights"]
        probed = math.ceil(len(noised) / _SAMPLES_PER_PROBE)
        terms = gsure_terms(estimate, noised, batch["measured"], weights, batch["sigma_0"], probed)
        return Losses({"error": terms.error, "divergence": settings.divergence_weight * terms.divergence})

    def validate(self, network: Diffuser, tiler: Tiler) -> Validation:
        return validate_on_held_out_lines(network, self._data.validation, self._settings, tiler)


@dataclass(frozen=True)
class _Evidence:
    """What the denoiser is shown of a batch in one training step.

    It always gets a noisy state. A guided step also gives it what it has when it reconstructs: measured lines at their
    own, low noise. Those are the guide.
    """

    guided: bool
    sigma: Tensor
    """The state's noise."""
    state_mask: Tensor
    """The lines on which the state holds anything but noise."""
    guide_noise: Tensor
    guide_mask: Tensor
    phase: Tensor

    @classmethod
    def of(cls, batch: Batch, loss: str, guided: bool) -> "_Evidence":
        """Share the measured lines out between the state and the guide, as suits the loss."""
        mask = batch["mask"]
        shown = mask - batch["withheld"] if loss == "hidden-lines" else mask
        if loss == "oracle":
            state_mask = torch.ones_like(mask)
        elif guided:
            state_mask = mask - shown
        else:
            state_mask = shown
        sigma = batch["guided_sigma" if guided else "sigma"]
        return cls(guided, sigma, state_mask, batch["guide_noise"], shown, batch["phase"])

    def noise_by_line(self) -> Tensor:
        """The noise that each line is topped up to: the guide's on its lines, and the state's on all others."""
        if not self.guided:
            return self.sigma
        return torch.where(self.guide_mask > 0, self.guide_noise, self.sigma)

    def estimate(self, network: Diffuser, state: Tensor, guide: Tensor) -> Tensor:
        """The denoiser's clean k-space, from the state's and the guide's. These may be the batch's first few alone."""
        part = slice(len(state))
        phase = self.phase[part]
        problem = None
        if self.guided:
            mask = self.guide_mask[part]
            noise = self.guide_noise[part]
            aliased = to_image(mask * guide)[:, None]
            problem = Problem(aliased, Encoding(phase[:, None], mask[:, None]), noise, scale=noise)  # scale is unused
        images = denoised(network, State(state, self.sigma[part], self.state_mask[part], phase), problem)
        return to_kspace(phase * images)


def _noise_levels(sigma_0: float, rng: np.random.Generator) -> dict[str, float]:
    """Draw one sample's noise levels, none below the measurement's own `sigma_0`.

    `sigma` is the state's in an unguided step. In a guided one the state has `guided_sigma`, and the guide has
    `guide_noise`.
    """
    is_blind = rng.random() < _BLIND_SHARE
    is_noisier = rng.random() < _NOISIER_SHARE
    return {
        "sigma_0": sigma_0,
        "sigma": log_uniform((max(sigma_0, SIGMA_MIN), SIGMA_MAX), rng),
        "guided_sigma": SIGMA_MAX if is_blind else max(sigma_0, log_uniform(TRAINED_SIGMAS, rng)),
        "guide_noise": sigma_0 * log_uniform((1, _MOST_NOISIER), rng) if is_noisier else sigma_0,
    }


def _usual_error(noise: Tensor) -> Tensor:
    """Roughly the squared error that is left where the cleanest evidence has this noise. It runs from 0.002 to 0.1."""
    return 2e-3 + 0.1 * noise / (noise + 3)
