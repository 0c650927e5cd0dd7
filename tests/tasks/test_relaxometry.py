import csv
import json
import pickle
import subprocess
import sys
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import ndimage

import mrigui
from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice
from mrigui.engine.library import find_model
from mrigui.engine.training.history import read_history
from mrigui.engine.training.runs import Run
from mrigui.networks.mappers import Coupling, Statistics, adain
from mrigui.scans.case import Case
from mrigui.scans.parameter_file import notes_on_file, read_corrections
from mrigui.scans.parameters import frame_parameters, typed_corrections, written_corrections
from mrigui.scans.volume import Kind, Volume
from mrigui.tasks import find_task
from tests.cases import set_up
from tests.helpers import SHARED, needs_real_data
from tests.relaxometry import AFFINE, LABELS, PD, T1, T2, save_case, scan, spin_echoes

TINY = {
    "widths": [8, 8],
    "blocks": [1, 1],
    "patch": 24,
    "batch_size": 4,
    "validate_every": 1000,
    "precision": "float32",
    "device": "cpu",
}
BRAIN = np.isin(LABELS, (4, 5))


def maps_of(scans, model="relaxometry-fit", **settings):
    outputs = mrigui.infer(model, Case("case", tuple(scans)), **settings)
    return {name: volume.voxels for name, volume in outputs.items()}


def error(found, truth):
    return np.median(np.abs(found[BRAIN] / truth[BRAIN] - 1))


def assert_exact(maps, **truths):
    assert list(maps) == [*truths, "residual"]
    for name, truth in truths.items():
        np.testing.assert_allclose(maps[name][BRAIN], truth[BRAIN], rtol=2e-3)
        assert not maps[name][LABELS == 0].any()
    assert maps["residual"][BRAIN].max() < 0.1


def edited(volume, **fields):
    return replace(volume, acquisition={k: v for k, v in {**volume.acquisition, **fields}.items() if v is not None})


@pytest.mark.parametrize("train", [1, 12])
def test_the_fit_inverts_spin_echoes_and_fast_ones(train):
    assert_exact(maps_of(spin_echoes(train=train)), T1map=T1, T2map=T2, PDmap=PD)


def test_the_fit_inverts_an_imperfect_inversion_through_its_null():
    times = (0.05, 0.3, 0.6, 1.2, 2.5)
    signals = [PD * np.abs(1 - 1.85 * np.exp(-time / T1) + 0.85 * np.exp(-4 / T1)) for time in times]
    scans = [
        scan(f"ti{time}", each, InversionTime=time, RepetitionTime=4) for time, each in zip(times, signals, strict=True)
    ]
    assert_exact(maps_of(scans), T1map=T1, PDmap=PD)


def test_echoes_in_one_file_give_t2_and_clipped_samples_are_left_out():
    echoes = np.arange(1, 9) * 0.02
    signals = np.minimum(9 * PD[..., None] * np.exp(-echoes / T2[..., None]), 4095)
    assert (signals[BRAIN] == 4095).any()
    assert_exact(maps_of([scan("mese", signals, EchoTime=echoes.tolist())]), T2map=T2, PDmap=9 * PD)


@pytest.mark.parametrize("b1_unit", [1, 100])
def test_flip_angles_give_t1_with_a_b1_map_in_either_unit(b1_unit):
    b1, left = np.linspace(0.8, 1.2, len(PD))[:, None, None] * np.ones_like(PD), np.exp(-0.015 / T1)
    angles = {degrees: np.radians(degrees) * b1 for degrees in (3, 20)}
    scans = [
        scan(
            f"flip{degrees}",
            PD * np.sin(angle) * (1 - left) / (1 - left * np.cos(angle)),
            FlipAngle=degrees,
            RepetitionTime=0.015,
        )
        for degrees, angle in angles.items()
    ]
    assert_exact(maps_of([*scans, scan("sub-1_TB1map", b1_unit * b1)]), T1map=T1, PDmap=PD)
    assert error(maps_of(scans)["T1map"], T1) > 0.05


