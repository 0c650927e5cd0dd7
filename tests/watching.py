"""Small DICOM studies, and a routine that labels them at once."""

from dataclasses import replace

import numpy as np

from mrigui.engine.events import Result
from mrigui.engine.models import Metadata, Model
from mrigui.scans.volume import Kind
from mrigui.tasks.denoise import Denoise
from tests.helpers import write_series

ROUTINE = """
format_version = 1
title = "Spots"
[[step]]
model = "spots"
contrasts = ["T1", "FLAIR"]
visits = 2
[views]
labels = "spots"
"""


class SpotLabeller:
    def predict(self, case, _control):
        [scan] = case.volumes
        labels = scan.derive((scan.voxels > 10).astype(np.uint16), "labels", Kind.LABELS)
        yield Result({"labels": replace(labels, labels={1: "spot"})})


class Spots(Denoise):
    name = "spots"
    methods = (Model("spots", Metadata(task="spots")),)

    def predictor(self, *_):
        return SpotLabeller()


def write_routine(home):
    (home / "routines").mkdir(parents=True, exist_ok=True)
    (home / "routines" / "spots.toml").write_text(ROUTINE)


def write_study(folder, patient="P1", date="20240229", contrast="T1", number=1, slices=3, **tags):
    """One series of a study, with a spot whose size tells the series' number. Returns its files."""

    def edit(header, index):
        pixels = np.full((12, 10), 2, np.uint16)
        pixels[: 1 + number % 10, :4] = 17
        header.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
        header.SOPInstanceUID = f"{header.SeriesInstanceUID}.{index + 1}"

    study = f"2.25.{int.from_bytes(patient.encode())}.{date}"
    fields = {
        "PatientID": patient,
        "StudyDate": date,
        "StudyInstanceUID": study,
        "FrameOfReferenceUID": f"{study}.0",
        "SeriesInstanceUID": f"{study}.{number}",
        "SeriesDescription": contrast,
    }
    return write_series(folder, slices, number, edit, **fields | tags)
