"""Training a segmenter: the mean of a soft Dice loss and cross-entropy, on patches that favour the structures.

The recipe follows Lachinov, Shipunova and Turlapov, "Knowledge Distillation for Brain Tumor Segmentation" (2020).
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.engine.evaluation import mean_scores
from mrigui.engine.events import PictureRow
from mrigui.engine.hardware.devices import in_float32
from mrigui.engine.models import Blueprint
from mrigui.engine.recipe import Batch, Losses, Recipe, Validation
from mrigui.engine.tile_planning import TileSource
from mrigui.engine.tiled import Tiler, assembled
from mrigui.scans.voxels import Array
from mrigui.tasks.label_pictures import comparison
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.learning.data import SPLIT_BY_LABEL, Prepared, SegmentData
from mrigui.tasks.segment.learning.variety.augmentation import recoloured, restained, warped
from mrigui.tasks.segment.learning.variety.flaws import kept_contrasts, roughly_masked, thickened
from mrigui.tasks.segment.learning.variety.pasting import Donor, paste
from mrigui.tasks.segment.probabilities import for_inference, probability_tiles
from mrigui.tasks.segment.scoring import label_scores
from mrigui.tasks.segment.settings import SegmentTraining

_PREVIEW_ROWS = 3
_MARGINS_PER_SIDE = 8
"""A patch's margin is an eighth of its side. A patch that holds a whole scan still moves by as much."""
_LEAST_PROBABILITY = 1e-6
_SURELY_NOT = -30.0
"""A logit that gives no loss where the target is 0."""


def dice_and_cross_entropy(logits: Tensor, targets: Tensor, exclusive: bool) -> tuple[Tensor, Tensor]:
    """Compute the soft Dice loss and the cross-entropy, each as one number.

    `logits` and `targets` are (batch, output, x, y, z), and the targets t lie between 0 and 1. For `exclusive` classes
    the probabilities p are the softmax over the outputs, and for nested regions they are each output's sigmoid.

        Dice loss               = 1 - mean over outputs of (2 sum(p t) + 1) / (sum(p) + sum(t) + 1)
        cross-entropy (classes) = -mean over voxels of the sum over outputs of t log p
        cross-entropy (regions) = -mean over voxels and outputs of t log p + (1 - t) log(1 - p)

    Dice leaves the background class out. Its sums run over the whole batch, so a patch that lacks a structure is no
    special case.
    """
    logits = logits.float()
    if exclusive:
        log_probabilities = logits.log_softmax(1)
        cross_entropy = -(targets * log_probabilities).sum(1).mean()
        probabilities = log_probabilities[:, 1:].exp()
        targets = targets[:, 1:]
    else:
        cross_entropy = functional.binary_cross_entropy_with_logits(logits, targets)
        probabilities = logits.sigmoid()
    batch_and_space = (0, 2, 3, 4)
    overlap = (probabilities * targets).sum(batch_and_space)
    dice = (2 * overlap + 1) / (probabilities.sum(batch_and_space) + targets.sum(batch_and_space) + 1)
    return 1 - dice.mean(), cross_entropy


def _with_ignored(targets: Tensor) -> Tensor:
    """A table of targets with one more label, for voxels that nobody has labelled, and a last column that marks it."""
    table = functional.pad(torch.cat([targets, targets[:1]]), (0, 1))
    table[-1, -1] = 1
    return table


def _right_where_ignored(
    logits: Tensor, targets: Tensor, is_ignored: Tensor, background: Tensor
) -> tuple[Tensor, Tensor]:
    """Logits and targets that agree on background at the ignored voxels, which then give no loss and no gradient."""
    background = background.view(1, -1, 1, 1, 1)
    surely_background = _SURELY_NOT * (1 - 2 * background)
    return logits.where(~is_ignored, surely_background), targets.where(~is_ignored, background)


def _evenly_spread(cases: list[Prepared], most: int) -> list[Prepared]:
    positions = np.linspace(0, len(cases) - 1, min(len(cases), most))
    return [cases[round(position)] for position in positions]


