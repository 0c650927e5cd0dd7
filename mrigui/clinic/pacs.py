"""Talking to one PACS node. Nothing here listens: a series comes by C-GET, on the connection that asks for it."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset, uid
from pynetdicom import AE, build_role, evt
from pynetdicom.association import Association
from pynetdicom.events import Event

from mrigui.clinic.derived import item
from mrigui.clinic.node import Node
from mrigui.errors import UserError, cause_of
from mrigui.files import file_safe, write_bytes
from mrigui.scans.formats.nifti import person_name
from mrigui.scans.opening import Opened, Progress, open_scans

# Its messages quote patients' names.
logging.getLogger("pynetdicom").propagate = False

_VERIFY, _FIND, _GET = (
    uid.UID(number) for number in ("1.2.840.10008.1.1", "1.2.840.10008.5.1.4.1.2.2.1", "1.2.840.10008.5.1.4.1.2.2.3")
)
_IMAGES = (
    uid.MRImageStorage,
    uid.EnhancedMRImageStorage,
    uid.LegacyConvertedEnhancedMRImageStorage,
    uid.SecondaryCaptureImageStorage,
)
_PLAIN = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
_PACKED = (uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless)
_PENDING, _STORED = (0xFF00, 0xFF01), (0x0000, 0xB000, 0xB006, 0xB007)
_SUBOPERATIONS = ("Remaining", "Completed", "Failed", "Warning")
_OUT_OF_RESOURCES = 0xA700
# In the order of `RemoteSeries`.
_STUDY_KEYS = ("PatientName", "PatientID", "StudyDate", "AccessionNumber", "StudyInstanceUID")
_SERIES_KEYS = ("SeriesNumber", "SeriesDescription", "Modality", "NumberOfSeriesRelatedInstances", "SeriesInstanceUID")
MOST_STUDIES = 50


@dataclass(frozen=True)
class RemoteSeries:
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


@contextmanager
def _association(
    node: Node, contexts: Sequence[tuple[uid.UID, Sequence[uid.UID]]], store: Callable[[Event], int] | None = None
) -> Iterator[Association]:
    """`store` takes the images that a retrieval sends back."""
    entity, connected = AE(node.own_title), list[Event]()
    entity.acse_timeout = entity.dimse_timeout = entity.network_timeout = entity.connection_timeout = node.timeout
    for service, syntaxes in contexts:
        entity.add_requested_context(service, list(syntaxes))
    handlers = [(evt.EVT_CONN_OPEN, connected.append), *([(evt.EVT_C_STORE, store)] if store else [])]
    roles = [build_role(kind, scp_role=True) for kind in _IMAGES] if store else []
    try:
        association = entity.associate(node.host, node.port, ae_title=node.title, ext_neg=roles, evt_handlers=handlers)  # type: ignore[arg-type]
    except (OSError, UnicodeError) as error:
        raise UserError(f"{node} could not be reached: {cause_of(error)}.") from error
    if association.is_rejected:
        raise UserError(f"{node} refused the connection: check both AE titles, and that it knows {node.own_title}.")
    offered = any(context.abstract_syntax == contexts[0][0] for context in association.accepted_contexts)
    if not offered:
        association.abort()
        if association.rejected_contexts:
            raise UserError(f"{node} does not offer {contexts[0][0].name}.")
        raise UserError(
            f"{node} {_silence(node)}." if connected else f"{node} could not be reached: check the host and port."
        )
    try:
        yield association
    except BaseException:
        association.abort()
        raise
    association.release()


def _silence(node: Node) -> str:
    return f"hung up, or gave no answer in {node.timeout:g} s"


def _failure(node: Node, status: Dataset) -> str:
    return f"refused with status {status.Status:04X}" if "Status" in status else _silence(node)


def echo(node: Node) -> None:
    with _association(node, [(_VERIFY, _PLAIN)]) as association:
        if (status := association.send_c_echo()).get("Status") != 0:
            raise UserError(f"{node} {_failure(node, status)}.")


def send(node: Node, instances: Sequence[Dataset], progress: Progress = lambda _: None) -> None:
    """Raises `UserError` with what did and did not arrive, unless all did."""
    missing, cause = list[int](), ""
    with _association(node, [(instances[0].SOPClassUID, _PLAIN)]) as association:
        for number, instance in enumerate(instances, 1):
            progress(f"Sending image {number} of {len(instances)}")
            status = association.send_c_store(instance) if association.is_established else Dataset()
            if status.get("Status") not in _STORED:
                missing, cause = [*missing, number], cause or _failure(node, status)
    if missing:
        raise UserError(
            f"{node} {cause}: {len(instances) - len(missing)} of {len(instances)} images arrived, "
            f"and it did not confirm {_ranges(missing)}."
        )


def _ranges(numbers: list[int]) -> str:
    present = set(numbers)
    firsts, lasts = ([number for number in numbers if number + step not in present] for step in (-1, 1))
    return ", ".join(f"{first}" + f" to {last}" * (last > first) for first, last in zip(firsts, lasts, strict=True))


def search(
    node: Node, patient: str = "", accession: str = "", progress: Progress = lambda _: None
) -> list[RemoteSeries]:
    """`patient` is an ID, or the start of a name."""
    patient, accession = patient.strip(), accession.strip()
    if not (patient + accession).strip("*?"):
        raise UserError("Give a patient's name or ID, or an accession number.")
    name = "^".join(part.strip() for part in patient.rstrip("*").split(",")) + "*"
    keys = dict.fromkeys(_STUDY_KEYS, "") | {"AccessionNumber": accession}
    with _association(node, [(_FIND, _PLAIN)]) as association:

        def answers(level: str, fields: dict[str, str]) -> Iterator[Dataset]:
            progress("Searching")
            if not association.is_established:
                raise UserError(f"{node} {_silence(node)}.")
            for status, found in association.send_c_find(
                item(SpecificCharacterSet="ISO_IR 192", QueryRetrieveLevel=level, **fields), _FIND
            ):
                if status.get("Status") not in (0, *_PENDING):
                    raise UserError(f"The search is incomplete: {node} {_failure(node, status)}.")
                yield from [found] if found else []

        studies: dict[str, Dataset] = {}
        for wanted in ({"PatientID": patient}, {"PatientName": name}) if patient else ({},):
            for study in answers("STUDY", keys | wanted):
                studies[study.StudyInstanceUID] = study
                if len(studies) > MOST_STUDIES:
                    raise UserError(f"More than {MOST_STUDIES} studies match: give more of the name, or the ID.")
        return [
            _described(study, series)
            for study_uid, study in studies.items()
            for series in answers("SERIES", dict.fromkeys(_SERIES_KEYS, "") | {"StudyInstanceUID": study_uid})
        ]


def _described(study: Dataset, series: Dataset) -> RemoteSeries:
    texts = {
        key: str(dataset.get(key) or "")
        for dataset, keys in ((study, _STUDY_KEYS), (series, _SERIES_KEYS))
        for key in keys
    }
    return RemoteSeries(*(texts | {"PatientName": person_name(texts["PatientName"])}).values())


def retrieve(node: Node, series: RemoteSeries, folder: Path, progress: Progress = lambda _: None) -> None:
    """Raises `UserError` unless the whole series is in `folder`: a part of one could pass for a shorter scan."""
    arrived, troubles, total = list[Path](), list[str](), int(series.images) if series.images.isdecimal() else 0

    def store(event: Event) -> int:
        try:
            write_bytes(path := folder / f"{len(arrived):06}.dcm", event.encoded_dataset())
        except UserError as error:
            troubles.append(str(error))
            return _OUT_OF_RESOURCES
        arrived.append(path)
        return 0

    contexts = [
        (_GET, _PLAIN),
        *((kind, syntaxes) for kind in _IMAGES for syntaxes in (_PLAIN, *([each] for each in _PACKED))),
    ]
    query = item(QueryRetrieveLevel="SERIES", StudyInstanceUID=series.study_uid, SeriesInstanceUID=series.series_uid)
    with _association(node, contexts, store) as association:
        status = Dataset()
        for status, _ in association.send_c_get(query, _GET):
            counts = (status.get(f"NumberOf{kind}Suboperations") or 0 for kind in _SUBOPERATIONS)
            total = max(total, sum(counts)) if status.get("Status") in _PENDING else total
            progress(f"Retrieving image {len(arrived)} of {total}")
    if status.get("Status") != 0 or len(arrived) < max(total, 1):
        cause = (
            troubles[0].rstrip(".")
            if troubles
            else f"{node} {_failure(node, status) if status.get('Status') != 0 else 'sent too few'}"
        )
        raise UserError(f"{cause}: {len(arrived)} of {total or 'its'} images arrived, so the series was not opened.")


def open_series(node: Node, series: RemoteSeries, progress: Progress = lambda _: None) -> Opened:
    """No copy of it stays on this machine."""
    with tempfile.TemporaryDirectory(prefix="mrigui-") as scratch:
        retrieve(node, series, folder := Path(scratch, file_safe(f"{series.number} {series.description}")), progress)
        return open_scans([folder], progress)
