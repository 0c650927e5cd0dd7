"""Telling a label map from a scan, since few files say that they hold labels."""

import re

import numpy as np

from mrigui.scans.content import recognise_content
from mrigui.scans.labels import as_label_map
from mrigui.scans.volume import Content, Kind, Origin, Volume
from mrigui.scans.voxels import Array

_LABEL_NAME = re.compile(r"(^|[_. +-])([ad]?seg|segmentation|labels?|mask|aparc|atlas)($|[_. +-])", re.I)
_SCAN_PARAMETERS = {"RepetitionTime", "EchoTime", "InversionTime", "FlipAngle"}
_MASK_VALUES = (1, 255)
_HIGHEST_FIRST_LABEL = 20
"""Labels are numbered from about 1, whereas the uniform parts of a simulated phantom are bright."""
_FEWEST_GREY_LEVELS = 24
_MOST_BORDERS_PER_LABEL = 16
_GRADED_SHARE = 0.9


def recognise_labels(volume: Volume, folder: str) -> Volume:
    """The volume as a label map if it seems to be one, and else as it is.

    If its name or its folder speaks of labels, patches of whole numbers are enough. Otherwise its voxels must be
    unlike those of any scan, and nothing may say that it is one.
    """
    if volume.kind is not Kind.IMAGE or volume.raw or volume.frames > 1:
        return volume
    is_named = bool(_LABEL_NAME.search(volume.name)) or folder.lower().startswith(("label", "mask"))
    if not is_named and _is_described_as_scan(volume):
        return volume
    if _is_mask(volume.voxels):
        return as_label_map(volume) or volume
    labels = as_label_map(volume) if _comes_in_patches(volume.voxels) else None
    if labels and (is_named or _is_numbered_like_labels(labels.voxels)):
        return labels
    return volume


def _is_described_as_scan(volume: Volume) -> bool:
    has_parameters = bool(_SCAN_PARAMETERS & set(volume.acquisition))
    has_other_content = recognise_content(volume).content is not Content.MAGNITUDE
    return has_parameters or has_other_content or volume.origin is not Origin.MEASURED


def _is_mask(voxels: Array) -> bool:
    """Whether there is a background, and all else is 1, or all else is 255."""
    highest = voxels.max()
    return bool(highest in _MASK_VALUES and voxels.min() == 0 and np.all((voxels == 0) | (voxels == highest)))


def _neighbours(voxels: Array) -> tuple[Array, Array]:
    """Each voxel, and the one before it along the longest axis, which does not run across thick slices."""
    along = np.moveaxis(voxels, np.argmax(voxels.shape), 0)
    return along[1:], along[:-1]


def _comes_in_patches(voxels: Array) -> bool:
    """Whether at least half of the voxels outside the background have the value of the voxel before them."""
    here, before = _neighbours(voxels)
    is_labelled = here > 0.5
    return bool(np.count_nonzero((here == before) & is_labelled) >= np.count_nonzero(is_labelled) / 2)


def _is_numbered_like_labels(labels: Array) -> bool:
    """Whether there is a background, the numbers start low, and they are not shades of grey."""
    values, counts = np.unique(labels, return_counts=True)
    if len(values) < 2 or values[0] != 0 or values[1] > _HIGHEST_FIRST_LABEL:
        return False
    return len(values) < _FEWEST_GREY_LEVELS or not _are_grey_levels(labels, values, counts)


def _are_grey_levels(labels: Array, values: Array, counts: Array) -> bool:
    """Whether patches are those of an enlarged scan, where a value borders on many others, or of a smooth one.

    In a smooth scan nearly every value borders on the next higher one. `counts` has the voxels of each value.
    """
    here, before = _neighbours(labels)
    on_border = here != before
    ranks = np.searchsorted(values, [here[on_border], before[on_border]])
    borders = np.unique(ranks.min(axis=0) * len(values) + ranks.max(axis=0))
    if len(borders) > _MOST_BORDERS_PER_LABEL * len(values):
        return True
    lower, higher = np.divmod(borders, len(values))
    borders_on_next = np.isin(np.arange(len(values)), lower[higher == lower + 1])
    # The background says nothing, and the highest value has no next one.
    return bool(np.average(borders_on_next[1:-1], weights=counts[1:-1]) >= _GRADED_SHARE)
