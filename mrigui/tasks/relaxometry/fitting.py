"""The least-squares fit of many voxels at once: the best of a grid of tissues, then Levenberg-Marquardt.

For one voxel's samples s and the scheme's signal f, the fit minimises

    Σ over the known samples of (PD · f(unknowns) − s)²

The best PD for given unknowns is (f · s) / (f · f), so only the unknowns are searched for (variable projection). The
search is over their logarithms, which keeps them positive and gives them one scale.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from mrigui.tasks.relaxometry.scheme import LIMITS, Family, Scheme

_GRID_POINTS = 12
# A magnitude inversion curve has a false minimum beside each null, so it needs a fine grid.
_INVERSION_GRID_POINTS = {"T1": 160, "efficiency": 7}
_ITERATIONS = 14
_DIFFERENCE_STEP = 1e-5
_LONGEST_STEP = 1
_FIRST_DAMPING = 1e-3
_DAMPING_FALL = 5
_DAMPING_RISE = 10
_LEAST_DAMPING_AFTER_FAILURE = 0.1
_RIDGE = 1e-14
"""Keeps the system solvable where an unknown has no effect on the signal."""
_TINY = 1e-30


def fit(scheme: Scheme, samples: Tensor, b1: Tensor | None = None) -> dict[str, Tensor]:
    """Fit the scheme's unknowns and `PD`, in that order, each of shape (voxel,).

    `samples` is (voxel, image), with NaN for those to leave out. `b1` is (voxel,), and scales the flip angles.
    """
    problem = _Problem(scheme, samples, b1)
    logs = problem.refined(problem.best_of_grid())
    unknowns = dict(zip(scheme.unknowns, logs.exp().float().T, strict=True))
    return unknowns | {"PD": problem.misfit(logs).density.float()}


class _Misfit(NamedTuple):
    residuals: Tensor
    """(voxel, image)"""
    density: Tensor
    """(voxel,): the proton density that makes them smallest."""


class _Problem:
    """The samples to be explained. In its methods, `logs` is (voxel, unknown): the logarithms of the unknowns."""

    def __init__(self, scheme: Scheme, samples: Tensor, b1: Tensor | None) -> None:
        samples = samples.double()
        self._scheme = scheme
        self._b1 = b1
        self._known = samples.isfinite().double()
        self._samples = samples.nan_to_num()
        self._times = {name: samples.new_tensor(values) for name, values in scheme.times.items()}
        self._lowest, self._highest = samples.new_tensor([LIMITS[name] for name in scheme.unknowns]).log().T

    def misfit(self, logs: Tensor) -> _Misfit:
        """Compare the samples with the signal of these tissues, at the proton density that suits them best."""
        signal = self._known * self._signal(logs, self._b1)
        density = (signal * self._samples).sum(1) / (signal.square().sum(1) + _TINY)
        return _Misfit(density[:, None] * signal - self._samples, density)

    def _signal(self, logs: Tensor, b1: Tensor | None) -> Tensor:
        maps = dict(zip(self._scheme.unknowns, logs.exp()[..., None].unbind(1), strict=True))
        if b1 is not None:
            maps["B1"] = b1[:, None]
        signal: Tensor = self._scheme.signal(maps, self._times)
        return signal

    def best_of_grid(self) -> Tensor:
        """Pick for each voxel the tissue of a grid that explains most of its samples: the largest (f · s)² / f²."""
        axes = []
        limits = zip(self._scheme.unknowns, self._lowest.tolist(), self._highest.tolist(), strict=True)
        for name, lowest, highest in limits:
            points = _INVERSION_GRID_POINTS[name] if self._scheme.family is Family.INVERSION else _GRID_POINTS
            axes.append(torch.linspace(lowest, highest, points + 2)[1:-1])
        tissues = torch.cartesian_prod(*axes).view(-1, len(axes)).to(self._samples)
        signals = self._signal(tissues, None).T
        explained = (self._samples @ signals).square() / (self._known @ signals.square() + _TINY)
        return tissues[explained.argmax(1)]

    def refined(self, logs: Tensor) -> Tensor:
        """Improve the tissues by Levenberg-Marquardt, with a damping λ for each voxel.

            (JᵀJ + λ · diag(JᵀJ)) · step = −Jᵀ · residuals

        A step that lowers a voxel's error is kept, and lowers its λ. Any other is dropped, and raises it.
        """
        identity = torch.eye(logs.shape[1]).to(logs)
        residuals = self.misfit(logs).residuals
        damping = logs.new_full((len(logs), 1, 1), _FIRST_DAMPING)
        for _ in range(_ITERATIONS):
            slopes = self._slopes(logs, residuals, identity)
            curvature = (slopes[:, None] * slopes[:, :, None]).sum(-1)
            downhill = -(slopes * residuals[:, None]).sum(-1)
            step = torch.linalg.solve(curvature * (1 + damping * identity) + _RIDGE * identity, downhill)
            tried = (logs + step.clamp(-_LONGEST_STEP, _LONGEST_STEP)).clamp(self._lowest, self._highest)
            tried_residuals = self.misfit(tried).residuals
            better = (tried_residuals.square().sum(1) < residuals.square().sum(1))[:, None]
            logs = torch.where(better, tried, logs)
            residuals = torch.where(better, tried_residuals, residuals)
            raised = (_DAMPING_RISE * damping).clamp(min=_LEAST_DAMPING_AFTER_FAILURE)
            damping = torch.where(better[..., None], damping / _DAMPING_FALL, raised)
        return logs

    def _slopes(self, logs: Tensor, residuals: Tensor, directions: Tensor) -> Tensor:
        """Estimate Jᵀ, which is (voxel, unknown, image), by a small step along each unknown."""
        slopes = []
        for direction in directions:
            nudged = self.misfit(logs + _DIFFERENCE_STEP * direction).residuals
            slopes.append((nudged - residuals) / _DIFFERENCE_STEP)
        return torch.stack(slopes, 1)
