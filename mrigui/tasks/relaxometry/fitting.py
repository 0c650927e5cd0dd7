"""The least-squares fit of many voxels at once: the best of a grid of tissues, then Levenberg-Marquardt."""

import torch
from torch import Tensor

from mrigui.tasks.relaxometry.scheme import Family, Scheme

_LIMITS = {"T1": (0.01, 10.0), "T2": (0.002, 5.0), "efficiency": (0.3, 1.5)}
# A magnitude inversion curve has a false minimum beside each null, so it needs a fine grid.
_GRID_POINTS = {Family.INVERSION: {"T1": 160, "efficiency": 7}}
_COARSE_POINTS = 12
_ITERATIONS, _STEP = 14, 1e-5


def fit(scheme: Scheme, samples: Tensor, b1: Tensor | None = None) -> dict[str, Tensor]:
    """`samples` is (voxel, scan), with NaN for those to leave out. The proton density is solved for at each step."""
    samples, names = samples.double(), scheme.unknowns
    weights, samples = samples.isfinite().double(), samples.nan_to_num()
    times = {name: samples.new_tensor(values) for name, values in scheme.times.items()}
    low, high = samples.new_tensor([_LIMITS[name] for name in names]).log().T

    def shapes(logs: Tensor, field: Tensor | None) -> Tensor:
        maps = dict(zip(names, logs.exp()[..., None].unbind(1), strict=True))
        signal: Tensor = scheme.signal(maps | ({} if field is None else {"B1": field[:, None]}), times)
        return signal

    def residuals(logs: Tensor) -> tuple[Tensor, Tensor]:
        shape = weights * shapes(logs, b1)
        density = (shape * samples).sum(1) / (shape.square().sum(1) + 1e-30)
        return density[:, None] * shape - samples, density

    counts = [_GRID_POINTS.get(scheme.family, {}).get(name, _COARSE_POINTS) for name in names]
    axes = [
        torch.linspace(first, last, count + 2)[1:-1]
        for first, last, count in zip(low.tolist(), high.tolist(), counts, strict=True)
    ]
    grid = torch.cartesian_prod(*axes).view(-1, len(names)).to(samples)
    atoms = shapes(grid, None).T
    logs = grid[((samples @ atoms).square() / (weights @ atoms.square() + 1e-30)).argmax(1)]

    identity = torch.eye(len(names)).to(samples)
    residual, damping = residuals(logs)[0], samples.new_full((len(samples), 1, 1), 1e-3)
    for _ in range(_ITERATIONS):
        slopes = torch.stack([(residuals(logs + _STEP * unit)[0] - residual) / _STEP for unit in identity], 1)
        curvature = (slopes[:, None] * slopes[:, :, None]).sum(-1)
        change = torch.linalg.solve(
            curvature * (1 + damping * identity) + 1e-14 * identity, -(slopes * residual[:, None]).sum(-1)
        )
        tried = (logs + change.clamp(-1, 1)).clamp(low, high)
        outcome = residuals(tried)[0]
        better = (outcome.square().sum(1) < residual.square().sum(1))[:, None]
        logs, residual = torch.where(better, tried, logs), torch.where(better, outcome, residual)
        damping = torch.where(better[..., None], damping / 5, (10 * damping).clamp(min=0.1))
    return dict(zip(names, logs.exp().float().T, strict=True)) | {"PD": residuals(logs)[1].float()}
