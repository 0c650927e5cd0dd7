"""Matching the scans of a case to a model's channels."""

import re
from dataclasses import replace

from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.content import content_named
from mrigui.scans.contrasts import contrast_named, contrast_of
from mrigui.scans.volume import Content, Kind, Volume
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.settings import assigned_scans

_BRAIN_HEIGHT_MM = 120


def suggested(contrasts: tuple[str, ...], case: Case) -> dict[str, Volume | None]:
    """Match each channel to the scan that it plainly is, or to None where no scan fits or several do."""
    images = _images_of(case)
    matched = {}
    for number, contrast in enumerate(contrasts):
        candidates = _candidates(contrast, number, images)
        matched[contrast] = candidates[0] if len(candidates) == 1 else None
    return matched


def jobs_in(contrasts: tuple[str, ...], case: Case, assignment: str | None, takes_fewer: bool = False) -> list[Case]:
    """Make a case's jobs. Each holds the model's channels in order, or one 4D volume with a frame for each channel.

    `assignment` is the setting `channels`. What it names overrides the automatic match. A model that `takes_fewer`
    does without the contrasts that the case lacks.
    """
    images = _images_of(case)
    chosen = _chosen(contrasts, images, assignment) if assignment else {}
    if not images:
        raise UserError(f"{case.volumes[0].name} is not a grey-scale scan, which segmentation needs.")
    if len(contrasts) == 1:
        scans = list(chosen.values()) or _fitting_a_single_channel(contrasts[0], images)
        return [Case(case.name, (scan,)) for scan in scans]
    matched = _matched(contrasts, case, chosen) if takes_fewer else suggested(contrasts, case) | chosen
    missing = [contrast for contrast, image in matched.items() if image is None]
    if missing:
        stacked = [image for image in images if image.frames == len(contrasts)]
        if stacked and not chosen:
            return [Case(case.name, (image,)) for image in stacked]
        spare = [image for image in images if image not in matched.values()]
        is_undecided = any(_candidates(contrast, contrasts.index(contrast), spare) for contrast in missing)
        if not takes_fewer or is_undecided or len(missing) == len(contrasts):
            raise UserError(_why_unmatched(missing, contrasts, case))
    volumes = tuple(image for image in matched.values() if image)
    for image in volumes:
        if volumes.count(image) > 1:
            raise UserError(f"{image.name} is matched to more than one channel: correct that in channels.")
    return [Case(case.name, volumes)]


def finest_first(job: Case) -> Case:
    """The job with its finest scan first, which is the one whose grid the labels get. A thin slab does not count."""
    depths = [float((scan.spacing * scan.shape).min()) for scan in job.volumes]
    least_depth = min(_BRAIN_HEIGHT_MM, max(depths))
    whole = [scan for scan, depth in zip(job.volumes, depths, strict=True) if depth >= least_depth]
    finest = min(whole, key=lambda scan: round(float(scan.spacing.max()), 1))
    return Case(job.name, (finest, *(scan for scan in job.volumes if scan is not finest)))


def by_channel(inputs: Inputs, job: Case, assignment: str | None) -> dict[str, Volume]:
    """Tell which channel each scan of a job is, in the job's order.

    A job may lack contrasts or start with its finest scan, so the scans are matched once more. Where that does not tell
    them all apart, as with the frames of one file, they are in the model's order.
    """
    scans = split_frames(job.volumes)
    if len(inputs.contrasts) > 1 and len(scans) == len(job.volumes):
        chosen = _chosen(inputs.contrasts, list(job.volumes), assignment) if assignment else {}
        contrasts = {scan: name for name, scan in _matched(inputs.contrasts, job, chosen).items() if scan}
        if len(contrasts) == len(scans):
            return {contrasts[scan]: scan for scan in job.volumes}
    return dict(zip(inputs.contrasts, scans, strict=True))


def split_frames(volumes: tuple[Volume, ...]) -> list[Volume]:
    """Split any 4D volumes into one volume for each frame."""
    frames = []
    for volume in volumes:
        for frame in range(volume.frames):
            frames.append(replace(volume, voxels=volume.frame(frame)))
    return frames


def content_of_channel(contrast: str) -> Content | None:
    """What a channel's name says that it takes. None for a name such as `image`, which says nothing."""
    if content := content_named(contrast):
        return content
    if contrast.upper() in ("MR", "MRI") or contrast_named(contrast):
        return Content.MAGNITUDE
    return None


