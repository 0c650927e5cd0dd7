"""Taking the identity out of one patient's DICOM objects."""

import re
from collections import defaultdict
from collections.abc import Iterator, MutableSequence, Sequence
from dataclasses import dataclass

from pydicom import DataElement, Dataset, FileDataset
from pydicom.dataset import FileMetaDataset
from pydicom.sr.coding import Code
from pydicom.uid import UID, ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian, generate_uid

from mrigui import __version__
from mrigui.clinic.elements import coded
from mrigui.clinic.sharing.dates import FIRST_VISIT, Calendar, Shift
from mrigui.clinic.sharing.private_fields import safe_private_fields
from mrigui.clinic.sharing.profile import EDITION, Action, action_for, is_removed
from mrigui.scans.formats.dicom_stacks.acquisition import contrast_agent

_BASIC_PROFILE = Code("113100", "DCM", "Basic Application Confidentiality Profile")
_OPTIONS = (
    Code("113105", "DCM", "Clean Descriptors Option"),
    Code("113107", "DCM", "Retain Longitudinal Temporal Information Modified Dates Option"),
    Code("113111", "DCM", "Retain Safe Private Option"),
)
_DUMMY_TEXT = "REMOVED"
_DUMMIES = {
    **dict.fromkeys(("AE", "CS", "LO", "LT", "SH", "ST", "UC", "UR", "UT"), _DUMMY_TEXT),
    "PN": f"{_DUMMY_TEXT}^",
    "DA": f"{FIRST_VISIT:%Y%m%d}",
    "DT": f"{FIRST_VISIT:%Y%m%d%H%M%S}",
    "TM": f"{FIRST_VISIT:%H%M%S}",
}
_FREE_TEXT = ("LO", "LT", "SH", "ST", "UC", "UT")
_STANDARD_CODES = ("DCM", "SCT", "SRT", "UCUM", "LN", "FMA", "NCIt", "RADLEX")
_UNLISTED_TEXTS = ("ContentDescription", "TrackingID")
"""Free text in a segmentation, which the table does not list. The first often repeats the series' description."""
_PEOPLE = ("PatientName", "PatientBirthName", "OtherPatientNames", "ReferringPhysicianName", "OperatorsName")
_NUMBERS = ("PatientID", "OtherPatientIDs", "AccessionNumber", "PatientBirthDate", "StudyDate", "InstitutionName")
_SHORTEST_NAME = 3
_SHORTEST_NUMBER = 4
_CANON_DIFFUSION = re.compile(r"b=\d{1,5}(\.\d+)?(\(-?[01](\.\d+)?(, ?-?[01](\.\d+)?){2}\))?")
"""How Canon and Toshiba state a b-value and its direction, which they do in the image's comments."""


@dataclass(frozen=True)
class Disguise:
    """What a patient's copy says in place of the truth."""

    name: str
    """It serves as their name and as their ID."""
    strict: bool = False
    """Whether to follow the basic profile with none of its options."""


