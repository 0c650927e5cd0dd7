import csv
import hashlib
import json
import os
import signal
import subprocess
import sys
import time

import nibabel as nib
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from mrigui.engine.training.config import Config
from mrigui.engine.training.history import read_history
from mrigui.engine.training.samples import newest_samples
from mrigui.gui import system
from tests.helpers import TINY_DENOISER, oblique_affine, picture_width, ramp, save_nifti, write_series


@pytest.fixture
def config(tmp_path):
    Config(TINY_DENOISER | {"minutes": 60}).write(tmp_path / "tiny.toml")
    return tmp_path / "tiny.toml"


@pytest.fixture
def scan(tmp_path, head):
    return save_nifti(
        tmp_path / "in" / "my scan.nii.gz", head[1].voxels[9:40, 9:40, 20:30].astype("i2"), oblique_affine()
    )


def test_info_and_convert_never_name_the_patient(cli, tmp_path):
    write_series(tmp_path / "in", SeriesDescription="../[bold]T1\x07")
    status, out, _ = cli("info", tmp_path / "in", "--json")
    [volume] = json.loads(out)["volumes"]
    assert (status, volume["shape"], volume["spacing"]) == (0, [10, 12, 8], [0.5, 0.5, 2])
    assert "Phantom" not in out + cli("info", tmp_path / "in")[1]
    assert cli("convert", tmp_path / "in", "-o", tmp_path / "out")[0] == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["1_.._bold_T1.json", "1_.._bold_T1.nii.gz"]
    assert not any(b"Phantom" in path.read_bytes() for path in (tmp_path / "out").iterdir())


def test_infer_keeps_the_grid_and_records_the_model(cli, tmp_path, scan, tiny_model):
    twin = save_nifti(tmp_path / "other" / "my scan.nii", ramp((6, 7, 8, 2)))
    assert cli("infer", tiny_model, scan, twin, "-o", tmp_path / "out", "--set", "sigma=30")[0] == 0
    result, source = nib.load(tmp_path / "out/my scan_denoised.nii.gz"), nib.load(scan)
    assert result.shape == source.shape
    for form in ("sform_code", "qform_code", "srow_x", "quatern_b", "pixdim"):
        np.testing.assert_array_equal(result.header[form], source.header[form])
    record = json.loads((tmp_path / "out/my scan_denoised.json").read_text())
    assert (record["ModelSHA256"], record["Settings"]["sigma"]) == (
        hashlib.sha256(tiny_model.read_bytes()).hexdigest(),
        30,
    )
    assert nib.load(tmp_path / "out/my scan-2_denoised.nii.gz").shape == (6, 7, 8, 2)


def test_each_series_of_a_study_gets_a_result_and_a_bad_input_stops_no_other(cli, tmp_path, tiny_model):
    for number in (1, 2):
        write_series(tmp_path / "study", number=number)
    status, _, errors = cli("infer", tiny_model, tmp_path / "absent", tmp_path / "study", "-o", tmp_path / "out")
    assert (status, errors.splitlines()[-1]) == (2, f"error: {tmp_path / 'absent'} does not exist.")
    names = sorted(path.name for path in tmp_path.glob("out/*.gz"))
    assert names == ["study_1_T1_axial_denoised.nii.gz", "study_2_T1_axial_denoised.nii.gz"]