def test_a_gain_that_is_given_is_undone_and_what_was_assumed_is_on_the_result(tmp_path, cli):
    t1w, *others = spin_echoes()
    folder = save_case(tmp_path / "sub-01", [replace(t1w, voxels=1.1 * t1w.voxels), *others])
    assert error(maps_of(mrigui.open_case(folder).volumes)["T1map"], T1) > 0.1
    assert cli("infer", "relaxometry-fit", folder, "-o", tmp_path, "--set", "parameters=T1w: gain=1.1")[0] == 0
    assert error(nib.load(tmp_path / "sub-01_T1map.nii.gz").get_fdata(), T1) < 1e-3
    found = json.loads((tmp_path / "sub-01_T1map.json").read_text())["Found"]
    assert (found["scans"]["sub-01_T1w"]["gain"], found["scans"]["sub-01_T2w"]["gain"]) == (1.1, 1)
    assert "gains that were given" in found["assumed"][0]


def test_a_scan_on_another_grid_is_resampled_and_air_is_where_it_does_not_reach():
    t1w, t2w, pdw = spin_echoes()
    flipped = AFFINE @ np.array([[-1, 0, 0, len(PD) - 1], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    maps = maps_of([t1w, replace(t2w, voxels=t2w.voxels[::-1, :, :-1], affine=flipped), pdw])
    np.testing.assert_allclose(maps["T2map"][..., :-1][BRAIN[..., :-1]], T2[..., :-1][BRAIN[..., :-1]], rtol=2e-3)
    assert not maps["T2map"][..., -1].any()


@pytest.mark.parametrize("model", ["relaxometry", "relaxometry-fit"])
@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"EchoTime": None}, r"T1w has no echo time \(EchoTime\)"),
        ({"EchoTime": None, "RepetitionTime": None, "EchoTrainLength": None}, "T1w has no TR or TE"),
        ({"RepetitionTime": 500}, "T1w has TR 500000 ms .* wrong unit"),
        ({"EchoTime": 10}, "T1w has TE 10000 ms .* wrong unit"),
        ({"EchoTrainLength": 3}, r"T1w has no echo spacing \(EchoSpacing\)"),
        ({"ScanningSequence": "GR\\IR", "InversionTime": 0.9}, "T1w is an MP-RAGE"),
        ({"RepetitionTime": 3.6, "EchoTime": 0.012}, "cannot determine the maps"),
    ],
)
def test_what_is_missing_or_cannot_be_is_refused_by_name(model, fields, cause):
    t1w, *others = spin_echoes()
    with pytest.raises(mrigui.UserError, match=cause):
        maps_of([edited(t1w, **fields), *others], model)


def test_typed_parameters_fill_in_and_other_scans_of_a_study_are_left_out():
    t1w, *others = spin_echoes()
    scans = [
        edited(t1w, EchoTime=None, RepetitionTime=500),
        *others,
        scan("dwi", PD, ScanningSequence="EP", EchoTime=0.1),
    ]
    with pytest.warns(UserWarning, match="leave out dwi"):
        assert_exact(maps_of(scans, parameters="t1w: tr = 500, TE=10"), T1map=T1, T2map=T2, PDmap=PD)
    for typed, cause in {
        "T1w: TR=0.5 TE=10": "wrong unit",
        "T9: TE=1": "no such scan",
        "TE=ten": "not a number",
        "TX=1": "no parameter",
    }.items():
        with pytest.raises(mrigui.UserError, match=cause):
            maps_of(scans, parameters=typed)


@pytest.mark.parametrize(
    "text",
    [
        "case,scan,TR,TE,remarks\na,T1w,500,10.5,moved twice\n",
        "\ufeffCase; Scan; TR (ms); TE (ms);\r\na; T1w; 500; 10,5;\r\n;;;;\r\n",
        "scan\tcase\tRepetitionTime\tte\n\nT1w\ta\t500\t10.5",
        "sep=;\ncase;scan;TR;TE\na;T1w;500;10,5",
        'Knee study, spring, second site\n\n"case";"scan";"TR";"TE"\na;T1w;500;10,5',
    ],
)
def test_a_parameter_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "p.csv").write_bytes(text.encode())
    [found] = read_corrections(tmp_path / "p.csv")
    assert (found.case, found.scan, found.values) == ("a", "T1w", {"TR": [500], "TE": [10.5]})