def _with_each_label(chosen: list[Prepared], cases: list[Prepared]) -> list[Prepared]:
    """As many cases as are `chosen`. If those lack a label that others have, some give way to cases that have it."""
    missing = {label for case in cases for label in case.centres}
    if missing == {label for case in chosen for label in case.centres}:
        return chosen
    holders: list[Prepared] = []
    while missing:
        holders.append(max(cases, key=lambda case: len(missing.intersection(case.centres))))
        missing.difference_update(holders[-1].centres)
    others = [case for case in chosen if not any(case is holder for holder in holders)]
    return [*holders, *others][: len(chosen)]


class SegmentRecipe(Recipe[nn.Module]):
    """Draws patches on the CPU, augments them on the device, and validates on whole volumes."""

    def __init__(self, data: SegmentData, settings: SegmentTraining, blueprint: Blueprint) -> None:
        self._cases = data.training
        self._settings = settings
        self._inputs = Inputs.model_validate(blueprint.inputs)
        self._is_exclusive = not self._inputs.regions
        self._targets = torch.from_numpy(self._inputs.targets())
        self._has_ignored = any(case.ignored is not None for case in data.training)
        self._patch_targets = _with_ignored(self._targets) if self._has_ignored else self._targets
        self._shown_by = torch.from_numpy(self._inputs.shown_by())
        self._donors = [Donor.of(case) for case in data.training if case.centres and settings.pasting]
        self._patch = np.array(self._inputs.patch)
        self._margin = self._patch // _MARGINS_PER_SIDE
        self._validation = _evenly_spread(data.validation, settings.validation_cases)
        if blueprint.training.get(SPLIT_BY_LABEL):
            self._validation = _with_each_label(self._validation, data.validation)
        self._own_loss = settings.own_loss()
        self.scored_cases = len(self._validation)
        self.batch_size = blueprint.training["batch_size"]
        self.samples_per_epoch = sum(max(1, case.labels.size // int(self._patch.prod())) for case in data.training)

    def batch(self, rng: np.random.Generator) -> Batch:
        cases = [self._cases[index] for index in rng.integers(len(self._cases), size=self.batch_size)]
        patches = [self._draw(case, rng) for case in cases]
        return {
            "images": torch.from_numpy(np.stack([images for images, _ in patches])),
            "labels": torch.from_numpy(np.stack([labels for _, labels in patches])),
            "spacing": torch.from_numpy(np.stack([case.spacing for case in cases], dtype=np.float32)),
            "targets": self._patch_targets,
            "shown_by": self._shown_by,
        }

    def _draw(self, case: Prepared, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw the images and labels of one patch, with a margin from which a turned patch can be cut."""
        start = self._draw_corner(case, rng) - self._margin
        size = self._patch + 2 * self._margin
        first = np.maximum(start, 0)
        last = np.minimum(start + size, case.labels.shape)
        in_case = tuple(map(slice, first, last))
        in_patch = tuple(map(slice, first - start, last - start))
        images = np.zeros((len(case.images), *size), np.float16)
        images[:, *in_patch] = case.images[:, *in_case]
        labels = np.zeros(size, np.int32)
        labels[in_patch] = case.labels[in_case]
        if case.ignored is not None:
            labels[in_patch][case.ignored[in_case]] = len(self._targets)
        if self._donors and rng.random() < self._settings.pasting:
            paste(self._donors[rng.integers(len(self._donors))], images, labels, rng)
        # Counted from the end, an axis is the same one in the images and in the labels.
        flips = tuple(axis - 3 for axis in self._inputs.mirror_axes if rng.random() < 0.5)
        return np.flip(images, flips), np.flip(labels, flips)

    def _draw_corner(self, case: Prepared, rng: np.random.Generator) -> Array:
        """Draw where a patch starts: anywhere in the case, or such that a structure lies near its middle."""
        patch = self._patch
        room = np.array(case.labels.shape) - patch
        lowest = np.minimum(room, 0) - self._margin
        highest = np.maximum(room, 0) + self._margin
        anywhere = rng.integers(lowest, highest + 1)
        if not case.centres or rng.random() >= self._settings.foreground_share:
            return np.asarray(anywhere)
        centres = list(case.centres.values())[rng.integers(len(case.centres))]
        centre = centres[rng.integers(len(centres))]
        shift = rng.integers(-(patch // 4), patch // 4 + 1)
        on_structure = np.clip(centre - patch // 2 + shift, lowest, highest)
        # Along an axis that the patch spans nearly whole, it holds the structure wherever it starts.
        return np.asarray(np.where(room > self._margin, on_structure, anywhere))

    def losses(self, network: nn.Module, batch: Batch, step: int) -> Losses:
        images, targets, is_ignored = self._augmented(batch)
        if self._inputs.takes_fewer:
            logits, targets = self._with_fewer_contrasts(network, images, targets, batch["shown_by"])
        else:
            logits = network(images)
        if is_ignored is not None:
            logits, targets = _right_where_ignored(logits, targets, is_ignored, batch["targets"][0, :-1])
        dice_loss, cross_entropy = dice_and_cross_entropy(logits.contiguous(), targets, self._is_exclusive)
        if self._own_loss:
            return Losses({"own": self._own_loss(logits, targets)}, {"dice": 1 - dice_loss.detach()})
        return Losses({"dice": dice_loss / 2, "cross-entropy": cross_entropy / 2}, {"dice": 1 - dice_loss.detach()})

    def _with_fewer_contrasts(
        self, network: nn.Module, images: Tensor, targets: Tensor, shown_by: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The logits and targets when some contrasts are blanked. A region that the rest do not show has no loss."""
        kept = kept_contrasts(images, self._settings.missing_contrasts)
        logits: Tensor = network(images * kept[..., None, None, None])
        if self._is_exclusive:
            return logits, targets
        is_shown = (kept[:, None] & shown_by).any(2)[..., None, None, None]
        return logits.where(is_shown, _SURELY_NOT), targets * is_shown

    def _augmented(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor | None]:
        """The batch's images, targets and ignored voxels, warped together. All are (batch, channel, *patch)."""
        settings = self._settings
        channels = batch["images"].shape[1]
        with in_float32(batch["images"]):  # half precision would misplace the grid
            targets = functional.embedding(batch["labels"], batch["targets"]).movedim(-1, 1)
            stack = torch.cat([batch["images"].float(), targets], 1)
            stack = warped(stack, self._inputs.patch, batch["spacing"], settings)
            images = stack[:, :channels]
            targets = stack[:, channels : channels + self._inputs.outputs]
            is_ignored = stack[:, -1:] > 0 if self._has_ignored else None
            if settings.structure_contrast:
                structures = targets[:, 1:] if self._is_exclusive else targets
                images = restained(images, structures, settings.structure_contrast)
            if settings.thick_slices:
                images = thickened(images, settings.thick_slices)
            if settings.rough_masks:
                is_labelled = targets[:, :1] < 1 if self._is_exclusive else targets.amax(1, keepdim=True) > 0
                images = roughly_masked(images, is_labelled, settings.rough_masks)
            return recoloured(images, settings.intensity), targets, is_ignored

    def validate(self, network: nn.Module, tiler: Tiler) -> Validation:
        network = for_inference(network)
        inputs = self._inputs
        scores = []
        preview: list[PictureRow] = []
        for case in self._validation:
            tiles = probability_tiles(network, TileSource.of(case.images), inputs, tiler)
            probabilities = assembled(tiles, (inputs.outputs, *case.labels.shape))
            if case.ignored is not None:
                probabilities[:, case.ignored] = self._targets[0, :, None].numpy()
            predicted = inputs.to_labels(probabilities)
            loss = self._validation_loss(probabilities, case)
            scores.append({"loss": loss, **label_scores(predicted, case.labels, inputs, case.spacing)})
            if len(preview) < _PREVIEW_ROWS:
                preview.append(comparison(case.images[-1], predicted, case.labels, case.spacing))
        means = mean_scores(scores)
        if not any(case.centres for case in self._validation):
            # Dice would be undefined for a model that is right, and 0 for any other, which would then be the best.
            means["dice"] = np.nan
        return Validation(means, tuple(preview))

    def _validation_loss(self, probabilities: Array, case: Prepared) -> float:
        """The training loss over a whole case, from its probabilities."""
        clamped = torch.from_numpy(probabilities).clamp(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)[None]
        logits = clamped.log() if self._is_exclusive else clamped.logit()
        targets = self._targets[torch.from_numpy(case.labels.astype(np.int32))].movedim(-1, 0)[None]
        dice_loss, cross_entropy = dice_and_cross_entropy(logits, targets, self._is_exclusive)
        return float(dice_loss + cross_entropy) / 2
