"""What several tasks do alike."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mrigui.engine.events import Picture
from mrigui.engine.models import Blueprint, Model
from mrigui.engine.settings import Settings, TrainingSettings
from mrigui.engine.task import DataSource, Metric
from mrigui.errors import UserError
from mrigui.scans.datasets.splitting import Member, split_by_subject
from mrigui.scans.voxels import Array

Item = TypeVar("Item")
IMAGE_METRICS = {"psnr": Metric("PSNR", "dB"), "gain": Metric("PSNR gain", "dB"), "ssim": Metric("SSIM")}
LESION_METRIC = {"lesion_contrast": Metric("Lesion contrast kept")}


def read_and_split(
    source: DataSource, settings: TrainingSettings, read: Callable[[Path], Iterable[Member | str]]
) -> tuple[list[Member], list[Member], tuple[str, ...], list[str]]:
    """Training scans, validation scans, problems and notes. `read` yields each scan, or why a file is left out."""
    problems: list[str] = []

    def scans_in(folder: Path) -> list[Member]:
        scans: list[Member] = []
        for found in read(folder):
            problems.append(found) if isinstance(found, str) else scans.append(found)
        if not scans:
            raise UserError(f"{folder} holds no scan to train on: {problems[-1]}")
        return scans

    scans, given = scans_in(source.folder), scans_in(source.validation) if source.validation else None
    training, validation, notes = split_by_subject(scans, given, settings.validation_share, settings.seed)
    return training, validation, tuple(problems), notes


def blueprint_from(settings: Settings, network: type[Settings], contrasts: list[str], start: Model | None) -> Blueprint:
    """For a network that is described by some of the settings, unless a model is fine-tuned."""
    if start:
        return start.metadata.blueprint
    described = settings.model_dump(mode="json", include=set(network.model_fields))
    return Blueprint(network=described, inputs={"contrasts": contrasts, "spacing": "any"})


def log_uniform(limits: Array | Sequence[float], rng: np.random.Generator) -> Any:
    """A number between two, or an array between two arrays."""
    low, high = np.log(limits)
    return np.exp(low + (high - low) * rng.random(low.shape))


def bent(image: Array, rng: np.random.Generator) -> Array:
    """Its magnitudes, with a random gamma. Zeros go round the power, which is many times slower on them."""
    return np.asarray(np.maximum(np.abs(image), 1e-12) ** rng.uniform(0.8, 1.25) * (image != 0))


def spread_over(items: Sequence[Item], most: int) -> Sequence[Item]:
    """At most so many, from all along the list."""
    return items[:: -(-len(items) // most)]


def slice_picture(image: Array, high: float = 1.1) -> Picture:
    """One slice of a slices-first scan, the way up that a radiologist expects."""
    return Picture(image[::-1, ::-1].astype("float32"), 0.0, high)
