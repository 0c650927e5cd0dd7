"""The system says no: locked folders, full disks and too little memory."""

import ctypes
import errno
import importlib
import json
import os
import shutil
import subprocess
import sys
import warnings
import weakref

import numpy as np
import pytest
import SimpleITK as sitk
import torch

import mrigui
from mrigui.errors import UserError, system_refusals
from mrigui.files import scratch_folder
from mrigui.gui.widgets.workers import sentence_for
from mrigui.scans.geometry.registration import aligned_affine
from tests.helpers import blobs, ramp, save_nifti, write_series

_MORE_BYTES_THAN_ANY_MACHINE = 2**60
_PR_CAPBSET_DROP = 24
_CAPABILITIES_TO_IGNORE_MODES = (1, 2)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's file modes and limits")


def exhaust_numpy():
    np.empty(_MORE_BYTES_THAN_ANY_MACHINE, np.uint8)


def exhaust_torch():
    torch.empty(_MORE_BYTES_THAN_ANY_MACHINE, dtype=torch.uint8)


def exhaust_gpu():
    raise torch.OutOfMemoryError


def fill_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


def lock_folder():
    raise PermissionError(errno.EACCES, "Permission denied", "ward")


def obey_file_modes():
    """Make a child process of root's as subject to file modes as any other."""
    if os.geteuid() == 0:
        for capability in _CAPABILITIES_TO_IGNORE_MODES:
            ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0)


def command(folder, *words, before=obey_file_modes):
    arguments = [sys.executable, "-m", "mrigui", *words]
    done = subprocess.run(arguments, cwd=folder, preexec_fn=before, capture_output=True, text=True, timeout=120)
    return done.returncode, [line for line in done.stderr.splitlines() if not line.startswith("note: ")]


@pytest.mark.parametrize(
    ("refuse", "sentence"),
    [
        (exhaust_numpy, "There is not enough free memory for {}."),
        (exhaust_torch, "There is not enough free memory for {}."),
        (exhaust_gpu, "There is not enough free memory for {}."),
        (fill_disk, "The work on {} could not be finished: No space left on device."),
        (lock_folder, "ward could not be used: Permission denied."),
    ],
)
def test_each_front_end_gives_the_cause_in_one_sentence(refuse, sentence, cli, monkeypatch, tmp_path):
    scan = save_nifti(tmp_path / "scan.nii", ramp())
    monkeypatch.setattr("mrigui.scans.opening.by_patient", lambda *_: refuse())
    assert cli("info", scan) == (2, "", f"error: {sentence.format(scan)}\n")
    for call in (mrigui.open_case, lambda path: mrigui.infer("denoise", path)):
        with pytest.raises(UserError) as refused:
            call(scan)
        assert str(refused.value) == sentence.format(scan)
    assert sentence_for(refused.value.__cause__) == sentence.format("this")


@pytest.mark.parametrize("bug", [RuntimeError("sizes differ"), KeyError("out of memory"), OSError(errno.EBADF, "Bad")])
def test_a_bug_stays_a_bug(bug):
    with pytest.raises(type(bug)) as raised, system_refusals("scan.nii"):
        raise bug
    assert raised.value is bug
    assert "hit a bug" in sentence_for(bug)


def test_a_line_break_in_a_header_does_not_break_the_sentence(tmp_path):
    [path] = write_series(tmp_path, slices=1)
    path.write_bytes(path.read_bytes().replace(b"1.2.840.10008.1.2.1", b"1.2\n840.10008.1.2.1"))
    with warnings.catch_warnings(action="ignore"), pytest.raises(UserError) as refusal:
        mrigui.open_case(tmp_path)
    assert "stored as 1.2 840.10008.1.2.1, cannot be decoded" in str(refusal.value)


def test_the_error_does_not_hold_on_to_what_filled_the_memory():
    references = []

    def work():
        voxels = np.ones(10)
        references.append(weakref.ref(voxels))
        exhaust_numpy()

    with pytest.raises(UserError) as refused, system_refusals():
        work()
    assert isinstance(refused.value.__cause__, MemoryError)
    assert references[0]() is None


