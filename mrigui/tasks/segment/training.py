"""Training a segmenter: the mean of a soft Dice loss and cross-entropy, on patches that favour the structures."""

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
from mrigui.tasks.segment.augmentation import recoloured, warped
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.data import Prepared, SegmentData
from mrigui.tasks.segment.pictures import comparison
from mrigui.tasks.segment.probabilities import for_inference, probability_tiles
from mrigui.tasks.segment.scoring import label_scores
from mrigui.tasks.segment.settings import SegmentTraining

_PREVIEW_ROWS = 3
_SHIFT_SHARE = 8  # a patch that holds a whole scan still moves by an eighth of its side


def dice_and_cross_entropy(logits: Tensor, targets: Tensor, exclusive: bool) -> tuple[Tensor, Tensor]:
    """Dice is taken over the whole batch, so a patch that lacks a structure is no special case."""
    logits = logits.float()
    if exclusive:
        logarithms = logits.log_softmax(1)
        cross_entropy = -(targets * logarithms).sum(1).mean()
        found, targets = logarithms[:, 1:].exp(), targets[:, 1:]
    else:
        cross_entropy, found = functional.binary_cross_entropy_with_logits(logits, targets), logits.sigmoid()
    axes = (0, 2, 3, 4)
    dice = (2 * (found * targets).sum(axes) + 1) / (found.sum(axes) + targets.sum(axes) + 1)
    return 1 - dice.mean(), cross_entropy


class SegmentRecipe(Recipe[nn.Module]):
    def __init__(self, data: SegmentData, settings: SegmentTraining, blueprint: Blueprint) -> None:
        self._cases, self._settings = data.training, settings
        self._inputs = Inputs.model_validate(blueprint.inputs)
        self._targets = torch.from_numpy(self._inputs.targets())
        self._patch = np.array(self._inputs.patch)
        chosen = np.linspace(0, len(data.validation) - 1, min(len(data.validation), settings.validation_cases))
        self._validation = [data.validation[round(index)] for index in chosen]
        self.batch_size = blueprint.training["batch_size"]
        self.samples_per_epoch = sum(max(1, case.labels.size // int(self._patch.prod())) for case in data.training)

    def batch(self, rng: np.random.Generator) -> Batch:
        cases = [self._cases[index] for index in rng.integers(len(self._cases), size=self.batch_size)]
        images, labels = zip(*(self._draw(case, rng) for case in cases), strict=True)
        return {
            "images": torch.from_numpy(np.stack(images)),
            "labels": torch.from_numpy(np.stack(labels)),
            "spacing": torch.from_numpy(np.stack([case.spacing for case in cases], dtype=np.float32)),
            "targets": self._targets,
        }

    def _draw(self, case: Prepared, rng: np.random.Generator) -> tuple[Array, Array]:
        """A patch with a margin, from which a turned one can be cut."""
        patch, shape = self._patch, np.array(case.labels.shape)
        room, slack = shape - patch, patch // _SHIFT_SHARE
        lowest, highest = np.minimum(room, 0) - slack, np.maximum(room, 0) + slack
        start = rng.integers(lowest, highest + 1)
        if case.centres and rng.random() < self._settings.foreground_share:
            centres = list(case.centres.values())[rng.integers(len(case.centres))]
            wanted = centres[rng.integers(len(centres))] - patch // 2 + rng.integers(-(patch // 4), patch // 4 + 1)
            start = np.where(room > slack, np.clip(wanted, lowest, highest), start)
        start, size = start - slack, patch + 2 * slack
        first, last = np.maximum(start, 0), np.minimum(start + size, shape)
        inside, source = tuple(map(slice, first - start, last - start)), tuple(map(slice, first, last))
        images, labels = np.zeros((len(case.images), *size), np.float16), np.zeros(size, np.int32)
        images[:, *inside], labels[inside] = case.images[:, *source], case.labels[source]
        flips = tuple(axis - 3 for axis in self._inputs.mirror_axes if rng.random() < 0.5)
        return np.flip(images, flips), np.flip(labels, flips)

    def losses(self, network: nn.Module, batch: Batch, step: int) -> Losses:
        channels = batch["images"].shape[1]
        with in_float32(batch["images"]):  # half precision would misplace the grid
            targets = functional.embedding(batch["labels"], batch["targets"]).movedim(-1, 1)
            stack = warped(
                torch.cat([batch["images"].float(), targets], 1), self._inputs.patch, batch["spacing"], self._settings
            )
            images, targets = recoloured(stack[:, :channels], self._settings.intensity), stack[:, channels:]
        logits = network(images)
        dice, cross_entropy = dice_and_cross_entropy(logits.contiguous(), targets, exclusive=not self._inputs.regions)
        return Losses({"dice": dice / 2, "cross-entropy": cross_entropy / 2}, {"dice": 1 - dice.detach()})

    def validate(self, network: nn.Module, tiler: Tiler) -> Validation:
        network, inputs, scores, preview = for_inference(network), self._inputs, [], list[PictureRow]()
        for case in self._validation:
            tiles = probability_tiles(network, TileSource.of(case.images), inputs, tiler)
            probabilities = assembled(tiles, (inputs.outputs, *case.labels.shape))
            found = inputs.to_labels(probabilities)
            scores.append(
                {"loss": self._loss(probabilities, case), **label_scores(found, case.labels, inputs, case.spacing)}
            )
            if len(preview) < _PREVIEW_ROWS:
                preview.append(comparison(case.images[-1], found, case.labels, case.spacing))
        return Validation(mean_scores(scores), tuple(preview))

    def _loss(self, probabilities: Array, case: Prepared) -> float:
        found, exclusive = torch.from_numpy(probabilities).clamp(1e-6, 1 - 1e-6)[None], not self._inputs.regions
        targets = self._targets[torch.from_numpy(case.labels.astype(np.int32))].movedim(-1, 0)[None]
        return float(sum(dice_and_cross_entropy(found.log() if exclusive else found.logit(), targets, exclusive))) / 2
