"""Running dcm2niix on a stack's files, and reading what it writes."""

import json
import math
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import dcm2niix
import numpy as np

from mrigui.errors import UserError, cause_of
from mrigui.files import scratch_folder
from mrigui.scans.formats.dicom_stacks.files import copy_unpacked
from mrigui.scans.formats.dicom_stacks.slices import StoredSlice
from mrigui.scans.formats.names import natural_order
from mrigui.scans.formats.nifti import read_image, sidecar_of
from mrigui.scans.volume import Volume

_STEM = "series"
_TIME_LIMIT_SECONDS = 600
_RESAMPLED = re.compile(r"_(Eq|Tilt)_")
"""The mark in the name of a copy that dcm2niix has resampled. Its repair moves every slice, so it is not used."""
_OUT_OF_MEMORY = re.compile(r"bad_alloc|alloc\w* fail|(unable|failed) to allocate|out of memory|cannot allocate", re.I)
_KILLED = -9
"""The exit status of a program that the system ends for want of memory."""
_BLOCK_BYTES = 2**16


@dataclass(frozen=True)
class Conversion:
    """What came of one run of dcm2niix."""

    volumes: list[Volume]
    """Each has as its name the ending by which dcm2niix tells it from the others, such as `_e2` or `_ph`."""
    printed: str

    @property
    def last_line(self) -> str:
        """The last thing that dcm2niix said, which is its reason where it gave no volume."""
        lines = self.printed.strip().splitlines() or ["dcm2niix stopped"]
        return lines[-1].strip().rstrip(".")


def convert(stack: Sequence[StoredSlice], label: str, *, reorient: bool, mosaic_count: int = 0) -> Conversion:
    """Convert the files that hold these slices. `label` names them in messages.

    `mosaic_count` is the number of slices in each file, for mosaics that do not state it.
    """
    syntaxes = {image.path: image.syntax for image in stack}
    with scratch_folder() as scratch:
        with _temporary_writing(scratch, label):
            # Short, plain names: dcm2niix cannot see long Windows paths, and would read the whole folder around a file.
            (scratch / "in").mkdir()
            for number, (path, syntax) in enumerate(syntaxes.items()):
                copy_unpacked(path, scratch / "in" / f"{number:06}.dcm", syntax, mosaic_count)
        process = _run(scratch, label, reorient)
        if process.returncode == _KILLED or (process.returncode and _OUT_OF_MEMORY.search(process.stdout)):
            raise MemoryError
        written = [path for path in scratch.glob("*.nii") if not _RESAMPLED.search(path.stem)]
        written.sort(key=lambda path: natural_order(path.stem))
        # dcm2niix does not always notice a failed write, and never says why it failed.
        voxel_bytes = 2 * sum(math.prod(image.size) for image in stack)
        _check_room(scratch, voxel_bytes if process.returncode or not written else _BLOCK_BYTES // 16, label)
        if process.returncode:
            return Conversion([], process.stdout)
        try:
            return Conversion([_read_converted(path, label) for path in written], process.stdout)
        except UserError:
            _check_room(scratch, voxel_bytes, label)
            return Conversion([], process.stdout)


@contextmanager
def _temporary_writing(scratch: Path, label: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"{label} could not be read, since a copy could not be written to the temporary folder "
            f"{scratch.parent}: {cause_of(error)}."
        ) from error


def _check_room(scratch: Path, size: int, label: str) -> None:
    """Raise `UserError`, with the system's reason, unless a file of `size` bytes can be written."""
    with _temporary_writing(scratch, label), (scratch / "room").open("wb") as file:
        for start in range(0, size, _BLOCK_BYTES):
            file.write(bytes(min(_BLOCK_BYTES, size - start)))


def _run(scratch: Path, label: str, reorient: bool) -> subprocess.CompletedProcess[str]:
    """Convert the files in `scratch/in` into NIfTI files with sidecars, in `scratch`."""
    options = [
        *("-g", "i"),  # ignore the user's file of defaults
        *("-b", "y"),  # write a sidecar
        *("-ba", "y"),  # keep the patient's name out of it
        *("-z", "n"),  # do not compress
        *("-x", "n" if reorient else "i"),  # do not crop; with "i", do not reorder the axes either
        *("-f", _STEM),
    ]
    try:
        return subprocess.run(
            [dcm2niix.bin, *options, "-o", ".", "in"],
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=_TIME_LIMIT_SECONDS,
            check=False,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(f"{label} could not be read: {cause_of(error)}.") from error


def _read_converted(path: Path, label: str) -> Volume:
    with _temporary_writing(path.parent, label):
        _make_valid(sidecar_of(path))
    volume = _in_display_units(read_image(path, label))
    # The user has no NIfTI file, so a note on its header would mislead. The geometry is checked against the slices.
    notes = tuple(note for note in volume.notes if "qform" not in note)
    return replace(volume, name=path.stem.removeprefix(_STEM), notes=notes)


def _make_valid(sidecar: Path) -> None:
    """Rewrite a sidecar as valid JSON, or else remove it. dcm2niix copies text into it without decoding that."""
    if not sidecar.exists():
        return
    try:
        fields = json.loads(sidecar.read_text("utf-8", errors="replace"), strict=False)
    except ValueError:
        sidecar.unlink()
    else:
        sidecar.write_text(json.dumps(fields), "utf-8")


def _in_display_units(volume: Volume) -> Volume:
    """The volume in the units that every other viewer shows, where dcm2niix gave Philips' floating-point values."""
    fields = volume.acquisition
    factor = fields.get("PhilipsRescaleSlope", 0) * fields.get("PhilipsScaleSlope", 0)
    if not fields.get("UsePhilipsFloatNotDisplayScaling") or not factor:
        return volume
    return replace(
        volume,
        voxels=(volume.voxels * factor).astype(np.float32),
        acquisition={**fields, "UsePhilipsFloatNotDisplayScaling": 0},
    )
