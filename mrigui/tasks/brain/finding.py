"""Finding the brain in a scan with the bundled model, for other tasks to build on."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import scipy

from mrigui.engine import library
from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, OutputBegan, PredictionEvent
from mrigui.engine.inference import result_of
from mrigui.engine.models import loaded
from mrigui.scans.case import Case
from mrigui.scans.intensity import nonzero_box
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.brain import Brain
from mrigui.tasks.brain.classes import BRAIN, CLASS_OF_NUMBER
from mrigui.tasks.brain.settings import BrainInference

_MODEL = "brain"
_CLOSING_MM = 4.0


@dataclass(frozen=True, eq=False)
class FoundBrain:
    """The brain in one scan."""

    labels: Volume
    """In FreeSurfer's numbers, on the scan's grid."""
    to_atlas: Array
    """The matrix from the scan's RAS millimetres to a space near MNI's."""
    midplane: tuple[float, ...]
    """(a, b, c, d), such that a R + b A + c S + d is the distance to the right of the midline."""
    doubts: tuple[str, ...]
    """Those about the scan as a whole. Those about single structures do not concern other tasks."""
    cut_off: tuple[str, ...]

    @property
    def mask(self) -> Array:
        """Which voxels are brain, ventricle, or the fluid in a sulcus."""
        mask = np.isin(CLASS_OF_NUMBER[self.labels.voxels], BRAIN)
        reach = np.rint(_CLOSING_MM / self.labels.spacing).astype(int)
        box = nonzero_box(mask, margin=int(reach.max()) + 1)
        widened = scipy.ndimage.maximum_filter(mask[box], 2 * reach + 1)
        mask[box] = scipy.ndimage.minimum_filter(scipy.ndimage.binary_fill_holes(widened), 2 * reach + 1)
        return mask


def find_brain(scan: Volume, control: Control, device: str = "auto") -> FoundBrain:
    """Label a scan, with any lesions as white matter. Raises `UserError` if it holds no brain."""
    events: list[PredictionEvent] = []
    settings = BrainInference(device=device, mirror=False, lesion_threshold=1)
    predictor = Brain().predictor(loaded(library.find_model(_MODEL)), settings)
    result = result_of(predictor.predict(Case(scan.name, (scan,)), control), events.append)
    before_labelling = takewhile(lambda event: not isinstance(event, OutputBegan), events)
    doubts = [event.text for event in before_labelling if isinstance(event, Doubt)]
    to_atlas, midplane, cut_off = (np.array(result.found[key]) for key in ("to_atlas", "midplane", "cut_off"))
    return FoundBrain(
        result.outputs["labels"], to_atlas, tuple(midplane.tolist()), tuple(doubts), tuple(cut_off.tolist())
    )
