"""Talking to one PACS node. Nothing here listens: a series comes by C-GET, on the connection that asks for it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom.association import Association
from pynetdicom.events import Event

from mrigui.clinic.archive.association import associated, failure, silence
from mrigui.clinic.archive.node import Node
from mrigui.clinic.elements import UTF_8, item
from mrigui.errors import UserError, system_refusals
from mrigui.files import file_safe, scratch_folder, write_bytes
from mrigui.scans.formats.nifti import person_name
from mrigui.scans.opening import Opened, Progress, open_scans

MOST_STUDIES = 50

_VERIFY = UID("1.2.840.10008.1.1")
_FIND = UID("1.2.840.10008.5.1.4.1.2.2.1")
_GET = UID("1.2.840.10008.5.1.4.1.2.2.3")

_SUCCESS = 0x0000
_PENDING = (0xFF00, 0xFF01)
_OUT_OF_RESOURCES = 0xA700

_SUBOPERATIONS = ("Remaining", "Completed", "Failed", "Warning")
_STUDY_KEYS = ("PatientName", "PatientID", "StudyDate", "AccessionNumber", "StudyInstanceUID")
_SERIES_KEYS = ("SeriesNumber", "SeriesDescription", "Modality", "NumberOfSeriesRelatedInstances", "SeriesInstanceUID")


@dataclass(frozen=True)
class RemoteSeries:
    """A series on the node, as a search describes it. What the node leaves out is empty."""

    patient: str
    patient_id: str
    study_date: str
    accession: str
    study_uid: str
    number: str
    description: str
    modality: str
    images: str
    series_uid: str


def echo(node: Node) -> None:
    """Check that the node answers. Raises `UserError` with the reason if it does not."""
    with associated(node, _VERIFY) as association:
        status = association.send_c_echo()
        if status.get("Status") != _SUCCESS:
            raise UserError(f"{node} {failure(node, status)}.")


def search(
    node: Node, patient: str = "", accession: str = "", progress: Progress = lambda _: None
) -> list[RemoteSeries]:
    """The series of every study that matches. `patient` is an ID, or the start of a name."""
    queries = _study_queries(patient.strip(), accession.strip())
    with associated(node, _FIND) as association:
        studies: dict[str, Dataset] = {}
        for query in queries:
            progress("Searching")
            for study in _matches(node, association, "STUDY", query):
                studies[study.StudyInstanceUID] = study
                if len(studies) > MOST_STUDIES:
                    raise UserError(f"More than {MOST_STUDIES} studies match: give more of the name, or the ID.")
        described = []
        for study_uid, study in studies.items():
            progress("Searching")
            query = dict.fromkeys(_SERIES_KEYS, "") | {"StudyInstanceUID": study_uid}
            described += [_described(study, series) for series in _matches(node, association, "SERIES", query)]
        return described


def _study_queries(patient: str, accession: str) -> list[dict[str, str]]:
    """The queries for studies. `patient` is tried both as an ID and as a name."""
    if not (patient + accession).strip("*?"):
        raise UserError("Give a patient's name or ID, or an accession number.")
    query = dict.fromkeys(_STUDY_KEYS, "") | {"AccessionNumber": accession}
    if not patient:
        return [query]
    name_parts = [part.strip() for part in patient.rstrip("*").split(",")]
    return [query | {"PatientID": patient}, query | {"PatientName": "^".join(name_parts) + "*"}]


def _matches(node: Node, association: Association, level: str, query: dict[str, str]) -> Iterator[Dataset]:
    """The node's answers to one query. An empty field of the query asks for that field."""
    if not association.is_established:
        raise UserError(f"{node} {silence(node)}.")
    request = item(SpecificCharacterSet=UTF_8, QueryRetrieveLevel=level, **query)
    for status, answer in association.send_c_find(request, _FIND):
        if status.get("Status") not in (_SUCCESS, *_PENDING):
            raise UserError(f"The search is incomplete: {node} {failure(node, status)}.")
        if answer:
            yield answer


def _described(study: Dataset, series: Dataset) -> RemoteSeries:
    return RemoteSeries(
        patient=person_name(_text(study, "PatientName")),
        patient_id=_text(study, "PatientID"),
        study_date=_text(study, "StudyDate"),
        accession=_text(study, "AccessionNumber"),
        study_uid=_text(study, "StudyInstanceUID"),
        number=_text(series, "SeriesNumber"),
        description=_text(series, "SeriesDescription"),
        modality=_text(series, "Modality"),
        images=_text(series, "NumberOfSeriesRelatedInstances"),
        series_uid=_text(series, "SeriesInstanceUID"),
    )


def _text(dataset: Dataset, keyword: str) -> str:
    return str(dataset.get(keyword) or "")


@dataclass
class _Inbox:
    """Writes the images of a retrieval into a folder."""

    folder: Path
    arrived: int = 0
    problems: list[str] = field(default_factory=list)

    def store(self, event: Event) -> int:
        try:
            with system_refusals("this series"):  # pynetdicom would swallow the error
                write_bytes(self.folder / f"{self.arrived:06}.dcm", event.encoded_dataset())
        except UserError as error:
            self.problems.append(str(error))
            return _OUT_OF_RESOURCES
        self.arrived += 1
        return _SUCCESS


def retrieve(node: Node, series: RemoteSeries, folder: Path, progress: Progress = lambda _: None) -> None:
    """Fetch a series into `folder`.

    Raises `UserError` unless all of it arrives, since a part of a series could pass for a shorter scan.
    """
    inbox = _Inbox(folder)
    total = int(series.images) if series.images.isdecimal() else 0
    query = item(QueryRetrieveLevel="SERIES", StudyInstanceUID=series.study_uid, SeriesInstanceUID=series.series_uid)
    status = Dataset()
    with associated(node, _GET, inbox.store) as association:
        for status, _ in association.send_c_get(query, _GET):
            if status.get("Status") in _PENDING:
                announced = sum(status.get(f"NumberOf{kind}Suboperations") or 0 for kind in _SUBOPERATIONS)
                total = max(total, announced)
            progress(f"Retrieving image {inbox.arrived} of {total}")
    succeeded = status.get("Status") == _SUCCESS
    if succeeded and inbox.arrived >= max(total, 1):
        return
    if inbox.problems:
        cause = inbox.problems[0].rstrip(".")
    elif succeeded:
        cause = f"{node} sent too few"
    else:
        cause = f"{node} {failure(node, status)}"
    raise UserError(f"{cause}: {inbox.arrived} of {total or 'its'} images arrived, so the series was not opened.")


def open_series(node: Node, series: RemoteSeries, progress: Progress = lambda _: None) -> Opened:
    """Retrieve a series and read it. No copy of it stays on this machine."""
    with scratch_folder() as scratch:
        folder = Path(scratch, file_safe(f"{series.number} {series.description}"))
        retrieve(node, series, folder, progress)
        return open_scans([folder], progress)
