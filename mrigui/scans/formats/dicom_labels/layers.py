"""The pixels of a SEG as label maps. A voxel holds one label, so segments that overlap go into different maps."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from pydicom import Dataset
from pydicom.pixels.utils import pixel_array

from mrigui.scans.formats.dicom_labels.grid import FrameGrid, group_of
from mrigui.scans.formats.dicom_labels.segments import Segment, is_label_map
from mrigui.scans.formats.limits import check_shape
from mrigui.scans.labels import PENDING
from mrigui.scans.voxels import Array


@dataclass
class Layer:
    """Segments that do not overlap, and their voxels."""

    voxels: Array
    segments: list[Segment] = field(default_factory=list)
    has_fractions: bool = False
    """Whether any voxel was only partly in one of them."""


def layers_in(dataset: Dataset, segments: Sequence[Segment], grid: FrameGrid, label: object) -> list[Layer]:
    """As few label maps as hold every voxel of every segment."""
    check_shape(grid.shape, label)
    if is_label_map(dataset):
        return [_label_map(dataset, segments, grid)]
    frames_of: dict[int, list[int]] = {segment.number: [] for segment in segments}
    for frame in range(len(grid.slice_numbers)):
        [identification] = group_of(dataset, frame, "SegmentIdentificationSequence")
        frames_of[identification.ReferencedSegmentNumber].append(frame)
    whole = int(dataset.get("MaximumFractionalValue") or 1)
    layers = [Layer(np.zeros(grid.shape, np.uint16, "F"))]
    for segment in segments:
        frames = [(grid.slice_numbers[frame], _pixels_of(dataset, frame)) for frame in frames_of[segment.number]]
        masks = [(index, pixels >= whole / 2) for index, pixels in frames]
        layer = next((layer for layer in layers if _has_room(layer, masks)), None)
        if layer is None:
            check_shape((*grid.shape, len(layers) + 1), label)
            layer = Layer(np.zeros(grid.shape, np.uint16, "F"))
            layers.append(layer)
        for index, mask in masks:
            layer.voxels[:, :, index][mask] = segment.value
        layer.segments.append(segment)
        layer.has_fractions |= any(((pixels > 0) & (pixels < whole)).any() for _, pixels in frames)
    return layers


def _has_room(layer: Layer, masks: Sequence[tuple[int, Array]]) -> bool:
    return not any(layer.voxels[:, :, index][mask].any() for index, mask in masks)


def _label_map(dataset: Dataset, segments: Sequence[Segment], grid: FrameGrid) -> Layer:
    values = np.full(2**16, PENDING, np.uint16)
    values[[0, dataset.get("PixelPaddingValue") or 0]] = 0
    for segment in segments:
        values[segment.number] = segment.value
    voxels = np.zeros(grid.shape, np.uint16, "F")
    for frame, index in enumerate(grid.slice_numbers):
        voxels[:, :, index] = values[_pixels_of(dataset, frame)]
    if (voxels == PENDING).any():
        raise ValueError("a pixel has the number of no segment")
    return Layer(voxels, list(segments))


def _pixels_of(dataset: Dataset, frame: int) -> Array:
    """One frame, as (column, row)."""
    if dataset.BitsAllocated != 1 or dataset["PixelData"].is_undefined_length:
        return pixel_array(dataset, index=frame).T
    # A frame of single bits may start within a byte, which pydicom 3.0 cannot read by itself.
    size = dataset.Rows * dataset.Columns
    first_byte, skipped = divmod(frame * size, 8)
    packed = np.frombuffer(dataset.PixelData, np.uint8, (skipped + size + 7) // 8, first_byte)
    bits = np.unpackbits(packed, bitorder="little")[skipped : skipped + size]
    return bits.reshape(dataset.Rows, dataset.Columns).T
