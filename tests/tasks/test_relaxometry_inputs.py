"""Studies that hold more than the fit needs, or hold it in another form, give the right maps or say why not."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

import mrigui
from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice
from mrigui.engine.library import find_model
from mrigui.engine.task import DataSource
from mrigui.scans.case import Case
from mrigui.scans.kspace import KSpace
from mrigui.scans.parameter_file import read_corrections
from mrigui.scans.volume import Volume
from mrigui.tasks import find_task
from tests.helpers import SHARED, needs_real_data, write_series
from tests.relaxometry import save_case, spin_echoes

TASK = find_task("relaxometry")
SQUARE = np.pad(np.ones((16, 16, 2)), ((4, 4), (4, 4), (0, 0)))
INVERSIONS = (0.08, 0.3, 0.7, 1.5, 3.0)
T1 = 0.9
T2 = 0.07


class Fitted(NamedTuple):
    outputs: dict
    notes: str
    warnings: str

    def median(self, name):
        voxels = self.outputs[name].voxels
        return np.median(voxels[voxels != 0])


def fitted(scans, model=None, **values):
    model = model or find_model("relaxometry-fit", TASK.methods)
    predictor = TASK.predictor(model, TASK.inference_settings(device="cpu", **values))
    *events, result = predictor.predict(Case("sub-01", tuple(scans)), Control())
    notes = [event.text for event in events if type(event) is Notice]
    warnings = [event.text for event in events if isinstance(event, Doubt)]
    return Fitted(result.outputs, " ".join(notes), " ".join(warnings))


def scan(name, level, **acquisition):
    return Volume((SQUARE * level).astype(np.float32), np.eye(4), name, acquisition=acquisition)


def recovery(inversion):
    return 1000 * (1 - 1.9 * np.exp(-inversion / T1) + 0.9 * np.exp(-5 / T1))


def inversions(part, name=""):
    return [
        scan(f"sub-01_inv-{number}_{name}IRT1", part(recovery(time)), InversionTime=time, RepetitionTime=5)
        for number, time in enumerate(INVERSIONS)
    ]


def echoes(noise=0, times=(0.01, 0.03, 0.06, 0.1, 0.2, 0.3)):
    rng = np.random.default_rng(0)
    scans = []
    for time in times:
        echo = scan(f"te{1000 * time:.0f}", 1000 * np.exp(-time / T2), EchoTime=time, RepetitionTime=3)
        real, imaginary = rng.normal(0, noise, (2, *SQUARE.shape))
        scans.append(replace(echo, voxels=np.hypot(echo.voxels + real, imaginary)))
    return scans


def spoiled(degrees):
    angle, left = np.radians(degrees), np.exp(-0.015 / T1)
    return 20000 * np.sin(angle) * (1 - left) / (1 - left * np.cos(angle))


def flips(b1):
    return [scan(f"flip{angle}", spoiled(b1 * angle), FlipAngle=angle, RepetitionTime=0.015) for angle in (3, 18)]


PHASES = np.linspace(0, 2 * np.pi, len(SQUARE))[:, None, None]
REAL = inversions(lambda signal: signal * np.cos(PHASES), "part-real_")
IMAGINARY = inversions(lambda signal: signal * np.sin(PHASES), "part-imag_")


@pytest.mark.parametrize(
    ("scans", "density"),
    [
        (inversions(lambda signal: signal), 1000),
        (inversions(lambda signal: -signal, "part-real_"), 1000),
        ([*REAL, *IMAGINARY], 1000),
        ([*REAL, *IMAGINARY, *inversions(lambda signal: 2 * abs(signal))], 2000),
        ([*inversions(lambda signal: signal, "part-real_"), scan("flair", 50, InversionTime=2.5, EchoTime=0.1)], 1000),
    ],
)
def test_inversion_recovery_is_fitted_from_whichever_parts_there_are(scans, density):
    result = fitted(scans)
    np.testing.assert_allclose(result.outputs["T1map"].voxels, T1 * SQUARE, rtol=2e-3)
    np.testing.assert_allclose(result.outputs["PDmap"].voxels, density * SQUARE, rtol=2e-3)
    assert not result.warnings


def test_real_parts_of_any_phase_give_t1():
    result = fitted(REAL)
    np.testing.assert_allclose(result.outputs["T1map"].voxels[4:20, 4:20], T1, rtol=2e-3)
    assert result.outputs["PDmap"].voxels.min() == 0


def test_one_slice_with_its_times_on_the_third_axis():
    voxels = np.stack([SQUARE[..., 0] * abs(recovery(time)) for time in INVERSIONS], -1)
    stack = Volume(voxels, np.eye(4), acquisition={"InversionTime": list(INVERSIONS), "RepetitionTime": 5})
    result = fitted([stack])
    np.testing.assert_allclose(result.outputs["T1map"].voxels, T1 * SQUARE[..., :1], rtol=2e-3)
    assert "read as one slice" in result.notes
    with pytest.raises(mrigui.UserError, match="lists 5 values of InversionTime"):
        fitted([replace(stack, voxels=voxels[..., :4], acquisition={**stack.acquisition, "ScanningSequence": "IR"})])


def test_a_scanners_map_is_left_out_unless_the_user_says_otherwise():
    scans = [*echoes(), scan("own", 70, EchoTime=0.01, RepetitionTime=3, ImageType=["DERIVED", "PRIMARY", "T2 MAP"])]
    result = fitted(scans)
    assert result.median("T2map") == pytest.approx(T2, rel=2e-3)
    assert "leave out own (a calculated map)" in result.notes
    assert not fitted(scans, parameters="own: use=no").notes
    assert "own is a calculated map" in fitted(scans, parameters="own: use=yes").warnings


def test_only_the_transmit_field_corrects_the_angles():
    others = [scan("sub-01_RB1map", 1.3), scan("sub-01_flip-1_TB1DAM", 900, FlipAngle=30, RepetitionTime=0.9)]
    result = fitted([*others, *flips(0.85), scan("sub-01_TB1map", 85)])
    assert (result.median("T1map"), result.warnings) == (pytest.approx(T1, rel=2e-3), "")
    assert "several B1 maps" in fitted([*flips(0.85), scan("a_TB1map", 85), scan("b_TB1map", 99)]).warnings


def test_a_b1_map_in_another_unit_is_refused_until_that_is_given():
    angles = scan("tfl_b1map_2", 680, ImageType=["DERIVED", "PRIMARY", "FLIP ANGLE MAP"])
    scans = [*flips(0.85), scan("tfl_b1map_1", 110, ImageType=["ORIGINAL", "PRIMARY", "M"]), angles]
    with pytest.raises(mrigui.UserError, match="tfl_b1map_2 reads about 680"):
        fitted(scans)
    assert fitted(scans, parameters="b1map_2: gain=800").median("T1map") == pytest.approx(T1, rel=2e-3)
    assert fitted(scans, parameters="b1map_2: use=no").median("T1map") == pytest.approx(T1 * 0.85**2, rel=0.02)
    with pytest.raises(mrigui.UserError, match="holds angles"):
        fitted([*flips(1), scan("TB1map", 80, Units="degrees")])
    assert "about 55% of the nominal" in fitted([*flips(1), scan("TB1map", 55)]).warnings


@pytest.mark.parametrize("keeps_scale", [True, False])
def test_philips_series_are_brought_to_one_scale_or_doubted(tmp_path, keeps_scale):
    for number, (angle, rescale, scale) in enumerate([(3, 1.5, 3.5), (18, 4.0, 2.5)], 1):

        def fill(header, _, angle=angle, scale=scale):
            header.PixelData = np.full((12, 10), round(spoiled(angle) * scale), np.uint16).tobytes()
            if keeps_scale:
                header.private_block(0x2005, "Philips MR Imaging DD 001", create=True).add_new(0x0E, "FL", scale)

        tags = {"Manufacturer": "Philips", "RescaleSlope": rescale, "RescaleIntercept": 0, "ScanningSequence": "GR"}
        write_series(tmp_path, 2, number, fill, FlipAngle=angle, RepetitionTime=15, EchoTime=2, **tags)
    result = fitted(mrigui.open_case(tmp_path).volumes)
    if keeps_scale:
        assert (result.median("T1map"), result.warnings) == (pytest.approx(T1, rel=5e-3), "")
        assert result.median("PDmap") == pytest.approx(20000 * 1.5 * 3.5, rel=5e-3)
    else:
        assert "has lost that scale" in result.warnings


@pytest.mark.parametrize("noise", [0, 20, 100, 200])
def test_noise_alone_gives_no_warning(noise):
    assert not fitted(echoes(noise)).warnings


@pytest.mark.parametrize("noise", [0, 20])
def test_an_image_that_the_equation_cannot_explain_is_named(noise):
    scans = echoes(noise)
    scans[2] = replace(scans[2], voxels=1.5 * scans[2].voxels)
    assert "te60 is off by" in fitted(scans).warnings


def test_times_at_the_end_of_their_range_are_doubted():
    same = [scan(f"te{time}", 500, EchoTime=time, RepetitionTime=3) for time in (0.01, 0.05)]
    assert "T2 is at the end of the range" in fitted(same).warnings


@pytest.mark.parametrize(("first_echo", "is_usual"), [(0.8, True), (0.3, False), (1.5, False)])
def test_only_a_first_echo_that_is_a_little_low_is_put_down_to_stimulated_echoes(first_echo, is_usual):
    first, *others = echoes(times=0.01 * np.arange(1, 17))
    result = fitted([replace(first, voxels=first_echo * first.voxels), *others])
    assert ("stimulated echoes" in result.notes) == is_usual
    assert ("is off by" in result.warnings) != is_usual


@pytest.mark.parametrize("step", [1, 2])
def test_raw_data_are_doubted_if_they_are_undersampled(step):
    scans = []
    for echo in echoes(noise=1):
        samples = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(echo.voxels[..., 0]), norm="ortho"))
        raw = KSpace(samples * (np.arange(len(samples)) % step == 0), ("readout", "phase"))
        scans.append(replace(echo, voxels=raw.zero_filled(), raw=raw))
    assert ("only 50% of its k-space" in fitted(scans).warnings) == (step == 2)


@needs_real_data
@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
@pytest.mark.parametrize(
    ("names", "parameters"),
    [
        (["nist_phantom/t1_ir"], None),
        (["nist_phantom/t2_mese"], None),
        (["qmrlab_brain/inversion_recovery.nii.gz"], None),
        (["qmrlab_brain/mono_t2.nii.gz"], None),
        (["qmrlab_brain/vfa_t1.nii.gz", "qmrlab_brain/vfa_t1_B1map.nii.gz"], "TR=15"),
    ],
)
def test_real_scans_give_no_warning(names, parameters):
    scans = [volume for name in names for volume in mrigui.open_case(SHARED / "relaxometry" / name).volumes]
    result = fitted(scans, parameters=parameters)
    assert not result.warnings
    assert "not used" not in result.notes


@pytest.mark.parametrize(
    ("fields", "is_doubt"),
    [
        ({"ETL": 8}, True),
        ({"echo_train_length": 8}, True),
        ({"EchoTrainLenght": 8}, True),
        ({"EchoTrainLength": "8 echoes"}, True),
        ({"Gain": 2}, True),
        ({"TE (ms)": 12}, False),
    ],
)
def test_a_field_that_is_meant_as_a_parameter_and_not_read_is_named(fields, is_doubt):
    first, *others = echoes()
    result = fitted([replace(first, acquisition={**first.acquisition, **fields}), *others])
    [name] = fields
    assert f"field {name!r} of te10 is not used" in (result.warnings if is_doubt else result.notes)
    assert bool(result.warnings) == is_doubt


def test_a_refusal_names_the_field_that_was_misspelt():
    scans = [scan(f"te{time}", 500, TE=time, RepetitionTime=3) for time in (10, 50)]
    with pytest.raises(mrigui.UserError, match="'TE' of te10 is not used: the echo time is read from EchoTime"):
        fitted(scans)


def test_what_is_given_and_not_used_is_named(tmp_path):
    table = tmp_path / "p.csv"
    table.write_text(
        "case,scan,Echo time,flip angle (deg),remarks\n\nSUB-01.zip,te30,30 ms,90°,moved\nsub-1,te60,61,,\n"
        ",te10,12,,\n,te10,10,,\n",
        "utf-8",
    )
    result = fitted(echoes(), parameters_file=str(table), parameters="ESP=9 TR=3000")
    assert result.median("T2map") == pytest.approx(T2, rel=2e-3)
    named = ["not used: 'remarks'", "rows for sub-1 are", "Row 3 of p.csv gives flip for", "Row 5", "gives ESP for *"]
    assert [words for words in named if words not in result.notes] == []
    assert "Row 6" not in result.notes
    with pytest.raises(mrigui.UserError, match="gives TE twice"):
        fitted(echoes(), parameters="te10: TE=10 TE=30")


@pytest.mark.parametrize("text", ["scan,TR\nT1w,0.5 s", "scan,TR (s)\nT1w,0.5", "scan,flip (ms)\nT1w,5"])
def test_another_unit_is_refused(tmp_path, text):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(mrigui.UserError, match=r"Row 2 of p\.csv"):
        read_corrections(tmp_path / "p.csv")


def test_a_model_knows_the_times_of_its_training_scans_and_training_names_stray_rows(tmp_path):
    for number in (1, 2):
        save_case(tmp_path / f"p{number}", spin_echoes(10, seed=number))
    (tmp_path / "Parameters.CSV").write_text("case,scan,TE\n,T2w,200\np9,T1w,11\n")
    settings = TASK.training_settings()
    data = TASK.load_data(DataSource(tmp_path), settings, lambda _: None)
    assert "rows for p9 are not used" in data.report.notes[-1]
    bundled = find_model("relaxometry", [])

    def doubts(start, echo):
        blueprint = TASK.blueprint(data, settings, start)
        model = replace(bundled, metadata=bundled.metadata.model_copy(update={"blueprint": blueprint}))
        return "not trained for" in fitted(spin_echoes(10), model, parameters=f"T2w: TE={echo}").warnings

    assert (doubts(None, 200), doubts(None, 100)) == (False, True)
    assert (doubts(bundled, 200), doubts(bundled, 100), doubts(bundled, 300)) == (False, False, True)
