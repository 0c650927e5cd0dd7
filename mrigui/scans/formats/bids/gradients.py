"""The b-values and directions of a diffusion series, in FSL's `.bval` and `.bvec` files."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from mrigui.errors import UserError, cause_of
from mrigui.files import refuse_overwrite, write_bytes, write_errors
from mrigui.scans.formats.bids.inheritance import GRADIENT_SUFFIXES, gradient_files, own_file
from mrigui.scans.volume import Gradients, Volume
from mrigui.scans.voxels import Array


def gradient_files_beside(image: Path) -> list[Path]:
    """The `.bval` and the `.bvec` that have an image's name. They may be absent."""
    return [own_file(image, suffix) for suffix in GRADIENT_SUFFIXES]


def with_gradients(volume: Volume, image: Path) -> Volume:
    """The volume with the b-values and directions of its file. A table that does not fit is left out, with a note."""
    gradients = None
    for file in gradient_files(image):
        volume = replace(volume, sources=(*volume.sources, file))
        try:
            if file.suffix == ".bval":
                gradients = Gradients(_b_values_in(file, volume.frames))
            elif gradients:
                gradients = gradients_of(gradients.b_values, _directions_in(file, volume.frames))
            else:
                raise ValueError("there are no b-values to go with it")
        except ValueError as error:
            volume = volume.noting(f"{file.name} was left out, since {error}.")
    return replace(volume, gradients=gradients or volume.gradients)


def gradients_of(b_values: Iterable[float], directions: Array) -> Gradients:
    """The gradients with these b-values, and these directions of shape (frame, 3) in FSL's convention."""
    return Gradients(tuple(map(float, b_values)), tuple((x, y, z) for x, y, z in directions.tolist()))


def fsl_directions(world_directions: Array, affine: Array) -> Array:
    """Turn RAS+ directions of shape (frame, 3) into FSL's: along the voxel axes, taken as a left-handed set."""
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    if np.linalg.det(axes) > 0:
        axes[:, 0] *= -1
    return np.asarray(world_directions @ axes)


def _b_values_in(file: Path, frames: int) -> tuple[float, ...]:
    b_values = _table_in(file).ravel()
    if len(b_values) != frames:
        raise ValueError(f"the number of its b-values is {len(b_values)}, and that of the scan's frames is {frames}")
    if not np.all(np.isfinite(b_values) & (b_values >= 0)):
        raise ValueError("not all its b-values are numbers of 0 or more")
    return tuple(b_values.tolist())


def _directions_in(file: Path, frames: int) -> Array:
    """The directions, of shape (frame, 3). FSL has a column for each, and some programs a row."""
    table = np.nan_to_num(_table_in(file))  # some give NaN where b is 0
    if table.shape == (3, frames):
        return table.T
    if table.shape != (frames, 3):
        raise ValueError("it does not have one direction for each of the scan's frames")
    return table


def _table_in(file: Path) -> Array:
    try:
        lines = file.read_text("utf-8-sig").replace(",", " ").splitlines()
        return np.array([line.split() for line in lines if line.strip()], float)
    except OSError as error:
        raise UserError(f"{file} could not be read: {cause_of(error)}.") from error
    except ValueError as error:
        raise ValueError("it is not a table of numbers") from error


def write_gradients(gradients: Gradients | None, image: Path, inputs: Iterable[Path]) -> None:
    """Make the `.bval` and the `.bvec` beside an image say just this. One that has nothing to say is removed."""
    b_values = np.array([gradients.b_values]) if gradients else None
    directions = np.transpose(gradients.directions) if gradients and gradients.directions else None
    tables = dict(zip(gradient_files_beside(image), (b_values, directions), strict=True))
    changes = {file: table for file, table in tables.items() if not _holds(file, table)}
    for file in changes:
        refuse_overwrite(file, inputs)
    for file, table in changes.items():
        if table is None:
            with write_errors(file):
                file.unlink()
        else:
            rows = [" ".join(np.format_float_positional(number, trim="-") for number in row) for row in table + 0.0]
            write_bytes(file, "".join(f"{row}\n" for row in rows).encode())


def _holds(file: Path, table: Array | None) -> bool:
    """Whether the file has this table already, or is absent if there is none."""
    with write_errors(file):
        if not file.is_file():
            return table is None
    try:
        return table is not None and np.array_equal(_table_in(file), table)
    except ValueError:
        return False
