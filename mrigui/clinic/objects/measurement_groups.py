"""What was measured, as the groups of a structured report: a label map's findings, and the figures that were drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from mrigui import __version__
from mrigui.clinic.elements import line_of
from mrigui.clinic.objects.anatomy_codes import SIDE_CODES, SegmentCodes, codes_of
from mrigui.clinic.objects.derived import Making, frame_of_reference_of
from mrigui.clinic.objects.units import unit_of
from mrigui.scans.dicom_source import RAS_TO_LPS
from mrigui.scans.measures.figures import Figure, Shape, measure
from mrigui.scans.measures.finding import Finding, FindingKind
from mrigui.scans.measures.findings import INTRACRANIAL, Findings
from mrigui.scans.volume import Content, Volume
from mrigui.scans.voxels import Array

Group = (
    sr.MeasurementsAndQualitativeEvaluations
    | sr.PlanarROIMeasurementsAndQualitativeEvaluations
    | sr.VolumetricROIMeasurementsAndQualitativeEvaluations
)
_MILLILITRE = Code("mL", "UCUM", "milliliter")
_MAP_QUANTITIES: dict[str, Code] = {"T1map": codes.DCM.T1, "T2map": codes.DCM.T2, "probability": codes.DCM.Probability}
_QUANTITIES: dict[Content, Code] = {
    Content.MAGNITUDE: codes.DCM.MRSignalIntensity,
    Content.CT: codes.DCM.AttenuationCoefficient,
}
_PIXEL_VALUE = Code("VALUE", "99MRIGUI", "Voxel value")
"""For values that the standard has no name for. A scheme that starts with 99 is private."""
_LESION_COUNT = codes.SCT.NumberOfLesions._replace(meaning="Number of lesions")
_LONGEST_TEXT = 10_000
_LESION_KINDS = (FindingKind.LESION, FindingKind.LESIONS)


@dataclass(frozen=True)
class MeasuredLabels:
    """A label map with its findings, and with the SEG that it was written as."""

    volume: Volume
    making: Making
    findings: Findings
    segmentation: Dataset


@dataclass(frozen=True)
class DrawnFigure:
    """A figure that the user drew and named, on one frame of a volume."""

    name: str
    figure: Figure
    volume: Volume
    frame: int = 0


def comment(text: str) -> sr.TextContentItem:
    """A sentence for whoever reads the report."""
    return sr.TextContentItem(codes.DCM.Comment, line_of(text, _LONGEST_TEXT), sr.RelationshipTypeValues.CONTAINS)


def label_groups(labels: MeasuredLabels) -> Iterator[Group]:
    """A group for each row of a label map's table. That of a structure refers to its segment."""
    findings = labels.findings
    for number, finding in enumerate(findings.structures, 1):
        yield _finding_group(labels, finding, number)
    for finding in (*findings.regions, *findings.totals, *findings.lesion_totals, *findings.lesions):
        yield _finding_group(labels, finding)
    if findings.intracranial_ml:
        group = sr.MeasurementsAndQualitativeEvaluations(
            _tracked(INTRACRANIAL),
            algorithm_id=_algorithm(labels.making),
            finding_sites=[sr.FindingSite(codes.SCT.CranialCavity)],
            measurements=[sr.Measurement(codes.SCT.Volume, findings.intracranial_ml, _MILLILITRE)],
        )
        yield _with_comments(group, [findings.facts.intracranial_method])


def _finding_group(labels: MeasuredLabels, finding: Finding, segment: int | None = None) -> Group:
    # A region may have the name of one of its labels.
    name = finding.name + (" region" if finding.kind is FindingKind.REGION else "")
    what = codes_of("lesion" if finding.kind in _LESION_KINDS else finding.name, labels.making.model)
    group: Group
    if segment:
        source = sr.SourceSeriesForSegmentation(labels.volume.series_uid)
        instance = labels.segmentation
        reference = sr.ReferencedSegment(instance.SOPClassUID, instance.SOPInstanceUID, segment, source_series=source)
        group = sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            _tracked(name),
            referenced_segment=reference,
            finding_category=what.category,
            finding_type=what.type,
            finding_sites=_sites(finding, what),
            algorithm_id=_algorithm(labels.making),
            measurements=list(_numbers_of(finding, labels.volume)),
        )
    else:
        group = sr.MeasurementsAndQualitativeEvaluations(
            _tracked(name),
            finding_category=what.category,
            finding_type=what.type,
            finding_sites=_sites(finding, what),
            algorithm_id=_algorithm(labels.making),
            measurements=list(_numbers_of(finding, labels.volume)),
        )
    where = "" if what.is_anatomy else ", ".join(filter(None, [finding.side, finding.place]))
    remarks = [_why_no_volume(finding), where and f"Where: {where}", labels.making.hand_work.capitalize()]
    return _with_comments(group, remarks)


def _sites(finding: Finding, what: SegmentCodes) -> list[sr.FindingSite]:
    side = SIDE_CODES[finding.side] if finding.side else None
    return [sr.FindingSite(what.type, side, what.part)] if what.is_anatomy else []


