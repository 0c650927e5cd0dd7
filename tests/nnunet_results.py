"""Made-up results folders of nnU-Net v2, and what nnU-Net itself makes of them.

The answers are recorded, so that the tests need no nnU-Net. With `nnunetv2` installed,
`python -m tests.nnunet_results` records them anew.
"""

import json
import tempfile
import zlib
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch
from scipy import ndimage

from tests.helpers import oblique_affine, save_nifti

ANSWERS = Path(__file__).with_name("nnunet_answers.npz")
CLASSES = {"labels": {"background": 0, "rim": 1, "core": 2, "ignore": 3}}
REGIONS = {"labels": {"background": 0, "whole": [1, 2], "core": 2}, "regions_class_order": [1, 2]}


class Variant(NamedTuple):
    """A model, and the voxel size of the scan that it is run on. All else is in nnU-Net's order of axes."""

    scan_spacing: tuple
    spacing: list
    patch: list
    schemes: tuple = ("ZScore",)
    masked: bool = False
    residual: bool = False
    transpose: tuple = (0, 1, 2)
    labels: dict = CLASSES
    folds: int = 1
    mirror: bool = False


VARIANTS = {
    "as it is": Variant((1, 1, 1), [1, 1, 1], [8, 16, 8], folds=2),
    "resampled": Variant((1.3, 0.8, 1.1), [1, 1.2, 0.9], [8, 8, 12], ("ZScore", "CT"), masked=True, mirror=True),
    "thick scan": Variant((1, 3.5, 0.9), [2.4, 1.2, 1], [8, 8, 12], ("RescaleTo01",), transpose=(1, 2, 0)),
    "thick model": Variant((1, 1.2, 2), [4, 0.8, 1], [4, 12, 8], ("No",), residual=True, labels=REGIONS),
    "thick otherwise": Variant((3.3, 1, 1), [3.4, 1, 1], [4, 12, 16]),
    "2d": Variant((0.8, 1.3, 4), [1, 1], [8, 12], labels=REGIONS),
    "2d across": Variant((1.2, 1, 0.8), [1, 1], [16, 8], residual=True, transpose=(2, 0, 1), folds=2, mirror=True),
}


def plans_of(variant):
    dimensions = len(variant.patch)
    kernels = [[1, 3, 3][-dimensions:], [3] * dimensions, [3] * dimensions]
    network = {
        "n_stages": 3,
        "features_per_stage": [3, 4, 4],
        "conv_op": f"torch.nn.modules.conv.Conv{dimensions}d",
        "kernel_sizes": kernels,
        "strides": [[1] * dimensions, [1, 2, 2][-dimensions:], [2, 2, 1][-dimensions:]],
        "n_blocks_per_stage" if variant.residual else "n_conv_per_stage": [1, 2, 1],
        "n_conv_per_stage_decoder": [1, 2],
        "conv_bias": True,
        "norm_op": f"torch.nn.modules.instancenorm.InstanceNorm{dimensions}d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "dropout_op": None,
        "dropout_op_kwargs": None,
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    }
    kind = "ResidualEncoderUNet" if variant.residual else "PlainConvUNet"
    configuration = {
        "preprocessor_name": "DefaultPreprocessor",
        "patch_size": variant.patch,
        "spacing": [9] * dimensions,
        "normalization_schemes": [f"{scheme}Normalization" for scheme in variant.schemes],
        "use_mask_for_norm": [variant.masked] * len(variant.schemes),
        "architecture": {
            "network_class_name": f"dynamic_network_architectures.architectures.unet.{kind}",
            "arch_kwargs": network,
            "_kw_requires_import": ["conv_op", "norm_op", "dropout_op", "nonlin"],
        },
    }
    for name, order in (("data", 3), ("seg", 1), ("probabilities", 1)):
        arguments = {"is_seg": name == "seg", "order": order, "order_z": 0, "force_separate_z": None}
        configuration[f"resampling_fn_{name}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{name}_kwargs"] = arguments
    seen = {"mean": 1.5, "std": 0.7, "percentile_00_5": 0.5, "percentile_99_5": 2.5}
    return {
        "dataset_name": "Dataset001_Blobs",
        "original_median_spacing_after_transp": [2, *variant.spacing][-3:],
        "original_median_shape_after_transp": [14, 14, 14],
        "image_reader_writer": "SimpleITKIO",
        "transpose_forward": list(variant.transpose),
        "transpose_backward": np.argsort(variant.transpose).tolist(),
        "configurations": {"base": configuration, "mine": {"inherits_from": "base", "spacing": variant.spacing}},
        "label_manager": "LabelManager",
        "foreground_intensity_properties_per_channel": {"0": seen, "1": seen},
    }


