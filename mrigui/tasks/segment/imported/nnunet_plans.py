"""Translating one configuration of nnU-Net's plans.json, with its dataset.json, into a network and its inputs.

nnU-Net reverses a scan's axes on reading, and then reorders them by `transpose_forward`. The plans are in that order.
"""

from pathlib import Path
from typing import Any

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.contrasts import contrast_named
from mrigui.scans.datasets.labelled_sets import Labelling, nested
from mrigui.tasks.segment.blueprint import Inputs, NnUNet
from mrigui.tasks.segment.imported.bundle_config import read_fields

_ENCODERS = {"PlainConvUNet": "plain", "ResidualEncoderUNet": "residual"}
_NETWORK_PACKAGE = "dynamic_network_architectures."
_SHAPE_ARGUMENTS = {
    *("n_stages", "features_per_stage", "kernel_sizes", "strides"),
    *("n_conv_per_stage", "n_blocks_per_stage", "n_conv_per_stage_decoder"),
}
_ARGUMENTS_WITHOUT_EFFECT = {"dropout_op", "dropout_op_kwargs", "deep_supervision"}
_READERS = {"SimpleITKIO": None, "NibabelIO": None, "SimpleITKIOWithReorient": "RAS", "NibabelIOWithReorient": "RAS"}
"""The readers of 3D scans, each with the orientation that it turns them to."""
_RESAMPLING = {"is_seg": False, "order_z": 0, "force_separate_z": None}
_USUAL_STEPS = {
    "preprocessor_name": "DefaultPreprocessor",
    "resampling_fn_data": "resample_data_or_seg_to_shape",
    "resampling_fn_data_kwargs": _RESAMPLING | {"order": 3},
    "resampling_fn_probabilities": "resample_data_or_seg_to_shape",
    "resampling_fn_probabilities_kwargs": _RESAMPLING | {"order": 1},
}
_NORMALISATIONS = {
    "ZScoreNormalization": "z-score",
    "CTNormalization": "fixed",
    "RescaleTo01Normalization": "range",
    "NoNormalization": "none",
}
_LEAST_DEVIATION = 1e-8
_OVERLAP = 0.5


