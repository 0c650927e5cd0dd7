"""Training the labeller on patches that are drawn from label maps, or cut from real scans."""

from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mrigui.engine.events import PictureRow
from mrigui.engine.hardware.devices import constant, in_float32
from mrigui.engine.models import Blueprint
from mrigui.engine.recipe import Batch, Losses, Recipe, Validation
from mrigui.engine.tiled import Tiler
from mrigui.networks.labeller import NEIGHBOURS, Features, Labeller
from mrigui.scans.freesurfer import NAMES
from mrigui.tasks.brain.atlas import VOXEL_MM, Atlas, guides_at
from mrigui.tasks.brain.classes import CLASS_COUNT, IGNORED, NO_SIDE, NUMBER_TABLE, SIDE_OUTPUT, Class
from mrigui.tasks.brain.intensities import as_input
from mrigui.tasks.brain.learning.data import BrainData, Head
from mrigui.tasks.brain.learning.painting import Painted, painted
from mrigui.tasks.brain.learning.patches import PatchCutter
from mrigui.tasks.brain.settings import BrainTraining
from mrigui.tasks.label_pictures import comparison

_BATCH_SIZE = 2
_PATCHES_PER_HEAD = 30
"""About as many patches cover a head, which makes an epoch."""
_VALIDATION_PATCHES = 32
_PREVIEW_ROWS = 3
_WITH_LESIONS_SHARE = 0.3
_UNGUIDED_WEIGHT = 0.35
"""Labels made without the atlas only place a head, and their large errors would drown out the rest."""
_SIDE_WEIGHT = 0.2
_LESION_WEIGHT = 0.15
_DICE_SMOOTHING = 20.0
"""Added to both parts of Dice's fraction, in points, so that a structure that a patch barely touches counts little."""


class BrainRecipe(Recipe[Labeller]):
    """Cuts patches on the CPU, paints them on the device, and learns from a sample of their voxels."""

    cuda_batch_size = 8

    def __init__(self, data: BrainData, settings: BrainTraining, blueprint: Blueprint) -> None:
        atlas = Atlas.of(blueprint)
        self._priors = atlas.probabilities
        self._cutter = PatchCutter(atlas, settings.patch, data.lesion_shapes, settings.lesion_share)
        self._maps = [head for head in data.training if head.scan is None] or data.training
        scans = [head for head in data.training if head.scan is not None]
        self._scans = scans
        # Real lesions are what drawn scans imitate worst, so scans that have them get more patches.
        self._scans_with_lesions = [head for head in scans if len(head.lesion_positions)] or scans
        self._real_share = settings.real_share if scans else 0
        self._validation = data.validation
        self.batch_size = settings.batch_size or _BATCH_SIZE
        self.samples_per_epoch = _PATCHES_PER_HEAD * len(data.training)

    def batch(self, rng: np.random.Generator) -> Batch:
        return self._patches_of([self._draw_head(rng) for _ in range(self.batch_size)], rng)

    def _draw_head(self, rng: np.random.Generator) -> Head:
        heads = self._maps
        if rng.random() < self._real_share:
            heads = self._scans_with_lesions if rng.random() < _WITH_LESIONS_SHARE else self._scans
        return heads[int(rng.integers(len(heads)))]

    def _patches_of(self, heads: list[Head], rng: np.random.Generator) -> Batch:
        patches = [self._cutter.patch(head, rng) for head in heads]
        return {name: torch.stack([patch[name] for patch in patches]) for name in patches[0]}

    def losses(self, network: Labeller, batch: Batch, step: int) -> Losses:
        patches, features = self._seen(network, batch)
        logits = _logits_at(network, features, patches.scans, batch["points"])
        return _losses(logits, _values_at(patches.classes, batch["points"]), batch)

    def _seen(self, network: Labeller, batch: Batch) -> tuple[Painted, Features]:
        """Paint a batch, and run the network's convolutions on it."""
        centres = batch["centre"]
        with in_float32(centres):
            patches = painted(batch)
            cells = patches.scans.shape[-1] // 2
            along = 2 * VOXEL_MM * (torch.arange(cells, device=centres.device) - (cells - 1) / 2)
            offsets = torch.stack(torch.meshgrid(along, along, along, indexing="ij"), -1)
            self._priors = self._priors.to(centres.device)
            guides = guides_at(self._priors, centres[:, None, None, None] + offsets)
            guides = guides * batch["is_guided"].view(-1, 1, 1, 1, 1)
        return patches, network(as_input(patches.scans), guides)

    def validate(self, network: Labeller, tiler: Tiler) -> Validation:
        confusion = torch.zeros(CLASS_COUNT, CLASS_COUNT)
        losses = []
        preview: list[PictureRow] = []
        rng = np.random.default_rng(0)
        for number, head in enumerate(islice(cycle(self._validation), max(_VALIDATION_PATCHES, len(self._validation)))):
            batch = {name: part.to(tiler.device) for name, part in self._patches_of([head], rng).items()}
            torch.manual_seed(number)  # each validation paints the same scans
            patches, features = self._seen(network, batch)
            logits = _logits_at(network, features, patches.scans, batch["points"])
            classes = _values_at(patches.classes, batch["points"])
            losses.append(float(sum(_losses(logits, classes, batch).terms.values())))
            pairs = (classes * CLASS_COUNT + logits[..., :CLASS_COUNT].argmax(-1))[classes != IGNORED]
            confusion += pairs.bincount(minlength=CLASS_COUNT**2).view_as(confusion).cpu()
            if len(preview) < _PREVIEW_ROWS:
                preview.append(_preview(network, features, patches))
        return Validation({"loss": float(np.mean(losses)), **_dice_scores(confusion)}, tuple(preview))


