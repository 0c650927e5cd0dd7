"""The GSURE loss, which needs no clean data.

It is from Kawar et al. (2023), "GSURE-Based Diffusion Model Training with Corrupted Data". Let x be clean k-space,
P a scan's mask, y = P (x + noise of sigma_0) its measurements, y_t = y + further noise, and W = E[P]^(-1/2). For a
denoiser f:

    E[ |W P (f(y_t) - y)|² + 2 sigma_0² div(P W² f)(y_t) ] = E[ |W P (f(y_t) - x)|² ] + a constant

The left side can be computed from y alone. K-space is complex, as (batch, row, column), and sigmas are (batch, 1, 1).
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from mrigui.engine.hardware.devices import in_float32
from mrigui.physics.fourier import power

# The step of the finite difference, in units of sigma_0.
_PROBE_STEP = 0.2


class GsureTerms(NamedTuple):
    """The two terms of the loss, each a mean over the entries of k-space."""

    error: Tensor
    divergence: Tensor


def normal_like(values: Tensor) -> Tensor:
    """Complex noise with a deviation of 1 in each real component. torch's own has that in both together."""
    return torch.view_as_complex(torch.randn((*values.shape, 2), device=values.device))


def topped_up(measured: Tensor, mask: Tensor, sigma_0: Tensor, sigma: Tensor) -> Tensor:
    """y_t = P y + sqrt(sigma² - P sigma_0²) noise.

    Every entry then has a noise level of `sigma`, and those outside `mask` hold nothing else.
    """
    missing_variance = (sigma.square() - mask * sigma_0.square()).clamp(min=0)
    return mask * measured + missing_variance.sqrt() * normal_like(measured)


def gsure_terms(
    estimate: Callable[[Tensor], Tensor],
    noised: Tensor,
    measured: Tensor,
    weights: Tensor,
    sigma_0: Tensor,
    probed: int,
) -> GsureTerms:
    """The loss of the denoiser `estimate`, where `noised` is y_t, `measured` is y, and `weights` is P W².

    The divergence is Hutchinson's estimate from one random probe b, on the first `probed` samples of the batch:

        div(P W² f)(y_t) ≈ Re b^H P W² (f(y_t + h b) - f(y_t)) / h
    """
    sigma_0 = sigma_0[:probed]
    step = _PROBE_STEP * sigma_0
    # A difference of two outputs would drown in half precision.
    with in_float32(noised):
        output = estimate(noised)
        probe = normal_like(noised[:probed])
        nudged_output = estimate(noised[:probed] + step * probe)
        slope = (nudged_output - output[:probed]) / step
    divergence = 2 * sigma_0.square() * weights[:probed] * (probe.conj() * slope).real
    error = weights * power(output - measured)
    return GsureTerms(error.mean(), divergence.mean())
