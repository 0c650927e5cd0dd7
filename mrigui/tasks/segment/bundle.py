"""Reading a MONAI bundle's description, as data. Its `$` expressions are never evaluated."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from mrigui.engine.models import Card
from mrigui.errors import UserError, cause_of
from mrigui.scans.contrasts import contrast_named
from mrigui.scans.datasets.labelled_sets import SINGLE_CONTRAST, LabelRegion, brats_labels
from mrigui.tasks.segment.blueprint import Inputs, MonaiNetwork

_MAX_CONFIG_BYTES = 1_000_000
_MAX_VALUES = 100_000
_PLUMBING = {"LoadImage", "EnsureChannelFirst", "AddChannel", "EnsureType", "ToTensor", "ToDevice"}
_POSTPROCESSING = {"Activations", "AsDiscrete", "Invert", "SaveImage", *_PLUMBING}
_WITHOUT_EFFECT = {"_target_", "_disabled_", "_desc_", "keys", "allow_missing_keys", "dtype"}
_ARGUMENTS = {
    "Orientation": {"axcodes", "labels"},
    "Spacing": {"pixdim", "mode"},
    "NormalizeIntensity": {"nonzero", "channel_wise"},
    "ScaleIntensity": {"minv", "maxv", "channel_wise"},
    "ScaleIntensityRange": {"a_min", "a_max", "b_min", "b_max", "clip"},
    "ScaleIntensityRangePercentiles": {"lower", "upper", "b_min", "b_max", "clip", "channel_wise"},
}
_BRATS_REGIONS = ("whole", "core", "enhanc")


@dataclass(frozen=True)
class Bundle:
    network: MonaiNetwork
    inputs: Inputs
    card: Card
    weights: Path


def read_bundle(folder: Path) -> Bundle:
    configs = [folder / "configs" / f"inference.{suffix}" for suffix in ("json", "yaml", "yml")]
    path = next((path for path in configs if path.is_file()), None)
    if not path:
        raise UserError(f"{folder} is not a MONAI bundle: it has no configs/inference.json.")
    config, metadata = _Config(path), _read(folder / "configs" / "metadata.json")
    try:
        definition = config.get("network_def" if "network_def" in config.fields else "network")
        network = MonaiNetwork(monai=_name(definition), arguments={k: v for k, v in definition.items() if k[0] != "_"})
        formats = metadata["network_data_format"]
        fields = _preprocessing(config) | _outputs(config, next(iter(formats["outputs"].values())))
        fields |= {"contrasts": _contrasts(next(iter(formats["inputs"].values()))), "window": _window(config)}
        return Bundle(
            network, Inputs.model_validate(fields), _card(metadata, config, fields), folder / "models" / "model.pt"
        )
    except (KeyError, TypeError, ValueError, AttributeError, StopIteration) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else cause_of(error)
        raise UserError(f"{folder} is not a segmentation bundle that can be read: {cause}.") from error


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MAX_CONFIG_BYTES:
            raise UserError(f"{path} is too large to be a bundle's description.")
        fields = (json.loads if path.suffix == ".json" else yaml.safe_load)(path.read_bytes())
    except (OSError, ValueError, yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} could not be read: {cause_of(error)}.") from error
    if not isinstance(fields, dict):
        raise UserError(f"{path} does not describe a bundle.")
    return fields


class _Config:
    def __init__(self, path: Path) -> None:
        self.path, self.fields, self._budget = path, _read(path), _MAX_VALUES

    def get(self, key: str) -> Any:
        """With plain `@references` replaced by what they name."""
        try:
            return self._resolved(self.fields[key])
        except RecursionError as error:
            raise UserError(f"{self.path} has references that go round in a circle.") from error

    def _resolved(self, value: Any) -> Any:
        self._budget -= 1
        if self._budget < 0:
            raise UserError(f"{self.path} expands to more than {_MAX_VALUES:,} values.")
        if isinstance(value, dict):
            return {key: self._resolved(part) for key, part in value.items()}
        if isinstance(value, list):
            return [self._resolved(part) for part in value]
        if isinstance(value, str) and re.fullmatch(r"@[\w#:]+", value):
            target: Any = self.fields
            for part in re.split("#|::", value[1:]):
                target = target[int(part) if isinstance(target, list) else part]
            return self._resolved(target)
        return value

    def steps(self, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each transform's name, without the ending of its dictionary version, and its arguments."""
        waiting = [self.get(key)]
        while waiting:
            step = waiting.pop(0)
            if isinstance(step, list):
                waiting = step + waiting
            elif not isinstance(step, dict) or isinstance(step.get("_disabled_"), str):
                raise UserError(f"{self.path} builds its {key} with an expression, and those are never evaluated.")
            elif _name(step) == "Compose":
                waiting.insert(0, step["transforms"])
            elif not step.get("_disabled_"):
                yield re.sub(r"(d|D|Dict)$", "", _name(step)), step


def _name(component: dict[str, Any]) -> str:
    target = str(component["_target_"])
    return target.rpartition(".")[2] if target.startswith("monai.") else target