@pytest.mark.parametrize(
    ("text", "cause"), [("scan;TR\nT2w;4.200", "may not be thousands"), ("scan,TF\nT2w,95", "no parameter 'tf'")]
)
def test_a_doubtful_cell_is_refused_with_its_row(tmp_path, text, cause):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(mrigui.UserError, match=rf"Row 2 of p\.csv .*{cause}"):
        read_corrections(tmp_path / "p.csv")


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        ("Times\ncase,scan,TR\na,T1w,500", ["The heading of p.csv is in row 2, and what stands above it is not used."]),
        ("case,scan,TR\na,T1w,500\n,T2w,4000", ["A row of p.csv that names no case is applied to every case: row 3."]),
        ("case,scan,TR\n,T2w,4000\na,T1w,500", []),
    ],
)
def test_a_title_and_merged_cells_in_a_parameter_file_are_named(tmp_path, text, notes):
    (tmp_path / "p.csv").write_text(text)
    assert notes_on_file(read_corrections(tmp_path / "p.csv"), ["a"]) == notes


def test_a_parameter_that_has_two_columns_is_refused(tmp_path):
    (tmp_path / "p.csv").write_text("scan,TE,Echo time\nT1w,10,12")
    with pytest.raises(mrigui.UserError, match="more than one column for 'TE'"):
        read_corrections(tmp_path / "p.csv")


def test_written_corrections_read_back_onto_their_own_images():
    assert written_corrections({1: {"use": "no"}, 0: {"TR": "550"}, 2: {}}) == "#1: TR=550; #2: use=no"
    assert written_corrections({}) == ""
    text = written_corrections({0: {"TR": "3300", "TE": " ", "use": "yes"}, 2: {"use": "no"}})
    pdw, t1w, t2w = frame_parameters(Case("case", tuple(spin_echoes())), typed_corrections(text))
    assert pdw.values == {"TR": 3.3, "ETL": 1}
    assert (t1w.values["TR"], t2w.values["TR"]) == (0.5, 4)
    assert (pdw.used, t1w.used, t2w.used) == (True, True, False)


def noisy(signal, seed):
    return np.abs(signal + np.random.default_rng(seed).normal(0, 3, signal.shape))


def inversions():
    times = np.array([0.05, 0.3, 0.6, 1.2, 2.5])
    efficiency = np.linspace(0.6, 1, len(PD))[:, None, None, None]
    recovered = 1 - (1 + efficiency) * np.exp(-times / T1[..., None]) + efficiency * np.exp(-4 / T1[..., None])
    signals = noisy(PD[..., None] * recovered, 0)
    signals[::2, :, :, 3] = np.nan
    return [scan("ir", signals, InversionTime=times.tolist(), RepetitionTime=4)]


def echo_train():
    echoes = np.arange(1, 9) * 0.02
    return [scan("mese", noisy(PD[..., None] * np.exp(-echoes / T2[..., None]), 0), EchoTime=echoes.tolist())]


def flip_angles():
    b1 = np.linspace(0.8, 1.2, len(PD))[:, None, None] * np.ones_like(PD)
    left = np.exp(-0.015 / T1)
    scans = [scan("TB1map", b1)]
    for degrees in (3, 20):
        angle = np.radians(degrees) * b1
        signal = 10 * PD * np.sin(angle) * (1 - left) / (1 - left * np.cos(angle))
        scans.append(scan(f"flip{degrees}", noisy(signal, degrees), FlipAngle=degrees, RepetitionTime=0.015))
    return scans


def live_result(model, scans, **values):
    task = find_task("relaxometry")
    job = Case("case", tuple(scans))
    settings = task.inference_settings(device="cpu", **values)
    *_, result = task.predictor(find_model(model, task.methods), settings).predict(job, Control())
    return job, settings, result


@pytest.mark.parametrize(
    ("model", "scans", "values"),
    [
        ("relaxometry", lambda: [*spin_echoes(5), *inversions()], {"parameters": "T1w: gain=1.1"}),
        ("relaxometry-fit", lambda: spin_echoes(5), {"parameters": "T2w: TE=95"}),
        ("relaxometry-fit", echo_train, {}),
        ("relaxometry-fit", inversions, {}),
        ("relaxometry-fit", flip_angles, {}),
    ],
)
def test_maps_rebuilt_from_their_outputs_are_the_live_ones(model, scans, values):
    job, settings, result = live_result(model, scans(), **values)
    live, rebuilt = result.maps, find_task("relaxometry").parameter_maps(job, settings, result.outputs)
    for index in map(tuple, [(0, 0, 0), *np.argwhere(BRAIN)[::97]]):
        expected, found = live.curves(index), rebuilt.curves(index)
        assert rebuilt.values_at(index) == live.values_at(index)
        assert (found.axis_title, bool(found.fitted)) == (expected.axis_title, BRAIN[index])
        np.testing.assert_array_equal(found.measured, expected.measured)
        np.testing.assert_allclose(found.fitted, expected.fitted, atol=2e-4 * PD.max())
    labels = Volume(LABELS, AFFINE, kind=Kind.LABELS)
    assert rebuilt.table(labels) == live.table(labels)
    assert rebuilt.can_synthesise == live.can_synthesise
    if live.can_synthesise:
        np.testing.assert_array_equal(rebuilt.synthesised(9, 0.1, 2.2), live.synthesised(9, 0.1, 2.2))


