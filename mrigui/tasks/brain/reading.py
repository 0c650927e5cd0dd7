"""Reading the label maps in a folder, and the real scans that have one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from mrigui.errors import UserError
from mrigui.scans.datasets.entries import Entry, one_for_each_name
from mrigui.scans.datasets.labelled_sets import LabelledSet
from mrigui.scans.datasets.pairing import in_axis_order_of
from mrigui.scans.datasets.scan_sets import ScanSet
from mrigui.scans.labels import as_label_map
from mrigui.scans.opening import Progress
from mrigui.scans.volume import Volume


class Labelled(NamedTuple):
    """One label map, with its scan on the same grid if it has one."""

    entry: Entry
    labels: Volume
    scan: Volume | None = None


def label_maps_in(folder: ScanSet, progress: Progress) -> Iterator[Labelled | str]:
    """Yield each label map in a folder, or a sentence on why a file is left out."""
    entries, second_files = one_for_each_name(folder.label_files(), "label file")
    yield from second_files
    for number, entry in enumerate(entries.values(), 1):
        progress(f"Reading {number} of {len(entries)} in {folder.name}")
        yield _label_map(entry)


def _label_map(entry: Entry) -> Labelled | str:
    try:
        labels = as_label_map(entry.read()[0])
    except UserError as error:
        return str(error)
    if not labels:
        return f"{entry.paths[0]} is not a label map: its voxels are not whole numbers in 3D."
    return Labelled(entry, labels)


def labelled_scans_in(folder: ScanSet, progress: Progress) -> Iterator[Labelled | str]:
    """Yield each scan with its label map, or a sentence on why a file is left out."""
    images = folder.part("images")
    label_folder = folder.part("labels")
    if images and label_folder:
        yield from _namesakes(images, label_folder, progress)
    elif not folder.part("labelmaps"):
        yield from _scans_of_cases(folder.labelled(), progress)


def _scans_of_cases(labelled: LabelledSet, progress: Progress) -> Iterator[Labelled | str]:
    """Each contrast of a case is a scan of its own."""
    if labelled.cases:
        yield from labelled.problems
    for number, case in enumerate(labelled.cases, 1):
        progress(f"Reading case {number} of {len(labelled.cases)}")
        found = _label_map(case.labels)
        if isinstance(found, str):
            yield found
            continue
        for contrast, image in zip(labelled.contrasts, case.images, strict=False):
            name = f"{case.name}/{contrast}" if case.images[1:] else case.name
            subject = case.subject or case.name
            entry = replace(found.entry, name=name, subject=subject, is_subject_stated=case.is_subject_stated)
            yield _with_scan(found._replace(entry=entry), image)


def _namesakes(images: ScanSet, label_folder: ScanSet, progress: Progress) -> Iterator[Labelled | str]:
    scans, second_files = one_for_each_name(images.entries(), "scan")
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
