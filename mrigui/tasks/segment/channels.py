"""Matching the scans of a case to a model's channels."""

import re
from dataclasses import replace

from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.contrasts import contrast_named, contrast_of
from mrigui.scans.volume import Kind, Volume
from mrigui.tasks.segment.settings import named_values


def images_of(case: Case) -> list[Volume]:
    return [volume for volume in case.volumes if volume.kind is Kind.IMAGE]


def _candidates(contrast: str, number: int, images: list[Volume]) -> list[Volume]:
    known = contrast_named(contrast)
    tests = (
        lambda image: re.search(rf"(^|[_. -]){re.escape(contrast)}$", image.name, re.I),
        lambda image: known and contrast_of(image) == known,
        lambda image: image.name.endswith(f"_{number:04}"),  # nnU-Net's channel numbers
    )
    return next((found for test in tests if (found := [i for i in images if i.frames == 1 and test(i)])), [])


def suggested(contrasts: tuple[str, ...], case: Case) -> dict[str, Volume | None]:
    """The scan that each channel plainly is, where there is just one."""
    found = {contrast: _candidates(contrast, number, images_of(case)) for number, contrast in enumerate(contrasts)}
    return {contrast: images[0] if len(images) == 1 else None for contrast, images in found.items()}


def _chosen(contrasts: tuple[str, ...], case: Case, text: str | None) -> dict[str, Volume]:
    chosen = {}
    for key, name in (named_values(text) if text else {}).items():
        contrast = next((contrast for contrast in contrasts if contrast.lower() == key.lower()), None)
        if not contrast:
            raise UserError(f"Setting channels names {key}, and the model's channels are {', '.join(contrasts)}.")
        images = [image for image in images_of(case) if image.frames == 1]
        found = [i for i in images if i.name == name] or [i for i in images if name.lower() in i.name.lower()]
        if len(found) != 1:
            scans = ", ".join(image.name for image in images)
            raise UserError(f"Setting channels gives {name!r} as {contrast}, which must name just one of: {scans}.")
        chosen[contrast] = found[0]
    return chosen


def jobs_in(contrasts: tuple[str, ...], case: Case, choice: str | None) -> list[Case]:
    """Cases whose volumes are the channels in order, or one 4D volume with a frame a channel."""
    images, chosen = images_of(case), _chosen(contrasts, case, choice)
    if not images:
        raise UserError(f"{case.volumes[0].name} is not a grey-scale scan, which segmentation needs.")
    if len(contrasts) == 1:
        return [Case(case.name, (image,)) for image in chosen.values() or _single_channel(contrasts[0], images)]
    matched = suggested(contrasts, case) | chosen
    missing = [contrast for contrast, image in matched.items() if image is None]
    if stacked := [image for image in images if missing and not chosen and image.frames == len(contrasts)]:
        return [Case(case.name, (image,)) for image in stacked]
    for contrast in missing:
        if several := _candidates(contrast, contrasts.index(contrast), images):
            names = ", ".join(image.name for image in several)
            raise UserError(
                f"{case.name} has several scans that could be {contrast} ({names}): choose one in channels."
            )
    if missing:
        raise UserError(f"{case.name} has no {' or '.join(missing)} scan, and the model needs {', '.join(contrasts)}.")
    volumes = tuple(image for image in matched.values() if image)
    if twice := next((image for image in volumes if volumes.count(image) > 1), None):
        raise UserError(f"{twice.name} is matched to more than one channel: correct that in channels.")
    return [Case(case.name, volumes)]


def _single_channel(contrast: str, images: list[Volume]) -> list[Volume]:
    wanted, single = contrast_named(contrast), [image for image in images if image.frames == 1]
    if not single:
        raise UserError(f"{images[0].name} has {images[0].frames} frames, and the model takes one 3D scan.")
    # A T1-weighted scan is still one after contrast agent.
    fitting = [image for image in single if not wanted or (contrast_of(image) or wanted).startswith(wanted)]
    if not fitting:
        raise UserError(
            f"{single[0].name} is {contrast_of(single[0])}, and the model needs {wanted}: to use it anyway, "
            "choose it in channels."
        )
    return fitting


def split_frames(volumes: tuple[Volume, ...]) -> list[Volume]:
    """A 4D volume as one volume a frame."""
    return [replace(volume, voxels=volume.frame(frame)) for volume in volumes for frame in range(volume.frames)]
