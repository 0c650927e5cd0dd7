"""Reading a folder to train or test a denoiser on: clean scans, or noisy ones with or without partners."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from mrigui.errors import UserError
from mrigui.scans.datasets.entries import Entry, one_for_each_name
from mrigui.scans.datasets.pairing import in_axis_order_of
from mrigui.scans.datasets.scan_sets import ScanSet
from mrigui.scans.opening import Progress
from mrigui.scans.volume import Volume, not_a_magnitude


class Layout(Enum):
    """What a folder holds, in the words that the user sees."""

    CLEAN = "Clean scans, to which noise is added"
    PAIRS = "Pairs of noisy and clean scans"
    REPEATS = "Noisy scans, each with a repeat"
    NOISY = "Noisy scans alone"

    @property
    def has_truth(self) -> bool:
        """Whether its targets are clean."""
        return self in (Layout.CLEAN, Layout.PAIRS)


@dataclass(frozen=True)
class Example:
    """One scan as it was read, with its noisy partner if it has one."""

    name: str
    entry: Entry
    layout: Layout
    target: Volume
    """The clean scan, the repeat, or the noisy scan that has no partner."""
    noisy: Volume | None


def layout_of(folder: ScanSet) -> Layout:
    """Tell what a folder holds by the names of its parts."""
    has_clean = bool(folder.part("clean"))
    has_repeats = bool(folder.part("repeat", "repeats"))
    if not folder.part("noisy"):
        if has_repeats and not has_clean:
            raise UserError(f"{folder.path} has repeats but no noisy/ beside them, with the scans that they repeat.")
        return Layout.CLEAN
    if has_clean:
        return Layout.PAIRS
    return Layout.REPEATS if has_repeats else Layout.NOISY


def read_examples(folder: ScanSet, progress: Progress) -> Iterator[Example | str]:
    """Yield each usable scan in a folder, or a sentence on why a file is left out."""
    layout = layout_of(folder)
    target_folder = _target_folder(folder, layout)
    noisy_folder = folder.part("noisy") if layout in (Layout.PAIRS, Layout.REPEATS) else None
    entries = target_folder.entries()
    partners, second_partners = one_for_each_name(noisy_folder.entries() if noisy_folder else (), "noisy scan")
    yield from second_partners
    for name in sorted(partners.keys() - {entry.name for entry in entries}):
        yield f"{partners[name].paths[0]} has no partner of the same name in {target_folder.name}."
    for number, entry in enumerate(entries, 1):
        progress(f"Reading scan {number} of {len(entries)}")
        if noisy_folder and entry.name not in partners:
            yield f"{entry.paths[0]} has no partner of the same name in {noisy_folder.name}."
            continue
        try:
            yield from _examples_in(entry, partners.get(entry.name), layout)
        except UserError as error:
            yield str(error)


def _target_folder(folder: ScanSet, layout: Layout) -> ScanSet:
    if layout is Layout.REPEATS:
        return folder.part("repeat", "repeats") or folder
    if layout is Layout.NOISY:
        return folder.part("noisy") or folder
    return folder.part("clean") or folder


def _examples_in(entry: Entry, partner: Entry | None, layout: Layout) -> Iterator[Example | str]:
    """Yield each scan of one file or series, paired with that of its noisy partner, or why it is left out."""
    volumes = entry.read()
    noisy_volumes = partner.read() if partner else []
    if len(noisy_volumes) == len(volumes):
        noisy_volumes = list(map(in_axis_order_of, volumes, noisy_volumes))
    if partner and not _on_the_same_grids(volumes, noisy_volumes):
        other = "its repeat" if layout is Layout.REPEATS else "its partner in clean/"
        raise UserError(f"{partner.paths[0]} is not on the same grid as {other}.")
    is_one_file_of_one_scan = len(volumes) == len(entry.paths) == 1
    for index, volume in enumerate(volumes):
        name = entry.name if len(volumes) == 1 else f"{entry.name}/{volume.name}"
        where = entry.paths[0] if is_one_file_of_one_scan else name
        if reason := not_a_magnitude(volume, "denoising"):
            yield f"{where} {reason}."
        elif not (volume.frame(0) > 0).any():
            yield f"{where} has no voxel above zero."
        else:
            yield Example(name, entry, layout, volume, noisy_volumes[index] if partner else None)


def _on_the_same_grids(volumes: list[Volume], partners: list[Volume]) -> bool:
    return len(volumes) == len(partners) and all(map(Volume.same_grid, volumes, partners))
