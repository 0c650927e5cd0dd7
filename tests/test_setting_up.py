"""The set-up script's choices, and `mrigui doctor`, on machines that are made up."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

from mrigui.cli import main
from mrigui.engine.hardware import checkup, devices, torch_build, trial
from mrigui.errors import UserError
from mrigui.winograd import library
from mrigui.workflow.doctor import examine
from tests.helpers import ROOT

needs_shell = pytest.mark.skipif(sys.platform == "win32", reason="the made-up nvidia-smi is a shell script")


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Put an nvidia-smi on the path that gives this answer."""

    def install(answer):
        program = tmp_path / "nvidia-smi"
        program.write_text(f"#!/bin/sh\necho '{answer}'\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return install


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(checkup, "_SECONDS", 0)
    monkeypatch.setattr(devices, "available_devices", lambda: ["cpu"])


@pytest.fixture
def start(tmp_path, monkeypatch):
    """The set-up script, whose installers are only noted. One fails if its title is in `failing`."""
    spec = importlib.util.spec_from_file_location("start", Path(__file__).parents[1] / "packaging/start.py")
    script = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    script.VENV, script.LOG = tmp_path, tmp_path / "install.log"
    script.PYTHON = tmp_path / "bin/python"
    script.commands, script.failing = {}, set()

    def note(title, command):
        script.commands[title] = " ".join(command)
        return title not in script.failing

    script.run_quietly = note
    script.call = lambda *_: None
    script.pip_has_own_sources = lambda: False
    script.FIRST_UNPINNED_PYTHON = (4, 0)
    return script


@needs_shell
@pytest.mark.parametrize(
    ("answer", "backend"),
    [("GeForce GTX 1080, 6.1, 580.65", "cu126"), ("RTX 4090, 8.9, 580.65", "auto"), ("No devices were found", "auto")],
)
def test_an_old_card_gets_the_last_build_with_its_kernels(driver, answer, backend):
    driver(answer)
    assert torch_build.backend() == backend


@needs_shell
def test_the_doctor_gives_the_command_that_brings_cuda(driver, quick, monkeypatch, capsys):
    driver("GeForce GTX 1080, 6.1, 580.65")
    monkeypatch.setattr(torch.version, "cuda", None)
    with pytest.raises(SystemExit, match="0"):
        main(["doctor", "--json"])
    found = json.loads(capsys.readouterr().out)
    assert found["facts"]["NVIDIA cards"] == "GeForce GTX 1080, compute capability 6.1, driver 580.65"
    assert found["devices"][0]["gigaflops"] > 0
    [problem] = found["problems"]
    assert f"--reinstall-package torch --torch-backend=cu126 torch=={torch.__version__.partition('+')[0]}`" in problem


def test_the_doctor_names_wrong_values_and_a_folder_that_cannot_be_written(quick, monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "advice", lambda: "")
    assert examine().lines()[-1] == "No problem was found."
    (tmp_path / "file").touch()
    monkeypatch.setenv("MRIGUI_HOME", str(tmp_path / "file/home"))
    answers = iter([torch.ones(2), torch.tensor([1, torch.nan])])
    monkeypatch.setattr(checkup, "_spectrum", lambda *_: next(answers))
    wrong_values, unwritable = examine().problems
    assert "computes wrong values" in wrong_values
    assert "set MRIGUI_HOME" in unwritable


@pytest.mark.skipif(not library.is_available(), reason="the kernels are not used on this machine")
def test_the_doctors_command_compiles_kernels_that_are_missing(tmp_path):
    ignored = shutil.ignore_patterns("kernels-*", "__pycache__")
    shutil.copytree(ROOT / "mrigui", tmp_path / "mrigui", ignore=ignored)
    shutil.copytree(ROOT / "resources", tmp_path / "resources")

    def examined():
        command = [sys.executable, "-m", "mrigui", "doctor", "--json"]
        found = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)
        return found["facts"]["Convolutions on the CPU"], [each for each in found["problems"] if "compiled" in each]

    method, [problem] = examined()
    assert method == "torch's own"
    subprocess.run(problem.split("`")[1], shell=True, cwd=tmp_path, check=True)
    assert examined() == ("by Winograd's method", [])


def test_a_second_thread_leaves_the_apple_gpu_alone_until_the_first_has_ended(monkeypatch):
    monkeypatch.setattr(devices, "available_devices", lambda: ["mps", "cpu"])
    monkeypatch.setattr(trial, "_working", {"cpu", "mps"})
    chosen = []
    has_chosen, may_end = threading.Event(), threading.Event()

    def job():
        chosen.append(devices.choose_device().type)
        has_chosen.set()
        may_end.wait()

    first = threading.Thread(target=job)
    first.start()
    has_chosen.wait()
    try:
        assert devices.choose_device().type == "cpu"
        with pytest.raises(UserError, match="another job of this app has it"):
            devices.choose_device("mps")
    finally:
        may_end.set()
        first.join()
    second = threading.Thread(target=job)
    second.start()
    second.join()
    assert chosen == ["mps", "mps"]


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has only one build of torch")
def test_set_up_goes_on_with_pip_where_the_fitting_torch_cannot_be_had(start, capsys):
    start.failing = {"Installing torch for this machine"}
    start.install()
    assert "--torch-backend=" in start.commands["Installing torch for this machine"]
    assert "--constraint" in start.commands["Installing mrigui"]
    assert "pip's own is used" in capsys.readouterr().out
    start.commands.clear()
    start.install()
    assert start.commands == {}


@pytest.mark.parametrize("finds_older", [True, False])
def test_a_python_that_is_too_new_gives_way_to_an_older_one_or_drops_the_pins(start, finds_older):
    start.FIRST_UNPINNED_PYTHON = (3, 0)
    start.failing = set() if finds_older else {"Looking for an older Python"}
    start.install()
    assert ("--constraint" in start.commands["Installing mrigui"]) == finds_older


def test_a_failed_installation_is_tried_again_at_the_next_start(start):
    start.failing = {"Installing mrigui"}
    for _ in range(2):
        with pytest.raises(SystemExit, match=r"install\.log"):
            start.install()
