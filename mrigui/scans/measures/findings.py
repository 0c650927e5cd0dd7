"""The findings of a label map: all that its table says, from the labels as they are now and what their run found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mrigui.scans import freesurfer
from mrigui.scans.measures.diameters import axial_diameters
from mrigui.scans.measures.finding import Finding, FindingKind, Pair, side_by_side, summed
from mrigui.scans.measures.lesions import Lesion, Place, lesions_in, pieces_of
from mrigui.scans.measures.run_facts import RunFacts
from mrigui.scans.measures.sides import Side, side_of_points, split_side
from mrigui.scans.measures.structures import central_point, indices_of, structures, voxel_millilitres
from mrigui.scans.volume import Volume

INTRACRANIAL = "Intracranial"
DAMAGED_RECORD = "The record of the model's run is damaged, so structures that are cut off are not marked."


@dataclass(frozen=True)
class Findings:
    """Everything that is measured in one label map."""

    structures: Sequence[Finding]
    """One for each label, in the order of their values."""
    regions: Sequence[Finding]
    totals: Sequence[Finding]
    lesion_totals: Sequence[Finding]
    """All the lesions, and then those in each place."""
    lesions: Sequence[Finding]
    """The largest first."""
    facts: RunFacts

    @property
    def intracranial_ml(self) -> float | None:
        """The volume inside the skull as the run found it, if it is known."""
        millilitres = self.facts.intracranial_ml
        return millilitres if millilitres and 0 < millilitres < np.inf else None

    def share_of(self, finding: Finding) -> float | None:
        """A finding's percentage of the intracranial volume, if both are known."""
        if finding.millilitres is None or self.intracranial_ml is None:
            return None
        return 100 * finding.millilitres / self.intracranial_ml


def findings_of(volume: Volume, found: Mapping[str, Any]) -> Findings:
    """Measure a label map. `found` is that of the run that made it, and is empty for any other labels."""
    facts = RunFacts.of(found)
    by_value = _structures(volume, facts)
    regions = [_region(volume, name, by_value, facts) for name in facts.regions]
    regions += _not_given(volume, facts)
    if facts.lesion_labels:
        return _with_pieces(volume, by_value, facts)
    if not freesurfer.is_used_in(volume.labels):
        listed = list(by_value.values())
        return Findings(listed, regions, [] if regions else _totals_by_side(listed), [], [], facts)
    lesions = []
    lesion_totals = []
    if label := by_value.get(freesurfer.LESIONS):
        lesions = [] if label.unavailable else _lesions(volume, facts)
        lesion_totals = _lesion_totals(volume, label, lesions)
        by_value[freesurfer.LESIONS] = replace(label, cut_off=lesion_totals[0].cut_off)
    return Findings(list(by_value.values()), regions, _brain_totals(by_value), lesion_totals, lesions, facts)


def _structures(volume: Volume, facts: RunFacts) -> dict[int, Finding]:
    names = volume.labels
    cut_off = {value for name in facts.cut_off for value in facts.values_named(name, names)}
    # White matter that was not scanned may hold more lesions.
    if freesurfer.is_used_in(names) and cut_off.intersection(freesurfer.CEREBRAL_WHITE_MATTER):
        cut_off.add(freesurfer.LESIONS)
    reasons = {value: why for name, why in facts.unavailable.items() for value in facts.values_named(name, names)}
    return {
        each.value: Finding(
            FindingKind.STRUCTURE,
            each.name,
            (each.value,),
            each.voxels,
            each.millilitres,
            cut_off=each.value in cut_off,
            unavailable=reasons.get(each.value, ""),
            side=split_side(each.name).side,
        )
        for each in structures(volume)
    }


def _region(volume: Volume, name: str, by_value: Mapping[int, Finding], facts: RunFacts) -> Finding:
    """A nested region. It can be known even where the contrasts do not tell its labels apart."""
    values = facts.regions[name]
    indices = indices_of(volume, values)
    region = Finding(
        FindingKind.REGION,
        name,
        values,
        len(indices),
        len(indices) * voxel_millilitres(volume),
        cut_off=name in facts.cut_off or any(by_value[value].cut_off for value in values if value in by_value),
        unavailable=facts.unavailable.get(name, ""),
    )
    if region.unavailable or not region.voxels:
        return region
    return replace(
        region,
        side=side_of_points(volume.to_world(indices), facts.midplane) if volume.oriented else None,
        position=central_point(volume, indices),
        diameters=axial_diameters(volume, indices) if region.millilitres and volume.oriented else None,
    )


