"""What a segmentation model stores beside its weights.

A blueprint answers three questions, and no answer depends on another:

- Which family is the network of? `network_of` gives a `UNet`, a `MonaiNetwork`, an `NnUNet` or an `OwnNetwork`.
  `members_of` says how many such networks are averaged.
- How is its input prepared? See `Inputs.preparation`.
- Does it need windows of a fixed size? See `Inputs.window`.
"""

from collections.abc import Collection
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from mrigui.engine.models import OWN_NETWORK, Blueprint, Model
from mrigui.errors import UserError
from mrigui.scans.datasets.labelled_sets import LabelRegion
from mrigui.scans.labels import MAX_LABEL
from mrigui.scans.voxels import Array
from mrigui.tasks.own_networks import OwnNetwork

Count = Annotated[int, Field(ge=1, le=1024)]
Size = Annotated[float, Field(ge=0.01, le=10_000)]
Label = Annotated[int, Field(ge=1, le=MAX_LABEL)]
Members = Annotated[int, Field(ge=1, le=64)]
Preparation = Literal["standard", "robust", "listed", "nnunet"]
Axis = Literal[0, 1, 2]

REGION_THRESHOLD = 0.5
"""A voxel belongs to a region where its probability is above this."""
MEMBERS = "members"
_LATER_FIELDS = ("takes_fewer", "needs", "nnunet")


class Frozen(BaseModel):
    """A part of a model file. A field that is not known, or a number that is not finite, means that it is damaged."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class UNet(Frozen):
    """The shape of a `Segmenter`: channels and blocks at each level, and the strides between levels."""

    widths: Annotated[tuple[Count, ...], Field(min_length=1, max_length=6)]
    blocks: tuple[Annotated[int, Field(ge=0, le=16)], ...]
    strides: tuple[tuple[Literal[1, 2], Literal[1, 2], Literal[1, 2]], ...]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not len(self.widths) == len(self.blocks) == len(self.strides) + 1:
            raise ValueError("one entry a level")
        return self


class MonaiNetwork(Frozen):
    """One of MONAI's networks: the name of its class, and the arguments that build it."""

    monai: str
    arguments: dict[str, Any]


class SlicedMonaiNetwork(MonaiNetwork):
    """One of MONAI's 2D networks, which takes each slice by itself."""

    slice_axis: Axis


class NnUNet(Frozen):
    """The shape of a `PlannedUNet`, level by level from the finest."""

    MOST_LEVELS: ClassVar[int] = 12

    nnunet: Literal["plain", "residual"]
    """Its kind of encoder."""
    version: Literal[1] = 1
    axes: Annotated[tuple[Axis, ...], Field(min_length=2, max_length=3)]
    """The working axes in the order in which the network takes them. A 2D network has two."""
    widths: Annotated[tuple[Count, ...], Field(min_length=2, max_length=MOST_LEVELS)]
    kernels: tuple[tuple[Literal[1, 3, 5, 7], ...], ...]
    strides: tuple[tuple[Literal[1, 2, 3, 4], ...], ...]
    blocks: tuple[Annotated[int, Field(ge=1, le=32)], ...]
    decoder_blocks: tuple[Annotated[int, Field(ge=1, le=32)], ...]
    """One fewer than there are levels, since the deepest has no decoder."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        lengths = {len(each) for each in (self.widths, self.kernels, self.strides, self.blocks)}
        if lengths != {len(self.decoder_blocks) + 1}:
            raise ValueError("one entry a level")
        if {len(sides) for sides in (self.axes, *self.kernels, *self.strides)} != {len(set(self.axes))}:
            raise ValueError("one side an axis")
        if max(self.strides[0]) > 1:
            raise ValueError("the first level has no stride")
        return self


class Normalisation(Frozen):
    """How nnU-Net scales one channel. Only `fixed`, which it uses for CT, has numbers from the training scans."""

    method: Literal["z-score", "masked z-score", "fixed", "range", "none"]
    bounds: tuple[float, float] = (0, 1)
    mean: float = 0
    deviation: Annotated[float, Field(gt=0)] = 1


class NnUNetPreparation(Frozen):
    """What preparing a scan as nnU-Net does needs beyond the spacing."""

    version: Literal[1] = 1
    channels: tuple[Normalisation, ...]
    slice_axis: Axis | None = None
    """The axis across a 2D model's slices, which is not resampled."""
    custom_trainer: str | None = None
    """The model's trainer, if that is not one of nnU-Net's own, and so may have changed what the plans say."""


