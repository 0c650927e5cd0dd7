"""The volumes and measurements of one study as a structured report, after DICOM's template TID 1500."""

from collections.abc import Iterator, Sequence

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import Comprehensive3DSRStorage, generate_uid

from mrigui.clinic.elements import item
from mrigui.clinic.objects.derived import lasting_uid, new_document_series, source_of
from mrigui.clinic.objects.measurement_groups import DrawnFigure, MeasuredLabels, comment, figure_group, label_groups
from mrigui.scans.content import modality_of
from mrigui.scans.dicom_source import MANUFACTURER, WARNING_MARK
from mrigui.scans.measures.findings import DAMAGED_RECORD
from mrigui.scans.volume import Volume

_QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
_PROCEDURES = {"MR": codes.LN.MRIUnspecifiedBodyRegion, "CT": codes.LN.CTUnspecifiedBodyRegion}
_DISCLAIMER = "For research use only. This is not a medical device."


def structured_report(label_maps: Sequence[MeasuredLabels], figures: Sequence[DrawnFigure]) -> Dataset | None:
    """One report on label maps and figures of the same study. It is None if there is nothing to list."""
    groups = [group for labels in label_maps for group in label_groups(labels)]
    groups += map(figure_group, figures)
    if not groups:
        return None
    volumes = [labels.volume for labels in label_maps] + [drawn.volume for drawn in figures]
    procedure = _PROCEDURES.get(modality_of(volumes[0]), codes.SCT.ImagingProcedure)
    [content] = sr.MeasurementReport(_observer(), procedure, groups)
    warnings = list(dict.fromkeys(_warnings_of(label_maps)))
    notes = dict.fromkeys(note for labels in label_maps for note in labels.making.notes)
    content.ContentSequence.append(_remarks([*(WARNING_MARK + warning for warning in warnings), *notes, _DISCLAIMER]))

    _tidy(content)

    series = new_document_series(volumes[0], "mrigui measurements", Comprehensive3DSRStorage, bool(warnings))
    evidence = [image for volume in volumes for image in _source_images(volume)]
    evidence += [labels.segmentation for labels in label_maps]
    # highdicom copies the patient and the study from the first, and refuses the faults that real headers have.
    for keyword in ("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime"):
        setattr(evidence[0], keyword, None)
    evidence[0].AccessionNumber = None
    report = sr.Comprehensive3DSR(
        evidence=evidence,
        content=content,
        series_instance_uid=series.SeriesInstanceUID,
        series_number=series.SeriesNumber,
        sop_instance_uid=generate_uid(None),
        instance_number=1,
        is_complete=True,
    )
    report.update(series)
    return report


def _observer() -> sr.ObservationContext:
    device = sr.DeviceObserverIdentifyingAttributes(lasting_uid(MANUFACTURER), name=MANUFACTURER)
    return sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device))


def _warnings_of(label_maps: Sequence[MeasuredLabels]) -> Iterator[str]:
    for labels in label_maps:
        yield from labels.making.warnings
        if labels.findings.facts.damaged:
            yield DAMAGED_RECORD


def _remarks(sentences: Sequence[str]) -> sr.ContainerContentItem:
    """The part of the report that holds for all of its numbers."""
    container = sr.ContainerContentItem(_QUALITATIVE_EVALUATIONS, relationship_type=sr.RelationshipTypeValues.CONTAINS)
    container.ContentSequence = sr.ContentSequence([comment(sentence) for sentence in sentences])
    return container


def _tidy(content: Dataset) -> None:
    """Have viewers print each entry on a line of its own, and each number without a tail of zeros."""
    if content.ValueType == "CONTAINER":
        content.ContinuityOfContent = "SEPARATE"
    for number in content.get("MeasuredValueSequence", ()):
        number.NumericValue = f"{float(number.NumericValue):.6g}"
    for entry in content.get("ContentSequence", ()):
        _tidy(entry)


def _source_images(volume: Volume) -> Iterator[Dataset]:
    """The identity of each image that a volume came from."""
    source = source_of(volume)
    for uid in dict.fromkeys(uid for uid, _ in source.instances):
        yield item(
            StudyInstanceUID=source.header.StudyInstanceUID,
            SeriesInstanceUID=volume.series_uid,
            SOPClassUID=source.header.SOPClassUID,
            SOPInstanceUID=uid,
        )
