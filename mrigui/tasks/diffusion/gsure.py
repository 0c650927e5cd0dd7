"""The GSURE loss of Kawar et al. (2023), which needs no clean data.

With y = P (x + noise of sigma_0), y_t = y + further noise, and W = E[P]^(-1/2):

    E[ |W P (f(y_t) - y)|² + 2 sigma_0² div(P W² f)(y_t) ] = E[ |W P (f(y_t) - x)|² ] + a constant
"""

from collections.abc import Callable

import torch
from torch import Tensor

from mrigui.engine.hardware.devices import in_float32
from mrigui.physics.fourier import power

_PROBE_STEP = 0.2


def normal_like(values: Tensor) -> Tensor:
    """With a deviation of 1 in each real component. torch's own complex noise has that in all."""
    return torch.view_as_complex(torch.randn((*values.shape, 2), device=values.device))


def topped_up(measured: Tensor, mask: Tensor, sigma_0: Tensor, sigma: Tensor) -> Tensor:
    """Every entry gets a noise level of `sigma`, and those outside `mask` hold nothing else."""
    return mask * measured + (sigma.square() - mask * sigma_0.square()).clamp(min=0).sqrt() * normal_like(measured)


def gsure_terms(
    estimate: Callable[[Tensor], Tensor],
    noised: Tensor,
    measured: Tensor,
    weights: Tensor,
    sigma_0: Tensor,
    probed: int,
) -> tuple[Tensor, Tensor]:
    """The error and the divergence term, as means over the entries. `weights` is P W².

    The divergence is Hutchinson's estimate from one probe, on the first `probed` of the batch.
    """
    # A difference of two outputs would drown in half precision.
    with in_float32(noised):
        output, probe, sigma_0 = estimate(noised), normal_like(noised[:probed]), sigma_0[:probed]
        change = (estimate(noised[:probed] + _PROBE_STEP * sigma_0 * probe) - output[:probed]) / (_PROBE_STEP * sigma_0)
    divergence = 2 * sigma_0.square() * weights[:probed] * (probe.conj() * change).real
    return (weights * power(output - measured)).mean(), divergence.mean()
