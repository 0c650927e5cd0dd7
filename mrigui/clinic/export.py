"""A result as DICOM objects, and as files."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydicom import Dataset

from mrigui.clinic.images import image_series
from mrigui.clinic.segmentation import segmentation
from mrigui.errors import UserError
from mrigui.files import refuse_overwrite, write_errors, writing
from mrigui.scans.volume import Kind, Volume

_OWN_NAME = re.compile(r"mrigui\d{5,}\.dcm")


def as_dicom(volume: Volume, model: str, edited: bool = False, warnings: Sequence[str] = ()) -> list[Dataset]:
    """A result as the instances of a new DICOM series, which has new UIDs each time.

    `model` is empty for what the user drew. `warnings` go into each instance's comments, and mark its description.
    """
    if volume.kind is Kind.COLOUR:
        raise UserError(f"{volume.name} holds colours, which are not written as DICOM.")
    if volume.kind is Kind.LABELS:
        return [segmentation(volume, model, edited, warnings)]
    return list(image_series(volume, model, warnings))


def write_series(instances: list[Dataset], folder: Path, inputs: Iterable[Path]) -> list[Path]:
    """It replaces a series that was written there before, and leaves other files alone."""
    paths = [folder / f"mrigui{number:05}.dcm" for number in range(1, len(instances) + 1)]
    earlier, inputs = [path for path in folder.glob("*.dcm") if _OWN_NAME.fullmatch(path.name)], list(inputs)
    if earlier:
        refuse_overwrite(folder, inputs)
        for path in {path.resolve() for path in earlier} & {path.resolve() for path in inputs}:
            refuse_overwrite(path, [path])
    for instance, path in zip(instances, paths, strict=True):
        with writing(path) as file:
            instance.save_as(file, enforce_file_format=True)
    with write_errors(folder):
        for path in set(earlier) - set(paths):
            path.unlink()
    return paths
