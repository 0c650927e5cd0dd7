"""What a series' copy may say of its kind, and whether the copy reads as the series did."""

from collections.abc import Iterator, Sequence

import numpy as np
from pydicom import Dataset

from mrigui.scans.content import marked_content
from mrigui.scans.contrasts import contrast_named, contrast_of
from mrigui.scans.dicom_source import MANUFACTURER
from mrigui.scans.volume import Content, Volume

_SAME_PLACE_MM = 1e-3
_SAME_VALUE = 1e-5
_PARAMETERS = (
    *("RepetitionTime", "EchoTime", "InversionTime", "FlipAngle", "VolumeTiming", "SliceTiming"),
    *("PhaseEncodingDirection", "EffectiveEchoSpacing", "TotalReadoutTime", "MultibandAccelerationFactor"),
    *("PhilipsScaleSlope", "PostLabelingDelay", "LabelingDuration"),
)
"""Those that an analysis needs."""


def safe_description(header: Dataset, volumes: Sequence[Volume]) -> str:
    """A series' description in a few fixed words, such as `FLAIR`, by which routines still find it."""
    description = str(header.get("SeriesDescription") or "")
    if header.get("Manufacturer") == MANUFACTURER:
        warning = "WARNING: " if "WARNING" in description else ""
        return f"{warning}computed - research use only"
    contrast = contrast_named(description) or contrast_named(str(header.get("ProtocolName") or "")) or ""
    by_name = {volume.content for volume in volumes if not marked_content(volume)}
    if Content.TRANSMIT_FIELD in by_name:
        return "B1 map"
    return f"{contrast} map".strip() if Content.MAP in by_name else contrast


def falsehood(originals: Sequence[Volume], copies: Sequence[Volume]) -> str:
    """How the copies would mislead whoever gets them, such as `other voxels`. Empty if they would not."""
    if len(originals) != len(copies):
        return f"{len(copies)} scans in place of {len(originals)}"
    for original, copy in zip(originals, copies, strict=True):
        if original.voxels.shape != copy.voxels.shape:
            return "another shape"
        if not np.allclose(original.affine, copy.affine, rtol=0, atol=_SAME_PLACE_MM):
            return "its slices in other places"
        if not _are_same(original.voxels, copy.voxels):
            return "other voxels"
    return ""


def losses(originals: Sequence[Volume], copies: Sequence[Volume]) -> list[str]:
    """What is known of the originals and not of their copies, each as a few words."""
    pairs = zip(originals, copies, strict=True)
    return list(dict.fromkeys(loss for original, copy in pairs for loss in _losses(original, copy)))


def _losses(original: Volume, copy: Volume) -> Iterator[str]:
    if original.content is not copy.content:
        yield f"that it is {original.content.in_words}"
    contrast = contrast_of(original)
    if contrast and contrast != contrast_of(copy):
        yield f"that it is {contrast}"
    if original.gradients != copy.gradients:
        yield "its b-values or their directions"
    if original.frames > 1 and not _are_same(original.frame_seconds, copy.frame_seconds):
        yield "the time between its frames"
    for name in _PARAMETERS:
        if name in original.acquisition and not _are_same(original.acquisition[name], copy.acquisition.get(name)):
            yield f"its {name}"


def _are_same(one: object, other: object) -> bool:
    first = np.asarray(one)
    second = np.asarray(other)
    if np.array_equal(first, second):
        return True
    are_numbers = first.dtype.kind in "iuf" and second.dtype.kind in "iuf" and first.shape == second.shape
    return are_numbers and np.allclose(first, second, rtol=_SAME_VALUE, atol=0, equal_nan=True)
