"""Training either mode on patches of thin scans."""

import copy
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mrigui.engine.evaluation import mean_scores
from mrigui.engine.recipe import Batch, Losses, Recipe, Validation, stacked, turned
from mrigui.engine.tiled import Tiler
from mrigui.networks.reslicers import Fuser, Interpolator
from mrigui.physics.profiles import box_profile, thickened
from mrigui.scans.datasets.lesions import add_lesions
from mrigui.scans.geometry.resampling import block_at
from mrigui.scans.voxels import Array
from mrigui.tasks.common import bent, spread_over
from mrigui.tasks.slices.data import Scan, SlicesData
from mrigui.tasks.slices.geometry import Thinning
from mrigui.tasks.slices.predictor import conditions_of, mixing_of, thin_slices
from mrigui.tasks.slices.scoring import Tester, pair_profile
from mrigui.tasks.slices.settings import FACTORS, Plan, SlicesTraining

_BATCH_SIZE = 8
_GAP_SHARE, _LEAST_FILLED = 0.25, 0.6
_SCAN_END_SHARE, _LESION_SHARE = 0.15, 0.3
_SMALL_ERROR = 0.01
_SSIM_WINDOW = 7
_VALIDATION_SCANS, _VALIDATION_BLOCK, _PREVIEW_ROWS = 6, np.array([48, 192, 192]), 3


def ssim(estimate: Tensor, truth: Tensor) -> Tensor:
    """Slice by slice, with scikit-image's constants for a range of 1."""
    products = torch.cat([estimate, truth, estimate * estimate, truth * truth, estimate * truth], 1)
    x, y, xx, yy, xy = functional.avg_pool2d(products, _SSIM_WINDOW, 1).chunk(5, 1)
    unbiased = _SSIM_WINDOW**2 / (_SSIM_WINDOW**2 - 1)
    structure = (2 * unbiased * (xy - x * y) + 0.03**2) / (unbiased * (xx - x * x + yy - y * y) + 0.03**2)
    return (structure * (2 * x * y + 0.01**2) / (x * x + y * y + 0.01**2)).mean((1, 2, 3))


def _padded(slices: Array) -> Array:
    """Samples of every factor share a batch, so each is padded to the most slices."""
    return np.concatenate([slices, np.zeros((FACTORS[-1] - len(slices), *slices.shape[1:]), np.float32)])


