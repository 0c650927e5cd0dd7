"""Reading the checkpoint of one of nnU-Net's folds."""

import re
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from mrigui.errors import UserError
from mrigui.tasks.segment.imported.torch_files import plain_weights, read_torch_file

_OWN_TRAINERS = re.compile(
    r"nnUNetTrainer(_?("
    r"\d+ep(ochs?)?|NoMirroring|onlyMirror01|NoDA|DA5(Seg)?(ord0)?|DASegOrd0|noDummy2DDA|warmup|CosAnneal|"
    r"(Vanilla)?Ada[mn](\den\d)?|(Dice)?(CE|Top[kK]10)?Loss(LS01)?|noSmooth|NoDeepSupervision|"
    r"probabilisticOversampling(_\d+)?"
    r"))*"
)
"""The trainers that come with nnU-Net and change only how its network learns."""
_SECOND_NAME = re.compile(r"^decoder\.encoder\.|\.all_modules\.")
"""A checkpoint lists most weights under several names."""
_CANCELLED_BIAS = ".conv.bias"
"""Normalisation follows each of these convolutions, and takes its bias away."""


@dataclass(frozen=True)
class Checkpoint:
    """What inference needs of a checkpoint."""

    path: Path
    trainer: str
    configuration: str
    mirror_axes: tuple[int, ...]
    weights: dict[str, Tensor]
    """Under the names that a `PlannedUNet` has for them."""

    @property
    def has_custom_trainer(self) -> bool:
        return not _OWN_TRAINERS.fullmatch(self.trainer)


def read_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint, without running any code from it."""
    stored = read_torch_file(path)
    try:
        return Checkpoint(
            path,
            str(stored["trainer_name"]),
            str(stored["init_args"]["configuration"]),
            tuple(stored.get("inference_allowed_mirroring_axes") or ()),
            plain_weights(_renamed(stored["network_weights"]), path),
        )
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise UserError(f"{path} is not a checkpoint of nnU-Net v2.") from error


def _renamed(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Keep each weight once, and of the heads only the finest: the others serve deep supervision."""
    renamed = {}
    for stored_name, tensor in weights.items():
        name = stored_name.removeprefix("module.").removeprefix("_orig_mod.")
        if _SECOND_NAME.search(name) or name.endswith(_CANCELLED_BIAS):
            continue
        name = re.sub(r"^(encoder\.stages\.\d+)\.0\.convs\.", r"\1.", name)
        name = re.sub(r"\.(convs|blocks)\.", ".", name)
        # The heads are listed from the coarsest on, so the finest is written last.
        name = re.sub(r"^decoder\.seg_layers\.\d+\.", "decoder.head.", name)
        renamed[name] = tensor
    return renamed
