"""Writing a de-identified copy of some studies, and reading it back to see what it lost."""

import io
import re
import secrets
import shutil
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import Dataset

from mrigui.clinic.sharing.cleaning import Cleaner, Disguise
from mrigui.clinic.sharing.comparing import falsehood, losses, safe_description
from mrigui.clinic.sharing.gathering import Gathered, Series, gather
from mrigui.errors import UserError, cause_of
from mrigui.files import PARTIAL, unused, write_bytes, write_errors
from mrigui.scans.formats.dicom_stacks.files import read_dataset
from mrigui.scans.opening import Progress, open_scans
from mrigui.scans.volume import Volume

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}")
_SHORTEST_IN_PIXELS = 6
"""A shorter word would turn up in compressed pixels by chance."""
_FIRST_OVERLAY_GROUP = 0x6000
_OVERLAY_GROUPS = range(_FIRST_OVERLAY_GROUP, _FIRST_OVERLAY_GROUP + 0x20, 2)
_OVERLAY_ROWS = 0x0010
_OVERLAY_DATA = 0x3000


@dataclass
class Copies:
    """What came of de-identifying some files."""

    folders: list[Path] = field(default_factory=list)
    """One for each patient."""
    file_count: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """What may still identify someone, and what the copy no longer says of its scans."""
    problems: list[str] = field(default_factory=list)
    """One sentence for each file or series that should be in the copy, and is not."""


def write_copies(
    paths: Sequence[Path],
    out: Path,
    *,
    name: str = "",
    strict: bool = False,
    studies: Collection[str] = (),
    progress: Progress = lambda _: None,
) -> Copies:
    """Write a new folder in `out` for each patient in these files, folders and zips.

    `name` replaces the patient's name and ID, and by default is drawn at random. `strict` follows the basic profile
    with none of its options. If `studies` has any UIDs, only those are copied.
    """
    if name and not _NAME.fullmatch(name):
        raise UserError(f"The new name cannot be {name!r:.60}: it takes up to 32 plain letters, digits, - and _.")
    with ExitStack() as scratch:
        gathered = gather(paths, studies, scratch, progress)
        _check_patients(gathered, paths, name)
        copies = Copies(problems=gathered.problems)
        for series in gathered.patients.values():
            disguise = Disguise(name or f"ANON{secrets.token_hex(4).upper()}", strict)
            _PatientCopy(list(series.values()), disguise, copies, progress).write(out)
    if gathered.left_out:
        kinds = ", ".join(f"{count} ({kind})" for kind, count in gathered.left_out.items())
        copies.notes.append(f"Only images and segmentations are copied. These files were left out: {kinds}.")
    if not copies.folders:
        raise UserError(copies.problems[0])
    return copies


def _check_patients(gathered: Gathered, paths: Sequence[Path], name: str) -> None:
    if not gathered.patients:
        nothing = f"{paths[0]} holds no DICOM images, and only those can be de-identified."
        raise UserError(gathered.problems[0] if gathered.problems else nothing)
    if name and len(gathered.patients) > 1:
        raise UserError(f"There are {len(gathered.patients)} patients, and the name {name} can be given to one only.")


