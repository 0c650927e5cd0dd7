"""Translating a MONAI bundle's description into a network, its inputs and a model card."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mrigui.engine.models import Card
from mrigui.errors import UserError
from mrigui.scans.contrasts import contrast_named
from mrigui.scans.datasets.labelled_sets import SINGLE_CONTRAST, LabelRegion, brats_labels
from mrigui.tasks.segment.blueprint import REGION_THRESHOLD, Inputs, MonaiNetwork, SlicedMonaiNetwork
from mrigui.tasks.segment.imported.bundle_config import BundleConfig, Step, class_name, malformed_refused, read_fields

_LOADING_STEPS = {"LoadImage", "EnsureChannelFirst", "AddChannel", "EnsureType", "ToTensor", "ToDevice"}
_APPLIED_POSTPROCESSING = {"Activations", "AsDiscrete", "Invert", "SaveImage", *_LOADING_STEPS}
_ARGUMENTS_WITHOUT_EFFECT = {"_target_", "_disabled_", "_desc_", "keys", "allow_missing_keys", "dtype"}
_SUPPORTED_PREPROCESSING = {
    "Orientation": {"axcodes", "labels"},
    "Spacing": {"pixdim", "mode"},
    "NormalizeIntensity": {"nonzero", "channel_wise"},
    "ScaleIntensity": {"minv", "maxv", "channel_wise"},
    "ScaleIntensityRange": {"a_min", "a_max", "b_min", "b_max", "clip"},
    "ScaleIntensityRangePercentiles": {"lower", "upper", "b_min", "b_max", "clip", "channel_wise"},
}
"""Each kind of step, with the arguments that it may have."""
_INFERERS = ("SlidingWindowInferer", "SlidingWindowInfererAdapt", "SliceInferer")
_USUAL_WINDOWS = {"sigma_scale": 0.125, "cval": 0}
_BRATS_REGION_WORDS = ("whole", "core", "enhanc")
"""A word from the name of each BraTS region, outermost first."""
_LONGEST_DESCRIPTION = 500
_LONGEST_CREDIT = 300


@dataclass(frozen=True)
class Bundle:
    """What a bundle describes, and where its weights lie."""

    network: MonaiNetwork
    inputs: Inputs
    card: Card
    weights: Path


def read_bundle(folder: Path) -> Bundle:
    """Read a bundle's description, and refuse by name whatever in it is not supported."""
    config = BundleConfig(_config_path(folder))
    metadata = read_fields(folder / "configs" / "metadata.json")
    with malformed_refused(f"{folder} is not a segmentation bundle that can be read"):
        network = _network(config)
        inputs = _inputs(config, metadata["network_data_format"])
        return Bundle(network, inputs, _card(metadata, config, inputs), folder / "models" / "model.pt")


def _config_path(folder: Path) -> Path:
    for suffix in ("json", "yaml", "yml"):
        path = folder / "configs" / f"inference.{suffix}"
        if path.is_file():
            return path
    raise UserError(f"{folder} is not a MONAI bundle: it has no configs/inference.json.")


def _network(config: BundleConfig) -> MonaiNetwork:
    definition = config.get("network_def" if "network_def" in config.fields else "network")
    name = class_name(definition)
    arguments = {key: value for key, value in definition.items() if not key.startswith("_")}
    slice_axis = _slice_axis(config.get("inferer"))
    if slice_axis is None:
        return MonaiNetwork(monai=name, arguments=arguments)
    return SlicedMonaiNetwork(monai=name, arguments=arguments, slice_axis=slice_axis)


def _slice_axis(inferer: dict[str, Any]) -> Any:
    """The axis along which an inferer gives slices to a 2D network, or None if it gives volumes."""
    return inferer.get("spatial_dim", 0) if class_name(inferer) == "SliceInferer" else None


def _inputs(config: BundleConfig, formats: dict[str, Any]) -> Inputs:
    fields = _preprocessing(config)
    fields |= _outputs(config, _channel_names(formats["outputs"]))
    fields["contrasts"] = _contrasts(_channel_names(formats["inputs"]))
    fields["window"] = _window(config)
    return Inputs.model_validate(fields)


def _preprocessing(config: BundleConfig) -> dict[str, Any]:
    """The fields of `Inputs` that say how a scan is turned, resampled and scaled."""
    fields: dict[str, Any] = {
        "preparation": "listed",
        "orientation": None,
        "before_resampling": [],
        "after_resampling": [],
    }
    for step in config.steps("preprocessing"):
        changes_the_image = "image" in str(step.arguments.get("keys", "image"))
        if step.kind in _LOADING_STEPS or not changes_the_image:
            continue
        refusal = f"{config.path} has the preprocessing step {step.name}"
        _check_supported(step, refusal)
        if step.kind == "Orientation":
            if len(set(fields.get("spacing", []))) > 1:
                raise UserError(f"{refusal} after a Spacing of unequal sides, which is not supported.")
            fields["orientation"] = step.arguments["axcodes"]
        elif step.kind == "Spacing":
            if "spacing" in fields or not _is_linear(step):
                raise UserError(f"{refusal} twice, or with a mode that is not linear, which is not supported.")
            fields["spacing"] = _for_each_axis(step.arguments["pixdim"])
        elif "spacing" in fields:
            fields["after_resampling"].append(_scaling(step))
        else:
            fields["before_resampling"].append(_scaling(step))
    return fields


