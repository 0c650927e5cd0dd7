"""Restoring and segmenting models say when a scan is not what they are made for."""

from dataclasses import replace

import numpy as np
import pytest

import mrigui
from mrigui.engine.control import Control
from mrigui.engine.library import find_model
from mrigui.scans.case import Case
from mrigui.scans.volume import Content, Volume
from mrigui.tasks import task_of
from mrigui.tasks.segment.channels import jobs_in as channel_jobs
from mrigui.workflow.jobs import jobs_in
from mrigui.workflow.running import run_model, run_to_end


def scan(name, content=Content.MAGNITUDE, spacing=(1, 1, 3), **acquisition):
    voxels = np.random.default_rng(0).normal(100, 5, (16, 16, 4)).astype(np.float32)
    return Volume(voxels, np.diag([*spacing, 1.0]), name, acquisition=acquisition, content=content)


def computed(model_name, *scans, **values):
    model = find_model(model_name, [])
    settings = task_of(model).inference_settings(device="cpu", **values)
    jobs = jobs_in(model, Case("case", scans), settings)
    return [run_to_end(run_model(model, job, settings, Control())) for job in jobs]


@pytest.mark.parametrize("model", ["denoise", "slices-interpolate"])
@pytest.mark.parametrize("content", [Content.MAP, Content.PHASE, Content.CT])
def test_what_is_no_magnitude_is_restored_with_a_warning_and_stays_what_it_was(model, content):
    plain, other = computed(model, scan("plain"), scan("other", content))
    assert not plain.provenance.warnings
    [warning] = other.provenance.warnings
    assert warning.startswith(f"other is {content.in_words}")
    assert [output.content for output in other.result.outputs.values()] == [content]


def test_a_scanners_phase_image_is_denoised_only_when_it_is_given_alone():
    phase = scan("phase", Content.PHASE, ImageType=["ORIGINAL", "PRIMARY", "P"])
    [beside] = computed("denoise", phase, scan("magnitude"))
    assert [each.name for each in beside.provenance.inputs] == ["magnitude"]
    [alone] = computed("denoise", phase)
    assert "is a phase image" in alone.provenance.warnings[0]


@pytest.mark.parametrize(
    ("spacing", "thickness", "doubts"),
    [(6, 5, []), (8, 6, ["split them in 6 at most"]), (6, 2, ["only 33%"]), (2, 5, ["2.5 times as thick"])],
)
def test_slices_far_from_the_trained_ones_are_doubted(spacing, thickness, doubts):
    [result] = computed("slices-interpolate", scan("t2", spacing=(1, 1, spacing), SliceThickness=thickness))
    for doubt, warning in zip(doubts, result.provenance.warnings, strict=True):
        assert doubt in warning


def test_a_channel_is_matched_only_to_what_it_takes():
    t2, t2_map, adc = scan("T2 tse"), scan("map T2", Content.MAP), scan("ADC", Content.MAP)
    [job] = channel_jobs(("T2", "ADC"), Case("case", (t2_map, t2, adc)), None)
    assert job.volumes == (t2, adc)
    ct = Case("case", (scan("head", Content.CT),))
    assert channel_jobs(("CT",), ct, None) == channel_jobs(("image",), ct, None) == [ct]
    with pytest.raises(mrigui.UserError, match="head is a CT scan, and the model needs T1"):
        channel_jobs(("T1",), ct, None)


def test_a_ct_that_the_user_insists_on_is_segmented_with_a_warning():
    ct = replace(scan("head", Content.CT), affine=np.eye(4))
    [result] = computed("hippocampus", ct, channels="T1=head")
    assert "head is a CT scan" in result.provenance.warnings[0]
