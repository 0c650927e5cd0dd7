"""Which of a case's scans can be resliced, and which 2D arrays make up one scan. Needs no torch."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.content import without_scanners_phases
from mrigui.scans.formats.names import natural_order
from mrigui.scans.volume import Volume, unplaced_affine
from mrigui.tasks.slices.geometry import Thinning, slice_order
from mrigui.tasks.slices.second_stack import second_stack_for
from mrigui.tasks.slices.settings import INTAKE, Plan, SlicesInference

_FINAL_NUMBER = re.compile(r"\d+$")


def jobs_of(case: Case, settings: SlicesInference, plan: Plan) -> list[Case]:
    """Make a job of each scan that can be resliced. If there is none, raise the first one's reason as `UserError`.

    A job to interpolate holds the scan, and then its second stack if it has one.
    """
    jobs = []
    objections = []
    for volumes in _volumes_by_scan(case, plan):
        try:
            _check(volumes, settings, plan)
        except UserError as error:
            objections.append(error)
        else:
            jobs.append(Case(case.name, tuple(volumes)))
    if not jobs:
        raise objections[0]
    if plan.mode == "fuse" or plan.learnt_profile or not settings.second_stack or settings.axis is not None:
        return jobs
    stacks = [job.volumes[0] for job in jobs if _has_plain_thinning(job.volumes[0], settings, plan)]
    return [_with_second_stack(job, stacks) for job in jobs]


def _has_plain_thinning(scan: Volume, settings: SlicesInference, plan: Plan) -> bool:
    """Whether a scan can be thinned by its own factor, as a second stack is."""
    try:
        Thinning.of(scan, for_second_stack(settings), plan)
    except UserError:
        return False
    return True


def for_second_stack(settings: SlicesInference) -> SlicesInference:
    """The settings for thinning a second stack. The user's factor is that of the result alone."""
    return settings.model_copy(update={"factor": None})


def _with_second_stack(job: Case, stacks: list[Volume]) -> Case:
    [scan] = job.volumes
    second = second_stack_for(scan, [stack for stack in stacks if stack.visit == scan.visit])
    return Case(job.name, (scan, second)) if second else job


def _volumes_by_scan(case: Case, plan: Plan) -> list[list[Volume]]:
    """Put each volume by itself, except that to fuse, 2D arrays whose names differ in a final number go together."""
    groups: dict[object, list[Volume]] = {}
    for volume in without_scanners_phases(case.volumes):
        is_loose_slice = volume.voxels.shape[2:] == (1,) and not volume.oriented
        key: object = volume
        if plan.mode == "fuse" and is_loose_slice:
            key = (_FINAL_NUMBER.sub("", volume.name), volume.shape)
        groups.setdefault(key, []).append(volume)
    return list(groups.values())


def _check(volumes: list[Volume], settings: SlicesInference, plan: Plan) -> None:
    """Raise `UserError` if the scan that these volumes make up cannot be resliced."""
    first = volumes[0]
    if refusal := INTAKE.refusal(first):
        raise UserError(refusal)
    axis = slice_order(first, settings.axis).axes[0]
    if len(volumes) * first.shape[axis] < 2:
        raise UserError(f"{first.name} has a single slice, and reslicing needs two.")
    if plan.mode == "interpolate":
        Thinning.of(first, settings, plan)


def scan_of(job: Case) -> Volume:
    """Return the scan to fuse. If it came as numbered 2D arrays, they are stacked along the last axis."""
    volumes = sorted(job.volumes, key=lambda volume: natural_order(volume.name))
    first = volumes[0]
    if len(volumes) == 1:
        return first
    for before, after in pairwise(_number_of(volume) for volume in volumes):
        if after > before + 1:
            raise UserError(f"Slice {before + 1} is missing from {first.name} to {volumes[-1].name}.")
    voxels = np.concatenate([volume.voxels for volume in volumes], 2)
    return replace(first, voxels=voxels, affine=unplaced_affine(voxels.shape), sources=job.sources, header=None)


def _number_of(volume: Volume) -> int:
    match = _FINAL_NUMBER.search(volume.name)
    return int(match[0]) if match else 0