def _numbers_of(finding: Finding, labels: Volume) -> Iterator[sr.Measurement]:
    """A finding's volume, count and diameters. One that is not whole has none, lest a part be read as all of it."""
    if finding.millilitres is not None:
        is_placed = finding.kind is FindingKind.LESION and finding.position is not None
        yield sr.Measurement(
            codes.SCT.Volume,
            float(finding.millilitres),
            _MILLILITRE,
            method=codes.DCM.SumOfSegmentedVoxelMethodForVolume,
            referenced_coordinates=_coordinates("POINT", np.array([finding.position]), labels) if is_placed else None,
        )
    if finding.count is not None and finding.is_whole:
        yield sr.Measurement(_LESION_COUNT, finding.count, codes.UCUM.NoUnits)
    if finding.diameters:
        yield _length(codes.SCT.LongAxis, np.array(finding.diameters.longest), labels)
        yield _length(codes.SCT.PerpendicularAxis, np.array(finding.diameters.across), labels)


def _why_no_volume(finding: Finding) -> str:
    if not finding.why_no_volume:
        return ""
    least = "" if finding.at_least_ml is None else f" The part that was scanned has {finding.at_least_ml:.2f} mL."
    return f"No volume: {finding.why_no_volume.rstrip('.')}.{least}"


def figure_group(drawn: DrawnFigure) -> Group:
    """The group of a length, two diameters, an angle or a region."""
    figure = drawn.figure
    measured = measure(figure, drawn.volume, drawn.frame)
    frame = f", frame {drawn.frame + 1}" if drawn.volume.frames > 1 else ""
    remarks = [f"Drawn by hand on {drawn.volume.name}{frame}: {measured.text}"]
    if measured.area is not None:
        [outline] = figure.strokes
        corners = RAS_TO_LPS * np.vstack([outline[:-1], outline[:1]])
        numbers = [sr.Measurement(codes.SCT.Area, measured.area, codes.UCUM.SquareMillimeter), *_values_in(drawn)]
        region = sr.ImageRegion3D("POLYGON", corners, frame_of_reference_of(drawn.volume))
        planar = sr.PlanarROIMeasurementsAndQualitativeEvaluations(_tracked(drawn.name), region, measurements=numbers)
        return _with_comments(planar, remarks)
    if figure.shape is Shape.LENGTH:
        numbers = [_length(codes.SCT.Length, figure.strokes[0], drawn.volume)]
    elif figure.shape is Shape.DIAMETERS:
        shorter, longer = sorted(figure.strokes, key=_distance)
        numbers = [
            _length(codes.SCT.LongAxis, longer, drawn.volume),
            _length(codes.SCT.ShortAxis, shorter, drawn.volume),
        ]
    elif measured.degrees is not None:
        arms = _coordinates("POLYLINE", figure.strokes[0], drawn.volume)
        numbers = [sr.Measurement(codes.DCM.Angle, measured.degrees, codes.UCUM.Degree, referenced_coordinates=arms)]
    else:
        numbers = []
    return _with_comments(sr.MeasurementsAndQualitativeEvaluations(_tracked(drawn.name), measurements=numbers), remarks)


def _values_in(drawn: DrawnFigure) -> Iterator[sr.Measurement]:
    """The mean and the deviation in a region, in the unit that its volume is exported in."""
    volume = drawn.volume
    values = measure(drawn.figure, volume, drawn.frame).values
    if not values:
        return
    unit = unit_of(volume, milliseconds=True)
    factor = 1 if volume.unit == "s" else unit.factor  # times are measured in milliseconds
    for derivation, value in ((codes.SCT.Mean, values.mean), (codes.SCT.StandardDeviation, values.deviation)):
        if np.isfinite(value):
            yield sr.Measurement(_quantity_of(volume), factor * value, unit.code, derivation=derivation)


def _quantity_of(volume: Volume) -> Code:
    """What a volume's values are."""
    return _MAP_QUANTITIES.get(volume.name) or _QUANTITIES.get(volume.content, _PIXEL_VALUE)


def _distance(ends: Array) -> float:
    return float(np.linalg.norm(ends[1] - ends[0]))


def _length(name: Code, ends: Array, volume: Volume) -> sr.Measurement:
    line = _coordinates("POLYLINE", ends, volume)
    return sr.Measurement(name, _distance(ends), codes.UCUM.Millimeter, referenced_coordinates=line)


def _coordinates(graphic_type: str, points: Array, volume: Volume) -> list[sr.CoordinatesForMeasurement3D]:
    """Points in a volume's RAS millimetres, as the place that a number was measured at."""
    return [sr.CoordinatesForMeasurement3D(graphic_type, RAS_TO_LPS * points, frame_of_reference_of(volume))]


def _tracked(name: str) -> sr.TrackingIdentifier:
    return sr.TrackingIdentifier(generate_uid(None), line_of(name, _LONGEST_TEXT) or "unnamed")


def _algorithm(making: Making) -> sr.AlgorithmIdentification | None:
    return sr.AlgorithmIdentification(line_of(making.model), __version__) if making.model else None


def _with_comments(group: Group, remarks: Sequence[str]) -> Group:
    group[0].ContentSequence.extend([comment(remark) for remark in remarks if remark])
    return group
