"""Telling how a set of labelled scans is laid out."""

from pathlib import Path

from mrigui.errors import UserError
from mrigui.scans.datasets.case_folders import bids_set, folder_a_case
from mrigui.scans.datasets.entries import child_named
from mrigui.scans.datasets.labelled_sets import LabelledSet, brats_set, paired_set
from mrigui.scans.datasets.manifest import MANIFEST_SUFFIXES, read_manifest

_EXPECTED = (
    "it needs images/ beside labels/, a folder for each case, BIDS with derivatives, "
    "or the layout of the Decathlon, nnU-Net or BraTS. A CSV file that lists the cases will do too."
)


def find_labelled_set(place: Path) -> LabelledSet:
    """Recognise the layout of a folder or read a manifest, and pair the scans with their labels. No voxels are read."""
    labelled = _recognised(place)
    if not labelled.cases:
        raise UserError(f"{place} holds no labelled case: {labelled.problems[0] if labelled.problems else _EXPECTED}")
    return labelled


def _recognised(place: Path) -> LabelledSet:
    if place.suffix.lower() in MANIFEST_SUFFIXES and not place.is_dir():
        return read_manifest(place)
    if paired := paired_set(place):
        return paired
    derivatives = child_named(place, "derivatives")
    if derivatives and any(place.glob("sub-*")):
        return bids_set(place, derivatives)
    brats = brats_set(place)
    if brats.cases:
        return brats
    by_folder = folder_a_case(place)
    return by_folder if by_folder.cases or not brats.problems else brats