class SlicesRecipe(Recipe[Fuser | Interpolator]):
    def __init__(self, data: SlicesData, settings: SlicesTraining, plan: Plan, forward: Fuser | None) -> None:
        self._data, self._settings, self._plan, self._forward = data, settings, plan, forward
        self.batch_size = settings.batch_size or _BATCH_SIZE
        self.samples_per_epoch = sum(scan.thin.size for scan in data.training) // (2 * settings.patch**2) + 1

    def batch(self, rng: np.random.Generator) -> Batch:
        scans = [self._data.training[index] for index in rng.integers(len(self._data.training), size=self.batch_size)]
        samples = [self._pair(scan, rng) if self._plan.mode == "fuse" else self._stack(scan, rng) for scan in scans]
        return stacked(samples)

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        # Real thick slices, and a model of them, may be shifted in one direction, which turning would unteach.
        directed = self._forward or any(scan.thick is not None for scan in self._data.training)
        return super().batches(rng) if directed else turned(self.batch(rng), "input", "target")

    def _thin_patch(self, scan: Scan, count: int, rng: np.random.Generator) -> Array:
        axes = (np.arange(3) + rng.integers(3) * scan.any_axis) % 3
        thin, size = scan.thin.transpose(axes), np.array([count, *[self._settings.patch] * 2])
        patch = block_at(thin, scan.tissue[rng.integers(len(scan.tissue))][axes] - size // 2, size)
        patch = rng.uniform(0.7, 1.3) * bent(patch, rng)
        patch = np.flip(patch, tuple(np.flatnonzero(rng.random(3) < 0.5)))
        patch = np.ascontiguousarray(patch.swapaxes(1, 2) if rng.random() < 0.5 else patch)
        if rng.random() < _LESION_SHARE:
            add_lesions(patch[max(0, count // 2 - 5) : count // 2 + 5], rng)
        return np.asarray(patch)

    def _pair(self, scan: Scan, rng: np.random.Generator) -> dict[str, Array]:
        if scan.thick is None:
            thin = self._thin_patch(scan, len(profile := pair_profile(self._plan)), rng)
            return {"input": thin[len(thin) // 2 - 1 :][:2], "target": np.tensordot(profile, thin, 1)[None]}
        side, centre = self._settings.patch, scan.tissue[rng.integers(len(scan.tissue))]
        start = np.array([centre[0] // 2, *(centre[1:] - side // 2)])
        thick = block_at(scan.thick, start, np.array([1, side, side])) / self._plan.gain
        return {"input": block_at(scan.thin, start * (2, 1, 1), np.array([2, side, side])), "target": thick}

    def _stack(self, scan: Scan, rng: np.random.Generator) -> dict[str, Array]:
        slices = self._plan.slices
        factor = 2 if self._forward else int(rng.choice(FACTORS))
        filled = rng.uniform(_LEAST_FILLED, 1) if not self._forward and rng.random() < _GAP_SHARE else 1.0
        thin, present = self._thin_patch(scan, slices * factor, rng), np.arange(slices)
        if rng.random() < _SCAN_END_SHARE:
            present = (
                np.minimum(present, slices // 2 + rng.integers(2))
                if rng.random() < 0.5
                else np.maximum(present, slices // 2 - rng.integers(2))
            )
        if self._forward:
            with torch.no_grad():
                thick = self._forward(torch.from_numpy(thin.astype(np.float32)).unflatten(0, (-1, 2)))[:, 0].numpy()
        else:
            thick = thickened(thin, factor, box_profile(factor, filled))
        thinning = Thinning(factor, factor * (1 if scan.any_axis else scan.aspect), filled)
        return {
            "input": thick[present],
            "target": _padded(thin[slices // 2 * factor :][:factor]),
            "conditions": conditions_of(thinning),
            "mixing": _padded(mixing_of(thinning, self._plan)),
        }

    def losses(self, network: Fuser | Interpolator, batch: Batch, step: int) -> Losses:
        stack = batch["input"]
        if isinstance(network, Fuser):
            return Losses(self._terms(network(stack), stack.mean(1, keepdim=True), batch["target"]))
        plain = torch.einsum("bts,bsyx->btyx", batch["mixing"][..., : network.slices], stack)
        return Losses(
            self._terms(thin_slices(network, stack, batch["conditions"], batch["mixing"]), plain, batch["target"])
        )

    def _terms(self, output: Tensor, plain: Tensor, target: Tensor) -> dict[str, Tensor]:
        """Relative to each sample's error with no network, or a few patches of streaky fat would outweigh the rest."""
        errors: dict[str, Callable[[Tensor], Tensor]] = {
            "mse": lambda image: (image - target).square().mean((1, 2, 3)) + _SMALL_ERROR**2,
            "l1": lambda image: (image - target).abs().mean((1, 2, 3)) + _SMALL_ERROR,
            "ssim": lambda image: 1 - ssim(image, target) + _SMALL_ERROR,
        }
        names = self._settings.loss.split("+")
        weights = {"ssim": self._settings.ssim_weight} if len(names) > 1 else {}
        return {
            name: weights.get(name, 1) * (errors[name](output) / errors[name](plain.float())).mean() for name in names
        }

    def validate(self, network: Fuser | Interpolator, tiler: Tiler) -> Validation:
        forward = copy.deepcopy(self._forward)  # it goes to the device, while batches are still drawn on the CPU
        tester, scores, preview = Tester(network, self._plan, tiler, forward), [], []
        for scan in spread_over(self._data.validation, _VALIDATION_SCANS):
            centre = np.median(scan.tissue, axis=0).astype(int)
            start = (
                np.clip(centre - _VALIDATION_BLOCK // 2, 0, np.maximum(scan.thin.shape - _VALIDATION_BLOCK, 0)) // 2 * 2
            )
            across, *plane = map(slice, start, start + _VALIDATION_BLOCK)
            thick = (
                None
                if scan.thick is None
                else scan.thick[across.start // 2 : across.stop // 2, *plane].astype(np.float32)
            )
            trial = tester.trial(scan.thin[across, *plane].astype(np.float32), thick, tester.factors[0], scan.aspect)
            output, plain, truth = (torch.from_numpy(each)[None] for each in (trial.output, trial.plain, trial.truth))
            terms = self._terms(output, plain, truth)
            scores.append({"loss": float(sum(terms.values())), **trial.metrics})
            preview.append(trial.picture(self._plan.mode))
        return Validation(mean_scores(scores), tuple(preview[:_PREVIEW_ROWS]))
