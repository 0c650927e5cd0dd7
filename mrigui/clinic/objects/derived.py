"""What every derived DICOM object shares: its source's patient and study, and a series of its own."""

import re
from collections.abc import Sequence
from datetime import datetime

from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import UID, ExplicitVRLittleEndian, generate_uid

from mrigui import __version__
from mrigui.clinic.elements import LONG_STRING_LENGTH, UTF_8, extended, item, line_of
from mrigui.errors import UserError
from mrigui.scans.dicom_source import MANUFACTURER, DicomSource
from mrigui.scans.volume import Volume

_ANY_TEXT = ".*"
_DATE = r"\d{8}"
_TIME = r"\d\d(\d\d(\d\d(\.\d{1,6})?)?)?"
_REQUIRED = {
    "PatientName": _ANY_TEXT,
    "PatientID": _ANY_TEXT,
    "ReferringPhysicianName": _ANY_TEXT,
    "StudyID": _ANY_TEXT,
    "AccessionNumber": _ANY_TEXT,
    "PatientPosition": _ANY_TEXT,
    "PositionReferenceIndicator": _ANY_TEXT,
    "PatientBirthDate": _DATE,
    "StudyDate": _DATE,
    "StudyTime": _TIME,
    "PatientSex": "[MFO]",
}
"""The fields that are always written, each with the pattern that its value must fit or else be left empty.

Anonymisers leave things such as *** in dates.
"""
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription", "BodyPartExamined", "Laterality")
_SERIES_NUMBER_OFFSET = 1000
_SERIES_NUMBER_RANGE = 100_000
_COMMENTS_LENGTH = 10240
_DISCLAIMER = " - research use only"
_WARNING_MARK = "WARNING: "


def source_of(volume: Volume) -> DicomSource:
    """The DICOM series that a volume came from. Raises `UserError` if the volume cannot go back into its study."""
    if not volume.dicom or not volume.dicom.header.get("StudyInstanceUID"):
        raise UserError(
            f"{volume.name} does not come from DICOM, so it has no study to go back into: save it as NIfTI."
        )
    if not (volume.oriented and volume.calibrated):
        raise UserError(f"{volume.name} has no known place in the patient, which DICOM needs: save it as NIfTI.")
    return volume.dicom


def new_series(volume: Volume, model: str, storage: UID, warnings: Sequence[str], hand_work: str = "") -> Dataset:
    """The fields that all instances of a new series in the source's study share."""
    source = source_of(volume)
    series = _patient_and_study(source.header)
    description = f"{volume.name} by {model}" if model else volume.name
    if hand_work:  # first, since a long description is cut short
        description = f"{hand_work}: {description}"
    if warnings:
        # Every viewer lists the series' description, so it points the reader to the comments.
        description = _WARNING_MARK + description
        series.ImageComments = _comments_on(warnings)
    now = datetime.now().astimezone()
    return extended(
        series,
        {
            "SpecificCharacterSet": UTF_8,
            "SOPClassUID": storage,
            "StudyInstanceUID": source.header.StudyInstanceUID,
            "FrameOfReferenceUID": source.header.get("FrameOfReferenceUID") or generate_uid(None),
            "SeriesInstanceUID": generate_uid(None),
            "SeriesNumber": _SERIES_NUMBER_OFFSET + source.series_number % _SERIES_NUMBER_RANGE,
            "SeriesDescription": line_of(description, LONG_STRING_LENGTH - len(_DISCLAIMER)) + _DISCLAIMER,
            "Manufacturer": MANUFACTURER,
            "ManufacturerModelName": line_of(model) or MANUFACTURER,
            "SoftwareVersions": __version__,
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "PixelRepresentation": 0,
            "SeriesDate": f"{now:%Y%m%d}",
            "SeriesTime": f"{now:%H%M%S}",
            "ContentDate": f"{now:%Y%m%d}",
            "ContentTime": f"{now:%H%M%S}",
        },
    )


def new_instance(series: Dataset, number: int, **fields: object) -> Dataset:
    """One instance of a series, with a new UID and these fields of its own."""
    instance = item(SOPInstanceUID=generate_uid(None), InstanceNumber=number, **fields)
    instance.update(series)
    instance.file_meta = FileMetaDataset()
    instance.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return instance


def _patient_and_study(header: Dataset) -> Dataset:
    """The fields that are copied from the source's header."""
    texts = {keyword: str(header.get(keyword) or "") for keyword in (*_REQUIRED, *_OPTIONAL)}
    fields = {}
    for keyword, pattern in _REQUIRED.items():
        fields[keyword] = texts[keyword] if re.fullmatch(pattern, texts[keyword]) else ""
    for keyword in _OPTIONAL:
        if texts[keyword]:
            fields[keyword] = texts[keyword]
    # An unknown body part may be one of a pair, for which the standard wants this field, if only empty.
    if not texts["BodyPartExamined"] or "Laterality" in header:
        fields["Laterality"] = texts["Laterality"]
    return item(**fields)


def _comments_on(warnings: Sequence[str]) -> str:
    """The warnings as Image Comments, a line each. If they do not all fit, each keeps its beginning."""
    line_break = "\r\n"
    lines = [_WARNING_MARK + warning for warning in warnings]
    comments = line_break.join(line_of(line, _COMMENTS_LENGTH) for line in lines)
    if len(comments.encode()) <= _COMMENTS_LENGTH:
        return comments
    share = max(_COMMENTS_LENGTH // len(lines) - len(line_break), 0)
    return line_break.join(line_of(line, share) for line in lines)[:_COMMENTS_LENGTH]
