"""Build the data for a later stage of the bundled `brain` model: label maps, and model-labelled real scans.

python packaging/brain_training_set.py second|third MODEL_OF_THE_STAGE_BEFORE DATA OUT

DATA is the public data folder. OUT gets `train` and `validation`. The anatomy of the real scans is labelled by the
model, as far as it is sure. Their lesions are those that experts drew, or else they are left unknown.
"""

import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scipy
import torch

from mrigui.engine.control import Control
from mrigui.engine.models import Model, read_model
from mrigui.engine.weights import load_network
from mrigui.scans.datasets.pairing import in_axis_order_of
from mrigui.scans.formats.nifti import write_nifti
from mrigui.scans.opening import open_case
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.brain import Brain
from mrigui.tasks.brain.atlas import Atlas, priors_at
from mrigui.tasks.brain.classes import CLASS_OF_NUMBER, NUMBER_TABLE, UNKNOWN_NUMBER, Class
from mrigui.tasks.brain.labelling.placing import place
from mrigui.tasks.brain.labelling.signal import transformed
from mrigui.tasks.brain.labelling.tidying import tidy
from mrigui.tasks.brain.labelling.view import View
from mrigui.tasks.brain.labelling.voxels import LesionRule, VoxelLabeller

HEALTHY = ("brainchop_T1w", "colin27_T1w", "niivue_otsu_T1w", "niivue_register_T2w")
WITH_UNMARKED_LESIONS = ("mslong_p01_T1w", "mslong_p03_T2w", "mslong_p09_FLAIR", "mslong_p12_FLAIR")
GLIOMAS = ("TCIA01_499", "TCIA02_606", "TCIA03_265", "TCIA10_628", "TCIA10_637", "TCIA10_639", "TCIA13_623")
"""Away from the tumour, the second stage finds under 5 mL in these FLAIR scans. That is taken to be normal caps."""
TUMOUR_MARGIN_MM = 10
LATER_VISITS = ("P14-visit2_FLAIR.nii.gz", "P14-visit3_FLAIR.nii.gz")
HELD_OUT = "p19"
LEAST_CONFIDENCE = 0.6
SUSPECT_PROBABILITY = 0.1
SUSPECT_CONTRAST = 0.2
"""Deep white matter that differs by this share from its median may be a lesion."""


@dataclass(frozen=True)
class Source:
    """One real scan, and what is known of its lesions."""

    scan: Path
    lesion_mask: Path | None = None
    is_healthy: bool = False
    tumour_mask: Path | None = None


def second_sources(data: Path) -> list[Source]:
    """The real scans of the second stage."""
    anatomy = data / "anatomy/train"
    sources = [Source(anatomy / f"{name}.nii.gz", is_healthy=True) for name in HEALTHY]
    sources += [Source(anatomy / f"{name}.nii.gz") for name in WITH_UNMARKED_LESIONS]
    for person in ("p07", HELD_OUT):
        mask = data / f"brain/lesion_shapes/ms/{person}_lesions_MNI.nii.gz"
        sources.append(Source(anatomy / f"mscross_{person}_FLAIR_stripped.nii.gz", mask))
    for scan in sorted(data.glob("brain/lesions/images/*")):
        sources.append(Source(scan, data / "brain/lesions/labels" / scan.name.replace("_FLAIR", "")))
    return sources


def third_sources(data: Path) -> list[Source]:
    """The real scans of the third stage: one for each person, and clinical FLAIR scans with normal white matter."""
    sources = [source for source in second_sources(data) if source.scan.name not in LATER_VISITS]
    for person in GLIOMAS:
        name = f"Brats18_{person}_1"
        folder = data / "glioma/train" / name
        tumour = folder / f"{name}_seg.nii.gz"
        sources.append(Source(folder / f"{name}_flair.nii.gz", is_healthy=True, tumour_mask=tumour))
    return sources