def test_no_input_is_overwritten(cli, scan, tiny_model):
    later = save_nifti(scan.with_name("my scan_denoised.nii.gz"), ramp())
    before = scan.read_bytes(), later.read_bytes()
    for words in (("convert", scan), ("infer", tiny_model, scan, later), ("infer", tiny_model, scan, scan.parent)):
        status, _, errors = cli(*words, "-o", scan.parent)
        assert (status, "never overwritten" in errors) == (2, True)
    assert (scan.read_bytes(), later.read_bytes()) == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("infer denoise SCAN -o OUT --set sigmaa=3", "did you mean sigma"),
        ("infer denoise SCAN -o OUT --set sigma", "KEY=VALUE"),
        ("infer denoise SCAN -o SCAN", "could not be written"),
        ("infer absent.safetensors SCAN -o OUT", "absent.safetensors does not exist"),
        ("infer SCAN SCAN -o OUT", "not a model file"),
        ("train denoize --data DATA --run OUT", "no task 'denoize'"),
        ("train --run OUT", "no run to resume"),
        ("train denoise --data SCAN --run OUT", "is not a folder"),
        ("train denoise --data DATA --run DATA/run", "inside the data folder"),
        ("train denoise --data DATA --run OUT --config OUT", "could not be read"),
        ("train denoise --data DATA --run OUT --set start_from=nothing", "no model 'nothing'"),
        ("evaluate denoise OUT", "does not exist"),
        ("evaluate denoise DATA -o DATA/out", "inside the test folder"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(cli, tmp_path, scan, heads, words, cause):
    places = {
        "SCAN": scan,
        "OUT": tmp_path / "out",
        "DATA": heads,
        "DATA/run": heads / "run",
        "DATA/out": heads / "out",
    }
    status, _, errors = cli(*(places.get(word, word) for word in words.split()))
    assert (status, len(errors.splitlines())) == (2, 1)
    assert cause in errors


def test_train_then_list_then_evaluate(cli, tmp_path, heads, config):
    run = tmp_path / "first try"
    assert cli("train", "denoise", "--data", heads, "--run", run, "--config", config, "--set", "steps=2")[0] == 0
    assert "minutes" not in Config.read(run / "config.toml").settings
    assert list(newest_samples(run / "samples").rows[0]) == ["Input", "Output", "Target", "Error"]
    assert picture_width(run / "samples/step-000000002.png") > 1000
    assert "resuming at step 2" in cli("train", "--run", run, "--set", "steps=3")[1]
    listed = {model["name"]: model["source"] for model in json.loads(cli("models", "--json")[1])}
    assert (listed["denoise"], listed["first_try"]) == ("bundled", "trained")

    scores = json.loads(cli("evaluate", "first_try", heads, "--json", "-o", tmp_path / "scores")[1])
    rows = list(csv.DictReader((tmp_path / "scores/scores.csv").read_text("utf-8-sig").splitlines()))
    assert [row["case"] for row in rows] == [*(f"synthetic0{number}" for number in range(1, 5)), "mean"]
    assert float(rows[-1]["psnr"]) == pytest.approx(
        np.mean([case["metrics"]["psnr"] for case in scores["cases"]]), abs=1e-4
    )
    assert scores["mean"]["baseline"]["psnr"] == pytest.approx(20 * np.log10(1 / 0.05), abs=0.4)
    assert {"synthetic01.png", "synthetic01_denoised.nii.gz"} < {path.name for path in (tmp_path / "scores").iterdir()}


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None
        time.sleep(0.005)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_a_killed_run_ends_bit_for_bit_like_one_left_alone(tmp_path, heads, config):
    def start(run):
        words = ["train", "denoise", "--data", heads, "--run", run, "--config", config]
        settings = [
            "--set",
            "steps=200",
            "--set",
            "checkpoint_every=7",
            "--set",
            "validate_every=50",
            "--set",
            "keep_checkpoints=99",
        ]
        return subprocess.Popen([sys.executable, "-m", "mrigui", *words, *settings], stdout=subprocess.DEVNULL)

    whole, killed = tmp_path / "whole", tmp_path / "killed"
    assert start(whole).wait() == 0
    for step, number, status in ((21, signal.SIGKILL, -9), (50, signal.SIGKILL, -9), (105, signal.SIGTERM, 130)):
        process = start(killed)
        wait_for(killed / f"checkpoints/step-{step:09}.pt", process)
        process.send_signal(number)
        assert process.wait() == status
    assert start(killed).wait() == 0
    for name in ("last.safetensors", "best.safetensors"):
        torch.testing.assert_close(load_file(killed / name), load_file(whole / name), rtol=0, atol=0)
    curves = [
        {name: curve.values.tolist() for name, curve in read_history(run / "history.csv").items()}
        for run in (whole, killed)
    ]
    assert curves[0] == curves[1]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_the_sample_runs_in_the_terminal(cli, tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    assert "no display" in cli()[2]
    status, out, _ = cli("--sample")
    assert status == 0
    assert picture_width(out.splitlines()[-1].removeprefix("picture: ")) > 1000
    [row, _] = csv.DictReader((tmp_path / "mrigui-sample/results/scores.csv").read_text("utf-8-sig").splitlines())
    assert float(row["gain"]) > 3


@pytest.mark.skipif(sys.platform != "linux", reason="Qt's wheels bring all that they need elsewhere")
def test_a_missing_system_library_is_named_with_its_install_command(cli, monkeypatch):
    monkeypatch.setitem(system._ALWAYS, "libabsent.so.0", system.Packages("libabsent0", "libabsent0"))
    status, _, errors = cli("--sample")
    assert status == 2
    assert "libabsent.so.0" in errors
    assert "install libabsent0" in errors


def test_a_name_that_the_outputs_encoding_lacks_is_printed_as_an_escape(tmp_path):
    command = [sys.executable, "-m", "mrigui", "info", save_nifti(tmp_path / "é日.nii", ramp())]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True)
    assert done.stdout.decode("cp1252").startswith("é\\u65e5: ")
