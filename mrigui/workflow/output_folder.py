"""The folder that a queue writes to: saving a result in it, and finding the cases that are finished there.

A result is written into a hidden folder first, and then moved into place, sidecars before images. So a full disk
leaves earlier results alone, and after a kill no image lies there without the sidecar that marks it as a result.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from mrigui.files import PARTIAL, digest, refuse_overwrite, write_errors, write_json
from mrigui.scans.case import Case
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.opening import files_under
from mrigui.scans.volume import Volume
from mrigui.workflow.earlier_results import EarlierResult, Place, earlier_results
from mrigui.workflow.provenance import Provenance
from mrigui.workflow.running import Computed
from mrigui.workflow.sidecars import (
    SIDECAR_SUFFIX,
    DicomOptions,
    Format,
    Receipt,
    read_sidecar,
    sidecar_fields,
    stored_digest,
)
from mrigui.workflow.tables import keep_old, tables_of, write_keeping_old, write_table

_SCRATCH_NAME_LENGTH = 12


@dataclass(frozen=True)
class SavedResult:
    """The whole result of one job, in the output folder."""

    stem: str
    paths: Sequence[Path]
    warnings: Sequence[str]
    tables: Sequence[Path]
    documents: Sequence[Path] = ()


@dataclass
class OutputFolder:
    """A folder of results, as one queue sees it."""

    path: Path
    format: Format
    input_files: Callable[[], Iterable[Path]]
    """Lists the files that must never be replaced or renamed. It is called only if something is in the way."""
    dicom: DicomOptions = field(default_factory=DicomOptions)

    def finished(self, request: str) -> list[SavedResult]:
        """The results of all the jobs of this request, or nothing if any of them is missing or was changed."""
        receipts = self._receipts_at_start.get(request, [])
        results = {}
        for receipt in receipts:
            if result := self._whole_result(receipt):
                results[receipt.job] = result
        if not receipts or len(results) != receipts[0].jobs:
            return []
        return [results[job] for job in sorted(results)]

    def save(self, computed: Computed, job: Case, receipt: Receipt, tell: Callable[[str], None]) -> SavedResult:
        """Write a job's result under its plain names. `tell` gets a note on whatever had to be renamed for that."""
        outputs = {f"{receipt.stem}_{output}": volume for output, volume in computed.result.outputs.items()}
        tables = tables_of(receipt.stem, computed.result.outputs)
        receipt = receipt.model_copy(update={"names": tuple(outputs), "tables": tuple(tables)})
        with self.scratch_folder(receipt.input_and_model, receipt.stem) as scratch:
            written = [
                self._write(volume, Place(scratch, name), computed.provenance, job) for name, volume in outputs.items()
            ]
            companions = [path for name in outputs for path in Place(scratch, name).data() if path not in written]
            for name, labels in tables.items():
                write_table(labels, computed.provenance, scratch / name)
                companions.append(scratch / name)
            digests = {path.name: stored_digest(path) for path in (*written, *companions)}
            with write_errors(self.path):
                kept = self._make_room(receipt, scratch, tell)
                receipt = receipt.model_copy(update={"files": kept | digests})
                for name, volume in outputs.items():
                    write_json(Place(self.path, name).sidecar, sidecar_fields(computed.provenance, volume, receipt))
                for path in companions:
                    path.rename(self.path / path.name)
                paths = [path.rename(self.path / path.name) for path in written]
        return SavedResult(receipt.stem, paths, computed.provenance.warnings, [self.path / name for name in tables])

    def save_documents(self, documents: Mapping[str, bytes], tell: Callable[[str], None]) -> list[Path]:
        """Write a case's report and the like, by their file names. What has one of those names is renamed first."""
        paths = [self.path / name for name in documents]
        for path in paths:
            write_keeping_old(path, documents[path.name], tell)
        return paths

    def save_folder(self, made: Path, tell: Callable[[str], None]) -> Path:
        """Move a whole folder here from a scratch folder. What has its name is renamed first."""
        path = self.path / made.name
        with write_errors(self.path):
            self._refuse_inputs([path])
            keep_old(path, tell)
            return made.rename(path)

    @cached_property
    def _receipts_at_start(self) -> dict[str, list[Receipt]]:
        """The receipts by request. They only say where to look, since an earlier case may rename the files."""
        receipts: dict[str, list[Receipt]] = {}
        with suppress(OSError):
            for path in sorted(self.path.glob(f"*{SIDECAR_SUFFIX}")):
                sidecar = read_sidecar(path)
                if sidecar and sidecar.receipt and sidecar.receipt.names[:1] == (path.stem,):
                    receipts.setdefault(sidecar.receipt.request, []).append(sidecar.receipt)
        return receipts

    def _whole_result(self, receipt: Receipt) -> SavedResult | None:
        """The result that a receipt is for, if every output is there in this folder's format, as it was written."""
        paths = []
        tables = [self.path / name for name in receipt.tables]
        warnings: Sequence[str] = ()
        for name in receipt.names:
            place = Place(self.path, name)
            path = place.path(self.format.suffix)
            sidecar = read_sidecar(place.sidecar)
            if not (sidecar and sidecar.receipt and sidecar.receipt.request == receipt.request):
                return None
            # A method that draws at random gives other outputs each time, and those of two runs must not mix.
            is_of_same_run = sidecar.receipt.files_in(self.format) == receipt.files_in(self.format)
            companions = [file for file in place.companions(self.format) if file.name in sidecar.receipt.files]
            companions += [file for file in place.companions(self.format) if file.exists()]
            if not (is_of_same_run and all(map(sidecar.vouches_for, {path, *companions, *tables}))):
                return None
            paths.append(path)
            warnings = sidecar.provenance.warnings
        documents = tuple(self.path / name for name in receipt.documents)
        if any(stored_digest(path) != receipt.documents[path.name] for path in documents):
            return None
        return SavedResult(receipt.stem, paths, warnings, tables, documents)

    @contextmanager
    def scratch_folder(self, *purpose: str) -> Iterator[Path]:
        """A hidden folder, named after its purpose so that running the job again clears what a kill left behind."""
        name = digest(purpose)[:_SCRATCH_NAME_LENGTH]
        scratch = self.path / f".{name}{PARTIAL}"
        shutil.rmtree(scratch, ignore_errors=True)
        with write_errors(self.path):
            scratch.mkdir(parents=True)
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _write(self, volume: Volume, place: Place, provenance: Provenance, job: Case) -> Path:
        path = place.path(self.format.suffix)
        if self.format is Format.NIFTI:
            write_nifti(volume, path)
            return path
        from mrigui.workflow.dicom_out import outgoing, write_output

        write_output(outgoing(volume, provenance, job.volumes), path, self.dicom)
        return path

    def _make_room(self, receipt: Receipt, scratch: Path, tell: Callable[[str], None]) -> dict[str, str]:
        """Free the names of a new result. Return the digests of the files that stay: itself in the other format."""
        in_the_way = earlier_results(self.path, receipt.stem, (*receipt.names, *receipt.tables))
        for earlier in in_the_way:
            self._refuse_inputs(earlier.files())
        kept: dict[str, str] = {}
        for earlier in in_the_way:
            its_receipt = earlier.receipt_if_untouched()
            in_other_format = self._in_other_format(earlier)
            if not its_receipt or its_receipt.input_and_model != receipt.input_and_model:
                tell(_renaming_note(earlier.set_aside()))
            elif not in_other_format:
                _discard(earlier.files(), scratch)
            elif (its_receipt.request, its_receipt.names) == (receipt.request, receipt.names):
                kept |= {path.name: stored_digest(path) for path in in_other_format}
                data = [path for place in earlier.places for path in place.data()]
                _discard([path for path in data if path not in in_other_format], scratch)
            else:  # the new sidecar would not be true of the files in the other format
                tell(_renaming_note(earlier.set_aside()))
        return kept

    def _in_other_format(self, earlier: EarlierResult) -> list[Path]:
        paths = []
        for place in earlier.outputs:
            in_this_format = [place.path(self.format.suffix), *place.companions(self.format)]
            paths += [path for path in place.data() if path not in in_this_format]
        return paths

    def _refuse_inputs(self, paths: Iterable[Path]) -> None:
        for path in paths:
            files = files_under(path) if path.is_dir() else [path]
            if _identities(files) & self._input_identities:
                refuse_overwrite(path, [path])

    @cached_property
    def _input_identities(self) -> set[tuple[int, int]]:
        return _identities(self.input_files())


def _identities(files: Iterable[Path]) -> set[tuple[int, int]]:
    """The files' devices and inodes, which are the same through any link or spelling."""
    identities = set()
    for file in files:
        with suppress(OSError):
            status = file.stat()
            identities.add((status.st_dev, status.st_ino))
    return identities


def _discard(paths: Iterable[Path], scratch: Path) -> None:
    """Move files to the scratch folder, which is deleted later. A DICOM folder thus goes all at once."""
    bin_folder = scratch / "replaced"
    bin_folder.mkdir(exist_ok=True)
    for path in paths:
        path.rename(bin_folder / path.name)


def _renaming_note(moves: Mapping[Path, Path]) -> str:
    images = [path for path in moves if path.suffix not in (SIDECAR_SUFFIX, *Format.NIFTI.companion_suffixes)]
    renamings = ", and ".join(f"{path} was renamed to {moves[path].name}" for path in images or moves)
    return f"To keep what was there before, {renamings}."
