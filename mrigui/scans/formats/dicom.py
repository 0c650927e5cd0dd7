"""Reading one DICOM series: through dcm2niix, with each volume checked against the headers of its slices."""

import math
from dataclasses import replace

from pydicom import Dataset

from mrigui.errors import UserError
from mrigui.files import file_safe
from mrigui.scans.dicom_source import MANUFACTURER, DicomSource, warnings_in
from mrigui.scans.formats.dicom_index import Instance
from mrigui.scans.formats.dicom_stacks.acquisition import with_acquisition
from mrigui.scans.formats.dicom_stacks.assembly import assembled
from mrigui.scans.formats.dicom_stacks.checking import Sourced, checked, with_own_slices
from mrigui.scans.formats.dicom_stacks.converter import Conversion, convert
from mrigui.scans.formats.dicom_stacks.duplicates import with_equal_frames_noted, without_duplicates
from mrigui.scans.formats.dicom_stacks.files import read_dataset
from mrigui.scans.formats.dicom_stacks.frames import scans_in, unfinished_frames
from mrigui.scans.formats.dicom_stacks.layout import SliceLayout, are_parallel, stacks_of
from mrigui.scans.formats.dicom_stacks.mosaics import counted_tiles
from mrigui.scans.formats.dicom_stacks.slices import StoredSlice
from mrigui.scans.formats.dicom_stacks.timeline import with_frame_time
from mrigui.scans.formats.limits import MAX_VOXELS
from mrigui.scans.volume import Origin, Volume

_MOSAIC_GUESSED = (
    "The mosaic lacks its private fields, so its slices were counted from the picture and their order is assumed: "
    "check for a flip."
)


def read_series(series: list[Instance], source: object) -> list[Volume]:
    """Read every volume in one series: one for each orientation, each echo, and for magnitude and phase."""
    first = series[0]
    name = file_safe(f"{first.series_number} {first.description}")
    label = f"Series {name} in {source}"
    slices = [image for instance in series for image in instance.slices]
    voxel_count = sum(math.prod(image.size) for image in slices)
    if voxel_count > MAX_VOXELS:
        raise UserError(f"{label} has {voxel_count:,} voxels, past the limit of {MAX_VOXELS:,}.")
    stacks = stacks_of(slices)
    volumes = []
    for number, stack in enumerate(stacks, 1):
        stack_name = name if number == 1 else f"{name}_part{number}"
        try:
            read = _read_stack(stack, series, label)
        except MemoryError as error:
            raise UserError(f"{label} could not be read: there is not enough memory.") from error
        volumes += [replace(each, name=stack_name + each.name).noting(*_division(stack, stacks)) for each in read]
    return volumes


def _division(stack: list[StoredSlice], stacks: list[list[StoredSlice]]) -> list[str]:
    """A note, if a stack is only a part of its series."""
    if len(stacks) == 1:
        return []
    are_all_parallel = all(are_parallel(stack[0], other[0]) for other in stacks)
    difference = "fields of view" if are_all_parallel else "orientations"
    total = sum(map(len, stacks))
    return [f"The series has slices in {len(stacks)} {difference}: this part holds {len(stack)} of its {total} images."]


def _read_stack(received: list[StoredSlice], series: list[Instance], label: str) -> list[Volume]:
    """The volumes in one stack of parallel slices, each named by the ending that tells it from the others."""
    distinct = without_duplicates(received, label)
    unfinished = unfinished_frames(distinct)
    stack = [image for image in distinct if image not in unfinished]
    is_regular = not stack[0].is_placed or SliceLayout.of(stack).is_regular
    mosaic_count = counted_tiles(stack[0], label) if stack[0].is_mosaic else 0
    conversion = convert(stack, label, reorient=is_regular, mosaic_count=mosaic_count)
    converted = with_own_slices(conversion.volumes, stack)
    confirmed = checked(converted, stack, label)
    if stack[0].is_mosaic and not confirmed:
        raise UserError(f"{label} is a mosaic that could not be unpacked: {conversion.last_line}.")
    volumes = []
    for sourced in confirmed or assembled(stack, converted, label):
        header = _own_header(sourced.slices)
        volume = _described(with_acquisition(sourced, stack, header), sourced.slices, series, header)
        volume = _with_assumptions(volume, sourced.slices[0])
        volume = with_frame_time(volume, _at_one_position(sourced.slices))
        volume = with_equal_frames_noted(volume)
        if mosaic_count:
            volume = volume.noting(_MOSAIC_GUESSED)
        if len(distinct) < len(received):
            volume = volume.noting(_duplicates_note(len(received) - len(distinct)))
        volume = volume.noting(*_unfinished_note(sourced.slices, unfinished))
        volumes.append(volume if volume.notes else volume.noting(*_doubts(sourced, stack, conversion)))
    return volumes