def anatomy_of(scan: Volume, model: Model) -> tuple[Array, Array]:
    """Label a scan as if it had no lesions, with unsure voxels unknown. Also return where lesions are suspected."""
    network = load_network(model, Brain().network).requires_grad_(False)
    atlas = Atlas.of(model.metadata.blueprint)
    placed = place(scan, network, atlas, torch.device("cpu"), Control())
    view = View(network, placed.signal, placed.to_atlas, atlas, mirror=True)
    labeller = VoxelLabeller(scan, view, LesionRule(outline=1, certainty=1), None)
    in_white_matter = placed.evidence.probabilities.argmax(-1) == Class.WHITE_MATTER
    white_level = placed.signal.at(placed.evidence.positions[in_white_matter]).median()

    numbers = np.zeros(scan.shape, np.uint16)
    is_unsure = np.zeros(scan.shape, bool)
    is_suspect = np.zeros(scan.shape, bool)
    for block, _ in labeller.blocks(Control()):
        is_wanted, positions = labeller.wanted_in(block)
        probabilities, is_right = view.guess(positions)
        is_deep = priors_at(atlas.probabilities, transformed(placed.to_atlas, positions))[:, Class.WHITE_MATTER] > 0.7
        stands_out = (placed.signal.at(positions) / white_level - 1).abs() > SUSPECT_CONTRAST
        is_suspect[block][is_wanted] = (probabilities[:, Class.LESION] > SUSPECT_PROBABILITY) | (is_deep & stands_out)
        probabilities[:, Class.WHITE_MATTER] += probabilities[:, Class.LESION]
        confidence, classes = probabilities[:, : Class.LESION].max(-1)
        numbers[block][is_wanted] = NUMBER_TABLE[classes.numpy(), is_right.int().numpy()]
        is_unsure[block][is_wanted] = confidence < LEAST_CONFIDENCE
    tidy(numbers, scan.spacing, labeller.is_sure_lesion)
    numbers[is_unsure] = UNKNOWN_NUMBER
    return numbers, is_suspect


def mask_on(scan: Volume, path: Path) -> Array:
    """Read a mask of a scan."""
    mask = in_axis_order_of(scan, open_case(path).volumes[0])
    assert mask.same_grid(scan)
    return mask.voxels > 0


def labels_of(source: Source, model: Model) -> Volume:
    """The label map to train on."""
    scan = open_case(source.scan).volumes[0]
    numbers, is_suspect = anatomy_of(scan, model)
    classes = CLASS_OF_NUMBER[numbers]
    if source.lesion_mask:
        is_lesion = mask_on(scan, source.lesion_mask)
        # The model takes the edge of a lesion for cortex.
        numbers[scipy.ndimage.binary_dilation(is_lesion, iterations=3) & (classes == Class.CORTEX)] = UNKNOWN_NUMBER
        numbers[is_lesion] = NUMBER_TABLE[Class.LESION, 0]
    elif not source.is_healthy:
        may_be_lesion = np.isin(classes, (Class.WHITE_MATTER, Class.CORTEX))
        numbers[scipy.ndimage.binary_dilation(is_suspect) & may_be_lesion] = UNKNOWN_NUMBER
    if source.tumour_mask:
        distances = scipy.ndimage.distance_transform_edt(~mask_on(scan, source.tumour_mask), scan.spacing)
        numbers[distances < TUMOUR_MARGIN_MM] = UNKNOWN_NUMBER
    return replace(scan.derive(numbers, "labels", Kind.LABELS), origin=scan.origin)


def build(stage: str, model: Model, data: Path, out: Path) -> None:
    """Write the two folders."""
    shutil.copytree(data / "brain/labelmaps", out / "train/labelmaps", dirs_exist_ok=True)
    others = shutil.ignore_patterns(f"{HELD_OUT}_*")
    shutil.copytree(data / "brain/lesion_shapes/ms", out / "train/lesion_shapes", ignore=others, dirs_exist_ok=True)
    for source in {"second": second_sources, "third": third_sources}[stage](data):
        folder = out / ("validation" if f"_{HELD_OUT}_" in source.scan.name else "train")
        write_nifti(labels_of(source, model), folder / "labels" / source.scan.name)
        (folder / "images").mkdir(exist_ok=True)
        shutil.copyfile(source.scan, folder / "images" / source.scan.name)
        print(source.scan.name, flush=True)


if __name__ == "__main__":
    build(sys.argv[1], read_model(Path(sys.argv[2])), Path(sys.argv[3]), Path(sys.argv[4]))
