"""A head with known maps, and its weighted scans."""

import json

import numpy as np

from mrigui.scans.sample import TISSUE_VALUES, head_labels
from mrigui.scans.volume import Volume
from tests.helpers import oblique_affine, save_nifti

LABELS = head_labels(spacing=2.5).voxels[:, :, 34:42]
AFFINE = oblique_affine((2, 2, 4))
PD, T1, T2 = np.moveaxis(TISSUE_VALUES[LABELS] * (1000, 1, 1), -1, 0)


def scan(name, voxels, **acquisition):
    return Volume(voxels.astype(np.float32), AFFINE, name, acquisition=acquisition)


def spin_echoes(noise=0, train=1, seed=0):
    rng, scans = np.random.default_rng(seed), []
    for name, (repetition, echo) in {"T1w": (0.5, 0.01), "T2w": (4.0, 0.1), "PDw": (3.5, 0.012)}.items():
        signal = PD * np.exp(-echo / T2) * (1 - np.exp(-(repetition - (train > 1) * train * 0.01) / T1))
        real, imaginary = rng.normal(0, noise, (2, *signal.shape))
        fields = {"EchoTrainLength": train} | ({"EchoSpacing": 0.01} if train > 1 else {})
        scans.append(scan(name, np.hypot(signal + real, imaginary), RepetitionTime=repetition, EchoTime=echo, **fields))
    return scans


def save_case(folder, scans, prefix=None):
    for volume in scans:
        stem = (f"{folder.name}_" if prefix is None else prefix) + volume.name
        save_nifti(folder / f"{stem}.nii.gz", volume.voxels, volume.affine)
        (folder / f"{stem}.json").write_text(json.dumps(volume.acquisition))
    return folder
