"""An image or a map as a derived series of classic images, which every workstation shows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.uid import CTImageStorage, MRImageStorage

from mrigui.clinic.elements import coded, decimal, decimals, extended, item, line_of
from mrigui.clinic.objects.derived import Making, new_instance, new_series
from mrigui.clinic.objects.planes import Planes, nearest_source
from mrigui.clinic.objects.units import Unit, is_fraction, unit_of
from mrigui.errors import UserError
from mrigui.scans.content import modality_of
from mrigui.scans.intensity import display_range, limit_if_signed, reading_range, top_of_time_scale
from mrigui.scans.volume import Content, Kind, Volume
from mrigui.scans.voxels import Array

_HIGHEST_LEVEL = 2**16 - 1
_DESCRIPTION_LENGTH = 1024
_MILLISECONDS_PER_SECOND = 1000
_MAP_TYPES = {"T1map": "T1 MAP", "T2map": "T2 MAP"}
_CONTENT_TYPES = {
    Content.PHASE: ["P"],
    Content.REAL: ["R"],
    Content.IMAGINARY: ["I"],
    Content.MAP: ["MAP"],
    Content.TRANSMIT_FIELD: ["B1 MAP"],
    Content.RECEIVE_FIELD: ["MAP"],
}
"""What the image type ends in, so that no reader takes such a result for a magnitude image."""
_STORAGE = {"MR": MRImageStorage, "CT": CTImageStorage}


class _Rescale(NamedTuple):
    """value = intercept + slope × stored level. Both are kept as they are written, so that readers get the same."""

    intercept: str
    slope: str

    @classmethod
    def spanning(cls, voxels: Array) -> "_Rescale":
        lowest = min(0.0, float(voxels.min()))
        highest = float(voxels.max())
        return cls(decimal(lowest), decimal((highest - lowest) / _HIGHEST_LEVEL or 1))

    def levels_of(self, values: Array) -> Array:
        levels = np.rint((values - np.float64(self.intercept)) / float(self.slope))
        return np.asarray(levels.clip(0, _HIGHEST_LEVEL), "<u2")


def image_series(volume: Volume, making: Making, milliseconds: bool) -> Iterator[Dataset]:
    """Yield an image of the source's modality for each slice of each frame.

    One slope and intercept serve them all, and NaN becomes 0. `unit_of` says what `milliseconds` does.
    """
    modality = modality_of(volume)
    if modality not in _STORAGE:
        raise UserError(
            f"{volume.name} comes from a {modality} scan, and only MR and CT are written as DICOM: save it as NIfTI."
        )
    planes = Planes.of(volume)
    unit = unit_of(volume, milliseconds)
    voxels = np.nan_to_num(volume.voxels, posinf=0, neginf=0) * unit.factor
    rescale = _Rescale.spanning(voxels)
    series = new_series(volume, making, _STORAGE[modality], unit.symbol if unit.factor != 1 else "")
    extended(series, _ct_fields() if modality == "CT" else _mr_fields(volume))
    if volume.notes:
        series.DerivationDescription = line_of(" ".join(volume.notes), _DESCRIPTION_LENGTH)
    extended(series, _geometry_fields(planes))
    extended(series, _value_fields(volume, unit, rescale))
    extended(series, _window_fields(volume, unit))
    slices = planes.order.view(voxels.reshape(*volume.shape, -1))
    for number, (frame, index) in enumerate(np.ndindex(volume.frames, len(slices)), 1):
        levels = rescale.levels_of(slices[index, :, :, frame])
        instance = new_instance(
            series,
            number,
            AcquisitionNumber=frame + 1,
            ImagePositionPatient=decimals(planes.positions[index]),
            SourceImageSequence=[nearest_source(volume, planes, planes.positions[index])],
            Rows=levels.shape[0],
            Columns=levels.shape[1],
        )
        instance.add_new("PixelData", "OW", levels.tobytes())
        yield instance


def _ct_fields() -> dict[str, object]:
    """What a CT image must say of its acquisition."""
    return {"Modality": "CT", "ImageType": ["DERIVED", "SECONDARY", "AXIAL"], "KVP": ""}


def _mr_fields(volume: Volume) -> dict[str, object]:
    """What an MR image must say of its sequence. Most of it has no meaning for a computed one, and is left empty."""
    return {
        "Modality": "MR",
        "ImageType": ["DERIVED", "SECONDARY", *_kind_of_image(volume)],
        "ScanningSequence": "RM",  # research mode
        "SequenceVariant": "NONE",
        "ScanOptions": "",
        "MRAcquisitionType": "",
        "EchoTrainLength": "",
        "RepetitionTime": _milliseconds(volume.acquisition.get("RepetitionTime")),
        "EchoTime": _milliseconds(volume.acquisition.get("EchoTime")),
    }


def _kind_of_image(volume: Volume) -> list[str]:
    """The values of an MR image's type from the third on."""
    if volume.name in _MAP_TYPES:
        return [_MAP_TYPES[volume.name]]
    return ["OTHER", *_CONTENT_TYPES.get(volume.content, [])]


def _milliseconds(seconds: object) -> str:
    return decimal(_MILLISECONDS_PER_SECOND * seconds) if isinstance(seconds, int | float) else ""


def _geometry_fields(planes: Planes) -> dict[str, object]:
    return {
        "ImageOrientationPatient": planes.orientation,
        "PixelSpacing": planes.pixel_spacing,
        "SliceThickness": planes.slice_spacing,
        "SpacingBetweenSlices": planes.slice_spacing,
    }


def _value_fields(volume: Volume, unit: Unit, rescale: _Rescale) -> dict[str, object]:
    """How the values are stored, and what they mean."""
    mapping = item(
        LUTExplanation=line_of(volume.name),
        LUTLabel="VALUE",
        RealWorldValueIntercept=float(rescale.intercept),
        RealWorldValueSlope=float(rescale.slope),
        MeasurementUnitsCodeSequence=coded(unit.code),
    )
    mapping.add_new("RealWorldValueFirstValueMapped", "US", 0)
    mapping.add_new("RealWorldValueLastValueMapped", "US", _HIGHEST_LEVEL)
    return {
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "PixelRepresentation": 0,
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "RescaleIntercept": rescale.intercept,
        "RescaleSlope": rescale.slope,
        "RescaleType": unit.symbol or "US",  # US is "unspecified"
        "RealWorldValueMappingSequence": [mapping],
    }


def _window_fields(volume: Volume, unit: Unit) -> dict[str, object]:
    """The window that the result has on screen.

    DICOM's window runs from centre − width / 2 to centre + width / 2 − 1. That 1 matters for small values.
    """
    black, white = (unit.factor * value for value in _shown_range(volume))
    return {"WindowCenter": decimal((black + white + 1) / 2), "WindowWidth": decimal(white - black + 1)}


def _shown_range(volume: Volume) -> tuple[float, float]:
    if volume.unit == "s":
        return 0, top_of_time_scale(volume.voxels)
    if is_fraction(volume):
        return 0, 1
    if volume.kind is Kind.IMAGE:
        return reading_range(volume.frame(0), volume.spacing)
    limit = limit_if_signed(volume.frame(0))
    return (-limit, limit) if limit else display_range(volume.voxels)
