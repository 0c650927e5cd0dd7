"""The denoiser of a diffusion model: cascades that know which parts of k-space they were given, and how noisily."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mrigui.networks.unrolled import CONDITIONS, PLANES, Cascade, next_prior, planes_of


class PriorError(NamedTuple):
    """The error that the network expects of a prior image. Each number is (batch, 1, 1)."""

    log_level: Tensor
    """The error's logarithm at middle frequencies."""
    slope: Tensor
    """How fast that falls with the frequency's logarithm."""
    log_on_measured: Tensor
    """The error's logarithm on measured lines."""


Update = Callable[[Tensor, PriorError], Tensor]
"""From a prior image and its expected error, to the image given the evidence."""
_ERROR_NUMBERS = len(PriorError._fields)
_ERROR_BAR_CASCADES = 3
_CLUES = 8
_TYPICAL_LOG_VARIANCE = -7.0
_LOG_VARIANCE_REACH = 8.0
_LEAST_ENERGY = 1e-5


class Trace(NamedTuple):
    """The denoiser's answer, and what it came by on the way."""

    images: Tensor
    start: Tensor
    """What the evidence gave before any cascade."""
    memory: Tensor
    """The last cascade's features."""


class ErrorBar(nn.Module):
    """Predicts the variance of each pixel's error from the denoiser's `Trace`, which it does not influence."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cascades = nn.ModuleList(Cascade(PLANES + _CLUES, width) for _ in range(_ERROR_BAR_CASCADES))
        self.log_calibration = nn.Parameter(torch.zeros(()))
        """By how much errors on real measurements exceed those on simulated ones, as a logarithm of variances."""
        self.register_load_state_dict_pre_hook(_stay_untrained_if_absent)  # type: ignore[no-untyped-call]

    @property
    def is_trained(self) -> bool:
        """Whether any step has moved it. The best model of a fine-tuning can be the one that it started from."""
        return bool(self.log_calibration != 0)

    def forward(self, trace: Trace, clues: Tensor, conditions: Tensor) -> Tensor:
        """The logarithm of the variance before calibration, as (batch, row, column).

        `clues` are (batch, row, column, 8) local energies that tend to grow with the error.
        """
        log_clues = ((clues + _LEAST_ENERGY).log() - _TYPICAL_LOG_VARIANCE) / 2
        planes = torch.cat([planes_of(trace.images, trace.start), log_clues], -1).detach()
        memory = trace.memory.detach()
        total = torch.zeros_like(planes[..., 0])
        for cascade in self.cascades:
            change, memory = cascade(planes, memory, conditions)
            total = total + change.real
        return _TYPICAL_LOG_VARIANCE + _LOG_VARIANCE_REACH * torch.tanh(total / _LOG_VARIANCE_REACH)


def _stay_untrained_if_absent(error_bar: ErrorBar, weights: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Let a denoiser with an error bar start from the weights of one without."""
    has_own_weights = not error_bar.log_calibration.is_meta
    if has_own_weights and not any(name.startswith(prefix) for name in weights):
        weights.update(error_bar.state_dict(prefix=prefix))


class Diffuser(nn.Module):
    """Estimates clean complex images, as (batch, row, column), from evidence that it sees only through `update`.

    It is built like `Unrolled`, with `update` in the place of data consistency:

        x = update(prior_k, error_k),    error_k = errors_k + error_changes_k · conditions
    """

    def __init__(self, cascades: int, width: int, error_bar: bool = False) -> None:
        super().__init__()
        self.cascades = nn.ModuleList(Cascade(PLANES, width) for _ in range(cascades))
        # One `PriorError` for each update: the blank image's, and then each cascade's.
        self.errors = nn.Parameter(torch.tensor([[-2.5, 1.3, 0.0]] + [[-3.2, 0.6, -3.0]] * cascades))
        self.error_changes = nn.Parameter(torch.zeros((cascades + 1) * _ERROR_NUMBERS * CONDITIONS))
        self.imaginary_kept = nn.Parameter(torch.full((cascades,), 0.5))
        self.error_bar = ErrorBar(width) if error_bar else None

    def forward(self, blank: Tensor, update: Update, conditions: Tensor) -> Trace:
        """The clean images, from a first prior of zeros. `conditions` (batch, `CONDITIONS`) describes the evidence."""
        changes = (self.error_changes.view(-1, _ERROR_NUMBERS, 1, CONDITIONS) * conditions).sum(-1)
        errors = (self.errors[..., None] + changes)[..., None, None]  # (update, number, batch, 1, 1)
        prior = blank
        memory = None
        start = update(prior, PriorError(*errors[0]))
        images = start
        for index, cascade in enumerate(self.cascades):
            change, memory = cascade(planes_of(images, prior), memory, conditions)
            prior = next_prior(images, self.imaginary_kept[index], change)
            images = update(prior, PriorError(*errors[index + 1]))
        assert memory is not None
        return Trace(images, start, memory)
