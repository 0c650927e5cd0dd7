"""Telling ISMRMRD lines apart by what they are for, and refusing scans that cannot be reconstructed."""

from dataclasses import dataclass

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.formats.raw.header import SAME_FIELD_OF_VIEW, Header
from mrigui.scans.formats.raw.mrd_centre import peak_step, stated_centre_step
from mrigui.scans.formats.raw.mrd_layout import number_slices_by_position
from mrigui.scans.formats.raw.mrd_lines import (
    CALIBRATION,
    CALIBRATION_AND_IMAGE,
    COMPRESSED,
    FRAME_COUNTERS,
    NAVIGATORS_AND_CORRECTIONS,
    NOISE,
    PARTITION,
    PHASE_CORRECTION,
    REVERSED,
    STEP,
    Lines,
    flagged,
    group_numbers,
)
from mrigui.scans.voxels import Array


@dataclass(frozen=True)
class Scan:
    """A file's lines by what they are for, with the header of the encoding space that is read."""

    header: Header
    image: Lines
    reference: Lines
    """The lines of a separate calibration scan."""
    reference_header: Header
    noise: Lines
    notes: tuple[str, ...]


def scan_in(acquisitions: Lines, xml: Array | bytes, source: object) -> Scan:
    """Tell the lines apart by their flags. Of several encoding spaces, the one with most image lines is read."""
    all_lines = _with_samples(acquisitions, source)
    lines = all_lines.where(~flagged(all_lines.heads, NOISE, *NAVIGATORS_AND_CORRECTIONS))
    only_calibrates = flagged(lines.heads, CALIBRATION) & ~flagged(lines.heads, CALIBRATION_AND_IMAGE)
    if only_calibrates.all():
        raise UserError(f"{source} holds no image lines, only noise or calibration scans.")
    spaces = lines.heads["encoding_space_ref"]
    main_space = int(np.bincount(spaces[~only_calibrates]).argmax())
    in_main_space = spaces == main_space
    header = Header.parse(xml, main_space)
    is_image = in_main_space & ~only_calibrates
    _refuse_unsupported(lines.where(is_image), header, source)
    notes = _alternation_notes(lines.where(is_image), all_lines, source)
    if (~only_calibrates & ~in_main_space).any():
        notes.append("Only its largest encoding space is read.")

    lines = number_slices_by_position(lines, is_image)
    if _is_embedded(lines.where(only_calibrates & in_main_space), lines.where(is_image), header):
        is_image = in_main_space
    reference = _reference(lines, only_calibrates & ~is_image)
    reference_space = int(reference.heads["encoding_space_ref"][0]) if reference else main_space
    reference_header = Header.parse(xml, reference_space)
    image = lines.where(is_image)
    mismatch = _mismatch(reference, reference_header, image, header) if reference else ""
    if mismatch:
        notes.append(f"Its calibration scan is not used, since it {mismatch}.")
        reference = reference.where(np.zeros(len(reference), bool))
    noise = all_lines.where(flagged(all_lines.heads, NOISE))
    return Scan(header, image, reference, reference_header, noise, tuple(notes))


def _with_samples(lines: Lines, source: object) -> Lines:
    """Every acquisition that has samples."""
    if flagged(lines.heads, *COMPRESSED).any():
        raise UserError(f"{source} holds compressed samples, and only uncompressed ones can be read.")
    return lines.where((lines.lengths > 0) & (lines.heads["active_channels"] > 0))


def _refuse_unsupported(image: Lines, header: Header, source: object) -> None:
    """Raise `UserError` unless the image lines are of one Cartesian measurement, of slices or of one slab."""
    header.refuse_unsupported(source)
    if image.is_3d and header.encoded_matrix[2] <= 1:
        raise UserError(
            f"{source} has 3D-encoded lines, but its header gives a 2D matrix, so their places are unknown."
        )
    if image.is_3d and np.ptp(image.counter("slice")):
        raise UserError(f"{source} is multi-slab 3D k-space, and only a single slab can be reconstructed.")
    if np.ptp(image.heads["measurement_uid"]):
        raise UserError(f"{source} holds the lines of several measurements: convert each to a file of its own.")
    if np.ptp(image.heads["active_channels"]):
        raise UserError(f"{source} has image lines with different numbers of coils, which cannot be combined.")


def _alternation_notes(image: Lines, all_lines: Lines, source: object) -> list[str]:
    """A note if one image has lines in both directions. Raises `UserError` if they need an EPI phase correction."""
    images = image.groups("slice", *FRAME_COUNTERS)
    if group_numbers(images, flagged(image.heads, REVERSED)).max() == images.max():
        return []
    if flagged(all_lines.heads, PHASE_CORRECTION).any():
        raise UserError(f"{source} is echo-planar (EPI) k-space, and only plain Cartesian data can be reconstructed.")
    return [
        "Its lines run in both directions, as in EPI, and are not aligned to each other: the image may have a ghost."
    ]


def _is_embedded(calibration: Lines, image: Lines, header: Header) -> bool:
    """Whether these calibration lines are part of the image's k-space, and no scan of their own.

    Not every header says so, or says so rightly. Embedded lines lie around the image's centre, and fill its gaps.
    """
    if not calibration or header.calibration_mode in ("separate", "external"):
        return False
    if (calibration.heads["active_channels"] != image.heads["active_channels"][0]).any():
        return False
    if header.calibration_mode not in ("embedded", "interleaved") and _share_a_place(calibration, image):
        return False
    block = range(calibration.steps.min() - 1, calibration.steps.max() + 2)
    return stated_centre_step(image, header) in block or peak_step(image) in block


def _share_a_place(first: Lines, second: Lines) -> bool:
    """Whether both have a line at one step of one image."""
    counters = (STEP, PARTITION, "slice", *FRAME_COUNTERS)
    places = group_numbers(*(np.append(first.counter(name), second.counter(name)) for name in counters))
    return bool(np.isin(places[: len(first)], places[len(first) :]).any())


def _reference(lines: Lines, is_separate: Array) -> Lines:
    """The separate calibration scan: one encoding space, and for each slice its first frame alone.

    Frames differ in phase, so their mean could cancel. Image lines that also calibrate fill the scan's gaps.
    """
    if not is_separate.any():
        return lines.where(is_separate)
    spaces = lines.heads["encoding_space_ref"]
    places = lines.groups(STEP, PARTITION)
    fills_a_gap = flagged(lines.heads, CALIBRATION_AND_IMAGE) & ~np.isin(places, places[is_separate])
    reference = lines.where((is_separate | fills_a_gap) & (spaces == spaces[is_separate][0]))
    frames = reference.groups(*FRAME_COUNTERS)
    slices = reference.groups("slice")
    first_frames = np.full(slices.max() + 1, frames.max())
    np.minimum.at(first_frames, slices, frames)
    return reference.where(frames == first_frames[slices])


def _mismatch(reference: Lines, reference_header: Header, image: Lines, header: Header) -> str:
    """Why the calibration scan cannot give this image's coil maps, in words to follow `it`, or nothing if it can."""
    if reference.is_3d != image.is_3d:
        return "is 3D-encoded" if reference.is_3d else "is not 3D-encoded"
    if (reference.heads["active_channels"] != image.heads["active_channels"][0]).any():
        return "has other coils than the image"
    narrower, wider = np.sort([reference_header.encoded_mm, header.encoded_mm], axis=0)
    if narrower.all() and (narrower < SAME_FIELD_OF_VIEW * wider).any():
        return "has another field of view than the image"
    return ""