class Plans:
    """One configuration of a results folder. A malformed one raises what indexing and pydantic raise."""

    def __init__(self, folder: Path, configuration: str) -> None:
        self._path = folder / "plans.json"
        self._plans = read_fields(self._path)
        self._configuration = self._inherited(configuration)
        self.dataset = read_fields(folder / "dataset.json")
        self.dataset_name = str(self._plans.get("dataset_name", folder.resolve().parent.name))
        if previous := self._configuration.get("previous_stage"):
            raise UserError(f"{folder} is the second stage of a cascade, which is not supported: import {previous}.")
        for name, usual in _USUAL_STEPS.items():
            self._require(name, self._configuration[name], [usual])
        self._require("label_manager", self._plans.get("label_manager", "LabelManager"), ["LabelManager"])
        self._require("image_reader_writer", self._plans["image_reader_writer"], list(_READERS))
        self._axes: list[int] = [2 - axis for axis in self._plans["transpose_forward"]]
        """Which of the scan's axes each of nnU-Net's is."""
        self._dimensions = len(self._configuration["patch_size"])
        self._network_axes = self._axes[-self._dimensions :]

    @property
    def orientation(self) -> str | None:
        """The orientation that scans were turned to on reading, if any."""
        return _READERS[self._plans["image_reader_writer"]]

    def network(self) -> NnUNet:
        """The network that the plans describe."""
        kind, arguments = self._architecture()
        self._require("network", kind, list(_ENCODERS))
        levels = arguments["n_stages"]
        blocks = arguments["n_conv_per_stage" if _ENCODERS[kind] == "plain" else "n_blocks_per_stage"]
        fields = {
            "nnunet": _ENCODERS[kind],
            "axes": self._network_axes,
            "widths": _each(arguments["features_per_stage"], levels),
            "kernels": [_each(kernel, self._dimensions) for kernel in _each(arguments["kernel_sizes"], levels)],
            "strides": [_each(stride, self._dimensions) for stride in _each(arguments["strides"], levels)],
            "blocks": _each(blocks, levels),
            "decoder_blocks": _each(arguments["n_conv_per_stage_decoder"], levels - 1)[::-1],
        }
        return NnUNet.model_validate(fields)

    def inputs(self, orientation: str | None, mirror_axes: tuple[int, ...], custom_trainer: str | None) -> Inputs:
        """The model's inputs. `mirror_axes` count the network's axes, as a checkpoint does."""
        median_spacing = self._plans["original_median_spacing_after_transp"]
        median_shape = self._plans["original_median_shape_after_transp"]
        is_3d = self._dimensions == 3
        spacing = self._configuration["spacing"] if is_3d else [median_spacing[0], *self._configuration["spacing"]]
        patch = self._in_scan_order([1, *self._configuration["patch_size"]][-3:])
        extent = self._in_scan_order(np.multiply(median_spacing, median_shape).round(1).tolist())
        contrasts = self._contrasts()
        labelling = self._labelling()
        fields = {
            "contrasts": contrasts,
            "labels": labelling.names,
            "regions": labelling.regions,
            "orientation": orientation,
            "spacing": self._in_scan_order(spacing),
            "preparation": "nnunet",
            "before_resampling": [],
            "nnunet": {
                "channels": [self._normalisation(channel) for channel in range(len(contrasts))],
                "slice_axis": None if is_3d else self._axes[0],
                "custom_trainer": custom_trainer,
            },
            "window": {"size": patch, "overlap": _OVERLAP, "gaussian": True},
            "patch": patch,
            "extent": extent if min(median_shape) > 1 else None,
            "mirror_axes": sorted(self._network_axes[axis] for axis in mirror_axes),
        }
        return Inputs.model_validate(fields)

    def _inherited(self, name: str) -> dict[str, Any]:
        """A configuration, with what it takes from those that it inherits from."""
        configurations = self._plans["configurations"]
        line = [name]
        while parent := configurations[line[-1]].get("inherits_from"):
            if parent in line:
                raise UserError(f"{self._path} has configurations that inherit in a circle.")
            line.append(parent)
        fields: dict[str, Any] = {}
        for ancestor in reversed(line):
            fields |= configurations[ancestor]
        return fields

    def _require(self, name: str, value: object, supported: list[Any]) -> None:
        if value not in supported:
            raise UserError(f"{self._path} has the {name} {value}, which is not supported.")

    def _architecture(self) -> tuple[str, dict[str, Any]]:
        """The network's class and the arguments that give its shape. Any other must be as nnU-Net plans it."""
        if "architecture" not in self._configuration:
            return self._configuration["UNet_class_name"], _early_arguments(self._configuration)
        kind = self._configuration["architecture"]["network_class_name"]
        arguments = self._configuration["architecture"]["arch_kwargs"]
        short_kind = kind.rpartition(".")[2]
        if not kind.startswith(_NETWORK_PACKAGE) or short_kind not in _ENCODERS:
            raise UserError(f"{self._path} has the network {kind}, and only {' and '.join(_ENCODERS)} are supported.")
        usual = _usual_layers(self._dimensions)
        for name in sorted({*usual, *arguments} - _SHAPE_ARGUMENTS - _ARGUMENTS_WITHOUT_EFFECT):
            self._require(f"network argument {name}", arguments.get(name), usual.get(name, [None, False]))
        return short_kind, arguments

    def _in_scan_order(self, values: list[Any]) -> list[Any]:
        return [values[self._axes.index(axis)] for axis in range(3)]

    def _contrasts(self) -> list[str]:
        """A name for each channel. nnU-Net chooses a normalisation by the name, so several may share one."""
        named = self.dataset.get("channel_names") or self.dataset["modality"]
        written = [str(named[key]) for key in sorted(named, key=int)]
        usual = [contrast_named(name) or name for name in written]
        for names in (usual, written):
            if len(set(names)) == len(names):
                return names
        return [f"{number:04}" for number in range(len(written))]

    def _labelling(self) -> Labelling:
        groups = {}
        for name, declared in self.dataset["labels"].items():
            values = tuple(int(value) for value in _each(declared, 1))
            if name != "ignore" and any(values):
                groups[name] = values
        if any(len(values) > 1 for values in groups.values()):
            return nested(groups, self.dataset["regions_class_order"])
        names = dict(sorted((values[0], name) for name, values in groups.items()))
        if list(names) != list(range(1, len(names) + 1)):
            raise UserError(f"{self._path.with_name('dataset.json')} has labels that do not count up from 0.")
        return Labelling(names, ())

    def _normalisation(self, channel: int) -> dict[str, Any]:
        scheme = self._configuration["normalization_schemes"][channel]
        self._require("normalisation", scheme, list(_NORMALISATIONS))
        method = _NORMALISATIONS[scheme]
        if method == "z-score" and self._configuration["use_mask_for_norm"][channel]:
            return {"method": "masked z-score"}
        if method != "fixed":
            return {"method": method}
        seen = self._plans["foreground_intensity_properties_per_channel"][str(channel)]
        bounds = (seen["percentile_00_5"], seen["percentile_99_5"])
        deviation = max(seen["std"], _LEAST_DEVIATION)
        return {"method": method, "bounds": bounds, "mean": seen["mean"], "deviation": deviation}


def _usual_layers(dimensions: int) -> dict[str, list[Any]]:
    """The arguments that choose the network's layers, each with the values that mean nnU-Net's own choice."""
    convolution = f"Conv{dimensions}d"
    norm = f"InstanceNorm{dimensions}d"
    return {
        "conv_op": [f"torch.nn.modules.conv.{convolution}", f"torch.nn.{convolution}"],
        "conv_bias": [True],
        "norm_op": [f"torch.nn.modules.instancenorm.{norm}", f"torch.nn.{norm}"],
        "norm_op_kwargs": [{"eps": 1e-5, "affine": True}],
        "nonlin": ["torch.nn.LeakyReLU", "torch.nn.modules.activation.LeakyReLU"],
        "nonlin_kwargs": [{"inplace": True}, {"inplace": True, "negative_slope": 0.01}],
    }


def _early_arguments(configuration: dict[str, Any]) -> dict[str, Any]:
    """The network's arguments from plans of the first releases of v2, which had no `architecture`."""
    blocks = configuration["n_conv_per_stage_encoder"]
    doubled = [configuration["UNet_base_num_features"] * 2**level for level in range(len(blocks))]
    return {
        "n_stages": len(blocks),
        "features_per_stage": [min(width, configuration["unet_max_num_features"]) for width in doubled],
        "kernel_sizes": configuration["conv_kernel_sizes"],
        "strides": configuration["pool_op_kernel_sizes"],
        "n_conv_per_stage": blocks,
        "n_blocks_per_stage": blocks,
        "n_conv_per_stage_decoder": configuration["n_conv_per_stage_decoder"],
    }


def _each(value: Any, count: int) -> list[Any]:
    """A list as it is, or `count` times a single value. No more are made than any network has."""
    return value if isinstance(value, list) else [value] * min(count, NnUNet.MOST_LEVELS + 1)
