"""Compare imported nnU-Net models with nnU-Net's own prediction, in labels and in CPU time.

    pip install nnunetv2    # best into an environment of its own, beside mrigui
    python benchmarks/against_nnunet.py train FOLDER
    python benchmarks/against_nnunet.py compare FOLDER

`train` has nnU-Net plan, preprocess and briefly train small models on hippocampus crops. `compare` imports each, and
runs both programs on other crops. Either may be followed by the names of some models.
"""

import contextlib
import io
import json
import os
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import common
import nibabel as nib
import numpy as np
from scipy import ndimage

CROPS = common.DATA / "hippocampus" / "train"
TRAINING_CASES = 8
STEPS = 100
LEARNING_RATE = 0.01
HELPERS = "nnUNet_n_proc_DA"
"""Planning needs one process, and training draws its batches itself with none."""
SCANS = {
    "as trained": (1.0, 1.0, 1.0),
    "finer": (0.7, 0.8, 0.6),
    "coarser": (1.3, 1.2, 1.5),
    "thick slices": (0.9, 3.6, 0.8),
}
"""The voxel sizes in mm of the crops that are compared on."""


class Trial(NamedTuple):
    """One model that nnU-Net trains."""

    dataset: int
    configuration: str
    residual: bool
    folds: tuple[int, ...]
    steps: int = STEPS
    small: bool = True
    """Whether the planned network and patch are made smaller, so that a CPU trains them in a minute."""

    @property
    def plans(self):
        return ("ResEnc" if self.residual else "Plain") + ("Small" if self.small else "")


PLAIN_SET = 901
"""The crops as they are."""
AWKWARD_SET = 902
"""Two masked channels with thick slices along the middle axis, which nnU-Net transposes, and nested regions."""
TRIALS = {
    "plain-3d": Trial(PLAIN_SET, "3d_fullres", residual=False, folds=(0, 1)),
    "plain-2d": Trial(PLAIN_SET, "2d", residual=False, folds=(0,)),
    "residual-3d": Trial(AWKWARD_SET, "3d_fullres", residual=True, folds=(0,)),
    "residual-2d": Trial(AWKWARD_SET, "2d", residual=True, folds=(0,)),
    "as-planned": Trial(PLAIN_SET, "3d_fullres", residual=False, folds=(0,), steps=1, small=False),
}


def write_case(crop, dataset, spacing, images, labels=None):
    """Write a crop at another voxel size, as a case of a data set. Return the paths of its channels."""
    name = crop.name.removesuffix(".nii.gz")
    affine = np.diag([*spacing, 1])
    zoom = 1 / np.array(spacing)
    channels = [ndimage.zoom(nib.load(crop).get_fdata(dtype=np.float32), zoom, order=1)]
    truth = ndimage.zoom(np.asarray(nib.load(CROPS / "labelsTr" / crop.name).dataobj), zoom, order=0)
    if dataset == AWKWARD_SET:
        scan = channels[0] / channels[0].mean()
        scan[scan < 0.3] = 0  # holes, which count as inside the mask
        channels = [np.pad(channel, (5, 3)) for channel in (scan, 100 * np.sqrt(scan))]
        truth = np.pad(truth, (5, 3))
    images.mkdir(parents=True, exist_ok=True)
    paths = [images / f"{name}_{number:04}.nii.gz" for number in range(len(channels))]
    for path, channel in zip(paths, channels, strict=True):
        nib.save(nib.Nifti1Image(channel, affine), path)
    if labels:
        labels.mkdir(exist_ok=True)
        nib.save(nib.Nifti1Image(truth.astype(np.uint8), affine), labels / crop.name)
    return paths


def write_dataset(folder, dataset):
    """Write a data set in nnU-Net's raw layout."""
    spacing = (1, 1, 1) if dataset == PLAIN_SET else (1, 3.2, 1)
    for crop in sorted((CROPS / "imagesTr").iterdir())[:TRAINING_CASES]:
        write_case(crop, dataset, spacing, folder / "imagesTr", folder / "labelsTr")
    description = {"numTraining": TRAINING_CASES, "file_ending": ".nii.gz"}
    if dataset == PLAIN_SET:
        description["channel_names"] = {"0": "MRI"}
        description["labels"] = {"background": 0, "anterior": 1, "posterior": 2}
    else:
        description["channel_names"] = {"0": "first", "1": "rescale_to_0_1"}
        description["labels"] = {"background": 0, "whole": [1, 2], "anterior": 1}
        description["regions_class_order"] = [2, 1]
    (folder / "dataset.json").write_text(json.dumps(description))


def make_small(configuration):
    """Cut a planned network down to three narrow levels, with a patch that is smaller than a crop."""
    network = configuration["architecture"]["arch_kwargs"]
    network["n_stages"] = 3
    network["features_per_stage"] = [8, 16, 32]
    for name in ("kernel_sizes", "strides", "n_conv_per_stage", "n_blocks_per_stage"):
        if name in network:
            network[name] = network[name][:3]
    network["n_conv_per_stage_decoder"] = network["n_conv_per_stage_decoder"][:2]
    configuration["patch_size"] = [min(side, 28) for side in configuration["patch_size"]]
    configuration["batch_size"] = 2 if len(configuration["patch_size"]) == 3 else 16


