"""Bringing the scans of a job onto one grid, as a model's channels."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice, Status
from mrigui.errors import UserError
from mrigui.scans.geometry.resampling import onto_grid
from mrigui.scans.intensity import even_grid, filled, peak_of
from mrigui.scans.volume import Content, Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.segment.channels import content_of_channel

_LEAST_COVERAGE = 0.9
_COVERAGE_SAMPLES = 50_000
_TISSUE_LEVEL = 0.2
"""As a share of a scan's peak."""


@dataclass(frozen=True)
class Study:
    """The scans of one job by channel. A missing contrast has no entry."""

    acquired: dict[str, Volume]
    """Each on its own grid."""
    channels: dict[str, Volume]
    """As the network takes them: on the reference's grid, and masked if there is a mask."""
    reference: Volume
    """The channel on whose grid the labels come out."""
    mask: Array | None = None
    """The voxels that may be labelled, if not all."""
    found: dict[str, object] = field(default_factory=dict)

    def arrays(self, contrasts: tuple[str, ...]) -> list[Array]:
        """The voxels of each of a model's channels, with zeros for one that is missing."""
        blank = np.broadcast_to(np.uint8(0), self.reference.shape)
        return [self.channels[name].voxels if name in self.channels else blank for name in contrasts]


def plain_study(scans: dict[str, Volume], align: bool, control: Control) -> Generator[Status | Notice, None, Study]:
    """Put scans on the grid of the first."""
    reference = next(iter(scans.values()))
    placed = (yield from aligned(scans, reference, control)) if align else scans
    channels = on_one_grid(placed, reference, control)
    yield from doubts_on_coverage(placed, reference)
    return Study(scans, channels, reference)


def aligned(
    scans: dict[str, Volume], reference: Volume, control: Control
) -> Generator[Status, None, dict[str, Volume]]:
    """Register each scan rigidly to the reference. Only their affines change."""
    from mrigui.scans.geometry.registration import aligned_affine

    placed = dict(scans)
    for contrast, scan in scans.items():
        control.check()
        if scan is not reference:
            yield Status(f"Aligning {scan.name}")
            placed[contrast] = replace(scan, affine=aligned_affine(scan, reference))
    return placed


def on_one_grid(scans: dict[str, Volume], reference: Volume, control: Control) -> dict[str, Volume]:
    """Resample scans onto the reference's grid, by their positions in the scanner."""
    channels = {}
    for contrast, scan in scans.items():
        control.check()
        channels[contrast] = scan if scan.same_grid(reference) else _on_grid_of(scan, reference)
    return channels


def doubts_on_coverage(scans: dict[str, Volume], reference: Volume) -> Iterator[Doubt]:
    """Doubt each scan whose field of view leaves out some of the reference's tissue."""
    others = [scan for scan in scans.values() if not scan.same_grid(reference)]
    if not others:
        return
    sampled = even_grid(reference.shape, _COVERAGE_SAMPLES)
    is_tissue = reference.voxels[sampled] > _TISSUE_LEVEL * peak_of(reference.voxels)
    tissue = reference.to_world(np.argwhere(is_tissue) * [part.step for part in sampled])
    for scan in others:
        indices = scan.to_index(tissue)
        covered = np.count_nonzero(((indices > -1) & (indices < scan.shape)).all(1))
        if covered < _LEAST_COVERAGE * len(tissue):
            yield Doubt(
                f"{scan.name} covers only {covered / len(tissue):.0%} of what {reference.name} shows, so the labels "
                "may be wrong in the rest."
            )


def remarks_on_content(scans: dict[str, Volume]) -> Iterator[Notice]:
    """Doubt each scan that is not what its channel takes. Where the channel does not say, only name what it is."""
    for contrast, scan in scans.items():
        wanted = content_of_channel(contrast)
        if scan.content in (wanted, Content.MAGNITUDE):
            continue
        found = f"{scan.name} is {scan.content.in_words}"
        if wanted:
            yield Doubt(f"{found}, and the model needs {contrast}, so the labels may be wrong.")
        else:
            yield Notice(f"{found}: check that the model was trained on such scans.")


def _on_grid_of(scan: Volume, reference: Volume) -> Volume:
    voxels = onto_grid(filled(scan.voxels), scan.affine, reference)
    if not voxels.any():
        raise UserError(
            f"{scan.name} and {reference.name} do not overlap in space, so they cannot be one case's contrasts."
        )
    return replace(scan, voxels=voxels, affine=reference.affine, header=reference.header)
