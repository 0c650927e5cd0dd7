"""What a segmentation model stores beside its weights."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from mrigui.engine.models import Blueprint, Model
from mrigui.errors import UserError
from mrigui.scans.datasets.labelled_sets import LabelRegion
from mrigui.scans.labels import MAX_LABEL
from mrigui.scans.voxels import Array

Count = Annotated[int, Field(ge=1, le=1024)]
Size = Annotated[float, Field(ge=0.01, le=10_000)]
Label = Annotated[int, Field(ge=1, le=MAX_LABEL)]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class UNet(_Frozen):
    widths: Annotated[tuple[Count, ...], Field(min_length=1, max_length=6)]
    blocks: tuple[Annotated[int, Field(ge=1, le=16)], ...]
    strides: tuple[tuple[Literal[1, 2], Literal[1, 2], Literal[1, 2]], ...]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not len(self.widths) == len(self.blocks) == len(self.strides) + 1:
            raise ValueError("one entry a level")
        return self


class MonaiNetwork(_Frozen):
    monai: str
    arguments: dict[str, Any]


class Scaling(_Frozen):
    """One step of intensity normalisation."""

    method: Literal["standardise", "range", "percentiles"]
    channel_wise: bool = True
    nonzero: bool = False
    source: tuple[float, float] = (0, 1)
    """The values, or percentiles, that go to `target`."""
    target: tuple[float, float] = (0, 1)
    clip: bool = False


class Window(_Frozen):
    """Overlapping windows, for a network whose normalisation makes it see all of its input."""

    size: tuple[Count, Count, Count]
    overlap: Annotated[float, Field(ge=0, le=0.9)] = 0.25
    gaussian: bool = False


class Inputs(_Frozen):
    contrasts: Annotated[tuple[str, ...], Field(min_length=1)]
    labels: Annotated[dict[Label, str], Field(min_length=1)]
    regions: tuple[LabelRegion, ...] = ()
    """One an output, each with a sigmoid. With none, the outputs are background and labels, by softmax."""
    paint_order: tuple[int, ...] = ()
    orientation: Annotated[str, Field(pattern="^[RLAPSI]{3}$")] | None = "RAS"
    """None: as each file stores it."""
    spacing: tuple[Size, Size, Size] | None = None
    before_resampling: tuple[Scaling, ...] = (Scaling(method="standardise", nonzero=True),)
    after_resampling: tuple[Scaling, ...] = ()
    window: Window | None = None
    """Only imported models have one. They get their input uncropped and unsmoothed, as MONAI gives it."""
    patch: tuple[Count, Count, Count] = (64, 64, 64)
    extent: tuple[Size, Size, Size] | None = None
    """The typical size of a training scan, in mm."""
    mirror_axes: tuple[Literal[0, 1, 2], ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.paint_order and sorted(self.paint_order) != list(range(len(self.regions))):
            raise ValueError("each region is painted once")
        return self

    @classmethod
    def of(cls, model: Model) -> Self:
        try:
            return cls.model_validate(model.metadata.blueprint.inputs)
        except ValidationError as error:
            raise UserError(f"{model.path} is a damaged model file: its inputs cannot be read.") from error

    @property
    def outputs(self) -> int:
        return len(self.regions) or len(self.labels) + 1

    @property
    def scored(self) -> dict[str, tuple[int, ...]]:
        """The label values of each structure that gets a score."""
        return {r.name: r.values for r in self.regions} or {name: (value,) for value, name in self.labels.items()}

    def targets(self) -> Array:
        """For each label value, what each output should be."""
        groups = [region.values for region in self.regions] or [(value,) for value in (0, *sorted(self.labels))]
        values = np.arange(max(self.labels) + 1)
        return np.stack([np.isin(values, group) for group in groups], axis=1).astype(np.float32)

    def to_labels(self, probabilities: Array) -> Array:
        if not self.regions:
            return np.asarray(np.array([0, *sorted(self.labels)], np.uint16)[probabilities.argmax(0)])
        labels = np.zeros(probabilities.shape[1:], np.uint16)
        for index in self.paint_order or range(len(self.regions)):
            labels[probabilities[index] > 0.5] = self.regions[index].paints
        return labels


def blueprint_of(network: UNet | MonaiNetwork, inputs: Inputs, batch_size: int = 1) -> Blueprint:
    stored_network, stored_inputs = network.model_dump(mode="json"), inputs.model_dump(mode="json")
    return Blueprint(network=stored_network, inputs=stored_inputs, training={"batch_size": batch_size})
