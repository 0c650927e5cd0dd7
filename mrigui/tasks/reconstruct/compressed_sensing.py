"""Compressed sensing, on one slice."""

from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor
from torch.nn import functional

from mrigui.physics import wavelets
from mrigui.physics.fourier import power
from mrigui.tasks.kspace.predictor import OUTPUT, Estimate, Method
from mrigui.tasks.kspace.problem import Problem

_WAVELET_LEVELS = 2
# The best penalty grows a little faster than the noise.
_USUAL_NOISE = 0.01
_USUAL_PENALTY = 0.0015
_PENALTY_EXPONENT = 1.5
# However clean a scan is, the coil maps have their faults.
_LEAST_PENALTY = 8e-5
_FINEST_THRESHOLD = 0.025
# With fewer, a clean scan from many coils is left far from unfolded.
_CG_STEPS = 7

_SHARE_BEFORE_REWEIGHTING = 0.25
_REWEIGHT_EVERY = 5
_MOST_WEIGHT = 3
_SIZE_AT_HALF_WEIGHT = 0.015
_TINY = 1e-20


class CompressedSensing(Method):
    """Minimises |A x - y|² / 2 + penalty |w W x|_1, with W an undecimated Haar transform.

    This is the L1-wavelet reconstruction of Lustig et al. (2007), solved by ADMM. With u the scaled duals, one
    iteration is

        b = W x + u
        u = b, with its magnitude clipped to w × threshold    (so b - u is b, soft-thresholded)
        x = argmin |A x - y|² + (penalty / threshold) |x - W^H (b - 2 u)|²

    The weights w are renewed from the image so far (Candès, Wakin and Boyd 2008). They rise in air and flat tissue,
    which leaves the coils fewer overlapping pixels to tell apart, and fall at edges, which then keep their contrast.
    """

    def __init__(self, penalty: float | None, iterations: int) -> None:
        """With no `penalty`, it follows each slice's noise."""
        self._penalty = penalty
        self._iterations = iterations

    def solve(self, problem: Problem) -> Iterator[Estimate]:
        for_noise = _USUAL_PENALTY * (float(problem.noise) / _USUAL_NOISE) ** _PENALTY_EXPONENT
        penalty = self._penalty or max(for_noise, _LEAST_PENALTY)
        weight = penalty / _FINEST_THRESHOLD
        # Where the coils see no signal, none is looked for.
        encoding = replace(problem.encoding, maps=problem.encoding.maps * problem.support)
        measured = problem.measured * problem.support
        plain_thresholds = _FINEST_THRESHOLD * measured.real.new_tensor(_threshold_shares()).view(-1, 1, 1, 1)
        first_reweighted = max(1, round(_SHARE_BEFORE_REWEIGHTING * self._iterations))

        images = measured
        thresholds = plain_thresholds
        duals = images.new_zeros((len(thresholds), *images.shape))
        for iteration in range(self._iterations):
            bands = wavelets.analysis(images, _WAVELET_LEVELS)
            if iteration in range(first_reweighted, self._iterations, _REWEIGHT_EVERY):
                thresholds = plain_thresholds * _weights(bands)
            bands += duals
            duals = bands * (thresholds * (power(bands) + _TINY).rsqrt()).clamp_(max=1)
            prior = wavelets.synthesis(bands - 2 * duals)
            images = encoding.nearest_consistent(measured, prior, weight, _CG_STEPS, start=images)
        yield Estimate({OUTPUT: problem.magnitude(images)})


def _threshold_shares() -> list[float]:
    """Each wavelet band's threshold, as a share of the finest. It halves with each level of details."""
    shares = []
    for level in range(_WAVELET_LEVELS):
        shares += [0.5**level] * wavelets.DETAILS_PER_LEVEL
    return [*shares, 1.0]


def _weights(bands: Tensor) -> Tensor:
    """Each coefficient's weight, which falls with the size of those around it in its band."""
    sizes = functional.avg_pool2d(power(bands), 3, 1, 1).sqrt()
    weights: Tensor = _MOST_WEIGHT / (1 + sizes / _SIZE_AT_HALF_WEIGHT)
    return weights
