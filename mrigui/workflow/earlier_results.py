"""What already has the names that a new result needs, and renaming it so that nothing is lost."""

import itertools
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mrigui.files import write_bytes
from mrigui.workflow.sidecars import SIDECAR_SUFFIX, Format, Receipt, Sidecar, read_sidecar
from mrigui.workflow.tables import TABLE_SUFFIX

_COMPANION_SUFFIXES = (*Format.NIFTI.companion_suffixes, *Format.DICOM.companion_suffixes)
_DATA_SUFFIXES = (Format.NIFTI.suffix, ".nii", Format.DICOM.suffix, *_COMPANION_SUFFIXES)


@dataclass(frozen=True)
class Place:
    """A name in the output folder, such as `T1_denoised`. Its NIfTI file and its DICOM folder share one sidecar."""

    folder: Path
    name: str

    @property
    def sidecar(self) -> Path:
        return self.path(SIDECAR_SUFFIX)

    def path(self, suffix: str) -> Path:
        """The file of this name with that suffix, which may be absent."""
        return self.folder / (self.name + suffix)

    def data(self) -> list[Path]:
        """The images, the DICOM folders, and the b-values and directions that are there."""
        return list(filter(os.path.lexists, map(self.path, _DATA_SUFFIXES)))

    def companions(self, output_format: Format) -> list[Path]:
        """Where the b-values and directions, or the further DICOM series, lie in this format. They may be absent."""
        return [self.path(suffix) for suffix in output_format.companion_suffixes]

    def files(self) -> list[Path]:
        """All that is there, with the sidecar last."""
        return self.data() + list(filter(os.path.lexists, [self.sidecar]))

    def numbered(self, number: int) -> "Place":
        """The place that it is moved to when a newer result needs its name."""
        return replace(self, name=f"{self.name}_old-{number}")


class TablePlace(Place):
    """The name of a table, such as `T1_volumes`. It has no sidecar: those of its result's outputs vouch for it."""

    def data(self) -> list[Path]:
        return list(filter(os.path.lexists, [self.path(TABLE_SUFFIX)]))

    def files(self) -> list[Path]:
        return self.data()


def _place_of(folder: Path, name: str) -> Place:
    """The place of an output's name, or of a table's file name."""
    return TablePlace(folder, name.removesuffix(TABLE_SUFFIX)) if name.endswith(TABLE_SUFFIX) else Place(folder, name)


@dataclass(frozen=True)
class EarlierResult:
    """The outputs of one result that was saved before, or a file of unknown origin."""

    places: Sequence[Place]

    @property
    def outputs(self) -> list[Place]:
        """Its places without those of its tables."""
        return [place for place in self.places if not isinstance(place, TablePlace)]

    def files(self) -> list[Path]:
        """Its files and DICOM folders, sidecars included."""
        return [path for place in self.places for path in place.files()]

    def receipt_if_untouched(self) -> Receipt | None:
        """Its receipt, if all that is left of it is just as the queue wrote it."""
        receipt = None
        tables = [path for place in self.places if place not in self.outputs for path in place.data()]
        for place in self.outputs:
            sidecar = read_sidecar(place.sidecar)
            if not (sidecar and sidecar.is_unchanged and all(map(sidecar.vouches_for, place.data() + tables))):
                return None
            receipt = sidecar.receipt
        return receipt

    def set_aside(self) -> dict[Path, Path]:
        """Give all its files the same free number, and return their new paths by their old ones.

        Sidecars are copied first and removed last. A kill then never leaves a result without its sidecar, and the
        next run finds the rest of the result and gives it the same number.
        """
        number = next(number for number in itertools.count(1) if self._can_take(number))
        moves = {}
        for place in self.places:
            for path in place.files():
                moves[path] = place.numbered(number).path(path.name.removeprefix(place.name))
        sidecars = [place.sidecar for place in self.outputs if read_sidecar(place.sidecar)]
        for sidecar in sidecars:
            write_bytes(moves[sidecar], sidecar.read_bytes())
        for path, target in moves.items():
            if path not in sidecars:
                path.rename(target)
        for sidecar in sidecars:
            sidecar.unlink()
        return moves

    def _can_take(self, number: int) -> bool:
        return all(_can_move(place, place.numbered(number)) for place in self.places)


def earlier_results(folder: Path, stem: str, names: Collection[str]) -> list[EarlierResult]:
    """The results and other files that have any of these names, each result with all its outputs and tables."""
    occupied = [name for name in names if _place_of(folder, name).files()]
    if not occupied:
        return []
    groups = [group for group in _names_by_result(folder, stem, names) if group.intersection(occupied)]
    groups += [{name} for name in occupied if not any(name in group for group in groups)]
    results = []
    for group in groups:
        # The names that are needed come last, so that a renaming that was cut short is still in the way.
        # Tables come first, so that none outlasts the sidecars that say whose it is.
        ordered = sorted(group, key=lambda name: (not name.endswith(TABLE_SUFFIX), name in names, name))
        places = [_place_of(folder, name) for name in ordered]
        results.append(EarlierResult([place for place in places if place.files()]))
    return results


def _names_by_result(folder: Path, stem: str, needed: Collection[str]) -> list[set[str]]:
    """The names of the outputs and tables of each saved result that has this stem."""
    sidecars = _sidecars_with_stem(folder, stem, needed)
    key_of_name = {name: sidecar.result_key for name, sidecar in sidecars.items()}
    for sidecar in sidecars.values():
        # An output that has lost its own sidecar is still named in those of the others.
        for name in (*sidecar.receipt.names, *sidecar.receipt.tables) if sidecar.receipt else ():
            if name.startswith(f"{stem}_") and Path(name).name == name:
                key_of_name.setdefault(name, sidecar.result_key)
    groups: dict[str, set[str]] = {}
    for name, key in key_of_name.items():
        groups.setdefault(key, set()).add(name)
    return list(groups.values())


def _sidecars_with_stem(folder: Path, stem: str, needed: Collection[str]) -> dict[str, Sidecar]:
    """The sidecars named `<stem>_<output>`, by that name. Those of results that were set aside are left out."""
    prefix = f"{stem}_"
    sidecars = {}
    for file_name in sorted(os.listdir(folder)):  # noqa: PTH208 (most names are passed over)
        if not (file_name.startswith(prefix) and file_name.endswith(SIDECAR_SUFFIX)):
            continue
        name = file_name.removesuffix(SIDECAR_SUFFIX)
        sidecar = read_sidecar(folder / file_name)
        if not sidecar:
            continue
        if sidecar.receipt:
            has_stem = name in sidecar.receipt.names
        else:
            has_stem = name in needed or "_" not in name.removeprefix(prefix)
        if has_stem:
            sidecars[name] = sidecar
    return sidecars


def _can_move(source: Place, target: Place) -> bool:
    """Whether the target is empty, or holds only what an interrupted move of this very output put there."""
    if not target.files():
        return True
    if not (read_sidecar(source.sidecar) and read_sidecar(target.sidecar)):
        return False
    clashes = [target.path(path.name.removeprefix(source.name)) for path in source.data()]
    return source.sidecar.read_bytes() == target.sidecar.read_bytes() and not set(clashes) & set(target.data())
