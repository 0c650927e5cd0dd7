"""What every derived DICOM object shares: its source's patient and study, and a series of its own."""

import itertools
import re
import secrets
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import UID, ExplicitVRLittleEndian, generate_uid

from mrigui import __version__
from mrigui.clinic.elements import LONG_STRING_LENGTH, UTF_8, extended, item, line_of
from mrigui.errors import UserError
from mrigui.scans.dicom_source import DISCLAIMER, MANUFACTURER, WARNING_MARK, DicomSource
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
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription", "BodyPartExamined")
_UNPAIRED_PARTS = {
    *("HEAD", "BRAIN", "SKULL", "NECK", "HEADNECK", "SPINE", "CSPINE", "TSPINE", "LSPINE", "CHEST", "HEART", "AORTA"),
    *("ABDOMEN", "LIVER", "PANCREAS", "PELVIS", "ABDOMENPELVIS", "PROSTATE", "BLADDER", "UTERUS", "WHOLEBODY"),
}
_NUMBERS_PER_SOURCE = 10_000
_SOURCE_NUMBER_RANGE = 100_000
_series_count = itertools.count(secrets.randbelow(_NUMBERS_PER_SOURCE // 2))
"""It starts anywhere, since nothing says which numbers earlier exports have taken in the archive."""
_COMMENTS_LENGTH = 10240
_OF_IMAGES_ONLY = ("PatientPosition", "PositionReferenceIndicator", "BodyPartExamined", "Laterality")


@dataclass(frozen=True)
class Making:
    """How a result came to be, as its DICOM objects tell it."""

    model: str = ""
    """Empty for what the user drew."""
    edited: bool = False
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    record: Mapping[str, Any] = field(default_factory=dict)
    """Its provenance, which a SEG keeps for when it is opened again."""

    @property
    def hand_work(self) -> str:
        """What the user did to it, in a few words, or nothing."""
        if not self.edited:
            return ""
        return "edited by hand" if self.model else "drawn by hand"


def source_of(volume: Volume) -> DicomSource:
    """The DICOM series that a volume came from. Raises `UserError` if the volume cannot go back into its study."""
    if not volume.dicom or not volume.dicom.header.get("StudyInstanceUID"):
        raise UserError(
            f"{volume.name} does not come from DICOM, so it has no study to go back into: save it as NIfTI."
        )
    if volume.dicom.header.get("Modality") == "SEG":
        raise UserError(f"{volume.name} was opened without its source series: open that first, and then the SEG again.")
    if not (volume.oriented and volume.calibrated):
        raise UserError(f"{volume.name} has no known place in the patient, which DICOM needs: save it as NIfTI.")
    return volume.dicom


def new_series(volume: Volume, making: Making, storage: UID, unit: str = "") -> Dataset:
    """The fields that all images of a new series in the source's study share."""
    description = f"{volume.name} in {unit}" if unit else volume.name
    if making.model:
        description += f" by {making.model}"
    if making.hand_work:  # first, since a long description is cut short
        description = f"{making.hand_work}: {description}"
    series = _series_in_study(volume, description, storage, bool(making.warnings))
    series.FrameOfReferenceUID = frame_of_reference_of(volume)
    series.ManufacturerModelName = line_of(making.model) or MANUFACTURER
    if making.warnings:
        series.ImageComments = _comments_on(making.warnings)
    return series


def new_document_series(volume: Volume, title: str, storage: UID, has_warnings: bool) -> Dataset:
    """The fields of a new series in a volume's study that holds a report."""
    series = _series_in_study(volume, title, storage, has_warnings)
    for keyword in _OF_IMAGES_ONLY:
        series.pop(keyword, None)
    return series


def frame_of_reference_of(volume: Volume) -> str:
    """The UID of a volume's world. Where its source names none, all results of that series get the same."""
    return str(source_of(volume).header.get("FrameOfReferenceUID") or lasting_uid(volume.series_uid))


def lasting_uid(name: str) -> str:
    """A UID that is always the same for this name."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, name).int}"


def _series_in_study(volume: Volume, description: str, storage: UID, has_warnings: bool) -> Dataset:
    source = source_of(volume)
    if has_warnings:
        # Every viewer lists the series' description, so it points the reader to the warnings.
        description = WARNING_MARK + description
    now = datetime.now().astimezone()
    return extended(
        _patient_and_study(source.header),
        {
            "SpecificCharacterSet": UTF_8,
            "SOPClassUID": storage,
            "StudyInstanceUID": source.header.StudyInstanceUID,
            "SeriesInstanceUID": generate_uid(None),
            "SeriesNumber": _series_number(source),
            "SeriesDescription": line_of(description, LONG_STRING_LENGTH - len(DISCLAIMER)) + DISCLAIMER,
            "Manufacturer": MANUFACTURER,
            "ManufacturerModelName": MANUFACTURER,
            "SoftwareVersions": __version__,
            "SeriesDate": f"{now:%Y%m%d}",
            "SeriesTime": f"{now:%H%M%S}",
            "ContentDate": f"{now:%Y%m%d}",
            "ContentTime": f"{now:%H%M%S}",
        },
    )


def _series_number(source: DicomSource) -> int:
    """The source's number, followed by four digits that count this process's series."""
    source_number = source.series_number % _SOURCE_NUMBER_RANGE or 1
    return source_number * _NUMBERS_PER_SOURCE + next(_series_count) % _NUMBERS_PER_SOURCE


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
    # The standard wants a side for any part that may be one of a pair, if only an empty one, and none for the others.
    if texts["BodyPartExamined"] not in _UNPAIRED_PARTS:
        fields["Laterality"] = str(header.get("Laterality") or "")
    return item(**fields)


def _comments_on(warnings: Sequence[str]) -> str:
    """The warnings as Image Comments, a line each. If they do not all fit, each keeps its beginning."""
    line_break = "\r\n"
    lines = [WARNING_MARK + warning for warning in warnings]
    comments = line_break.join(line_of(line, _COMMENTS_LENGTH) for line in lines)
    if len(comments.encode()) <= _COMMENTS_LENGTH:
        return comments
    share = max(_COMMENTS_LENGTH // len(lines) - len(line_break), 0)
    return line_break.join(line_of(line, share) for line in lines)[:_COMMENTS_LENGTH]
