"""Sending DICOM objects to a node. Their UIDs are never changed, so sending them again adds no second series."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pydicom
from pydicom import Dataset
from pydicom.errors import InvalidDicomError

from mrigui.clinic.archive.connecting import with_link
from mrigui.clinic.archive.links.link import Link, ObjectKind, Refusal
from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.studies import text_in
from mrigui.errors import UserError, cause_of
from mrigui.scans.opening import Progress

_NEEDED_FIELDS = ("SOPClassUID", "SOPInstanceUID")
_NAMING_FIELDS = ("SeriesInstanceUID", "SeriesDescription")


def send(node: Node, instances: Sequence[Dataset], progress: Progress = lambda _: None) -> None:
    """Send objects of any series and classes. Unless the node confirms all, raises `UserError` with what it did not."""
    with_link(node, lambda link: _send(link, instances, instances.__getitem__), progress)


def send_files(node: Node, paths: Sequence[Path], progress: Progress = lambda _: None) -> None:
    """Send DICOM files as `send` does, with one in memory at a time."""
    headers = []
    for path in paths:
        progress("Reading the files to send")
        headers.append(_read(path, [*_NEEDED_FIELDS, *_NAMING_FIELDS]))
    with_link(node, lambda link: _send(link, headers, lambda index: _read(paths[index])), progress)


def _read(path: Path, only: list[str] | None = None) -> Dataset:
    try:
        instance = pydicom.dcmread(path, stop_before_pixels=bool(only), specific_tags=list(only or ()))
    except InvalidDicomError as error:
        raise UserError(f"{path} is not a DICOM file.") from error
    except OSError as error:
        raise UserError(f"{path} could not be read: {cause_of(error)}.") from error
    if not (all(map(instance.get, _NEEDED_FIELDS)) and instance.file_meta.get("TransferSyntaxUID")):
        raise UserError(f"{path} cannot be sent: it lacks its class, its UID or its transfer syntax.")
    return instance


def _send(link: Link, headers: Sequence[Dataset], whole: Callable[[int], Dataset]) -> None:
    """Send each object, and go on past those that are refused. `whole` gives an object by its header's index."""
    kinds = sorted({ObjectKind(header.SOPClassUID, header.file_meta.TransferSyntaxUID) for header in headers})
    confirmed = set()
    causes = []
    for index in range(len(headers)):
        link.call.say(f"Sending image {index + 1} of {len(headers)}")
        try:
            link.store(whole(index), kinds)
            confirmed.add(index)
        except Refusal as refusal:
            causes.append(str(refusal))
        except UserError as error:
            if index == 0:
                raise
            causes.append(str(error))
            break
    if causes:
        raise UserError(
            f"{' '.join(dict.fromkeys(causes))} {len(confirmed)} of {len(headers)} images arrived, "
            f"and it did not confirm {_unconfirmed(headers, confirmed)}."
        )


def _unconfirmed(headers: Sequence[Dataset], confirmed: set[int]) -> str:
    """What is missing of each series, such as `3 to 5, 8 of "FLAIR"; "Report"`."""
    by_series: dict[str, list[int]] = {}
    for index, header in enumerate(headers):
        by_series.setdefault(text_in(header, "SeriesInstanceUID"), []).append(index)
    parts = []
    for indices in by_series.values():
        name = text_in(headers[indices[0]], "SeriesDescription") or "a series with no description"
        missing = [number for number, index in enumerate(indices, 1) if index not in confirmed]
        if len(missing) == len(indices):
            parts.append(f'"{name}"')
        elif missing:
            parts.append(f'{_as_ranges(missing)} of "{name}"')
    return "; ".join(parts)


def _as_ranges(numbers: list[int]) -> str:
    """Rising numbers in short, such as `3 to 5, 8`."""
    present = set(numbers)
    firsts = [number for number in numbers if number - 1 not in present]
    lasts = [number for number in numbers if number + 1 not in present]
    ranges = zip(firsts, lasts, strict=True)
    return ", ".join(f"{first} to {last}" if last > first else str(first) for first, last in ranges)