def _matched(contrasts: tuple[str, ...], case: Case, chosen: dict[str, Volume]) -> dict[str, Volume | None]:
    """The user's choices, and for the other channels the plain matches among the scans that are left."""
    others = Case(case.name, tuple(scan for scan in case.volumes if scan not in chosen.values()))
    return suggested(contrasts, others) | chosen


def _of_right_content(contrast: str, scans: list[Volume]) -> list[Volume]:
    """The scans that hold what a channel takes. One that is not known to be anything else counts as a magnitude."""
    wanted = content_of_channel(contrast)
    return [scan for scan in scans if wanted is None or scan.content in (wanted, Content.MAGNITUDE)]


def _images_of(case: Case) -> list[Volume]:
    return [volume for volume in case.volumes if volume.kind is Kind.IMAGE]


def _three_dimensional(images: list[Volume]) -> list[Volume]:
    return [image for image in images if image.frames == 1]


def _candidates(contrast: str, number: int, images: list[Volume]) -> list[Volume]:
    """The scans that could be one channel: by the end of their name, else by their contrast, else by their number."""
    scans = _of_right_content(contrast, _three_dimensional(images))
    ending = re.compile(rf"(^|[_. -]){re.escape(contrast)}$", re.IGNORECASE)
    if by_name := [scan for scan in scans if ending.search(scan.name)]:
        return by_name
    usual_name = contrast_named(contrast)
    if by_contrast := [scan for scan in scans if usual_name and contrast_of(scan) == usual_name]:
        return by_contrast
    return [scan for scan in scans if scan.name.endswith(f"_{number:04}")]  # as nnU-Net numbers its channels


def _chosen(contrasts: tuple[str, ...], images: list[Volume], assignment: str) -> dict[str, Volume]:
    """The scan that the user assigned to each channel that they named."""
    scans = _three_dimensional(images)
    chosen = {}
    for channel, name in assigned_scans(assignment, contrasts).items():
        contrast = _contrast_called(channel, contrasts)
        named = _scans_called(name, scans)
        if len(named) != 1:
            names = ", ".join(scan.name for scan in scans)
            raise UserError(
                f"Setting channels gives {name.strip()!r} as {contrast}, which must name just one of: {names}."
            )
        chosen[contrast] = named[0]
    return chosen


def _contrast_called(channel: str, contrasts: tuple[str, ...]) -> str:
    if channel in contrasts:
        return channel
    for contrast in contrasts:
        if contrast.strip().lower() == channel.lower():
            return contrast
    raise UserError(f"Setting channels names {channel}, and the model's channels are {', '.join(contrasts)}.")


def _scans_called(name: str, scans: list[Volume]) -> list[Volume]:
    """The scans of exactly this name; else of this name without the spaces around it; else whose names hold it."""
    trimmed = name.strip()
    for wanted in (name, trimmed):
        if exact := [scan for scan in scans if scan.name == wanted]:
            return exact
    return [scan for scan in scans if trimmed and trimmed.lower() in scan.name.lower()]


def _why_unmatched(missing: list[str], contrasts: tuple[str, ...], case: Case) -> str:
    for contrast in missing:
        if several := _candidates(contrast, contrasts.index(contrast), _images_of(case)):
            names = ", ".join(image.name for image in several)
            return f"{case.name} has several scans that could be {contrast} ({names}): choose one in channels."
    return f"{case.name} has no {' or '.join(missing)} scan, and the model needs {', '.join(contrasts)}."


def _fitting_a_single_channel(contrast: str, images: list[Volume]) -> list[Volume]:
    """The scans that a model of one channel can take: those of its contrast, and those whose contrast is unknown."""
    scans = _three_dimensional(images)
    if not scans:
        raise UserError(f"{images[0].name} has {images[0].frames} frames, and the model takes one 3D scan.")
    first = scans[0]
    scans = _of_right_content(contrast, scans)
    if not scans:
        raise UserError(
            f"{first.name} is {first.content.in_words}, and the model needs {contrast}: to use it anyway, "
            "choose it in channels."
        )
    wanted = contrast_named(contrast)
    if not wanted:
        return scans
    # Only the start is compared, since a T1-weighted scan is still one after contrast agent (T1c).
    fitting = [scan for scan in scans if (contrast_of(scan) or wanted).startswith(wanted)]
    if not fitting:
        raise UserError(
            f"{scans[0].name} is {contrast_of(scans[0])}, and the model needs {wanted}: to use it anyway, "
            "choose it in channels."
        )
    return fitting
