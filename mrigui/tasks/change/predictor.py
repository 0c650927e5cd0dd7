"""Comparing two visits: registering them, finding the brain, subtracting, and listing what changed."""

from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np
import scipy

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, PredictionEvent, Result, Status
from mrigui.errors import UserError
from mrigui.scans import freesurfer
from mrigui.scans.case import Case
from mrigui.scans.contrasts import contrast_of
from mrigui.scans.geometry.priors import register_visits
from mrigui.scans.intensity import filled, nonzero_box
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.brain.finding import find_brain
from mrigui.tasks.change.difference import Difference, difference_of
from mrigui.tasks.change.listing import NAMES, changed_lesions, places_of
from mrigui.tasks.change.overlaying import covered_by, cropped, fitted_to_brain, resampled
from mrigui.tasks.change.settings import ChangeInference

_PERCENT = 100
_MARGIN_VOXELS = 4
_MOST_UNCOMPARED = 0.05
_LEAST_COMPARED = 0.2
_MOST_NOISE = 0.07
_MOST_THICKNESS_RATIO = 1.9
_NOT_REGISTERED = "the visits could not be registered"
_NOT_FLAIR = "lesions are listed only in FLAIR"


class ChangePredictor:
    """Compares a job's later scan with its earlier one."""

    def __init__(self, settings: ChangeInference) -> None:
        self._settings = settings

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        later, earlier = case.volumes
        yield from self._remarks_on_pair(later, earlier)
        yield Status(f"Finding the brain in {later.name}")
        brain = find_brain(later, control, self._settings.device)
        yield from map(Doubt, brain.doubts)
        mask = brain.mask & np.isfinite(later.voxels)
        box = nonzero_box(mask, _MARGIN_VOXELS)
        labels = cropped(brain.labels, box)

        yield Status(f"Registering {earlier.name}")
        registration = register_visits(earlier, later, control.check)
        matrix = registration.to_later
        if registration.failed:
            yield Doubt(f"{registration.warning} The change map means nothing, and no lesions are listed.")
        else:
            matrix = fitted_to_brain(earlier, cropped(later, box), matrix, mask[box])
        control.check()

        yield Status("Comparing the visits")
        is_covered = covered_by(earlier, matrix, later)
        registered = resampled(earlier, matrix, later)
        compared = mask[box] & scipy.ndimage.binary_erosion(is_covered[box], border_value=1)
        yield from _remarks_on_coverage(compared, labels, earlier)
        control.check()
        difference = difference_of(filled(later.voxels[box]), registered[box], labels, compared)
        change = np.zeros(later.shape, np.float32)
        change[box] = _PERCENT * difference.change

        changes = np.zeros(later.shape, np.uint16)
        found: dict[str, object] = {
            "channels": {"later": later.name, "earlier": earlier.name},
            "to_later": matrix.round(5).tolist(),
            "agreement": round(registration.agreement, 3),
            "midplane": brain.midplane,
            "lesion_labels": list(NAMES),
        }
        if registration.failed or not difference.is_flair:
            found["unavailable"] = dict.fromkeys(NAMES.values(), _NOT_REGISTERED if registration.failed else _NOT_FLAIR)
        else:
            changes[box] = yield from self._listed(difference, labels)
            found["lesion_places"] = places_of(changes[box], labels)
        if not (registration.failed or difference.is_flair):
            yield Doubt(f"{later.name} does not look like FLAIR: the map is a plain difference, with no lesion list.")
        outputs = {
            "change": later.derive(change, "change", Kind.MAP),
            "earlier": _as_output(registered * is_covered, earlier, later),
            "lesions": replace(later.derive(changes, "lesions", Kind.LABELS), labels=NAMES),
        }
        yield Result(outputs, found)

    def _listed(self, difference: Difference, labels: Volume) -> Generator[Doubt, None, Array]:
        if difference.noise > _MOST_NOISE:
            yield Doubt(
                f"Normal white matter differs by {difference.noise:.0%} between the visits, through noise or motion. "
                "Only strong changes are listed."
            )
        return changed_lesions(difference, labels, self._settings.threshold / _PERCENT, self._settings.smallest)

    def _remarks_on_pair(self, later: Volume, earlier: Volume) -> Iterator[Doubt]:
        if later.visit.is_surely_before(earlier.visit):
            yield Doubt(f"{later.name} was given as the later scan, and is of the earlier visit: growth is reversed.")
        elif not (self._settings.channels or earlier.visit.is_surely_before(later.visit)):
            yield Doubt(
                f"Nothing says which visit came first. It is taken to be {earlier.visit.title}: if it is "
                f"{later.visit.title}, what is listed as new is gone, and the other way round."
            )
        contrasts = [contrast_of(scan) for scan in (later, earlier)]
        if all(contrasts) and contrasts[0] != contrasts[1]:
            yield Doubt(f"A {contrasts[0]} scan is compared with a {contrasts[1]} scan, so differences mean little.")
        thin, thick = sorted(float(scan.spacing.max()) for scan in (later, earlier))
        if thick > _MOST_THICKNESS_RATIO * max(thin, 1.5):
            yield Doubt(
                f"One visit has slices of {thin:.3g} mm and the other of {thick:.3g} mm, so a small lesion may seem "
                "new or gone."
            )


def _as_output(registered: Array, earlier: Volume, later: Volume) -> Volume:
    """The earlier scan on the later grid. It goes with the later visit, in whose world it now lies."""
    note = f'The image "earlier" shows {earlier.name} of {earlier.visit.title}, moved to where the later scan lies.'
    return replace(later.derive(registered, "earlier"), acquisition=earlier.acquisition).noting(note)


def _remarks_on_coverage(compared: Array, labels: Volume, earlier: Volume) -> Iterator[Doubt]:
    """Doubt a comparison that leaves out some of the brain, and refuse one that leaves out nearly all."""
    white_matter = compared[np.isin(labels.voxels, freesurfer.CEREBRAL_WHITE_MATTER)]
    if not white_matter.size or white_matter.mean() < _LEAST_COMPARED:
        raise UserError(f"{earlier.name} could not be compared: it shows too little of the later scan's brain.")
    left_out = 1 - compared[np.isin(labels.voxels, freesurfer.TISSUE)].mean()
    if left_out > _MOST_UNCOMPARED:
        yield Doubt(f"{left_out:.0%} of the brain lies outside {earlier.name}, and was not compared.")
