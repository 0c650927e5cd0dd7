"""What is asked of a node, and the studies and series that it answers with. What it leaves out is empty."""

import re
from dataclasses import dataclass, field
from datetime import date
from typing import Self

from pydicom import Dataset
from pydicom.multival import MultiValue

from mrigui.scans.formats.nifti import person_name
from mrigui.scans.volume import Patient

STUDY_KEYS = (
    *("PatientName", "PatientID", "IssuerOfPatientID", "PatientBirthDate", "StudyDate", "StudyTime"),
    *("StudyDescription", "AccessionNumber", "ModalitiesInStudy", "NumberOfStudyRelatedInstances", "StudyInstanceUID"),
)
SERIES_KEYS = ("SeriesNumber", "SeriesDescription", "Modality", "NumberOfSeriesRelatedInstances", "SeriesInstanceUID")

_NEVER_OPENED = ("SR", "PR", "KO", "DOC", "REG", "RWV", "FID", "RTSTRUCT", "RTPLAN", "RTRECORD", "ECG", "AU")
"""The modalities of reports, presentation states and the like."""


@dataclass(frozen=True, repr=False)
class Query:
    """A search for studies. They must match all that is given."""

    patient: str = ""
    """An ID, or the start of a name."""
    accession: str = ""
    since: date | None = None
    until: date | None = None
    only_mr: bool = False


@dataclass(frozen=True, repr=False)
class RemoteStudy:
    """A study on a node. Dates are YYYY-MM-DD, and the time is HH:MM."""

    uid: str
    patient: Patient = field(default_factory=Patient)
    issuer: str = ""
    """Who gave the patient their ID."""
    born: str = ""
    date: str = ""
    time: str = ""
    description: str = ""
    accession: str = ""
    modalities: tuple[str, ...] = ()
    images: int | None = None

    @classmethod
    def of(cls, answer: Dataset) -> Self:
        """The study that an answer to a search describes."""
        clock = re.match(r"(\d\d):?(\d\d)", text_in(answer, "StudyTime"))
        return cls(
            uid=text_in(answer, "StudyInstanceUID"),
            patient=Patient(text_in(answer, "PatientID"), person_name(text_in(answer, "PatientName"))),
            issuer=text_in(answer, "IssuerOfPatientID"),
            born=_date_in(answer, "PatientBirthDate"),
            date=_date_in(answer, "StudyDate"),
            time=":".join(clock.groups()) if clock else "",
            description=text_in(answer, "StudyDescription"),
            accession=text_in(answer, "AccessionNumber"),
            modalities=tuple(re.findall(r"\w+", text_in(answer, "ModalitiesInStudy"))),
            images=_number_in(answer, "NumberOfStudyRelatedInstances"),
        )

    @property
    def when(self) -> str:
        """Its date and time, as text that sorts."""
        return f"{self.date} {self.time}".strip() if self.date else ""

    @property
    def title(self) -> str:
        """Its date and description."""
        return f"{self.date or 'Undated'} {self.description}".strip()


@dataclass(frozen=True, repr=False)
class RemoteSeries:
    """A series on a node."""

    study_uid: str
    uid: str
    number: int | None = None
    description: str = ""
    modality: str = ""
    images: int | None = None
    """How many objects it has, images or not."""

    @classmethod
    def of(cls, study: RemoteStudy, answer: Dataset) -> Self:
        """The series of a study that an answer to a search describes."""
        return cls(
            study_uid=study.uid,
            uid=text_in(answer, "SeriesInstanceUID"),
            number=_number_in(answer, "SeriesNumber"),
            description=text_in(answer, "SeriesDescription"),
            modality=text_in(answer, "Modality"),
            images=_number_in(answer, "NumberOfSeriesRelatedInstances"),
        )

    @property
    def title(self) -> str:
        """Such as `series 3 FLAIR`."""
        name = " ".join(str(part) for part in (self.number, self.description) if part)
        return f"series {name}" if name else "a series"

    @property
    def keys(self) -> dict[str, str]:
        """The fields by which a request names it."""
        return {"StudyInstanceUID": self.study_uid, "SeriesInstanceUID": self.uid}

    @property
    def may_open(self) -> bool:
        """Whether it may hold images or labels."""
        return self.modality not in _NEVER_OPENED


def text_in(answer: Dataset, keyword: str) -> str:
    """A field of an answer as text, which is empty if the field is missing or cannot be read."""
    try:
        value = answer.get(keyword)
    except ValueError:
        return ""
    parts = value if isinstance(value, MultiValue) else [value]
    return "\\".join(str(part) for part in parts if part is not None).strip()


def _number_in(answer: Dataset, keyword: str) -> int | None:
    text = text_in(answer, keyword)
    return int(text) if text.isdecimal() else None


def _date_in(answer: Dataset, keyword: str) -> str:
    parts = re.fullmatch(r"(\d{4})\.?(\d\d)\.?(\d\d)", text_in(answer, keyword))
    return "-".join(parts.groups()) if parts else ""
