"""What a model file records of its training cases: the range of each of their traits. It describes no single case."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field

from mrigui.scans.voxels import Array
from mrigui.tasks.segment.blueprint import Frozen, Inputs
from mrigui.tasks.segment.record.traits import THUMBNAIL_SIDE, ChannelTraits, Traits, unit_length

_DECIMALS = 3
_CELLS = THUMBNAIL_SIDE**3
_LEAST_THUMBNAILS = 3
_ALIGNING_ROUNDS = 3


class Span(NamedTuple):
    """The least and the most that was seen."""

    least: float
    most: float

    @classmethod
    def of(cls, values: Iterable[float]) -> Self:
        listed = list(values)
        return cls(round(float(min(listed)), _DECIMALS), round(float(max(listed)), _DECIMALS))


class Look(Frozen):
    """How the structures and their surroundings look in one channel."""

    thumbnail: Annotated[tuple[float, ...], Field(min_length=_CELLS, max_length=_CELLS)]
    """The mean of the cases' thumbnails."""
    likeness: Span
    """How well each case's thumbnail correlates with the mean of the others."""

    def likeness_of(self, thumbnail: Array, mirror_axes: tuple[int, ...]) -> float:
        """The correlation with another thumbnail, mirrored as suits it best."""
        mean = np.reshape(self.thumbnail, thumbnail.shape)
        return float(np.vdot(mean, _facing(thumbnail, mean, mirror_axes)))


class ChannelExperience(Frozen):
    """The scans that one channel was trained on."""

    contrasts: tuple[str, ...]
    """What their names and headers said that they were."""
    voxel_sides: tuple[Span, Span, Span]
    histogram: tuple[Span, Span, Span]
    look: Look | None


class Experience(Frozen):
    """The ranges of one training set's traits."""

    cases: Annotated[int, Field(ge=1)]
    channels: tuple[ChannelExperience, ...]
    extent: tuple[Span, Span, Span]
    millilitres: dict[str, Span]
    """By the name of the structure, which may be a region of several labels."""
    wholeness: dict[int, Span]

    @classmethod
    def of(cls, cases: Sequence[Traits], inputs: Inputs) -> Self:
        """Sum up the traits of the training cases."""
        by_channel = zip(*(case.channels for case in cases), strict=True)
        present = sorted({value for case in cases for value in case.wholeness})
        return cls(
            cases=len(cases),
            channels=tuple(_of_channel([scan for scan in scans if scan], inputs.mirror_axes) for scans in by_channel),
            extent=_three_spans([case.extent for case in cases]),
            millilitres={
                name: Span.of(case.volume_of(values) for case in cases) for name, values in inputs.scored.items()
            },
            wholeness={value: Span.of(case.wholeness.get(value, 1) for case in cases) for value in present},
        )


def _of_channel(scans: list[ChannelTraits], mirror_axes: tuple[int, ...]) -> ChannelExperience:
    thumbnails = [scan.thumbnail for scan in scans if scan.thumbnail is not None]
    return ChannelExperience(
        contrasts=tuple(sorted({scan.contrast for scan in scans if scan.contrast})),
        voxel_sides=_three_spans([np.array(scan.voxel_sides) for scan in scans]),
        histogram=_three_spans([scan.histogram for scan in scans]),
        look=_look(thumbnails, mirror_axes) if len(thumbnails) >= _LEAST_THUMBNAILS else None,
    )


def _three_spans(rows: list[Array]) -> tuple[Span, Span, Span]:
    first, second, third = (Span.of(column) for column in np.transpose(rows))
    return first, second, third


def _look(thumbnails: list[Array], mirror_axes: tuple[int, ...]) -> Look:
    """Average thumbnails, each mirrored to face like the rest, since a set may hold left and right structures."""
    total = thumbnails[0]
    for _ in range(_ALIGNING_ROUNDS):
        thumbnails = [_facing(thumbnail, total, mirror_axes) for thumbnail in thumbnails]
        total = np.sum(thumbnails, axis=0)
    likeness = Span.of(float(np.vdot(unit_length(total - thumbnail), thumbnail)) for thumbnail in thumbnails)
    return Look(thumbnail=tuple(unit_length(total).round(_DECIMALS).ravel().tolist()), likeness=likeness)


def _facing(thumbnail: Array, other: Array, mirror_axes: tuple[int, ...]) -> Array:
    """The mirror image of a thumbnail, or the thumbnail itself, that is most like another."""
    counts = range(len(mirror_axes) + 1)
    flips = itertools.chain.from_iterable(itertools.combinations(mirror_axes, count) for count in counts)
    return max((np.flip(thumbnail, axes) for axes in flips), key=lambda mirrored: float(np.vdot(mirrored, other)))
