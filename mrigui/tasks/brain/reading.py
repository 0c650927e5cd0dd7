"""Reading the label maps in a folder, and the real scans that have one."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mrigui.errors import UserError
from mrigui.scans.datasets.entries import Entry, child_named, find_entries, one_for_each_name
from mrigui.scans.datasets.pairing import in_axis_order_of
from mrigui.scans.labels import as_label_map
from mrigui.scans.opening import Progress
from mrigui.scans.volume import Volume


class Labelled(NamedTuple):
    """One label map, with its scan on the same grid if it has one."""

    entry: Entry
    labels: Volume
    scan: Volume | None = None


def label_maps_in(folder: Path, progress: Progress) -> Iterator[Labelled | str]:
    """Yield each label map in a folder, or a sentence on why a file is left out."""
    entries, second_files = one_for_each_name(find_entries(folder), "label file")
    yield from second_files
    for number, entry in enumerate(entries.values(), 1):
        progress(f"Reading {number} of {len(entries)} in {folder.name}")
        try:
            labels = as_label_map(entry.read()[0])
        except UserError as error:
            yield str(error)
            continue
        if labels:
            yield Labelled(entry, labels)
        else:
            yield f"{entry.paths[0]} is not a label map: its voxels are not whole numbers in 3D."


def labelled_scans_in(folder: Path, progress: Progress) -> Iterator[Labelled | str]:
    """Yield each scan in `images/` with its namesake in `labels/`, or a sentence on why a file is left out."""
    images = child_named(folder, "images")
    label_folder = child_named(folder, "labels")
    if not images or not label_folder:
        return
    scans, second_files = one_for_each_name(find_entries(images), "scan")
    yield from second_files
    for found in label_maps_in(label_folder, progress):
        yield found if isinstance(found, str) else _with_scan(found, scans.pop(found.entry.name, None))
    for entry in scans.values():
        yield f"{entry.paths[0]} has no label map of the same name in labels/."


def _with_scan(found: Labelled, partner: Entry | None) -> Labelled | str:
    if not partner:
        return f"{found.entry.paths[0]} has no scan of the same name in images/."
    try:
        scan = partner.read()[0]
    except UserError as error:
        return str(error)
    labels = in_axis_order_of(scan, found.labels)
    if scan.voxels.ndim != 3 or not scan.same_grid(labels):
        return f"{partner.paths[0]} is not a 3D scan on the grid of its label map."
    return Labelled(found.entry, labels, scan)
