"""What reconstructions do to lesions, on FLAIR scans of three people with MS whom no bundled one was trained on.

.venv/bin/python benchmarks/reconstructed_lesions.py MODEL... [SETTING=VALUE]...

Of each scan, the slab with the most small lesions is measured in simulation: by default with one coil, 1% noise and a
quarter of the lines. The table gives the means over the three.

For a model with an error bar, "knowing the truth" is the rank correlation that the actual errors under eight other
masks reach. No error bar has the true image to work that out, so it shows about how high the figure can go.
"""

import sys
from dataclasses import replace

from common import DATA

# isort: split
import numpy as np
from scipy import ndimage, stats

import mrigui
from mrigui.scans.intensity import peak_of
from mrigui.scans.measures import quality, spots

FOLDER = DATA / "brain" / "lesions"
VISITS = ("P14-visit1", "P18-visit1", "P39-visit1")
SLAB_SLICES = 8
NINETY_PERCENT = 1.645
"""The half width of a normal distribution's 90% interval, in deviations."""
LOCAL_SIDE = 5
OTHER_SEEDS = range(1, 9)
FORMATS = {
    "gain": "{:.2f} dB",
    "test lesions": "{:.1%}",
    "MS lesions": "{:.1%}",
    "invented spots": "{:.0f} per litre",
    "90% interval holds": "{:.1%}",
    "rank correlation": "{:.2f}",
    "knowing the truth": "{:.2f}",
}


def slab_of(visit):
    """The neighbouring axial slices that cut the most small lesions, and their lesion mask."""
    [scan] = mrigui.open_case(FOLDER / "images" / f"{visit}_FLAIR.nii.gz").volumes
    [labels] = mrigui.open_case(FOLDER / "labels" / f"{visit}.nii.gz").volumes
    numbered, _ = ndimage.label(labels.voxels, np.ones((3, 3, 3)))
    is_small = np.bincount(numbered.ravel()) * np.prod(scan.spacing) <= spots.SMALL_LESION_MM3
    by_first_slice = np.convolve(is_small[numbered].sum((0, 1)), np.ones(SLAB_SLICES), "valid")
    first = int(by_first_slice.argmax())
    slab = np.s_[..., first : first + SLAB_SLICES]
    return mrigui.Volume(np.maximum(scan.voxels[slab], 0).astype(np.float32), scan.affine), labels.voxels[slab]


def local_size(errors):
    """The root mean square of each pixel's square."""
    return np.sqrt(np.abs(ndimage.uniform_filter(errors**2, (LOCAL_SIDE, LOCAL_SIDE, 1))))


def rank_correlation(stated, error, anatomy):
    """Spearman's correlation of the stated and the actual error's local sizes."""
    return stats.spearmanr(local_size(error)[anatomy], local_size(stated)[anatomy]).statistic


def error_under_other_masks(model, scan, settings):
    """The root mean square error of each pixel's first estimate, over other masks and other noise."""
    squares = []
    for seed in OTHER_SEEDS:
        outputs = mrigui.infer(model, scan, **settings | {"seed": seed, "steps": 1, "samples": 1})
        squares.append((outputs["reconstruction"].voxels - scan.voxels) ** 2)
    return np.sqrt(np.mean(squares, 0))


def measure(model, scan, mask, settings):
    """One model's figures on one slab, by their names in `FORMATS`."""
    truth = scan.voxels
    peak = peak_of(truth)
    outputs = mrigui.infer(model, scan, **settings)
    image = outputs["reconstruction"].voxels
    lesions = quality.small_lesions(truth, scan.spacing, peak)
    diseased = mrigui.infer(model, replace(scan, voxels=truth + lesions), **settings)["reconstruction"].voxels
    figures = {
        "gain": quality.psnr(image, truth, peak) - quality.psnr(outputs["undersampled"].voxels, truth, peak),
        "test lesions": quality.contrast_kept(diseased, image, lesions),
        "MS lesions": spots.real_contrast_kept(image, truth, mask, scan.spacing),
        "invented spots": spots.invented_spots(image, truth, scan.spacing, peak),
    }
    if "uncertainty" in outputs:
        stated = outputs["uncertainty"].voxels
        error = np.abs(image - truth)
        anatomy = truth > quality.ANATOMY * peak
        figures["90% interval holds"] = np.mean((error <= NINETY_PERCENT * stated)[anatomy])
        figures["rank correlation"] = rank_correlation(stated, error, anatomy)
        figures["knowing the truth"] = rank_correlation(error_under_other_masks(model, scan, settings), error, anatomy)
    return figures


def main():
    """Print a row for each model."""
    if not FOLDER.exists():
        print(f"Skipped: {FOLDER} is missing.")
        return
    models = [word for word in sys.argv[1:] if "=" not in word]
    settings = {"acceleration": 4} | dict(word.split("=") for word in sys.argv[1:] if "=" in word)
    slabs = [slab_of(visit) for visit in VISITS]
    print("| model |", " | ".join(FORMATS), "|")
    print("|---" * (len(FORMATS) + 1) + "|")
    for model in models:
        measured = [measure(model, scan, mask, settings) for scan, mask in slabs]
        cells = dict.fromkeys(FORMATS, "")
        for name in measured[0]:
            cells[name] = FORMATS[name].format(np.mean([figures[name] for figures in measured]))
        print(f"| `{model}` |", " | ".join(cells.values()), "|", flush=True)


if __name__ == "__main__":
    main()
