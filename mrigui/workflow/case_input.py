"""One INPUT of a model: which files it is made of, and opening it without the results that lie among them."""

import os
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib

from mrigui.clinic.file_names import is_exported
from mrigui.errors import UserError
from mrigui.files import digest
from mrigui.scans.case import Case
from mrigui.scans.formats.bids.gradients import gradient_files_beside
from mrigui.scans.formats.bids.inheritance import describing_files
from mrigui.scans.formats.bids.sidecar import sidecar_of
from mrigui.scans.formats.names import (
    VOLUME_SUFFIXES,
    beside,
    is_research_format,
    is_second_of_pair,
    pair_of,
    stem_of,
    suffix_of,
)
from mrigui.scans.formats.research.files import image_files
from mrigui.scans.opening import Opened, Progress, files_under, open_case, open_scans
from mrigui.scans.volume import Kind, Origin, Volume
from mrigui.workflow.provenance import Provenance
from mrigui.workflow.sidecars import SIDECAR_SUFFIX, read_sidecar, sidecar_of_folder, stored_digest
from mrigui.workflow.tables import has_table_name

_NIFTI_SUFFIXES = (".nii", ".nii.gz")
_DOCUMENT_SUFFIXES = (".json", ".csv", ".tsv", ".txt", ".log", ".md", ".pdf", ".png", ".bval", ".bvec")
_RESULT_MARKS = [f"mrigui: {origin}".encode() for origin in (Origin.COMPUTED, Origin.GENERATED)]
"""What the description in a result's NIfTI header says."""


@dataclass(frozen=True)
class CaseInput:
    """A file, folder or zip that holds one case."""

    path: Path
    files: Sequence[Path]
    """All that it is read from."""
    results: Sequence[Path] = ()
    """The files of mrigui's own results in a folder. They are no part of the case."""
    notes: Sequence[str] = ()

    @classmethod
    def at(cls, path: Path, out: Path | None = None) -> "CaseInput":
        """List an input's files. `out` is the folder that results are about to be written to.

        A result counts as an input only where the user must have meant it: where it is named itself, or lies in
        a folder that holds results alone. In a folder, the results in `out` never count.
        """
        if path.name.upper() == "DICOMDIR" and os.path.isfile(path):  # noqa: PTH113
            path = path.parent
        if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
            return cls(path, _with_companions(path))
        files = [file for file in files_under(path) if not has_table_name(file)]
        results = _results_among(files, path, out)
        elsewhere = {file for file in results if not _is_written_to(out, file, path)}
        notes = []
        if all(file in results or _is_document(file) for file in files):
            results -= elsewhere
        elif elsewhere:
            notes.append(f"Results of mrigui in {path} were left out. To run a model on one, give it as an input.")
        files = [file for file in files if file not in results]
        files += _inherited_from_above(files, path)
        if read_sidecar(sidecar_of_folder(path)):
            files.append(sidecar_of_folder(path))
        return cls(path, files, sorted(results), notes)

    def content_digest(self, progress: Progress) -> str:
        """A digest of its files' contents and of their names within it, wherever it lies."""
        parts = []
        for file in self.files:
            progress("Reading files")
            is_inside = self.path in file.parents
            name = file.relative_to(self.path).as_posix() if is_inside else file.name
            parts += [name, stored_digest(file)]
        return digest(parts)

    def open(self, progress: Progress = lambda _: None) -> Case:
        """Read the case. Raises `UserError` if any of its scans is unreadable."""
        if not self.results:
            return open_case(self.path, progress)
        candidates = [file for file in self.files if _may_be_scan(file)]
        if not candidates:
            raise UserError(
                f"{self.path} holds only results of mrigui. To run a model on one, give that file as the input."
            )
        opened = _open_files(candidates, progress)
        if problems := self._without_other_files(opened.problems, candidates, progress):
            raise UserError(problems[0])
        return Case(stem_of(self.path), tuple(volume for case in opened.cases for volume in case.volumes))

    def _without_other_files(self, problems: list[str], files: list[Path], progress: Progress) -> list[str]:
        """Drop the complaints about files that are no scans. Opening the whole folder passes over just those."""
        about_files = {problem for problem in problems if any(str(file) in problem for file in files)}
        if not about_files:
            return problems
        confirmed = open_scans([self.path], progress).problems
        return [problem for problem in problems if problem not in about_files or problem in confirmed]


