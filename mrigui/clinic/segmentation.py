"""Labels as a binary DICOM SEG."""

from collections.abc import Sequence

import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.tag import Tag
from pydicom.uid import SegmentationStorage, generate_uid
from skimage.color import rgb2lab

from mrigui.clinic.derived import Planes, coded, decimals, item, line_of, nearest_source, new_instance, new_series
from mrigui.scans.labels import label_colour
from mrigui.scans.measures.structures import Structure, structures
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_TISSUE = Code("85756007", "SCT", "Tissue")
_SEGMENTATION = Code("113076", "DCM", "Segmentation")
_SOURCE_IMAGE = Code("121322", "DCM", "Source image for image processing operation")
_DIMENSIONS = {
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
    "ImagePositionPatient": "PlanePositionSequence",
}


def segmentation(volume: Volume, model: str, edited: bool, warnings: Sequence[str]) -> Dataset:
    """SEG numbers its segments from 1 with no gap, so each one's description keeps its label value."""
    planes, series = Planes.of(volume), new_series(volume, model, SegmentationStorage, warnings)
    labels, found = planes.order.view(volume.voxels), structures(volume) or [Structure(1, "label 1", 0, 0)]
    frames, masks = [], []
    for number, structure in enumerate(found, 1):
        inside = labels == structure.value
        # The first segment has every slice, from which a reader gets the whole grid.
        for index in np.flatnonzero(inside.any(axis=(1, 2)) | (number == 1)).tolist():
            frames.append(_frame(volume, planes, number, index))
            masks.append(inside[index].copy())
    organisation = generate_uid(None)
    references = {
        (
            each := frame.DerivationImageSequence[0].SourceImageSequence[0]
        ).ReferencedSOPInstanceUID: each.ReferencedSOPClassUID
        for frame in frames
    }
    instances = [item(ReferencedSOPClassUID=kind, ReferencedSOPInstanceUID=uid) for uid, kind in references.items()]
    measures = item(
        PixelSpacing=planes.pixel_spacing,
        SliceThickness=planes.slice_spacing,
        SpacingBetweenSlices=planes.slice_spacing,
    )
    for keyword in ("PatientPosition", "Laterality"):  # a SEG may not have them
        series.pop(keyword, None)
    instance = new_instance(
        series,
        1,
        Modality="SEG",
        DeviceSerialNumber="0",
        ImageType=["DERIVED", "PRIMARY"],
        ContentLabel="LABELS",
        ContentDescription=series.SeriesDescription,
        ContentCreatorName="",
        LossyImageCompression="00",
        SegmentationType="BINARY",
        SegmentsOverlap="NO",
        SegmentSequence=[_segment(number, structure, model, edited) for number, structure in enumerate(found, 1)],
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=organisation)],
        DimensionIndexSequence=[
            item(
                DimensionOrganizationUID=organisation,
                DimensionIndexPointer=Tag(index),
                FunctionalGroupPointer=Tag(group),
            )
            for index, group in _DIMENSIONS.items()
        ],
        ReferencedSeriesSequence=[item(SeriesInstanceUID=volume.series_uid, ReferencedInstanceSequence=instances)],
        SharedFunctionalGroupsSequence=[
            item(
                PixelMeasuresSequence=[measures],
                PlaneOrientationSequence=[item(ImageOrientationPatient=planes.orientation)],
            )
        ],
        PerFrameFunctionalGroupsSequence=frames,
        NumberOfFrames=len(frames),
        Rows=labels.shape[1],
        Columns=labels.shape[2],
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
    )
    bits = np.packbits(masks, bitorder="little").tobytes()
    instance.add_new("PixelData", "OB", bits + bytes(len(bits) % 2))
    return instance


def _frame(volume: Volume, planes: Planes, segment: int, index: int) -> Dataset:
    position: Array = planes.positions[index]
    source = nearest_source(volume, planes, position)
    source.PurposeOfReferenceCodeSequence = coded(_SOURCE_IMAGE)
    return item(
        DerivationImageSequence=[item(SourceImageSequence=[source], DerivationCodeSequence=coded(_SEGMENTATION))],
        FrameContentSequence=[item(DimensionIndexValues=[segment, index + 1])],
        PlanePositionSequence=[item(ImagePositionPatient=decimals(position))],
        SegmentIdentificationSequence=[item(ReferencedSegmentNumber=segment)],
    )


def _segment(number: int, structure: Structure, model: str, edited: bool) -> Dataset:
    lab = (rgb2lab(np.divide(label_colour(structure.value), 255)) + np.array([0, 128, 128])) / (100, 255, 255)
    return item(
        SegmentNumber=number,
        SegmentLabel=line_of(structure.name) or f"label {structure.value}",
        SegmentDescription=f"label value {structure.value}",
        SegmentedPropertyCategoryCodeSequence=coded(_TISSUE),
        SegmentedPropertyTypeCodeSequence=coded(_TISSUE),
        SegmentAlgorithmType="MANUAL" if not model else "SEMIAUTOMATIC" if edited else "AUTOMATIC",
        RecommendedDisplayCIELabValue=np.rint(65535 * lab).astype(int).tolist(),
        **({"SegmentAlgorithmName": line_of(model)} if model else {}),
    )
