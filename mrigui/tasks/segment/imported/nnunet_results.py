"""Reading a results folder of nnU-Net v2: its plans, its folds, and how its training scans were stored."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib

from mrigui.engine.models import Card
from mrigui.errors import UserError
from mrigui.scans.opening import open_case
from mrigui.tasks.segment.blueprint import Inputs, NnUNet
from mrigui.tasks.segment.imported.bundle_config import malformed_refused
from mrigui.tasks.segment.imported.nnunet_checkpoints import Checkpoint, read_checkpoint
from mrigui.tasks.segment.imported.nnunet_plans import Plans

_FINAL = "checkpoint_final.pth"
_BEST = "checkpoint_best.pth"
_ALL_CASES = "fold_all"
_MOST_SCANS_READ = 20
_LONGEST_TEXT = 300


@dataclass(frozen=True)
class Results:
    """What a results folder describes, and the checkpoint of each fold that is taken."""

    network: NnUNet
    inputs: Inputs
    card: Card
    checkpoints: list[Checkpoint]


def results_folder(source: Path) -> Path | None:
    """The folder with plans.json that `source` is, or is a fold of, or holds alone. None if it is not nnU-Net's."""
    if (source / "plans.json").is_file():
        return source
    if source.name.startswith("fold_") and (source.parent / "plans.json").is_file():
        return source.parent
    if (source / "plans.pkl").is_file():
        raise UserError(f"{source} is from nnU-Net v1, and only v2 is supported.")
    trainings = sorted(path.parent for path in source.glob("*/plans.json"))
    if len(trainings) > 1:
        raise UserError(f"{source} holds several models: choose one of {', '.join(path.name for path in trainings)}.")
    return trainings[0] if trainings else None


def read_results(folder: Path, source: Path) -> Results:
    """Read a results folder, and refuse by name what is not supported. If `source` is a fold, it alone is taken."""
    folds = [source] if source.parent == folder else sorted(path for path in folder.glob("fold_*") if path.is_dir())
    checkpoints = [read_checkpoint(path) for path in _checkpoint_paths(folder, folds)]
    first = checkpoints[0]
    for other in checkpoints:
        if (other.trainer, other.configuration) != (first.trainer, first.configuration):
            raise UserError(f"{other.path} and {first.path} differ in their trainer or configuration.")
    with malformed_refused(f"{folder} is not an nnU-Net results folder that can be read"):
        plans = Plans(folder, first.configuration)
        network = plans.network()
        orientation = plans.orientation or _stored_orientation(folder, plans.dataset.get("file_ending", ".nii.gz"))
        inputs = plans.inputs(orientation, first.mirror_axes, first.trainer if first.has_custom_trainer else None)
    limits = _limits(inputs, checkpoints, folds)
    return Results(network, inputs, _card(plans, checkpoints, limits), checkpoints)


def _checkpoint_paths(folder: Path, folds: list[Path]) -> list[Path]:
    """The finished folds, as nnU-Net takes them, or else the best checkpoints of the unfinished ones."""
    numbered = [fold for fold in folds if fold.name != _ALL_CASES]
    for name in (_FINAL, _BEST):
        for candidates in (numbered, folds):
            if paths := [fold / name for fold in candidates if (fold / name).is_file()]:
                return paths
    raise UserError(f"{folder} has no trained fold: there is no fold_N/{_FINAL} or {_BEST}.")


def _stored_orientation(folder: Path, ending: str) -> str | None:
    """The axis order of the training scans, if they had one. The labels from their validation are stored as they were.

    The plans do not say it, though nnU-Net takes the axes as they are stored.
    """
    paths = sorted(path for path in folder.glob("fold_*/validation/*") if path.name.endswith(ending))
    step = len(paths) // _MOST_SCANS_READ + 1
    try:
        orders = {"".join(nib.aff2axcodes(open_case(path).volumes[0].affine)) for path in paths[::step]}
    except UserError:
        return None
    return orders.pop() if len(orders) == 1 else None


def _limits(inputs: Inputs, checkpoints: list[Checkpoint], folds: list[Path]) -> str:
    limits = ["Imported from nnU-Net, and not scored here."]
    taken = [checkpoint.path.parent for checkpoint in checkpoints]
    if left_out := [fold.name for fold in folds if fold not in taken]:
        limits.append(f"It has {', '.join(fold.name for fold in taken)}, and leaves out {', '.join(left_out)}.")
    if checkpoints[0].path.name == _BEST:
        limits.append(f"There was no {_FINAL}, so it has {_BEST}.")
    if checkpoints[0].has_custom_trainer:
        limits.append(f"It runs without the code of its custom trainer {checkpoints[0].trainer}.")
    if inputs.orientation is None:
        limits.append("It reads the axes as each file stores them, which must be as in its training scans.")
    else:
        limits.append(f"It turns each scan to {inputs.orientation}, the order of its training scans.")
    if inputs.mirror_axes:
        limits.append("nnU-Net averages mirrored copies by default: set mirror=true for that slower result.")
    limits.append("nnU-Net's separate postprocessing is not applied.")
    return " ".join(limits)


def _card(plans: Plans, checkpoints: list[Checkpoint], limits: str) -> Card:
    folds = "1 fold" if len(checkpoints) == 1 else f"{len(checkpoints)} folds"
    return Card(
        about=f"nnU-Net {checkpoints[0].configuration}, {folds}, trained on {plans.dataset_name}."[:_LONGEST_TEXT],
        credit=str(plans.dataset.get("reference", ""))[:_LONGEST_TEXT],
        licence=str(plans.dataset.get("licence") or plans.dataset.get("license", ""))[:_LONGEST_TEXT],
        limits=limits,
    )