def test_only_the_network_doubts_and_only_times_that_it_was_not_trained_for():
    def notices(model, scans):
        task = find_task("relaxometry")
        predictor = task.predictor(find_model(model, task.methods), task.inference_settings(device="cpu"))
        return [event for event in predictor.predict(Case("case", scans), Control()) if isinstance(event, Notice)]

    t1w, t2w, pdw = spin_echoes(5)
    [about_a_fourth] = notices("relaxometry", (t1w, t2w, pdw, replace(t2w, name="again")))
    assert not isinstance(about_a_fourth, Doubt)
    unusual = (t1w, edited(t2w, EchoTime=0.2), pdw)
    [doubt] = notices("relaxometry", unusual)
    assert isinstance(doubt, Doubt)
    assert doubt.text.startswith("T2w has a TR or TE that the model was not trained for")
    assert not notices("relaxometry-fit", unusual)


def test_maps_are_rebuilt_without_torch_and_only_from_outputs_that_fit(tmp_path):
    job, settings, result = live_result("relaxometry-fit", inversions())
    task, t1 = find_task("relaxometry"), result.outputs["T1map"]
    with pytest.raises(mrigui.UserError, match="The PD map is missing"):
        task.parameter_maps(job, settings, {"T1map": t1})
    with pytest.raises(mrigui.UserError, match="The T1 map does not lie on the grid of ir"):
        task.parameter_maps(job, settings, {**result.outputs, "T1map": replace(t1, voxels=t1.voxels[1:])})
    (tmp_path / "stored").write_bytes(pickle.dumps((job, settings, result.outputs)))
    script = (
        "import pickle, sys; from mrigui.tasks import find_task;"
        "maps = find_task('relaxometry').parameter_maps(*pickle.load(open(sys.argv[1], 'rb')));"
        f"assert maps.curves({tuple(np.argwhere(BRAIN)[0].tolist())}).fitted and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "stored"], check=True)


def test_noisy_air_is_not_mapped():
    t1 = maps_of(spin_echoes(noise=40))["T1map"]
    assert (t1[ndimage.binary_erosion(LABELS == 0, iterations=2)] > 0).mean() < 0.01
    assert t1[BRAIN].all()


def test_the_residual_shows_where_the_model_fails():
    echoes = np.arange(1, 9) * 0.02
    signals = PD[..., None] * np.exp(-echoes / T2[..., None])
    signals[20:24, 30:34, :, 3] += 200
    residual = maps_of([scan("mese", signals, EchoTime=echoes.tolist())])["residual"]
    assert residual[20:24, 30:34].min() > 50 > 0.1 > residual[25:].max()


def test_the_bundled_model_beats_the_fit_keeps_lesions_and_tiles_exactly():
    scans = spin_echoes(noise=12)
    learnt, fitted = maps_of(scans, "relaxometry"), maps_of(scans)
    for name, truth in {"T1map": T1, "T2map": T2, "PDmap": PD}.items():
        assert error(learnt[name], truth) < 0.7 * error(fitted[name], truth)
        assert np.median(learnt[name][LABELS == 6] / truth[LABELS == 6]) == pytest.approx(1, abs=0.08)
    np.testing.assert_allclose(maps_of(scans[::-1], "relaxometry", tile=24)["T1map"], learnt["T1map"], atol=3e-4)


def test_the_coupling_inverts_whatever_its_blend_and_adain_sets_the_statistics():
    torch.manual_seed(0)
    block, features = Coupling(3, 10, 2, 8), torch.randn(2, 3, 6, 7)
    torch.nn.init.normal_(block.blend)
    stack, groups = block(features, torch.randn(2, 2, 6, 7))
    assert stack.shape[1] == 30
    torch.testing.assert_close(stack[:, 3:6], features - groups[:, 0] - groups[:, 1])
    torch.testing.assert_close(block.inverse(stack, groups), features)
    deviation, mean = torch.std_mean(
        adain(features, torch.full((2, 3), 5.0), torch.full((2, 3), 2.0)), (2, 3), correction=0
    )
    np.testing.assert_allclose([deviation, mean], np.broadcast_to([[[2]], [[5]]], (2, 2, 3)), atol=1e-4)


@pytest.mark.parametrize("architecture", ["local", "hierarchy-flow"])
def test_scans_alone_teach_maps_with_their_parameters_in_a_csv_file(tmp_path, architecture):
    for number in (1, 2, 3):
        save_case(
            tmp_path / "data" / f"p{number}",
            [replace(each, acquisition={}) for each in spin_echoes(30, seed=number)],
            "",
        )
    (tmp_path / "data/parameters.csv").write_text("scan,TR,TE\nT1w,500,10\nT2w,4000,100\nPDw,3500,12\n")
    model = mrigui.train(
        "relaxometry", tmp_path / "data", tmp_path / "run", steps=120, architecture=architecture, **TINY
    )
    history = read_history(Run(tmp_path / "run").history)
    assert ("loss/signal" in history, "loss/maps" in history) == (True, False)
    assert np.diff(history["validation/signal_error"].values)[0] < 0
    assert error(maps_of(spin_echoes(30), model)["T2map"], T2) < error(maps_of(spin_echoes(30))["T2map"], T2)


def test_hierarchy_flow_is_taught_to_follow_another_cases_style(heads):
    _, recipe, _ = set_up("flow", heads, batch_size=16)
    batch = recipe.batch(np.random.default_rng(0))
    assert 0 < (batch["style"] != batch["start"]).flatten(1).any(1).sum() < 16

    def follows(start, guides, conditions, style):
        return Statistics.in_tissue(start).changed_to(Statistics.in_tissue(style), batch["logs"])

    assert recipe.losses(follows, batch, 0).terms["maps"] < 1e-3
    assert recipe.losses(lambda *_: batch["logs"], batch, 0).terms["maps"] > 0.5


def test_a_styles_air_does_not_count():
    maps = torch.randn(1, 3, 8, 8) / 5
    in_air = torch.cat([maps, torch.randn(1, 3, 8, 24) - 5], 3)
    torch.testing.assert_close(Statistics.in_tissue(in_air), Statistics.of(maps), atol=0.03, rtol=0)


def test_hierarchy_flow_takes_on_the_style_of_a_reference(tmp_path, heads):
    model = mrigui.train("relaxometry", heads, tmp_path / "run", steps=2, architecture="hierarchy-flow", **TINY)
    t1w, t2w, pdw = spin_echoes(5)
    style = save_case(tmp_path / "sub-02", [t1w, replace(t2w, voxels=t2w.voxels / 2), pdw])
    own = maps_of([t1w, t2w, pdw], model)["T2map"][BRAIN].mean()
    with pytest.warns(UserWarning, match="does not explain the scans|are no measurement") as warned:
        styled = maps_of([t1w, t2w, pdw], model, style=str(style))["T2map"][BRAIN].mean()
    assert len(warned) == 2
    assert styled < 0.9 * own


@needs_real_data
def test_the_fit_matches_osipis_reference_r1():
    rows = list(csv.DictReader((SHARED / "relaxometry/osipi/t1_brain_data.csv").read_text().splitlines()))
    signals = np.array([row["s"].split() for row in rows], float)[:, None, None]
    voxels = Volume(signals, np.eye(4), acquisition={"FlipAngle": [2, 5, 12], "RepetitionTime": 0.0054})
    assert len(rows) == 76
    np.testing.assert_allclose(1 / maps_of([voxels])["T1map"].ravel(), [float(row["R1"]) for row in rows], rtol=0.02)


@needs_real_data
def test_the_nist_phantoms_spheres():
    folder = SHARED / "relaxometry/nist_phantom"
    t1 = mrigui.infer("relaxometry-fit", folder / "t1_ir")["T1map"]
    smooth = ndimage.median_filter(t1.voxels, (3, 3, 1))
    for sphere in csv.DictReader((folder / "t1_spheres.csv").read_text().splitlines()):
        index = np.rint(t1.to_index(np.array([float(sphere[axis]) for axis in "RAS"]))).astype(int)
        assert 1000 * smooth[tuple(index)] == pytest.approx(float(sphere["T1_ms"]), rel=0.05)
