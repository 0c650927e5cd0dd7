"""The settings of `segment`."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator, model_validator

from mrigui.engine.setting_types import ChannelAssignment, Point
from mrigui.engine.settings import MixedInference, Optimiser, Schedule, TrainingSettings, setting, with_default
from mrigui.scans.labels import MAX_LABEL
from mrigui.tasks.own_networks import OwnParts

Millimetres = Annotated[float, Field(ge=0.01, le=1000)]
Site = Literal["brain", "hippocampus", "amygdala", "thalamus", "caudate", "putamen", "pallidum"]
"""The masked brain, or a structure that each side has."""
WHOLE_BRAIN = "brain"
THICKEST_SLICES = 4
"""The thickest slices that training simulates, in voxels."""
_TRIPLE = {"min_length": 3, "max_length": 3}
_NOT_NAMED_VALUES = "it should be NAME=VALUE, with commas between several"


def assigned_scans(text: str, channels: Sequence[str] = ()) -> dict[str, str]:
    """Read `T1=name, FLAIR=name` into the name of a scan for each channel.

    A scan's name runs from its `=` to the comma or semicolon before the next channel, and is kept exactly as written,
    so it may hold commas, semicolons and spaces of its own. Given the model's `channels`, so may their names.
    """
    longest_first = sorted(channels, key=len, reverse=True)
    patterns = [rf"\s*{re.escape(channel.strip())}\s*" for channel in longest_first]
    any_channel = "|".join([*patterns, "[^,;=]+"])
    first_channel, _, rest = text.partition("=")
    # The split keeps what its group matched, so channels and names take turns.
    parts = [first_channel, *re.split(rf"[,;]({any_channel})=", rest, flags=re.IGNORECASE)]
    assigned = {channel.strip(): name for channel, name in zip(parts[::2], parts[1::2], strict=True)}
    if not all(channel and name for channel, name in assigned.items()):
        raise ValueError(_NOT_NAMED_VALUES)
    return assigned


def region_groups(text: str) -> dict[str, tuple[int, ...]]:
    """Read `whole=1+2+4, core=1+4` into the label values of each region."""
    groups = {}
    for name, written in _named_values(text).items():
        values = [value.strip() for value in written.split("+")]
        if not all(value.isdecimal() and 0 < int(value) <= MAX_LABEL for value in values):
            raise ValueError("it should be written like whole=1+2+4, core=1+4")
        groups[name] = tuple(map(int, values))
    return groups


def needed_contrasts(text: str) -> dict[str, tuple[str, ...]]:
    """Read `core=T1c, whole=T2+FLAIR` into the contrasts that show each structure."""
    return {name: tuple(map(str.strip, written.split("+"))) for name, written in _named_values(text).items()}


def _named_values(text: str) -> dict[str, str]:
    """Read `a=1, b=2`."""
    values = {}
    for entry in re.split(r"[,;](?=[^,;=]+=)", text):
        name, _, value = entry.partition("=")
        if not name.strip() or not value.strip():
            raise ValueError(_NOT_NAMED_VALUES)
        values[name.strip()] = value.strip()
    return values


class SegmentTraining(OwnParts, TrainingSettings):
    """The settings for training a segmentation model."""

    optimiser: Optimiser = with_default(TrainingSettings, "optimiser", "muon")
    learning_rate: float = with_default(TrainingSettings, "learning_rate", 5e-3)
    schedule: Schedule = with_default(TrainingSettings, "schedule", "polynomial")
    ema_decay: float = with_default(TrainingSettings, "ema_decay", 0.99)
    cases_per_subject: int = setting(
        1, "Consecutive case numbers that are one person: 2 keeps cases 1 and 2 on one side of the split.", "Data", ge=1
    )
    contrasts: tuple[str, ...] | None = setting(
        None, "Names of the channels, such as T1, FLAIR.", "Data", unset="the data's"
    )
    only_contrasts: tuple[str, ...] | None = setting(
        None, "Those of the data's contrasts to train on, such as T1c, FLAIR.", "Data", unset="all", min_length=1
    )
    regions: str | None = setting(
        None, "Nested regions, outermost first, as whole=1+2+4, core=1+4; or `exclusive`.", "Data", unset="the data's"
    )
    needs: str | None = setting(
        None,
        "Structures that only some contrasts show, as core=T1c, whole=T2+FLAIR. Each needs one of its contrasts.",
        "Data",
        unset="any contrast will do",
    )
    site: Site | None = setting(
        None,
        "What the scans show: a masked brain, or a crop around one side's structure. The model finds that in a head.",
        "Data",
        unset="anything",
    )
    smallest_part: float | None = setting(
        None, "The model drops separate parts that are smaller than this.", "Data", "mL", unset="none", ge=0
    )
    scaling: Literal["standard", "robust"] | None = setting(
        None,
        "Standard scales a scan by its mean and deviation. Robust takes its quartiles, which a lesion hardly moves.",
        "Data",
        unset="standard",
    )
    spacing: tuple[Millimetres, ...] | None = setting(
        None, "Voxel size to work at, along R, A and S.", "Plan", "mm", unset="the data's median", **_TRIPLE
    )
    patch: tuple[Annotated[int, Field(ge=1, le=512)], ...] | None = setting(
        None, "Size of a training patch, along R, A and S.", "Plan", "voxels", unset="planned", **_TRIPLE
    )
    depth: int | None = setting(None, "Levels of the U-Net.", "Plan", unset="planned from the patch", ge=1, le=6)
    width: int | None = setting(None, "Channels at the first level.", "Plan", unset="16, or 32 on CUDA", ge=2, le=128)
    blocks: tuple[Annotated[int, Field(ge=0, le=16)], ...] | None = setting(
        None,
        "Residual blocks on the way down, at each level. They set the depth.",
        "Plan",
        unset="1, 2, 2, 4, 2, 2",
        min_length=1,
        max_length=6,
    )
    foreground_share: float = setting(
        0.5, "Share of patches that are centred on a structure.", "Augmentation", ge=0, le=1
    )
    rotation: float = setting(15.0, "Largest rotation about each axis.", "Augmentation", "degrees", ge=0, le=180)
    zoom: float = setting(0.15, "Largest change of scale.", "Augmentation", ge=0, le=0.5)
    intensity: float = setting(
        1.0, "Strength of the changes in contrast, shading and noise.", "Augmentation", ge=0, le=3
    )
    flips: Literal["auto", "none", "left-right", "all"] = setting(
        "auto",
        "Auto flips left and right, unless the labels tell the sides apart or the run is too short to gain by it.",
        "Augmentation",
    )
    deformation: float = setting(0.0, "Typical size of a smooth random warp.", "Augmentation", "mm", ge=0, le=20)
    pasting: float = setting(
        0.0,
        "Share of patches that get another case's structures pasted in. For lesions, which may lie anywhere.",
        "Augmentation",
        ge=0,
        le=1,
    )
    structure_contrast: float = setting(
        0.0, "Largest change in how far a structure stands out from the rest.", "Augmentation", ge=0, le=1
    )
    thick_slices: float = setting(
        0.0, "Share of channels that are blurred to slices up to four voxels thick.", "Augmentation", ge=0, le=1
    )
    rough_masks: float = setting(
        0.0, "Share of patches whose masked outline is moved in or out.", "Augmentation", ge=0, le=1
    )
    missing_contrasts: float = setting(
        0.0,
        "Share of patches that lack some contrasts. Above 0, the model also runs on a case that lacks some.",
        "Augmentation",
        ge=0,
        le=1,
    )
    validation_cases: int = setting(24, "The most cases that each validation scores.", "Validation", ge=1)

    @field_validator("regions")
    @classmethod
    def _valid_regions(cls, value: str | None) -> str | None:
        if value not in (None, "exclusive"):
            region_groups(value)
        return value

    @field_validator("needs")
    @classmethod
    def _valid_needs(cls, value: str | None) -> str | None:
        if value:
            needed_contrasts(value)
        return value

    @model_validator(mode="after")
    def _blocks_fit_depth(self) -> Self:
        if self.blocks and self.depth not in (None, len(self.blocks)):
            raise ValueError("blocks needs one number for each of depth's levels")
        return self


class SegmentInference(MixedInference):
    """The settings for running a segmentation model."""

    region: Literal["auto", "whole", "box"] = setting(
        "auto",
        "Auto finds the model's part of a head, or takes a box around the crosshair if the scan dwarfs the training "
        "scans. Whole takes the scan as it is.",
    )
    mirror: bool = setting(False, "Average over the mirrored copies that the model was trained with. Slower.")
    min_component: float = setting(0.0, "Drop separate parts under this share of the largest.", ge=0, le=1)
    confidence: Literal["none", "probability", "entropy"] = setting(
        "none", "A second output: the probability of any structure, or the entropy from 0 to 1."
    )
    align: bool = setting(False, "Align the contrasts rigidly first, where the patient moved between scans.")
    channels: ChannelAssignment = setting(
        None, "Which scan is which contrast, as T1=name, FLAIR=name.", "Input", unset="by name and header"
    )
    centre: Point = setting(None, "The box's centre in RAS.", "Input", "mm", unset="the crosshair", **_TRIPLE)
    box: tuple[Millimetres, ...] | None = setting(
        None, "The box's size along R, A and S.", "Input", "mm", unset="that of the training scans", **_TRIPLE
    )

    @field_validator("channels", mode="wrap")
    @classmethod
    def _valid_channels(cls, value: object, as_any_text: ValidatorFunctionWrapHandler) -> str | None:
        """Check the text, and keep the spaces at its end that other settings lose: they may belong to a scan's name."""
        trimmed: str | None = as_any_text(value)
        if not trimmed:
            return trimmed
        text = value if isinstance(value, str) else trimmed
        assigned_scans(text)
        return text

    @model_validator(mode="after")
    def _box_is_wanted(self) -> Self:
        if self.region == "whole" and (self.centre or self.box):
            raise ValueError("centre and box describe a box, and region is whole")
        return self
