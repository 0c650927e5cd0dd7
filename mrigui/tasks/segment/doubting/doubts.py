"""The reasons to doubt a segmentation, each in a sentence.

A case is compared with the ranges that the model's file records. A file without that record still gives the working
spacing and the typical size of a training scan, which allow a coarser check.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mrigui.scans.contrasts import contrast_named
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.doubting.certainty import Certainty
from mrigui.tasks.segment.record.experience import ChannelExperience, Experience, Span
from mrigui.tasks.segment.record.scope import Scope
from mrigui.tasks.segment.record.traits import ChannelTraits, Traits

_LEAST_EXPECTED_DICE = 0.8
# How far a trait may lie outside the range that training saw: as a factor for sizes, and else as a difference.
_VOXEL_FACTOR = 1.7
_EXTENT_FACTOR = 1.35
_VOLUME_FACTOR = 1.25
_FACTOR_WITHOUT_RECORD = 2.0
_HISTOGRAM_MARGIN = 0.15
_LIKENESS_MARGIN = 0.1
_WHOLENESS_MARGIN = 0.15
_FEW_CASES = 4
"""The range of a few cases is narrow by chance, so with this many of them every margin is doubled."""


class Doubter:
    """Judges the cases that one model labels."""

    def __init__(self, inputs: Inputs, scope: Scope) -> None:
        self._inputs = inputs
        self._scope = scope

    def doubts(self, traits: Traits, certainty: Certainty, unmeasured: Sequence[str] = ()) -> list[str]:
        """Every reason for doubt. `unmeasured` names the structures that were cut off or not looked for."""
        if self._scope.experiences:
            by_data_set = [list(self._against(each, traits, unmeasured)) for each in self._scope.experiences]
            doubts = min(by_data_set, key=len)
        else:
            doubts = list(self._without_record(traits))
        if traits.millilitres and certainty.expected_dice < _LEAST_EXPECTED_DICE:
            doubts.append("The model is unsure of much of its outline: check the labels against the scan.")
        return doubts

    def _against(self, experience: Experience, traits: Traits, unmeasured: Sequence[str]) -> Iterator[str]:
        slack = 1 + _FEW_CASES / experience.cases
        for channel, seen, scan in zip(self._inputs.contrasts, experience.channels, traits.channels, strict=True):
            if scan:
                yield from self._on_voxels(channel, scan, seen.voxel_sides, _VOXEL_FACTOR)
                yield from self._on_contrast(channel, scan, seen, slack, is_whole=not unmeasured)
        yield from _on_extent(traits, experience.extent, _EXTENT_FACTOR**slack)
        for name, values in self._inputs.scored.items():
            if name in experience.millilitres and name not in unmeasured:
                yield from self._on_volume(name, traits.volume_of(values), experience.millilitres[name], slack)
        if self._scope.finds_lesions:
            return
        for value, share in traits.wholeness.items():
            if value in experience.wholeness and share < experience.wholeness[value].least - _WHOLENESS_MARGIN * slack:
                yield f"The label {self._inputs.labels[value]} lies in scattered parts, unlike any in training."

    def _without_record(self, traits: Traits) -> Iterator[str]:
        inputs = self._inputs
        for channel, scan in zip(inputs.contrasts, traits.channels, strict=True):
            if scan and inputs.spacing:
                yield from self._on_voxels(channel, scan, _exactly(sorted(inputs.spacing)), _FACTOR_WITHOUT_RECORD)
            if scan:
                yield from _on_contrast_name(channel, scan, ())
        if inputs.extent:
            yield from _on_extent(traits, _exactly(inputs.extent), _FACTOR_WITHOUT_RECORD)
        if not traits.millilitres:
            yield "The model found none of its structures: check that the scan shows what it was trained on."

    def _on_voxels(self, channel: str, scan: ChannelTraits, seen: Sequence[Span], factor: float) -> Iterator[str]:
        """Finer voxels do no harm where they are resampled to the model's own."""
        longest = np.array([span.most for span in seen])
        longest[-1] = max(longest[-1], self._scope.thickest_slices / factor)
        is_coarse = (scan.voxel_sides > longest * factor).any()
        is_fine = not self._inputs.spacing and scan.voxel_sides[0] < seen[0].least / factor
        if is_coarse or is_fine:
            yield (
                f"The {channel} scan has voxels of {_sides(scan.voxel_sides)} mm, and the model learnt from voxels of "
                f"up to {_sides([span.most for span in seen])} mm, so its outlines and volumes may be wrong."
            )

    def _on_contrast(
        self, channel: str, scan: ChannelTraits, seen: ChannelExperience, slack: float, is_whole: bool
    ) -> Iterator[str]:
        """One doubt at most, since the three checks tell of the same thing."""
        if by_name := list(_on_contrast_name(channel, scan, seen.contrasts)):
            yield from by_name
            return
        least, most = np.transpose(seen.histogram)
        margin = _HISTOGRAM_MARGIN * slack
        if ((scan.histogram < least - margin) | (scan.histogram > most + margin)).any():
            yield (
                f"The grey levels of the {channel} scan are unlike those that the model learnt from: it may be of "
                "another contrast or another part of the body."
            )
        elif is_whole and seen.look and scan.thumbnail is not None and not self._scope.finds_lesions:
            likeness = seen.look.likeness_of(scan.thumbnail, self._inputs.mirror_axes)
            if likeness < seen.look.likeness.least - _LIKENESS_MARGIN * slack:
                yield (
                    f"What was labelled in the {channel} scan does not look like what the model learnt from: it may "
                    "be the wrong place, contrast or orientation."
                )

    def _on_volume(self, name: str, millilitres: float, seen: Span, slack: float) -> Iterator[str]:
        factor = math.pow(_VOLUME_FACTOR, slack)
        least = 0 if self._scope.finds_lesions else seen.least / factor
        if millilitres == 0 < least:
            yield f"No {name} was found, though every training case has one."
        elif not least <= millilitres <= seen.most * factor:
            yield (
                f"The volume of {name}, {millilitres:.3g} mL, lies outside the {seen.least:.3g} to {seen.most:.3g} mL "
                "of the training cases: check its outline."
            )


def _on_contrast_name(channel: str, scan: ChannelTraits, seen: tuple[str, ...]) -> Iterator[str]:
    """Names and headers often leave out a contrast agent, so T1 and T1c pass for each other."""
    known = seen or tuple(filter(None, [contrast_named(channel)]))
    weightings = {contrast.replace("T1c", "T1") for contrast in known}
    if scan.contrast and known and scan.contrast.replace("T1c", "T1") not in weightings:
        yield (
            f"The {channel} scan is {scan.contrast} by its name or header, and the model learnt from "
            f"{' and '.join(known)} scans."
        )


def _on_extent(traits: Traits, seen: Sequence[Span], factor: float) -> Iterator[str]:
    least, most = np.transpose(seen)
    if (traits.extent < least / factor).any():
        yield f"The scan covers only {_sides(traits.extent)} mm, and the model learnt from at least {_sides(least)} mm."
    elif (traits.extent > most * factor).any():
        yield (
            f"The scan covers {_sides(traits.extent)} mm, and the model learnt from at most {_sides(most)} mm, so it "
            "may label anatomy that it has never seen."
        )


def _exactly(values: Sequence[float]) -> list[Span]:
    return [Span(value, value) for value in values]


def _sides(sides: Sequence[float] | np.ndarray) -> str:
    return " × ".join(f"{side:.3g}" for side in sides)