class _PatientCopy:
    """Writes one patient's folder, whole or not at all, and adds what there is to say to `copies`."""

    def __init__(self, series: list[Series], disguise: Disguise, copies: Copies, progress: Progress) -> None:
        self._series = sorted(series, key=_by_date)
        self._disguise = disguise
        self._copies = copies
        self._progress = progress
        self._activity = ""
        self._cleaner = Cleaner([each.header for each in series], disguise)

    def write(self, out: Path) -> None:
        hidden = out / f".{secrets.token_hex(8)}{PARTIAL}"
        studies = list(dict.fromkeys(each.header.get("StudyInstanceUID") for each in self._series))
        try:
            file_count = 0
            for number, series in enumerate(self._series, 1):
                self._activity = f"De-identifying series {number} of {len(self._series)}"
                study = studies.index(series.header.get("StudyInstanceUID")) + 1
                file_count += self._write_series(series, hidden / f"study{study}" / f"series{number:03}")
            if not file_count:
                return
            with write_errors(out):
                folder = out / unused(self._disguise.name, [path.name for path in out.iterdir()])
                self._copies.folders.append(hidden.rename(folder))
            self._copies.file_count += file_count
        finally:
            shutil.rmtree(hidden, ignore_errors=True)
        if mentions := ", ".join(sorted(self._cleaner.mentions)):
            self._copies.notes.append(f"These fields held a name, an ID or a date too, and were replaced: {mentions}.")
        if self._disguise.strict and len(studies) > 1:
            self._copies.warnings.append(f"The {len(studies)} studies have lost their dates, and open as one visit.")

    def _write_series(self, series: Series, folder: Path) -> int:
        """Copy a series unless its copy would be wrong, and return the number of files that were written."""
        files = list(series.files.values())
        originals = self._read(files) if series.header.get("Modality") != "SEG" else []
        description = safe_description(series.header, originals)
        warnings: dict[str, None] = {}
        try:
            for number, file in enumerate(files, 1):
                self._progress(self._activity)
                write_bytes(folder / f"{number:05}.dcm", self._cleaned(file, series, description, warnings))
            warnings |= dict.fromkeys(self._compared(series, originals, folder))
        except _Unfit as reason:
            shutil.rmtree(folder, ignore_errors=True)
            self._copies.problems.append(f"{series.title} was left out, since {reason}.")
            return 0
        self._copies.warnings += [f"{series.title} {warning}." for warning in warnings]
        return len(files)

    def _cleaned(self, file: Path, series: Series, description: str, warnings: dict[str, None]) -> memoryview:
        """The content of a file's copy. What there is to say of its pixels is added to `warnings`."""
        content = io.BytesIO()
        try:
            dataset = read_dataset(file, with_pixels=True)
            warnings |= dict.fromkeys(_remarks_on_pixels(dataset))
            self._cleaner.clean(dataset, series.header, description)
            dataset.save_as(content, enforce_file_format=True)
        except MemoryError:
            raise
        except Exception as error:  # pydicom has no error type of its own for a damaged header
            raise _Unfit(f"one of its files is not sound DICOM: {cause_of(error)}") from error
        if _is_in_compressed_pixels(self._cleaner.identifiers, dataset):
            raise _Unfit("a name or an ID is written among its compressed pixels")
        return content.getbuffer()

    def _compared(self, series: Series, originals: list[Volume], folder: Path) -> list[str]:
        """Read a series' copy, and say what it lost."""
        if not originals:
            is_segmentation = series.header.get("Modality") == "SEG"
            return [] if is_segmentation else ["does not open in mrigui, so its copy could not be checked"]
        copies = self._read([folder])
        if wrong := falsehood(originals, copies):
            raise _Unfit(f"without the fields that were removed it would open with {wrong}")
        lost = losses(originals, copies)
        return [f"no longer says {', '.join(lost)}"] if lost else []

    def _read(self, paths: Sequence[Path]) -> list[Volume]:
        """The scans in some files, without their overlays."""
        try:
            opened = open_scans(paths, lambda _: self._progress(self._activity))
        except UserError:
            return []
        return [volume for case in opened.cases for volume in case.volumes if "_ROI" not in volume.name[-8:]]


class _Unfit(Exception):
    """Why a series cannot be copied, as the end of a sentence."""


def _by_date(series: Series) -> list[str]:
    keywords = ("StudyDate", "StudyTime", "StudyInstanceUID")
    number = str(series.header.get("SeriesNumber") or "").zfill(12)
    return [*(str(series.header.get(keyword) or "") for keyword in keywords), number]


def _remarks_on_pixels(dataset: Dataset) -> list[str]:
    remarks = []
    burnt_in = dataset.get("BurnedInAnnotation")
    is_capture = "Secondary Capture" in getattr(dataset.get("SOPClassUID"), "name", "")
    if burnt_in == "YES":
        remarks.append("has text burnt into its pixels")
    elif is_capture and burnt_in != "NO":
        remarks.append("may be a screenshot, with text burnt into its pixels")
    for group in _OVERLAY_GROUPS:
        if (group, _OVERLAY_DATA) in dataset:
            remarks.append("had an overlay, which was removed")
        elif (group, _OVERLAY_ROWS) in dataset:
            remarks.append("may have an overlay in the spare bits of its pixels, which remains")
    return remarks


def _is_in_compressed_pixels(words: Sequence[str], dataset: Dataset) -> bool:
    """JPEG and its like have room for comments."""
    if "PixelData" not in dataset or not dataset["PixelData"].is_undefined_length:
        return False
    return any(word.encode() in dataset.PixelData for word in words if len(word) >= _SHORTEST_IN_PIXELS)