def _preprocessing(config: _Config) -> dict[str, Any]:
    fields: dict[str, Any] = {"orientation": None, "before_resampling": [], "after_resampling": []}
    for name, step in config.steps("preprocessing"):
        if name in _PLUMBING or "image" not in str(step.get("keys", "image")):
            continue
        refusal = f"{config.path} has the preprocessing step {_name(step)}"
        if name not in _ARGUMENTS:
            raise UserError(f"{refusal}, which is not supported.")
        for key, value in step.items():
            if key not in _WITHOUT_EFFECT and (key not in _ARGUMENTS[name] or "$" in str(value)):
                raise UserError(f"{refusal} with a {key} that is not supported.")
        if name == "Orientation":
            if len(set(fields.get("spacing", [1]))) > 1:
                raise UserError(f"{refusal} after a Spacing of unequal sides, which is not supported.")
            fields["orientation"] = step["axcodes"]
        elif name == "Spacing":
            mode = step.get("mode", "bilinear")
            if "spacing" in fields or (mode[0] if isinstance(mode, list) else mode) not in ("bilinear", "trilinear"):
                raise UserError(f"{refusal} twice, or with a mode that is not linear, which is not supported.")
            fields["spacing"] = step["pixdim"] if isinstance(step["pixdim"], list) else [step["pixdim"]] * 3
        else:
            fields["after_resampling" if "spacing" in fields else "before_resampling"].append(_scaling(name, step))
    return fields


def _scaling(name: str, step: dict[str, Any]) -> dict[str, Any]:
    common = {"channel_wise": step.get("channel_wise", False), "clip": step.get("clip", False)}
    if name == "NormalizeIntensity":
        return common | {"method": "standardise", "nonzero": step.get("nonzero", False)}
    if name == "ScaleIntensity":
        return common | {
            "method": "percentiles",
            "source": (0, 100),
            "target": (step.get("minv", 0), step.get("maxv", 1)),
        }
    method, ends = (
        ("range", ("a_min", "a_max")) if name == "ScaleIntensityRange" else ("percentiles", ("lower", "upper"))
    )
    return common | {"method": method, "source": [step[end] for end in ends], "target": (step["b_min"], step["b_max"])}


def _window(config: _Config) -> dict[str, Any]:
    inferer = config.get("inferer")
    if _name(inferer) not in ("SlidingWindowInferer", "SlidingWindowInfererAdapt"):
        raise UserError(f"{config.path} has the inferer {_name(inferer)}, and only a sliding window is supported.")
    size = inferer["roi_size"] if isinstance(inferer["roi_size"], list) else [inferer["roi_size"]] * 3
    return {"size": size, "overlap": inferer.get("overlap", 0.25), "gaussian": inferer.get("mode") == "gaussian"}


def _channel_names(data_format: dict[str, Any]) -> list[str]:
    names = data_format.get("channel_def", {})
    return [str(names[key]) for key in sorted(names, key=int)]


def _contrasts(data_format: dict[str, Any]) -> list[str]:
    names = _channel_names(data_format) or [SINGLE_CONTRAST]
    known = [contrast_named(name) or name for name in names]
    return known if len(set(known)) == len(known) else names


def _outputs(config: _Config, data_format: dict[str, Any]) -> dict[str, Any]:
    names, steps = _channel_names(data_format), [step for _, step in config.steps("postprocessing")]
    if not any(step.get("sigmoid") for step in steps):
        return {"labels": dict(enumerate(names[1:], 1))}
    if threshold := next((step["threshold"] for step in steps if step.get("threshold") not in (None, 0.5)), None):
        raise UserError(f"{config.path} has a threshold of {threshold}, and only 0.5 is supported.")
    # A BraTS bundle writes its label values in an expression, so they are taken from the challenge's convention.
    places = [[index for index, name in enumerate(names) if word in name.lower()] for word in _BRATS_REGIONS]
    order = [place[0] for place in places if len(place) == 1]
    if sorted(order) == list(range(len(names))) and len(names) == len(_BRATS_REGIONS):
        labels, regions = brats_labels()
        return {"labels": labels, "regions": [regions[order.index(index)] for index in range(3)], "paint_order": order}
    labels = dict(enumerate(names, 1))
    return {"labels": labels, "regions": [LabelRegion(name, (value,), value) for value, name in labels.items()]}


def _card(metadata: dict[str, Any], config: _Config, fields: dict[str, Any]) -> Card:
    skipped = [_name(step) for name, step in config.steps("postprocessing") if name not in _POSTPROCESSING]
    limits = [
        "Imported from a MONAI bundle, and not scored here.",
        str(metadata.get("intended_use", "")).rstrip(".") + "." if metadata.get("intended_use") else "",
        "It reads the axes as each file stores them." if fields["orientation"] is None else "",
        f"Its postprocessing with {', '.join(skipped)} is not applied." if skipped else "",
    ]
    return Card(
        about=str(metadata.get("description", ""))[:500],
        credit="; ".join(str(metadata[key])[:300] for key in ("authors", "data_source") if metadata.get(key)),
        licence=f"{str(metadata.get('copyright', ''))[:300]} See the bundle's own licence.".strip(),
        limits=" ".join(filter(None, limits)),
    )
