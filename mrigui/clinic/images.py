"""An image or a map as a derived series of classic MR images, which every workstation shows."""

from collections.abc import Iterator, Sequence

import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import MRImageStorage

from mrigui.clinic.derived import (
    Planes,
    coded,
    decimals,
    extended,
    item,
    line_of,
    nearest_source,
    new_instance,
    new_series,
)
from mrigui.scans.intensity import display_range
from mrigui.scans.volume import Volume

_LEVELS = 2**16 - 1
_UNITS = {"s": Code("s", "UCUM", "second")}
_NO_UNIT = Code("[arb'U]", "UCUM", "arbitrary unit")


def image_series(volume: Volume, model: str, warnings: Sequence[str]) -> Iterator[Dataset]:
    """One slope and intercept serve all of it. NaN becomes 0."""
    planes, series = Planes.of(volume), new_series(volume, model, MRImageStorage, warnings)
    voxels = np.nan_to_num(volume.voxels, posinf=0, neginf=0)
    low, high = min(0.0, float(voxels.min())), float(voxels.max())
    intercept, slope = decimals([low, (high - low) / _LEVELS or 1])
    darkest, brightest = display_range(voxels)
    times = {key: volume.acquisition.get(key) for key in ("RepetitionTime", "EchoTime")}
    meaning = item(
        LUTExplanation=line_of(volume.name),
        LUTLabel="VALUE",
        RealWorldValueIntercept=float(intercept),
        RealWorldValueSlope=float(slope),
        MeasurementUnitsCodeSequence=coded(_UNITS.get(volume.unit, _NO_UNIT)),
    )
    for key, level in {"RealWorldValueFirstValueMapped": 0, "RealWorldValueLastValueMapped": _LEVELS}.items():
        meaning.add_new(key, "US", level)
    extended(
        series,
        {
            "Modality": "MR",
            "ImageType": ["DERIVED", "SECONDARY", {"T1map": "T1 MAP", "T2map": "T2 MAP"}.get(volume.name, "OTHER")],
            "ScanningSequence": "RM",
            "SequenceVariant": "NONE",
            **dict.fromkeys(("ScanOptions", "MRAcquisitionType", "EchoTrainLength"), ""),
            **{key: decimals([1000 * time])[0] if isinstance(time, int | float) else "" for key, time in times.items()},
            "ImageOrientationPatient": planes.orientation,
            "PixelSpacing": planes.pixel_spacing,
            "SliceThickness": planes.slice_spacing,
            "SpacingBetweenSlices": planes.slice_spacing,
            "BitsAllocated": 16,
            "BitsStored": 16,
            "HighBit": 15,
            "RescaleIntercept": intercept,
            "RescaleSlope": slope,
            "RescaleType": "s" if volume.unit == "s" else "US",
            "RealWorldValueMappingSequence": [meaning],
            "WindowCenter": decimals([(darkest + brightest) / 2]),
            "WindowWidth": decimals([max(brightest - darkest, 1.0)]),
        },
    )
    ordered = planes.order.view(voxels.reshape(*volume.shape, -1))
    for number, (frame, index) in enumerate(np.ndindex(volume.frames, len(ordered)), 1):
        pixels = np.rint((ordered[index, :, :, frame] - np.float64(intercept)) / float(slope)).clip(0, _LEVELS)
        instance = new_instance(
            series,
            number,
            AcquisitionNumber=frame + 1,
            ImagePositionPatient=decimals(planes.positions[index]),
            SourceImageSequence=[nearest_source(volume, planes, planes.positions[index])],
            Rows=pixels.shape[0],
            Columns=pixels.shape[1],
        )
        instance.add_new("PixelData", "OW", pixels.astype("<u2").tobytes())
        yield instance
