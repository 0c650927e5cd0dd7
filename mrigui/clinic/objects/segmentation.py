"""Labels as a binary DICOM SEG."""

import json

import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.tag import Tag
from pydicom.uid import SegmentationStorage, generate_uid
from skimage.color import rgb2lab

from mrigui.clinic.elements import coded, decimals, item, line_of
from mrigui.clinic.objects.anatomy_codes import codes_of
from mrigui.clinic.objects.derived import Making, new_instance, new_series
from mrigui.clinic.objects.planes import Planes, nearest_source
from mrigui.scans.dicom_source import (
    CIELAB_OFFSET,
    CIELAB_STEP,
    LABEL_VALUE,
    MANUFACTURER,
    RECORD_ELEMENT,
    RECORD_GROUP,
)
from mrigui.scans.freesurfer import Colour
from mrigui.scans.labels import label_colours
from mrigui.scans.measures.structures import Structure, structures
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_SEGMENTATION = Code("113076", "DCM", "Segmentation")
_SOURCE_IMAGE = Code("121322", "DCM", "Source image for image processing operation")
_DIMENSIONS = {
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
    "ImagePositionPatient": "PlanePositionSequence",
}
"""The fields that tell the frames apart, each with the sequence that holds it."""


def segmentation(volume: Volume, making: Making) -> Dataset:
    """A label map as one SEG instance, with a frame for each slice that a structure lies in.

    SEG numbers its segments from 1 with no gap, so each one's description keeps its label value.
    """
    planes = Planes.of(volume)
    series = new_series(volume, making, SegmentationStorage)
    for keyword in ("PatientPosition", "Laterality"):  # a SEG may not have them
        series.pop(keyword, None)
    labels = planes.order.view(volume.voxels)
    places = [_place(volume, planes, position) for position in planes.positions]
    segments = []
    frames = []
    masks = []
    listed = structures(volume) or [Structure(1, "label 1", 0, 0)]  # a SEG needs a segment
    colours = label_colours(volume, [structure.value for structure in listed])
    for number, structure in enumerate(listed, 1):
        segments.append(_segment(number, structure, colours[structure.value], making))
        inside = labels == structure.value
        # The first segment has every slice, from which a reader gets the whole grid.
        for index in np.flatnonzero(inside.any(axis=(1, 2)) | (number == 1)).tolist():
            frames.append(_frame(places[index], number, index))
            masks.append(inside[index].copy())
    organisation = generate_uid(None)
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
        SegmentSequence=segments,
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=organisation)],
        DimensionIndexSequence=_dimensions(organisation),
        ReferencedSeriesSequence=[_referenced_series(volume, frames)],
        SharedFunctionalGroupsSequence=[_shared_geometry(planes)],
        PerFrameFunctionalGroupsSequence=frames,
        NumberOfFrames=len(frames),
        Rows=labels.shape[1],
        Columns=labels.shape[2],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        PixelRepresentation=0,
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
    )
    if making.record:
        block = instance.private_block(RECORD_GROUP, MANUFACTURER, create=True)
        block.add_new(RECORD_ELEMENT, "UT", json.dumps(making.record))
    bits = np.packbits(masks, bitorder="little").tobytes()
    padding = bytes(len(bits) % 2)  # every DICOM value has an even length
    instance.add_new("PixelData", "OB", bits + padding)
    return instance


def _dimensions(organisation: str) -> list[Dataset]:
    return [
        item(DimensionOrganizationUID=organisation, DimensionIndexPointer=Tag(index), FunctionalGroupPointer=Tag(group))
        for index, group in _DIMENSIONS.items()
    ]


def _referenced_series(volume: Volume, frames: list[Dataset]) -> Dataset:
    """The source series, with each image that a frame refers to listed once."""
    images = {}
    for frame in frames:
        source = frame.DerivationImageSequence[0].SourceImageSequence[0]
        uid = source.ReferencedSOPInstanceUID
        images[uid] = item(ReferencedSOPClassUID=source.ReferencedSOPClassUID, ReferencedSOPInstanceUID=uid)
    return item(SeriesInstanceUID=volume.series_uid, ReferencedInstanceSequence=list(images.values()))


def _shared_geometry(planes: Planes) -> Dataset:
    measures = item(
        PixelSpacing=planes.pixel_spacing,
        SliceThickness=planes.slice_spacing,
        SpacingBetweenSlices=planes.slice_spacing,
    )
    orientation = item(ImageOrientationPatient=planes.orientation)
    return item(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[orientation])


def _place(volume: Volume, planes: Planes, position: Array) -> Dataset:
    """Where a slice lies, and which source image it belongs to. The frames of all segments in that slice share it."""
    source = nearest_source(volume, planes, position)
    source.PurposeOfReferenceCodeSequence = coded(_SOURCE_IMAGE)
    return item(
        DerivationImageSequence=[item(SourceImageSequence=[source], DerivationCodeSequence=coded(_SEGMENTATION))],
        PlanePositionSequence=[item(ImagePositionPatient=decimals(position))],
    )


def _frame(place: Dataset, segment: int, index: int) -> Dataset:
    """The description of one frame: the slice `index` of the segment with that number."""
    frame = item(
        FrameContentSequence=[item(DimensionIndexValues=[segment, index + 1])],
        SegmentIdentificationSequence=[item(ReferencedSegmentNumber=segment)],
    )
    frame.update(place)
    return frame


def _segment(number: int, structure: Structure, colour: Colour, making: Making) -> Dataset:
    """The description of one segment: its name, its codes, its colour and how it was made."""
    codes = codes_of(structure.name, making.model)
    segment = item(
        SegmentNumber=number,
        SegmentLabel=line_of(structure.name) or f"label {structure.value}",
        SegmentDescription=f"{LABEL_VALUE}{structure.value}",
        SegmentedPropertyCategoryCodeSequence=coded(codes.category),
        SegmentedPropertyTypeCodeSequence=coded(codes.type),
        SegmentAlgorithmType="MANUAL",
        RecommendedDisplayCIELabValue=_dicom_colour(colour),
    )
    if modifiers := [entry for code in (codes.side, codes.part) if code for entry in coded(code)]:
        segment.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = modifiers
    if making.model:
        segment.SegmentAlgorithmType = "SEMIAUTOMATIC" if making.edited else "AUTOMATIC"
        segment.SegmentAlgorithmName = line_of(making.model)
    return segment


def _dicom_colour(colour: Colour) -> list[int]:
    """An RGB colour as DICOM stores CIELab."""
    lab = rgb2lab(np.divide(colour, 255))
    return [int(level) for level in np.rint((lab - CIELAB_OFFSET) / CIELAB_STEP)]
