"""Telling how a set of labelled scans is laid out."""

from pathlib import Path

from mrigui.scans.datasets.case_folders import bids_set, folder_a_case
from mrigui.scans.datasets.entries import child_named
from mrigui.scans.datasets.labelled_sets import LabelledSet, brats_set, paired_set


def recognised(place: Path) -> LabelledSet:
    """Recognise the layout of a folder, and pair the scans with their labels. No voxels are read."""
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