class Scaling(Frozen):
    """One step of intensity normalisation."""

    method: Literal["standardise", "range", "percentiles"]
    channel_wise: bool = True
    nonzero: bool = False
    """Whether standardising leaves the zeros out, and as they are."""
    source: tuple[float, float] = (0, 1)
    """The values, or percentiles, that go to `target`."""
    target: tuple[float, float] = (0, 1)
    clip: bool = False


STANDARD_SCALING = Scaling(method="standardise", nonzero=True)


class Window(Frozen):
    """Overlapping windows of a fixed size, whose outputs are averaged.

    A network needs them if it is not local, as when its normalisation makes it see all of its input.
    """

    size: tuple[Count, Count, Count]
    overlap: Annotated[float, Field(ge=0, le=0.9)] = 0.25
    gaussian: bool = False
    """Whether the middle of a window counts for more than its edges."""


class Inputs(Frozen):
    """The scans that a model takes, how they are prepared and tiled, and what its outputs mean."""

    contrasts: Annotated[tuple[str, ...], Field(min_length=1)]
    labels: Annotated[dict[Label, str], Field(min_length=1)]
    regions: tuple[LabelRegion, ...] = ()
    """One for each output, which then has a sigmoid. With none, the outputs are background and labels, by softmax."""
    paint_order: tuple[int, ...] = ()
    """The order in which the regions are painted, if it is not their own."""
    orientation: Annotated[str, Field(pattern="^[RLAPSI]{3}$")] | None = "RAS"
    """The axis order that the network expects, or None to take the axes as each file stores them."""
    spacing: tuple[Size, Size, Size] | None = None
    """The voxel size that the network expects, in mm, or None for any."""
    preparation: Preparation = "standard"
    """How a scan becomes the network's input.

    - `standard`: it is cropped to its non-zero box, standardised over its non-zero voxels, and smoothed where it is
      resampled to larger voxels.
    - `robust`: likewise, but it becomes asinh((x - median) / interquartile range). A lesion or a loose mask hardly
      moves those two, and asinh keeps the brightest voxels within bounds.
    - `listed`: it is neither cropped nor smoothed, and is scaled only as `before_resampling` and `after_resampling`
      list. That is how MONAI prepares a scan.
    - `nnunet`: it is cropped, scaled as the field `nnunet` says, and resampled with splines. The windows are placed and
      weighted as nnU-Net's are, and the logits go back to the scan's grid, not the probabilities.
    """
    nnunet: NnUNetPreparation | None = None
    before_resampling: tuple[Scaling, ...] = (STANDARD_SCALING,)
    after_resampling: tuple[Scaling, ...] = ()
    window: Window | None = None
    """The fixed windows that the network needs. With None, its tiles may have any size."""
    patch: tuple[Count, Count, Count] = (64, 64, 64)
    """The size of a training patch, in voxels."""
    extent: tuple[Size, Size, Size] | None = None
    """The typical size of a training scan, in mm."""
    mirror_axes: tuple[Axis, ...] = ()
    """The axes along which training patches were flipped."""
    takes_fewer: bool = False
    """Whether the network has learnt to do without some of its contrasts, whose channels are then zero."""
    needs: dict[str, tuple[str, ...]] = {}
    """For a structure that only some contrasts show, those contrasts. One of them is enough."""

    @model_validator(mode="before")
    @classmethod
    def _with_preparation(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and "preparation" not in fields:
            return fields | {"preparation": _unstated_preparation(has_window=fields.get("window") is not None)}
        return fields

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.paint_order and sorted(self.paint_order) != list(range(len(self.regions))):
            raise ValueError("each region is painted once")
        if (self.preparation == "nnunet") != (self.nnunet is not None):
            raise ValueError("nnU-Net's preparation has its own field")
        if self.nnunet and not (self.spacing and len(self.nnunet.channels) == len(self.contrasts)):
            raise ValueError("nnU-Net's preparation needs a spacing, and a normalisation for each channel")
        return self

    @classmethod
    def of(cls, model: Model) -> Self:
        """Read the inputs that a model file stores."""
        try:
            return cls.model_validate(model.metadata.blueprint.inputs)
        except ValidationError as error:
            raise UserError(f"{model.path} is a damaged model file: its inputs cannot be read.") from error

    def stored(self) -> dict[str, Any]:
        """The fields as a model file holds them.

        The first release refuses a field that it does not know, so a later field is written only where a reader would
        otherwise assume the wrong value.
        """
        fields = self.model_dump(mode="json")
        if self.preparation == _unstated_preparation(has_window=self.window is not None):
            del fields["preparation"]
        for name in _LATER_FIELDS:
            if not fields[name]:
                del fields[name]
        return fields

    @property
    def outputs(self) -> int:
        """How many channels the network returns."""
        return len(self.regions) or len(self.labels) + 1

    @property
    def scored(self) -> dict[str, tuple[int, ...]]:
        """The label values of each structure that gets a score."""
        if self.regions:
            return {region.name: region.values for region in self.regions}
        return {name: (value,) for value, name in self.labels.items()}

    @property
    def output_names(self) -> list[str]:
        """The structure that each output stands for. The background has an empty name."""
        if self.regions:
            return [region.name for region in self.regions]
        return ["", *(self.labels[value] for value in sorted(self.labels))]

    def structures_with(self, values: Collection[int]) -> list[str]:
        """The names of the structures that hold any of these label values."""
        return [name for name, own in self.scored.items() if set(own) & set(values)]

    def shown_by(self) -> Array:
        """A table of shape (output, contrast), which is True where that contrast is enough to find that output."""
        return np.array([np.isin(self.contrasts, self.needs.get(name, self.contrasts)) for name in self.output_names])

    def targets(self) -> Array:
        """A table of shape (label value, output), which holds 1 where that output should be on for that label."""
        if self.regions:
            groups = [region.values for region in self.regions]
        else:
            groups = [(value,) for value in (0, *sorted(self.labels))]
        values = np.arange(max(self.labels) + 1)
        return np.stack([np.isin(values, group) for group in groups], axis=1).astype(np.float32)

    def to_labels(self, probabilities: Array) -> Array:
        """Turn probabilities of shape (output, x, y, z) into a label map of shape (x, y, z)."""
        if not self.regions:
            values = np.array([0, *sorted(self.labels)], np.uint16)
            return np.asarray(values[probabilities.argmax(0)])
        labels = np.zeros(probabilities.shape[1:], np.uint16)
        for index in self.paint_order or range(len(self.regions)):
            labels[probabilities[index] > REGION_THRESHOLD] = self.regions[index].paints
        return labels


def _unstated_preparation(has_window: bool) -> Preparation:
    """The preparation of a model file that names none.

    The first release had no such field. It gave windows to imported MONAI bundles alone, and prepared those as listed.
    """
    return "listed" if has_window else "standard"


Network = UNet | MonaiNetwork | NnUNet | OwnNetwork


def network_of(blueprint: Blueprint) -> Network:
    """Read which network a blueprint describes. An imported one names its kind under `monai` or `nnunet`."""
    described = {key: value for key, value in blueprint.network.items() if key != MEMBERS}
    if "monai" in described:
        return (SlicedMonaiNetwork if "slice_axis" in described else MonaiNetwork).model_validate(described)
    if "nnunet" in described:
        return NnUNet.model_validate(described)
    if OWN_NETWORK in described:
        return OwnNetwork.model_validate(described)
    return UNet.model_validate(described)


def members_of(blueprint: Blueprint) -> int:
    """How many networks a model averages. It is 1 unless the model is an ensemble."""
    members: int = TypeAdapter(Members).validate_python(blueprint.network.get(MEMBERS, 1))
    return members


def blueprint_of(network: Network, inputs: Inputs, batch_size: int = 1) -> Blueprint:
    """Put a network and its inputs into the form that a model file stores."""
    return Blueprint(
        network=network.model_dump(mode="json"), inputs=inputs.stored(), training={"batch_size": batch_size}
    )
