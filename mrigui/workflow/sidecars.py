"""The `.json` beside a saved result: its provenance, and the queue's receipt for the files that it wrote."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_pascal

from mrigui.errors import UserError, cause_of
from mrigui.files import digest
from mrigui.scans.formats.bids.inheritance import GRADIENT_SUFFIXES
from mrigui.scans.opening import files_under
from mrigui.scans.volume import Volume
from mrigui.workflow.provenance import RECORD_FIELDS, Provenance, result_sidecar

SIDECAR_SUFFIX = ".json"
OVERLAY_SUFFIX = ".overlay"
MEASUREMENTS_SUFFIX = ".measurements"
_RECEIPT = "Receipt"
_CHECKSUM = "Checksum"


class Format(StrEnum):
    """What results are written as."""

    NIFTI = "nifti"
    DICOM = "dicom"

    @property
    def suffix(self) -> str:
        """What follows an output's name. A DICOM series is a folder, and has none."""
        return ".nii.gz" if self is Format.NIFTI else ""

    @property
    def companion_suffixes(self) -> tuple[str, ...]:
        """What follows an output's name in the files that it may have beside it, other than its sidecar."""
        return GRADIENT_SUFFIXES if self is Format.NIFTI else (OVERLAY_SUFFIX, MEASUREMENTS_SUFFIX)


@dataclass(frozen=True)
class DicomOptions:
    """What a model's queue writes as DICOM, beyond each result in its own units."""

    milliseconds: bool = False
    """Times are in milliseconds and fractions in percent, which other viewers need."""
    overlay: bool = False
    """Labels are also drawn over their scan, as colour images."""
    measurements: bool = False
    """The volumes of labels are also written as a structured report."""

    @property
    def chosen(self) -> list[str]:
        """The names of those that are on."""
        return [name for name, is_on in asdict(self).items() if is_on]


class Receipt(BaseModel):
    """What the queue wrote for one job. The sidecar of each of the job's outputs holds the same receipt."""

    model_config = ConfigDict(frozen=True, alias_generator=to_pascal, validate_by_name=True)

    input_and_model: str
    """A digest of the two. Only a result with the same digest may replace this one."""
    request: str
    """A digest of all that decides the case's results: input, model, settings, and the files that they name."""
    stem: str
    job: int
    """The job's number within its case, from 1."""
    jobs: int
    names: tuple[str, ...] = ()
    """Each output's `<stem>_<output>`."""
    tables: tuple[str, ...] = ()
    """The file name of each label map's table. Both formats share it."""
    files: dict[str, str] = {}
    """The `stored_digest` of each file or DICOM folder, by name. A result may have been saved in both formats."""
    documents: dict[str, str] = {}
    """For a routine: the digest of the case's report and of its other documents, by name."""

    def files_in(self, output_format: Format) -> dict[str, str | None]:
        """The names that the outputs have in this format, each with its digest if it was saved so."""
        file_names = [name + output_format.suffix for name in self.names]
        return {file_name: self.files.get(file_name) for file_name in file_names}


@dataclass(frozen=True)
class Sidecar:
    """A result's sidecar, as it was read."""

    fields: dict[str, Any]
    provenance: Provenance
    receipt: Receipt | None
    """None for a result that the window or an earlier release saved."""

    @property
    def is_unchanged(self) -> bool:
        """Whether it still says what the queue wrote."""
        return self.fields.get(_CHECKSUM) == _checksum(self.fields)

    @property
    def result_key(self) -> str:
        """A text that the sidecars of one result's outputs share."""
        if self.receipt:
            return digest([self.receipt.request, self.receipt.stem])
        return json.dumps({key: value for key, value in self.fields.items() if key in RECORD_FIELDS})

    def vouches_for(self, path: Path) -> bool:
        """Whether this file or DICOM folder is just what the queue wrote under that name."""
        if not (self.receipt and self.is_unchanged and path.name in self.receipt.files):
            return False
        try:
            return stored_digest(path) == self.receipt.files[path.name]
        except UserError:
            return False


def sidecar_fields(provenance: Provenance, output: Volume, receipt: Receipt) -> dict[str, Any]:
    """The content of the sidecar that the queue writes for one output."""
    fields = result_sidecar(provenance, output)
    fields[_RECEIPT] = receipt.model_dump(by_alias=True)
    fields[_CHECKSUM] = _checksum(fields)
    return fields


def read_sidecar(path: Path) -> Sidecar | None:
    """Read a result's sidecar. Any other file, or a missing or damaged one, gives None."""
    try:
        if not path.is_file():
            return None
        fields = json.loads(path.read_bytes())
        provenance = Provenance.from_sidecar(fields)
    except (OSError, ValueError, RecursionError):
        return None
    try:
        return Sidecar(fields, provenance, Receipt.model_validate(fields.get(_RECEIPT)))
    except ValidationError:
        return Sidecar(fields, provenance, None)


def sidecar_of_folder(folder: Path) -> Path:
    """Where the sidecar of a result in DICOM lies: beside its folder."""
    return Path(os.path.abspath(folder) + SIDECAR_SUFFIX)  # noqa: PTH100 (Path.absolute keeps "..")


def stored_digest(path: Path) -> str:
    """The SHA-256 of a file, or of the names and contents of a folder's files."""
    try:
        if path.is_dir():
            return digest([f"{file.relative_to(path).as_posix()} {stored_digest(file)}" for file in files_under(path)])
        if not path.is_file():
            return "not an ordinary file"  # reading a pipe would wait for ever
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"{path} could not be read: {cause_of(error)}.") from error


def _checksum(fields: dict[str, Any]) -> str:
    content = {key: value for key, value in fields.items() if key != _CHECKSUM}
    return digest([json.dumps(content, ensure_ascii=False)])