class Cleaner:
    """De-identifies one patient's objects. A UID gets the same new one wherever it stands, so references still hold."""

    def __init__(self, headers: Sequence[Dataset], disguise: Disguise) -> None:
        """`headers` has one of each of the patient's series."""
        self._disguise = disguise
        self._calendar = Calendar(headers)
        self._new_uids: defaultdict[str, UID] = defaultdict(lambda: generate_uid(None))
        self.identifiers = sorted({word for header in headers for word in _identifiers_in(header)})
        """The words that must be nowhere in the copy."""
        any_identifier = "|".join(map(re.escape, self.identifiers)) or "(?!)"
        self._identifier = re.compile(rf"(?<![^\W\d_])({any_identifier})(?![^\W\d_])", re.IGNORECASE)
        self.mentions: set[str] = set()
        """The names of the fields that the profile would have kept, and that held one of those words."""

    def clean(self, dataset: FileDataset, series_header: Dataset, description: str) -> None:
        """De-identify a whole file, which is of the series with this header. `description` must be safe."""
        has_agent = bool(contrast_agent(dataset))
        comments = _CANON_DIFFUSION.match(str(dataset.get("ImageComments") or ""))
        strict = self._disguise.strict
        self._clean_fields(dataset, None if strict else self._calendar.shift_for(series_header))
        if "ContrastBolusAgent" in dataset and not has_agent:
            dataset.ContrastBolusAgent = ""  # the dummy for "none" would read as an agent
        if description and not strict:
            dataset.SeriesDescription = description
        if comments and not strict:
            dataset.ImageComments = comments[0]
        dataset.PatientName = f"{self._disguise.name}^"
        dataset.PatientID = self._disguise.name
        self._state_method(dataset)
        _renew_file_header(dataset)

    def _clean_fields(self, dataset: Dataset, shift: Shift | None) -> None:
        moved = dict(shift.moved_fields(dataset)) if shift else {}
        safe = [] if self._disguise.strict else safe_private_fields(dataset)
        for tag in list(dataset.keys()):
            if is_removed(tag) or not self._clean_field(dataset[tag], dataset):
                del dataset[tag]
        for element in safe:
            dataset.add(element)
        for keyword, value in moved.items():
            setattr(dataset, keyword, value)
        for element in dataset:
            for item in element.value if element.VR == "SQ" else ():
                self._clean_fields(item, shift)

    def _clean_field(self, element: DataElement, dataset: Dataset) -> bool:
        """Change a field as the profile says, and return whether it stays."""
        action = action_for(element)
        if action is Action.REMOVE:
            return False
        if element.is_empty:
            return True
        if action is Action.KEEP and self._may_identify(element, dataset):
            action = Action.DUMMY
        if action is Action.EMPTY:
            element.clear()
        elif action is Action.DUMMY:
            element.value = _DUMMIES.get(element.VR)
        elif action is Action.NEW_UID:
            element.value = [self._new_uids[str(uid)] for uid in _values_of(element.value)]
        return True

    def _may_identify(self, element: DataElement, dataset: Dataset) -> bool:
        if element.keyword in _UNLISTED_TEXTS:
            return True
        if not (_is_typed(element, dataset) and self._identifier.search(str(element.value))):
            return False
        self.mentions.add(element.name)
        return True

    def _state_method(self, dataset: Dataset) -> None:
        strict = self._disguise.strict
        codes = [_BASIC_PROFILE] if strict else [_BASIC_PROFILE, *_OPTIONS]
        dataset.PatientIdentityRemoved = "YES"
        dataset.DeidentificationMethod = [
            f"mrigui {__version__}, after PS3.15 {EDITION} Annex E",
            "Pixels unchanged: faces and burnt-in text remain",
        ]
        dataset.DeidentificationMethodCodeSequence = [item for code in codes for item in coded(code)]
        dataset.LongitudinalTemporalInformationModified = "REMOVED" if strict else "MODIFIED"


def _is_typed(element: DataElement, dataset: Dataset) -> bool:
    """Whether a person may have typed a field. The others must stay, even if a phantom is called Siemens Brain."""
    if element.keyword == "Manufacturer" or dataset.get("CodingSchemeDesignator") in _STANDARD_CODES:
        return False
    return element.VR in _FREE_TEXT or element.keyword == "ContentLabel"


def _values_of(value: object) -> list[object]:
    return list(value) if isinstance(value, MutableSequence) else [value or ""]


def _identifiers_in(header: Dataset) -> Iterator[str]:
    for keyword in _PEOPLE:
        for name in _values_of(header.get(keyword)):
            yield from re.findall(rf"[^\W\d_]{{{_SHORTEST_NAME},}}", str(name))
    for keyword in _NUMBERS:
        texts = (str(value).strip() for value in _values_of(header.get(keyword)))
        yield from (text for text in texts if len(text) >= _SHORTEST_NUMBER)


def _renew_file_header(dataset: FileDataset) -> None:
    """Drop the preamble, which any program may write in, and the names of the machines that passed the file on."""
    is_implicit, is_little_endian = dataset.original_encoding
    explicit = ExplicitVRLittleEndian if is_little_endian else ExplicitVRBigEndian
    syntax = dataset.file_meta.get("TransferSyntaxUID") or (ImplicitVRLittleEndian if is_implicit else explicit)
    dataset.preamble = None
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
