"""Sending DICOM objects to a node."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import pydicom
from pydicom import Dataset

from mrigui.clinic.archive.association import associated, failure
from mrigui.clinic.archive.node import Node
from mrigui.errors import UserError
from mrigui.scans.opening import Progress

_STORED = (0x0000, 0xB000, 0xB006, 0xB007)
"""The statuses of an image that arrived, with or without a warning."""


def send_files(node: Node, paths: Sequence[Path], progress: Progress = lambda _: None) -> None:
    """Send DICOM files to the node. Unless all of them arrive, raises `UserError`."""
    for _, instances in groupby(map(pydicom.dcmread, paths), key=lambda instance: instance.SOPClassUID):
        send(node, list(instances), progress)


def send(node: Node, instances: Sequence[Dataset], progress: Progress = lambda _: None) -> None:
    """Send a series to the node. Unless all of it arrives, raises `UserError` with what did and did not."""
    missing = []
    first_cause = ""
    with associated(node, instances[0].SOPClassUID) as association:
        for number, instance in enumerate(instances, 1):
            progress(f"Sending image {number} of {len(instances)}")
            status = association.send_c_store(instance) if association.is_established else Dataset()
            if status.get("Status") not in _STORED:
                missing.append(number)
                first_cause = first_cause or failure(node, status)
    if missing:
        raise UserError(
            f"{node} {first_cause}: {len(instances) - len(missing)} of {len(instances)} images arrived, "
            f"and it did not confirm {_as_ranges(missing)}."
        )


def _as_ranges(numbers: list[int]) -> str:
    """Rising numbers in short, such as `3 to 5, 8`."""
    present = set(numbers)
    firsts = [number for number in numbers if number - 1 not in present]
    lasts = [number for number in numbers if number + 1 not in present]
    ranges = zip(firsts, lasts, strict=True)
    return ", ".join(f"{first} to {last}" if last > first else str(first) for first, last in ranges)