def plan(folder, name, trial):
    """Plan and preprocess with nnU-Net's own code."""
    from nnunetv2.experiment_planning import plan_and_preprocess_api as api

    if not (folder / "preprocessed" / name).exists():
        write_dataset(folder / "raw" / name, trial.dataset)
        api.extract_fingerprints([trial.dataset], num_processes=1)
    planner = "nnUNetPlannerResEncM" if trial.residual else "ExperimentPlanner"
    os.environ[HELPERS] = "1"
    api.plan_experiments([trial.dataset], planner, overwrite_plans_name=trial.plans)
    path = folder / "preprocessed" / name / f"{trial.plans}.json"
    plans = json.loads(path.read_text())
    for configuration in plans["configurations"].values():
        configuration["batch_size"] = 2
        if trial.small:
            make_small(configuration)
    path.write_text(json.dumps(plans))
    api.preprocess([trial.dataset], trial.plans, ["3d_fullres", "2d"], [1, 1])


def with_adam(trainer):
    """Give an optimiser and its schedule. In so few steps, nnU-Net's own SGD labels nothing yet."""
    import torch
    from nnunetv2.training.lr_scheduler.polylr import PolyLRScheduler

    optimiser = torch.optim.Adam(trainer.network.parameters())
    return optimiser, PolyLRScheduler(optimiser, LEARNING_RATE, trainer.num_epochs)


def train(folder, trial):
    """Train each fold with nnU-Net's own code."""
    import torch
    from nnunetv2.run.run_training import get_trainer_from_args

    name = f"Dataset{trial.dataset}_Crops"
    if not (folder / "preprocessed" / name / f"{trial.plans}.json").exists():
        plan(folder, name, trial)
    os.environ[HELPERS] = "0"
    for fold in trial.folds:
        trainer = get_trainer_from_args(
            name, trial.configuration, fold, plans_identifier=trial.plans, device=torch.device("cpu")
        )
        trainer.num_epochs = 1
        trainer.num_iterations_per_epoch = trial.steps
        trainer.num_val_iterations_per_epoch = 1
        trainer.configure_optimizers = partial(with_adam, trainer)
        trainer.oversample_foreground_percent = 1
        trainer.run_training()


def cpu_seconds(work, *arguments, **keywords):
    """Call `work`, and measure the CPU time of this process meanwhile."""
    started = time.process_time()
    outcome = work(*arguments, **keywords)
    return common.Timed(time.process_time() - started, outcome)


def by_nnunet(results, trial, paths, mirror):
    """Load the model and label a case, as `nnUNetv2_predict` does but in this process."""
    import torch
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    with contextlib.redirect_stdout(io.StringIO()):
        predictor = nnUNetPredictor(use_mirroring=mirror, device=torch.device("cpu"), allow_tqdm=False)
        predictor.initialize_from_trained_model_folder(str(results), trial.folds)
        images, properties = predictor.plans_manager.image_reader_writer_class().read_images(list(map(str, paths)))
        return predictor.predict_single_npy_array(images, properties).T


def by_mrigui(model, paths, mirror):
    """Load the imported model and label a case."""
    import mrigui

    return mrigui.infer(model, paths[0].parent, mirror=mirror, device="cpu")["labels"].voxels


def compare(folder, name, trial):
    """Print a row for each scan, with and without mirroring."""
    from mrigui.scans.measures.overlap import dice
    from mrigui.tasks import find_task, import_model

    results = folder / f"results/Dataset{trial.dataset}_Crops/nnUNetTrainer__{trial.plans}__{trial.configuration}"
    model = import_model(find_task("segment"), results, name)
    crops = sorted((CROPS / "imagesTr").iterdir())[TRAINING_CASES:]
    runs = [(scan, False) for scan in (SCANS if trial.small else ["as trained"])]
    if trial.small and len(trial.folds) == 1:
        runs.append(("as trained", True))
    for number, (scan, mirror) in enumerate(runs):
        paths = write_case(crops[number], trial.dataset, SCANS[scan], common.SCRATCH / f"{name}-{number}")
        if not number:  # imports and first calls are not timed
            by_nnunet(results, trial, paths, mirror)
            by_mrigui(model, paths, mirror)
        theirs = cpu_seconds(by_nnunet, results, trial, paths, mirror)
        ours = cpu_seconds(by_mrigui, model, paths, mirror)
        dices = [dice(ours.outcome == label, theirs.outcome == label) for label in (1, 2)]
        sizes = [np.count_nonzero(theirs.outcome == label) for label in (1, 2)]
        print(
            f"{name:12} {scan:12} mirror={mirror!s:5} Dice {dices[0]:.4f} {dices[1]:.4f} on {sizes[0]} and {sizes[1]} "
            f"voxels; nnU-Net {theirs.seconds:.2f} s, mrigui {ours.seconds:.2f} s, "
            f"ratio {theirs.seconds / ours.seconds:.1f}",
            flush=True,
        )


def main():
    """Run the stage that the command line names."""
    stage, place, *names = sys.argv[1:]
    folder = Path(place).resolve()
    for part in ("raw", "preprocessed", "results"):
        os.environ[f"nnUNet_{part}"] = str(folder / part)
    warnings.simplefilter("ignore")
    for name in names or TRIALS:
        if stage == "train":
            train(folder, TRIALS[name])
        else:
            compare(folder, name, TRIALS[name])


if __name__ == "__main__":
    main()