def _not_given(volume: Volume, facts: RunFacts) -> list[Finding]:
    """What is unavailable, and is not among the labels or the regions at all."""
    return [
        Finding(FindingKind.NOT_GIVEN, name, values=(), voxels=0, scanned_ml=0, unavailable=reason)
        for name, reason in facts.unavailable.items()
        if name not in facts.regions and not facts.values_named(name, volume.labels)
    ]


def _totals_by_side(listed: Sequence[Finding]) -> list[Finding]:
    """The sum on each side, where there are several pairs of structures, such as the parts of the hippocampi."""
    pairs = [entry for entry in side_by_side(listed) if isinstance(entry, Pair)]
    if len(pairs) < 2:
        return []
    totals = []
    for side in (Side.LEFT, Side.RIGHT):
        total = summed(FindingKind.TOTAL, f"{side} total", [each for each in listed if each.side is side])
        totals.append(replace(total, side=side))
    return totals


def _brain_totals(by_value: Mapping[int, Finding]) -> list[Finding]:
    """The brain's tissue and its ventricles, each if the map has all the labels for it."""
    totals = []
    if by_value.keys() >= set(freesurfer.TISSUE):
        parts = [by_value[value] for value in freesurfer.TISSUE]
        # Lesions that could not be told apart are still among the tissue.
        parts += [replace(by_value[value], unavailable="") for value in by_value.keys() & {freesurfer.LESIONS}]
        totals.append(summed(FindingKind.TOTAL, "Brain", parts))
    if by_value.keys() >= set(freesurfer.VENTRICLES):
        totals.append(summed(FindingKind.TOTAL, "Ventricles", [by_value[value] for value in freesurfer.VENTRICLES]))
    return totals


def _with_pieces(volume: Volume, by_value: Mapping[int, Finding], facts: RunFacts) -> Findings:
    """The findings of labels that are counted piece by piece, such as new, grown and shrunk lesions."""
    listed = []
    lesions = []
    for value, label in by_value.items():
        if value in facts.lesion_labels and not label.unavailable:
            pieces = pieces_of(volume, value, facts.midplane, facts.lesion_places)
            lesions += _as_findings(volume, pieces, label.name, value)
            label = replace(label, count=len(pieces), position=pieces[0].position if pieces else None)
        listed.append(label)
    return Findings(listed, [], [], [], lesions, facts)


def _lesions(volume: Volume, facts: RunFacts) -> list[Finding]:
    return _as_findings(volume, lesions_in(volume, facts.midplane), "Lesion", freesurfer.LESIONS)


def _as_findings(volume: Volume, lesions: Sequence[Lesion], name: str, value: int) -> list[Finding]:
    millilitres = voxel_millilitres(volume)
    return [
        Finding(
            FindingKind.LESION,
            f"{name} {number}",
            (value,),
            lesion.voxels,
            lesion.voxels * millilitres,
            cut_off=lesion.cut_off,
            side=lesion.side,
            place=lesion.place,
            position=lesion.position,
        )
        for number, lesion in enumerate(lesions, 1)
    ]


def _lesion_totals(volume: Volume, label: Finding, lesions: Sequence[Finding]) -> list[Finding]:
    """All the lesions, and then those in each place. `label` is the structure that holds them all."""
    whole = replace(label, kind=FindingKind.LESIONS, name="Lesions")
    if label.unavailable:
        return [whole]
    totals = []
    for place in (None, *Place):
        here = [lesion for lesion in lesions if place in (None, lesion.place)]
        voxels = sum(lesion.voxels for lesion in here)
        total = replace(
            whole,
            name=f"Lesions {place}" if place else whole.name,
            voxels=voxels,
            scanned_ml=voxels * voxel_millilitres(volume),
            cut_off=label.cut_off or any(lesion.cut_off for lesion in here),
            place=place,
            count=len(here),
            position=here[0].position if here else None,
        )
        totals.append(total)
    return totals