def _at_one_position(slices: list[StoredSlice]) -> list[StoredSlice]:
    """One image of each frame. A mosaic is a whole frame."""
    return SliceLayout.of(slices).places[0] if slices[0].is_placed else slices


def _unfinished_note(slices: list[StoredSlice], unfinished: set[StoredSlice]) -> list[str]:
    """A note, if some of the images that were left out are of the same scan as these slices."""
    for scan in scans_in([slices[0], *unfinished]):
        if slices[0] in scan and len(scan) > 1:
            count = len(SliceLayout.of(slices).places)
            return [f"The last frame is missing {count - len(scan) + 1} of its {count} slices, and was left out."]
    return []


def _duplicates_note(count: int) -> str:
    if count == 1:
        return "1 slice came twice, and its duplicate was left out."
    return f"{count} slices are duplicates of others, and were left out."


def _doubts(sourced: Sourced, stack: list[StoredSlice], conversion: Conversion) -> list[str]:
    """A note, if a volume that is sound in itself may still be incomplete or flipped."""
    if not stack[0].is_placed:
        if "Unable to determine slice direction" in conversion.printed:
            return ["The slice direction is not certain: check for a flip."]
    else:
        own = len(SliceLayout.of(sourced.slices).places)
        in_stack = len(SliceLayout.of(stack).places)
        if own < in_stack:
            return [f"It has {own} of the {in_stack} slices of its series."]
    numbers = {image.number for image in stack}
    if "Missing images?" in conversion.printed and max(numbers) - min(numbers) >= len(numbers):
        return ["The instance numbers have gaps: images may be missing."]
    return []


def _own_header(slices: list[StoredSlice]) -> Dataset:
    """The header of the first slice's file. Of an enhanced file's frames, it keeps only those among these slices."""
    first = slices[0]
    header = read_dataset(first.path, with_pixels=False)
    frames = header.get("PerFrameFunctionalGroupsSequence") or ()
    own_frames = [frames[image.index] for image in slices if image.path == first.path and image.index < len(frames)]
    if len(own_frames) < len(frames):
        header.PerFrameFunctionalGroupsSequence = own_frames
        header.NumberOfFrames = len(own_frames)
        header.ImageType = list(first.image_type)
        header.ComplexImageComponent = first.part
    return header


def _described(volume: Volume, slices: list[StoredSlice], series: list[Instance], header: Dataset) -> Volume:
    """The volume with what the DICOM headers say of its patient and its series."""
    paths = {image.path for image in slices}
    instances = [instance for instance in series if instance.path in paths]
    first = instances[0]
    uids = {instance.path: instance.uid for instance in instances}
    is_multi_frame = any(len(instance.slices) > 1 for instance in instances)
    return replace(
        volume,
        patient=first.patient,
        study_date=first.study_date,
        series_uid=first.series_uid,
        dicom=DicomSource(
            header=header,
            series_number=first.series_number,
            orientation=slices[0].orientation,
            instances=tuple((uids[image.path], image.position) for image in slices),
            frame_numbers=tuple(image.index + 1 for image in slices) if is_multi_frame else (),
        ),
        origin=Origin.COMPUTED if header.get("Manufacturer") == MANUFACTURER else volume.origin,
        sources=tuple(instance.path for instance in instances),
    ).noting(*warnings_in(header))


def _with_assumptions(volume: Volume, first: StoredSlice) -> Volume:
    """The volume with a note on each part of its geometry that the header of its first slice does not give."""
    if not first.pixel_spacing:
        volume = replace(volume, calibrated=False)
        volume = volume.noting("The headers give no pixel spacing: 1 mm is assumed, so distances are not true.")
    if not first.orientation and volume.oriented:
        volume = replace(volume, oriented=False)
        volume = volume.noting("The headers give no orientation: left and right are unknown.")
    if first.is_placed or first.is_mosaic or volume.shape[2] == 1:
        return volume
    volume = volume.noting(
        "The headers give no slice positions: the slices are taken in their stored order, so check for a flip."
    )
    assumed = f"{volume.spacing[2]:.3g} mm"
    if first.stated_gap:
        return volume.noting(f"The slices are assumed to be {assumed} apart, as their stated spacing or thickness is.")
    volume = volume.noting(f"The headers give no slice spacing: {assumed} is assumed, so distances are not true.")
    return replace(volume, calibrated=False)
