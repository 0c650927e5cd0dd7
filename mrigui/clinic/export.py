"""A result as DICOM objects, and as files."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pydicom import Dataset

from mrigui.clinic.file_names import exported_name, is_exported
from mrigui.clinic.objects.derived import Making
from mrigui.clinic.objects.images import image_series
from mrigui.clinic.objects.segmentation import segmentation
from mrigui.errors import UserError
from mrigui.files import refuse_overwrite, write_errors, writing
from mrigui.scans.volume import Kind, Volume


class Exported(NamedTuple):
    """What an export wrote, and what it could not."""

    files: list[Path]
    notes: list[str]
    """A sentence on each thing that was left out."""


def result_series(volume: Volume, making: Making, milliseconds: bool) -> list[Dataset]:
    """A result as the instances of a new DICOM series, which has new UIDs each time.

    With `milliseconds`, times are written in those, and fractions in percent.
    """
    if volume.kind is Kind.COLOUR:
        raise UserError(f"{volume.name} holds colours, which are not written as DICOM.")
    if volume.kind is Kind.LABELS:
        return [segmentation(volume, making)]
    return list(image_series(volume, making, milliseconds))


def write_series(instances: list[Dataset], folder: Path, inputs: Iterable[Path]) -> list[Path]:
    """Write a series into a folder, and return its files.

    It replaces a series that mrigui wrote there before, unless that is among the `inputs`. Other files are left alone.
    """
    paths = [folder / exported_name(number) for number in range(1, len(instances) + 1)]
    earlier = [path for path in folder.glob("*.dcm") if is_exported(path)]
    if earlier:
        _refuse_inputs(folder, earlier, list(inputs))
    for instance, path in zip(instances, paths, strict=True):
        with writing(path) as file:
            instance.save_as(file, enforce_file_format=True)
    with write_errors(folder):
        for path in set(earlier) - set(paths):
            path.unlink()
    return paths


def _refuse_inputs(folder: Path, earlier: list[Path], inputs: list[Path]) -> None:
    refuse_overwrite(folder, inputs)
    for path in {path.resolve() for path in earlier} & {path.resolve() for path in inputs}:
        refuse_overwrite(path, [path])
