"""Small helpers that several tasks share: metrics, reading a data set, blueprints, random draws and pictures."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from mrigui.engine.events import Picture
from mrigui.engine.models import Blueprint, Model
from mrigui.engine.settings import Settings, TrainingSettings
from mrigui.engine.task import DataSource, Metric, Scored
from mrigui.errors import UserError, system_refusals
from mrigui.scans.datasets.scan_sets import ScanSet, for_training
from mrigui.scans.datasets.splitting import Member, split_by_subject
from mrigui.scans.voxels import Array

Item = TypeVar("Item")
IMAGE_METRICS = {"psnr": Metric("PSNR", "dB"), "gain": Metric("PSNR gain", "dB"), "ssim": Metric("SSIM")}
LESION_METRIC = {"lesion_contrast": Metric("Lesion contrast kept")}
SPOTS_METRIC = {"invented_spots": Metric("Invented spots", "per litre", higher_is_better=False)}
WHITE = 1.1
"""The intensity that a picture shows as white, in a scan that is scaled to a 99th percentile of 1."""

_GAMMA_RANGE = (0.8, 1.25)
_NEARLY_ZERO = 1e-12


class SplitScans(NamedTuple, Generic[Member]):
    """The scans of a data set on the two sides of its split, and what the user should be told of them."""

    training: list[Member]
    validation: list[Member]
    problems: tuple[str, ...]
    """Files that are left out, and why."""
    notes: list[str]


def read_and_split(
    source: DataSource, settings: TrainingSettings, read: Callable[[ScanSet], Iterable[Member | str]]
) -> SplitScans[Member]:
    """Read a data set, and split it by subject unless the user has set cases aside for validation.

    `read` yields each scan in a set, or a sentence on why a file is left out.
    """
    problems: list[str] = []

    def scans_in(listed: ScanSet) -> list[Member]:
        scans: list[Member] = []
        for scan_or_problem in read(listed):
            if isinstance(scan_or_problem, str):
                problems.append(scan_or_problem)
            else:
                scans.append(scan_or_problem)
        if not scans:
            raise UserError(f"{listed.path} holds no scan to train on: {problems[-1]}")
        return scans

    sets = for_training(source.folder, source.validation)
    scans = scans_in(sets.training)
    held_out = scans_in(sets.validation) if sets.validation else None
    training, validation, notes = split_by_subject(
        scans, held_out, settings.validation_share, settings.seed, fold=settings.chosen_fold
    )
    return SplitScans(training, validation, tuple(problems), sets.notes + notes)


def blueprint_from(settings: Settings, network: type[Settings], contrasts: list[str], start: Model | None) -> Blueprint:
    """Make the blueprint of a network that the fields of `network` describe, with their values from `settings`.

    A model that is fine-tuned keeps its own blueprint.
    """
    if start:
        return start.metadata.blueprint
    described = settings.model_dump(mode="json", include=set(network.model_fields))
    return Blueprint(network=described, inputs={"contrasts": contrasts, "spacing": "any"})


def log_uniform(limits: Array | Sequence[float], rng: np.random.Generator) -> Any:
    """Draw a number between two limits, or an array between two arrays, uniformly on a logarithmic scale."""
    low, high = np.log(limits)
    return np.exp(low + (high - low) * rng.random(low.shape))


def bent(image: Array, rng: np.random.Generator) -> Array:
    """Bend an image's grey scale, by raising its magnitudes to a random power (a gamma).

    Zeros are kept out of the power, which is many times slower on them.
    """
    gamma = rng.uniform(*_GAMMA_RANGE)
    return np.asarray(np.maximum(np.abs(image), _NEARLY_ZERO) ** gamma * (image != 0))


def spread_over(items: Sequence[Item], most: int) -> Sequence[Item]:
    """Take at most so many items, at even steps along the list."""
    step = math.ceil(len(items) / most)
    return items[::step]


def slice_picture(image: Array, high: float = WHITE) -> Picture:
    """Show one slice of a slices-first scan, the way up that a radiologist expects. `high` is shown as white."""
    return Picture(image[::-1, ::-1].astype("float32"), 0.0, high)


def scored_or_left_out(name: str, score: Callable[[], Scored]) -> Scored | str:
    """Score the test case of this name, or say in a sentence why that failed, so that the other cases can go on."""
    try:
        with system_refusals(name):
            return score()
    except UserError as error:
        return str(error)