def made_up_weights(shapes, fold):
    """Random weights. A checkpoint lists a weight under several names, which must agree."""
    weights = {}
    for name, shape in shapes.items():
        first_name = name.replace("decoder.encoder", "encoder")
        first_name = first_name.replace("all_modules.0", "conv").replace("all_modules.1", "norm")
        values = np.random.default_rng([zlib.crc32(first_name.encode()), fold]).uniform(-1, 1, shape)
        weights[name] = torch.tensor(values * (0.3 if name.endswith("bias") else 1), dtype=torch.float32)
    return weights


@cache
def recorded(key):
    with np.load(ANSWERS) as answers:
        return answers[key]


def write_results(folder, name, shapes=None, trainer="nnUNetTrainer"):
    variant = VARIANTS[name]
    shapes = shapes or json.loads(recorded(f"{name}/shapes").item())
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "plans.json").write_text(json.dumps(plans_of(variant)))
    channels = dict.fromkeys(range(len(variant.schemes)), "scan")
    (folder / "dataset.json").write_text(
        json.dumps({"channel_names": channels, "file_ending": ".nii.gz"} | variant.labels)
    )
    for fold in range(variant.folds):
        checkpoint = {
            "network_weights": made_up_weights(shapes, fold),
            "logging": {"train_losses": [np.float32(0.5)], "dice_per_class_or_region": [np.array([0.1, 0.2])]},
            "_best_ema": np.float64(0.4),
            "init_args": {"configuration": "mine", "device": torch.device("cuda")},
            "trainer_name": trainer,
            "inference_allowed_mirroring_axes": (0, 1) if len(variant.patch) == 3 else (1,),
        }
        (folder / f"fold_{fold}").mkdir(exist_ok=True)
        torch.save(checkpoint, folder / f"fold_{fold}/checkpoint_final.pth")
    return folder


def write_scans(folder, name):
    """Smooth noise with air around it, a corner cut off, and a hole."""
    variant = VARIANTS[name]
    paths = []
    for channel in range(len(variant.schemes)):
        voxels = np.abs(1.5 + 5 * ndimage.gaussian_filter(np.random.default_rng(channel).normal(size=(15, 14, 18)), 1))
        voxels[:4, :4] = 0
        voxels[6:9, 6:9, 6:9] = 0
        padded = np.pad(voxels.astype(np.float32), ((1, 2), (0, 1), (2, 0)))
        paths.append(save_nifti(folder / f"case_{channel:04}.nii.gz", padded, oblique_affine(variant.scan_spacing)))
    return paths


def record(scratch):
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    answers = {}
    for name, variant in VARIANTS.items():
        plans = PlansManager(plans_of(variant))
        outputs = plans.get_label_manager(variant.labels).num_segmentation_heads
        network = nnUNetTrainer.build_network_architecture(
            plans, plans.get_configuration("mine"), len(variant.schemes), outputs
        )
        shapes = {key: list(tensor.shape) for key, tensor in network.state_dict().items()}
        predictor = nnUNetPredictor(use_mirroring=variant.mirror, device=torch.device("cpu"), allow_tqdm=False)
        predictor.initialize_from_trained_model_folder(str(write_results(scratch / name, name, shapes)), None)
        scans = plans.image_reader_writer_class().read_images(list(map(str, write_scans(scratch / name, name))))
        labels, probabilities = predictor.predict_single_npy_array(*scans, save_or_return_probabilities=True)
        of_any_structure = probabilities.max(0) if variant.labels is REGIONS else 1 - probabilities[0]
        answers[f"{name}/shapes"] = np.array(json.dumps(shapes).encode())
        answers[f"{name}/labels"] = labels.T.astype(np.uint8)
        answers[f"{name}/probability"] = np.round(255 * of_any_structure.T).astype(np.uint8)
    np.savez_compressed(ANSWERS, **answers)


if __name__ == "__main__":
    # nnU-Net sums its windows in float16, where the weights in a window's corners have about one bit left. That is
    # noise in the corners of a scan, which would call for a loose tolerance everywhere.
    in_float32 = mock.patch.multiple(torch, half=torch.float32, float16=torch.float32)
    with tempfile.TemporaryDirectory() as place, in_float32:
        record(Path(place))