@pytest.mark.parametrize("stage", ["queue.jobs_in", "running.task_of", "output_folder.write_nifti"])
def test_the_other_cases_go_on_when_memory_runs_out_in_one(stage, cli, monkeypatch, tmp_path):
    module, name = stage.split(".")
    module = importlib.import_module(f"mrigui.workflow.{module}")
    usual = getattr(module, name)

    def refuse_once(*_, **__):
        monkeypatch.setattr(module, name, usual)
        exhaust_torch()

    monkeypatch.setattr(module, name, refuse_once)
    scans = [save_nifti(tmp_path / f"{stem}.nii", ramp()) for stem in "ab"]
    status, _, errors = cli("infer", "denoise", *scans, "-o", tmp_path / "out")
    assert (status, errors.splitlines()[-1]) == (2, f"error: There is not enough free memory for {scans[0]}.")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["b_denoised.json", "b_denoised.nii.gz"]


@pytest.mark.parametrize(
    ("package", "model"),
    [
        ("denoise", "denoise"),
        ("kspace", "zero-filled"),
        ("relaxometry", "relaxometry-fit"),
        ("segment", "hippocampus"),
        ("slices", "slices-interpolate"),
    ],
)
def test_evaluation_goes_on_when_memory_runs_out_in_one_case(package, model, cli, monkeypatch, tmp_path):
    module = importlib.import_module(f"mrigui.tasks.{package}.scoring")
    usual = module.Scored

    def refuse_a(name, *fields, **named):
        return exhaust_numpy() if name == "a" else usual(name, *fields, **named)

    monkeypatch.setattr(module, "Scored", refuse_a)
    for seed, name in enumerate("ab"):
        scans, labels = blobs(seed)
        save_nifti(tmp_path / f"images/{name}.nii", scans["T1"])
        save_nifti(tmp_path / f"labels/{name}.nii", labels)
    scores = json.loads(cli("evaluate", model, tmp_path, "--json")[1])
    assert [case["name"] for case in scores["cases"]] == ["b"]
    assert scores["problems"] == ["There is not enough free memory for a."]


def test_an_alignment_without_memory_does_not_blame_the_scans(monkeypatch):
    def refuse(*_):
        raise RuntimeError("itkImportImageContainer.hxx: Failed to allocate memory for image.")

    monkeypatch.setattr(sitk.ImageRegistrationMethod, "Execute", refuse)
    scan = mrigui.Volume(ramp(), np.eye(4), "T1")
    with pytest.raises(UserError, match="not enough free memory for T1"):
        aligned_affine(scan, scan)


def test_a_case_whose_smallest_tiles_do_not_fit_is_named(cli, monkeypatch, tmp_path):
    scan = save_nifti(tmp_path / "a.nii", ramp())
    monkeypatch.setattr(torch.nn.Module, "__call__", lambda *_: exhaust_torch())
    status, _, errors = cli("infer", "denoise", scan, "-o", tmp_path / "out")
    assert status == 2
    assert f"error: {scan}: Memory ran out" in errors


@on_linux
def test_locked_inputs_are_named_and_the_other_cases_go_on(tmp_path):
    for name in ("locked/a.nii", "b.nii"):
        save_nifti(tmp_path / name, ramp())
    (tmp_path / "locked").chmod(0)
    try:
        inferred = command(tmp_path, "infer", "denoise", "locked", "locked/a.nii", "b.nii", "-o", "out")
        status, [line] = command(tmp_path, "convert", "b.nii", "-o", "locked/out")
        exported = command(tmp_path, "export", "locked/mine.safetensors", "copy.safetensors")
    finally:
        (tmp_path / "locked").chmod(0o700)
    assert exported == (2, ["error: locked/mine.safetensors could not be read: Permission denied."])
    assert inferred == (
        2,
        [f"error: {name} could not be read: Permission denied." for name in ("locked", "locked/a.nii")],
    )
    assert (tmp_path / "out/b_denoised.nii.gz").exists()
    assert (status, "locked/out" in line, "Permission denied" in line) == (2, True, True)


@on_linux
def test_a_zip_that_does_not_fit_names_the_temporary_folder_and_leaves_nothing(tmp_path, monkeypatch):
    import resource

    write_series(tmp_path / "study")
    shutil.make_archive(tmp_path / "study", "zip", tmp_path / "study")
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    limit = (resource.RLIMIT_FSIZE, (300, 300))
    status, [line] = command(tmp_path, "info", "study.zip", before=lambda: resource.setrlimit(*limit))
    assert status == 2
    assert f"The temporary folder {temporary} could not be written to unpack study.zip: File too large." in line
    assert list(temporary.iterdir()) == []


def test_any_writer_that_fills_a_scratch_folder_names_the_temporary_folder():
    with pytest.raises(UserError, match=r"The temporary folder .* No space left on device"), scratch_folder():
        fill_disk()
