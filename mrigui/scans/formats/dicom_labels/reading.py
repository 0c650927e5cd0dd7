"""Reading a SEG, finding the scan that it was made from, and putting its labels on that scan's grid."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom import Dataset

from mrigui.errors import UserError, cause_of
from mrigui.files import file_safe
from mrigui.scans.dicom_source import MADE_WITH, DicomSource, warnings_in
from mrigui.scans.formats.dicom_index import description_of, patient_of, study_date_of
from mrigui.scans.formats.dicom_labels.grid import FrameGrid, grid_of, on_grid_of, source_images_of
from mrigui.scans.formats.dicom_labels.layers import Layer, layers_in
from mrigui.scans.formats.dicom_labels.segments import making_of, segments_in
from mrigui.scans.formats.dicom_stacks.files import read_dataset
from mrigui.scans.formats.dicom_stacks.slices import slices_in
from mrigui.scans.formats.limits import MAX_SLICES
from mrigui.scans.volume import Content, Kind, Origin, Volume

WITHOUT_SOURCE = (
    "This segmentation was opened without the series that it was made from. "
    "To see it on that series, open the series and then this file again."
)
_OWN_GRID = "Its voxels are not those of its source series: it keeps its own, and is laid over that by position."
_OTHER_WORLD = "It names another frame of reference than its source series does: check that the two line up."
_OTHER_PATIENT = "Its patient ID or name is not that of its source series."
_FRACTIONS = "It holds fractions: a voxel counts as labelled from one half up."
_BULKY_FIELDS = ("PixelData", "PerFrameFunctionalGroupsSequence", "SegmentSequence", "ReferencedSeriesSequence")


def read_segmentation(path: Path, label: object, scans: Sequence[Volume]) -> list[Volume]:
    """The label maps in a SEG, on their source if that is among `scans`. `label` names the file in messages."""
    try:
        volumes = list(_label_maps(read_dataset(path, with_pixels=True), path, label, scans))
    except (UserError, MemoryError):
        raise
    except Exception as error:  # pydicom has no error type of its own for a damaged file
        raise UserError(f"{label} is a damaged or cut-off DICOM segmentation ({cause_of(error)}).") from error
    return [on_source(volume, scans) for volume in volumes]


def lacks_source(volume: Volume) -> bool:
    """Whether it is a SEG that has not been put on its source series."""
    return WITHOUT_SOURCE in volume.notes


def on_source(labels: Volume, scans: Sequence[Volume]) -> Volume:
    """Labels that lack their source, on the scan that is their source. Without one, they are returned as they are."""
    if not (labels.dicom and lacks_source(labels)):
        return labels
    candidates = _sources_among(scans, labels.series_uid, labels.dicom)
    for scan in candidates:
        voxels = on_grid_of(labels, scan)
        if voxels is not None:
            return _joined(replace(labels, voxels=voxels, affine=scan.affine), scan)
    return _joined(labels.noting(_OWN_GRID), candidates[0]) if candidates else labels


def _joined(labels: Volume, source: Volume) -> Volume:
    """The labels as a part of their source's visit, into which they can be exported again."""
    notes = [note for note in labels.notes if note != WITHOUT_SOURCE]
    if len({_world_of(each.dicom) for each in (labels, source)} - {""}) > 1:
        notes.append(_OTHER_WORLD)
    if labels.patient != source.patient:
        notes.append(_OTHER_PATIENT)
    return replace(
        labels,
        notes=tuple(notes),
        patient=source.patient,
        study_date=source.study_date,
        series_uid=source.series_uid,
        dicom=source.dicom,
    )


def _sources_among(scans: Sequence[Volume], series_uid: str, wanted: DicomSource) -> list[Volume]:
    """The scans that a SEG may be of: those with its images, else of its series, else in its frame of reference."""
    images = {uid for uid, _ in wanted.instances}
    known = [(scan, scan.dicom) for scan in scans if scan.dicom and scan.kind is Kind.IMAGE]
    by_images = [scan for scan, its in known if not images.isdisjoint(uid for uid, _ in its.instances)]
    if by_images or series_uid:
        return by_images or [scan for scan, _ in known if scan.series_uid == series_uid]
    return [scan for scan, its in known if _world_of(its) and _world_of(its) == _world_of(wanted)]


def _world_of(source: DicomSource | None) -> str:
    return str(source.header.get("FrameOfReferenceUID") or "") if source else ""


def _label_maps(dataset: Dataset, path: Path, label: object, scans: Sequence[Volume]) -> Iterator[Volume]:
    """The label maps on the SEG's own grid."""
    if int(dataset.get("NumberOfFrames") or 1) > MAX_SLICES:
        raise UserError(f"{label} claims more frames than the limit of {MAX_SLICES:,}.")
    frames = slices_in(dataset, path)
    [series] = dataset.get("ReferencedSeriesSequence", ())[:1] or [Dataset()]
    series_uid = str(series.get("SeriesInstanceUID") or "")
    images = [image for frame in frames for image in source_images_of(dataset, frame.index)]
    wanted = _wanted_source(dataset, images or series.get("ReferencedInstanceSequence", ()))
    source = next(iter(_sources_among(scans, series_uid, wanted)), None)
    grid = grid_of(dataset, frames, source, label)
    layers = layers_in(dataset, segments_in(dataset), grid, label)
    making = making_of(dataset)
    name = file_safe(f"{wanted.series_number} {description_of(dataset) or 'segmentation'}")
    for number, layer in enumerate(layers, 1):
        # With the record of its run, it has its warnings as any result does.
        warnings = [] if "warnings" in making else warnings_in(dataset)
        yield Volume(
            layer.voxels,
            grid.affine,
            name if number == 1 else f"{name}_part{number}",
            Kind.LABELS,
            Origin.COMPUTED if making[MADE_WITH] else Origin.MEASURED,
            acquisition=making,
            patient=patient_of(dataset),
            study_date=study_date_of(dataset),
            sources=(path,),
            series_uid=series_uid,
            dicom=wanted,
            notes=(WITHOUT_SOURCE, *_assumptions(layer, len(layers), grid), *warnings),
            labels={segment.value: segment.name for segment in layer.segments},
            colours={segment.value: segment.colour for segment in layer.segments if segment.colour},
            content=Content.MAP,
        )


def _wanted_source(dataset: Dataset, images: Sequence[Dataset]) -> DicomSource:
    """What a SEG says of its source. Its own header stands in for the source's, until that is found."""
    header = Dataset({element.tag: element for element in dataset if element.keyword not in _BULKY_FIELDS})
    header.file_meta = dataset.file_meta
    uids = dict.fromkeys(str(image.get("ReferencedSOPInstanceUID")) for image in images)
    return DicomSource(header, int(dataset.get("SeriesNumber") or 0), (), tuple((uid, ()) for uid in uids))


def _assumptions(layer: Layer, layer_count: int, grid: FrameGrid) -> Iterator[str]:
    if layer_count > 1:
        yield f"Its segments overlap, so they are opened as {layer_count} label maps, in which each is whole."
    if layer.has_fractions:
        yield _FRACTIONS
    if grid.is_gap_assumed:
        gap = np.linalg.norm(grid.affine[:3, 2])
        yield f"It does not say how far apart its slices are: {gap:.3g} mm is assumed, so volumes may be wrong."