def records_of(volumes: Iterable[Volume]) -> dict[Volume, Provenance]:
    """The provenance of those volumes that were read from saved results, from their sidecars."""
    records = {}
    for volume in volumes:
        if not volume.sources or volume.origin is Origin.MEASURED:
            continue
        with suppress(ValueError):  # a SEG carries its record in itself
            if volume.dicom and volume.kind is Kind.LABELS:
                records[volume] = Provenance.from_sidecar(volume.acquisition)
        source = volume.sources[0]
        is_nifti = suffix_of(source) in _NIFTI_SUFFIXES
        if sidecar := read_sidecar(sidecar_of(source) if is_nifti else sidecar_of_folder(source.parent)):
            records[volume] = sidecar.provenance
    return records


def _with_companions(path: Path) -> list[Path]:
    """A file, with the files that describe it and the other half of its pair."""
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        return []
    companions = [path, *describing_files(path), *pair_of(path), beside(path, ".cfl")]
    if is_research_format(path):
        with suppress(UserError):  # opening the case says what is wrong with it
            companions += image_files(path, path)
    return list(dict.fromkeys(filter(os.path.exists, companions)))


def _inherited_from_above(files: list[Path], folder: Path) -> list[Path]:
    """The files outside a folder that describe scans in it, such as the sidecars at the root of a BIDS data set."""
    inside = Path(os.path.normpath(folder.absolute()))
    scans = [file for file in files if suffix_of(file) in VOLUME_SUFFIXES]
    describing = dict.fromkeys(file for scan in scans for file in describing_files(scan))
    return [file for file in describing if inside not in Path(os.path.normpath(file.absolute())).parents]


def _results_among(files: list[Path], folder: Path, out: Path | None) -> set[Path]:
    """The files of `folder` that belong to results, sidecars included."""
    sidecars = {file for file in files if file.suffix == SIDECAR_SUFFIX and read_sidecar(file)}
    series_folders = {sidecar.with_suffix("") for sidecar in sidecars}
    results = set(sidecars)
    for file in files:
        if suffix_of(file) in _NIFTI_SUFFIXES:
            if sidecar_of(file) in sidecars or (_is_written_to(out, file, folder) and _has_result_header(file)):
                results |= {file, sidecar_of(file), *gradient_files_beside(file)}
        elif file.parent in series_folders or is_exported(file):
            results.add(file)
            if file.parent != folder:
                results.add(file.parent.with_name(file.parent.name + SIDECAR_SUFFIX))
    return results.intersection(files)


def _is_written_to(out: Path | None, file: Path, folder: Path) -> bool:
    """Whether a file of the input `folder` lies where the queue writes: in `out`, or for DICOM in a folder there."""
    if out is None:
        return False
    if suffix_of(file) in _NIFTI_SUFFIXES or _is_document(file):
        return file.parent.resolve() == out.resolve()
    return file.parent != folder and file.parent.resolve().parent == out.resolve()


def _has_result_header(file: Path) -> bool:
    """Whether a NIfTI file says that mrigui made it. That tells a result whose sidecar was lost."""
    try:
        with nib.openers.Opener(str(file)) as stream:
            header = stream.read(nib.Nifti2Header.sizeof_hdr)
    except (OSError, EOFError, zlib.error):  # opening the case says what is wrong with it
        return False
    return any(mark in header for mark in _RESULT_MARKS)


def _is_document(file: Path) -> bool:
    return file.suffix.lower() in _DOCUMENT_SUFFIXES


def _may_be_scan(file: Path) -> bool:
    # A DICOMDIR stands for its whole folder, results and all.
    return not (_is_document(file) or is_second_of_pair(file) or file.name.upper() == "DICOMDIR")


def _open_files(files: list[Path], progress: Progress) -> Opened:
    """Open some of a folder's files. As in a whole folder, zips count only if there are no other scans."""
    zips = [file for file in files if suffix_of(file) == ".zip"]
    others = [file for file in files if suffix_of(file) != ".zip"]
    if others:
        try:
            return open_scans(others, progress)
        except UserError:
            if not zips:
                raise
    return open_scans(zips, progress)