def _values_at(volumes: Tensor, points: Tensor) -> Tensor:
    """Read cubes (batch, x, y, z) at whole indices (batch, ..., 3). Past an edge, its value holds."""
    side = volumes.shape[-1]
    x, y, z = points.clamp(0, side - 1).unbind(-1)
    flat = (x * side + y) * side + z
    return volumes.flatten(1).gather(1, flat.flatten(1)).view_as(flat)


def _logits_at(network: Labeller, features: Features, scans: Tensor, points: Tensor) -> Tensor:
    """The logits (batch, point, output) at whole indices (batch, point, 3)."""
    neighbours = _values_at(scans, points[:, :, None] + constant(NEIGHBOURS, points))
    return network.at_points(features, (2 * points + 1) / scans.shape[-1] - 1, as_input(neighbours)).float()


def _losses(logits: Tensor, classes: Tensor, batch: Batch) -> Losses:
    """Cross-entropy and soft Dice of the classes, and cross-entropy of the side where the atlas tells of one.

    With probabilities p and one-hot targets t, Dice is the mean over classes of (2 sum(p t) + s) / (sum(p + t) + s).
    """
    patch_weights = _UNGUIDED_WEIGHT + (1 - _UNGUIDED_WEIGHT) * batch["is_guided"]
    weights = (classes != IGNORED)[..., None] * patch_weights[:, None, None]
    targets = functional.one_hot(classes.clamp(min=0), CLASS_COUNT) * weights
    log_probabilities = logits[..., :CLASS_COUNT].log_softmax(-1)
    cross_entropy = -(targets * log_probabilities).sum() / (classes != IGNORED).sum().clamp(min=1)
    probabilities = log_probabilities.exp()
    overlap = (probabilities * targets).sum((0, 1))
    dice = (2 * overlap + _DICE_SMOOTHING) / ((probabilities * weights + targets).sum((0, 1)) + _DICE_SMOOTHING)

    has_side = (batch["sides"] != NO_SIDE) * batch["is_guided"][:, None]
    is_right = batch["sides"].clamp(max=1).float()
    side = functional.binary_cross_entropy_with_logits(logits[..., SIDE_OUTPUT], is_right, has_side)
    terms = {
        "cross-entropy": cross_entropy,
        "dice": 1 - dice[1:].mean(),
        "lesions": _LESION_WEIGHT * (1 - dice[Class.LESION]),
        "side": _SIDE_WEIGHT * side,
    }
    return Losses(terms)


def _dice_scores(confusion: Tensor) -> dict[str, float]:
    """Mean Dice over the classes that occur, and the lesions' own, from counts of (true, found)."""
    totals = confusion.sum(0) + confusion.sum(1)
    dice = 2 * confusion.diagonal() / totals
    scores = {"dice": float(dice[1:].nanmean())}
    if totals[Class.LESION]:
        scores["dice/lesions"] = float(dice[Class.LESION])
    return scores


def _preview(network: Labeller, features: Features, patches: Painted) -> PictureRow:
    """Pictures of the middle axial slice of a batch's one patch."""
    side = patches.scans.shape[-1]
    along = torch.arange(side, device=patches.scans.device)
    points = torch.cartesian_prod(along, along, along[side // 2 : side // 2 + 1])[None]
    found = _logits_at(network, features, patches.scans, points)[..., :CLASS_COUNT].argmax(-1)
    planes = (_values_at(patches.scans, points), found, _values_at(patches.classes, points).clamp(min=0))
    scan, found_plane, true_plane = (plane.view(side, side, 1).cpu().numpy() for plane in planes)
    return comparison(scan, NUMBER_TABLE[found_plane, 0], NUMBER_TABLE[true_plane, 0], np.ones(3), NAMES)
