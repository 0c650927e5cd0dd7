"""Reading and checking one labelled case, for training or for evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.datasets.entries import Entry
from mrigui.scans.datasets.labelled_sets import LabelledCase, LabelledSet
from mrigui.scans.datasets.pairing import in_axis_order_of
from mrigui.scans.datasets.signatures import signature_of
from mrigui.scans.labels import MAX_LABEL, as_label_map
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.segment.channels import split_frames

MAX_STRUCTURES = 254
_MOST_VALUES_NAMED = 5


@dataclass(frozen=True)
class Example:
    """One case as it was read."""

    channels: list[Volume]
    labels: Array
    names: Mapping[int, str]
    """What the case itself calls its label values."""
    ignored: Array | None = None
    """Where nobody has labelled it, if anywhere. `labels` is 0 there."""

    def signatures(self) -> tuple[str, ...]:
        """The signature of each channel, apart from any blank one that stands in for a missing contrast."""
        return tuple(signature_of(channel) for channel in self.channels if channel.voxels.any())


def read_example(case: LabelledCase, channels: int, known: Mapping[int, str]) -> Example:
    """Read a case's scans and labels, and check that they belong together.

    `known` are the labels to expect, if any. One with the same name but another number here is renumbered.
    """
    as_stored = [read_one_volume(entry) for entry in case.images]
    scans = tuple(in_axis_order_of(as_stored[0], scan) for scan in as_stored)
    label_map = in_axis_order_of(scans[0], read_one_volume(case.labels))
    path = case.labels.paths[0]
    for scan in scans:
        _check_scan(scan, label_map, path)
    volumes = split_frames(scans)
    if case.frames and max(case.frames) < len(volumes):
        volumes = [volumes[frame] for frame in case.frames]
    if len(volumes) != channels:
        raise UserError(f"{scans[0].sources[0]} gives {len(volumes)} contrasts, where {channels} are expected.")
    whole_numbers = as_label_map(label_map)
    if not whole_numbers:
        raise UserError(f"{path} is not a 3D label map: its values must be whole numbers from 0 to {MAX_LABEL}.")
    labels = whole_numbers.voxels
    ignored = labels == case.ignored_label if case.ignored_label else None
    if ignored is not None:
        labels = np.where(ignored, 0, labels)
    names = case.names or label_map.labels
    numbers = _new_numbers(labels, names, known)
    _check_values(case, numbers, known)
    return Example(volumes, _renumbered(labels, numbers), names, ignored)


def read_one_volume(entry: Entry) -> Volume:
    """Read a file or series that must hold just one scan."""
    volumes = entry.read()
    if len(volumes) > 1:
        raise UserError(f"{entry.paths[0]} holds {len(volumes)} scans, where one is expected.")
    return volumes[0]


def in_channel_order(labelled: LabelledSet, contrasts: tuple[str, ...]) -> list[LabelledCase]:
    """The cases with their images in a model's order. Where the names do not tell, they stay as they come.

    Contrasts that the model does not take are left out.
    """
    if contrasts == labelled.contrasts or not set(contrasts) <= set(labelled.contrasts):
        return labelled.cases
    order = [labelled.contrasts.index(contrast) for contrast in contrasts]
    cases = []
    for case in labelled.cases:
        if len(case.images) == len(labelled.contrasts):
            cases.append(replace(case, images=tuple(case.images[index] for index in order)))
        else:
            frames = case.frames or range(len(labelled.contrasts))
            cases.append(replace(case, frames=tuple(frames[index] for index in order)))
    return cases


def _check_scan(scan: Volume, label_map: Volume, label_path: Path) -> None:
    if scan.kind is Kind.COLOUR:
        raise UserError(f"{scan.sources[0]} holds colours, not a grey-scale scan.")
    if not scan.same_grid(label_map):
        difference = "another position or orientation" if scan.shape == label_map.shape else label_map.describe()
        raise UserError(
            f"{label_path} is not on the grid of {scan.sources[0].name} ({scan.describe()}): it has {difference}."
        )


def _new_numbers(labels: Array, names: Mapping[int, str], known: Mapping[int, str]) -> dict[int, int]:
    """For each value in a label map, the number of the known label of the same name, or else the value itself."""
    present = np.flatnonzero(np.bincount(labels[labels > 0])).tolist()
    by_name = {name.lower(): value for value, name in known.items()}
    return {value: by_name.get(names.get(value, "").lower(), value) for value in present}


def _check_values(case: LabelledCase, numbers: Mapping[int, int], known: Mapping[int, str]) -> None:
    """Refuse values that the data set does not declare or that are not known, and too many values."""
    path = case.labels.paths[0]
    unexpected = []
    for value, number in numbers.items():
        is_declared = not case.names or value in case.names
        is_known = not known or number in known
        if not (is_declared and is_known):
            unexpected.append(str(value))
    if unexpected:
        expected = case.names if case.names and not known.keys() < case.names.keys() else known
        raise UserError(
            f"{path} has the unexpected label value {', '.join(unexpected[:_MOST_VALUES_NAMED])}: "
            f"the labels are {', '.join(map(str, expected))}."
        )
    if len(numbers) > MAX_STRUCTURES:
        raise UserError(f"{path} has {len(numbers)} different values, past the limit of {MAX_STRUCTURES} labels.")


def _renumbered(labels: Array, numbers: Mapping[int, int]) -> Array:
    if all(old == new for old, new in numbers.items()):
        return labels
    table = np.array([numbers.get(value, 0) for value in range(max(numbers) + 1)], np.uint16)
    return np.asarray(table[labels])