def _check_supported(step: Step, refusal: str) -> None:
    if step.kind not in _SUPPORTED_PREPROCESSING:
        raise UserError(f"{refusal}, which is not supported.")
    for key, value in step.arguments.items():
        if key in _ARGUMENTS_WITHOUT_EFFECT:
            continue
        if key not in _SUPPORTED_PREPROCESSING[step.kind] or "$" in str(value):
            raise UserError(f"{refusal} with a {key} that is not supported.")


def _is_linear(spacing: Step) -> bool:
    mode = spacing.arguments.get("mode", "bilinear")
    mode_of_image = mode[0] if isinstance(mode, list) else mode
    return mode_of_image in ("bilinear", "trilinear")


def _for_each_axis(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] * 3


def _scaling(step: Step) -> dict[str, Any]:
    """The fields of the `Scaling` that does what an intensity transform does."""
    given = step.arguments
    fields = {"channel_wise": given.get("channel_wise", False), "clip": given.get("clip", False)}
    if step.kind == "NormalizeIntensity":
        return fields | {"method": "standardise", "nonzero": given.get("nonzero", False)}
    if step.kind == "ScaleIntensity":
        target = (given.get("minv", 0), given.get("maxv", 1))
        return fields | {"method": "percentiles", "source": (0, 100), "target": target}
    if step.kind == "ScaleIntensityRange":
        fields |= {"method": "range", "source": (given["a_min"], given["a_max"])}
    else:
        fields |= {"method": "percentiles", "source": (given["lower"], given["upper"])}
    return fields | {"target": (given["b_min"], given["b_max"])}


def _window(config: BundleConfig) -> dict[str, Any]:
    """The fields of the `Window` that the bundle's inferer slides."""
    inferer = config.get("inferer")
    name = class_name(inferer)
    if name not in _INFERERS:
        raise UserError(f"{config.path} has the inferer {name}, and only {', '.join(_INFERERS)} are supported.")
    for key, usual in _USUAL_WINDOWS.items():
        if inferer.get(key, usual) != usual:
            raise UserError(f"{config.path} has an inferer with a {key} that is not supported.")
    size = _for_each_axis(inferer["roi_size"])
    slice_axis = _slice_axis(inferer)
    if slice_axis is not None:
        size = [*inferer["roi_size"][:slice_axis], 1, *inferer["roi_size"][slice_axis:]]
    return {
        "size": size,
        "overlap": inferer.get("overlap", 0.25),
        "gaussian": inferer.get("mode") == "gaussian",
    }


def _channel_names(formats: dict[str, Any]) -> list[str]:
    """The names of the channels of a network's first input or first output, in order."""
    first = next(iter(formats.values()))
    names = first.get("channel_def", {})
    return [str(names[number]) for number in sorted(names, key=int)]


def _contrasts(channel_names: list[str]) -> list[str]:
    """The usual name of each channel's contrast, unless two channels would then share one."""
    names = channel_names or [SINGLE_CONTRAST]
    usual_names = [contrast_named(name) or name for name in names]
    return usual_names if len(set(usual_names)) == len(usual_names) else names


def _outputs(config: BundleConfig, names: list[str]) -> dict[str, Any]:
    """The fields of `Inputs` that say what the network's outputs mean."""
    steps = list(config.steps("postprocessing"))
    if not any(step.arguments.get("sigmoid") for step in steps):
        return {"labels": dict(enumerate(names[1:], 1))}  # the first output is the background
    thresholds = [step.arguments.get("threshold") for step in steps]
    others = [threshold for threshold in thresholds if threshold not in (None, REGION_THRESHOLD)]
    if others and others[0]:
        raise UserError(f"{config.path} has a threshold of {others[0]}, and only {REGION_THRESHOLD} is supported.")
    if order := _brats_order(names):
        # A BraTS bundle writes its label values in an expression, so they are taken from the challenge's convention.
        labels, outermost_first = brats_labels()
        regions = [outermost_first[order.index(output)] for output in range(len(names))]
        return {"labels": labels, "regions": regions, "paint_order": order}
    labels = dict(enumerate(names, 1))
    return {"labels": labels, "regions": [LabelRegion(name, (value,), value) for value, name in labels.items()]}


def _brats_order(names: list[str]) -> list[int] | None:
    """Which output each BraTS region is, outermost first. None unless the outputs are just those regions."""
    order = []
    for word in _BRATS_REGION_WORDS:
        outputs = [index for index, name in enumerate(names) if word in name.lower()]
        if len(outputs) != 1:
            return None
        order.append(outputs[0])
    return order if sorted(order) == list(range(len(names))) else None


def _card(metadata: dict[str, Any], config: BundleConfig, inputs: Inputs) -> Card:
    limits = ["Imported from a MONAI bundle, and not scored here."]
    if intended_use := metadata.get("intended_use"):
        limits.append(str(intended_use).rstrip(".") + ".")
    if inputs.orientation is None:
        limits.append("It reads the axes as each file stores them.")
    if config.get("inferer").get("padding_mode", "constant") != "constant":
        limits.append("A scan that is smaller than its window is padded with zeros, not as the bundle says.")
    skipped = [step.name for step in config.steps("postprocessing") if step.kind not in _APPLIED_POSTPROCESSING]
    if skipped:
        limits.append(f"Its postprocessing with {', '.join(skipped)} is not applied.")
    credited = [str(metadata[key])[:_LONGEST_CREDIT] for key in ("authors", "data_source") if metadata.get(key)]
    rights = str(metadata.get("copyright", ""))[:_LONGEST_CREDIT]
    return Card(
        about=str(metadata.get("description", ""))[:_LONGEST_DESCRIPTION],
        credit="; ".join(credited),
        licence=f"{rights} See the bundle's own licence.".strip(),
        limits=" ".join(limits),
    )
