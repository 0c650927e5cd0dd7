import os
import sys

os.environ["QT_QPA_PLATFORM"] = "offscreen"
os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"  # no test sees the user's keyring
if sys.platform == "linux":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"

import pytest
import torch
from hypothesis import settings

import mrigui
from mrigui.cli import main
from mrigui.engine import own_code
from mrigui.scans.sample import head_labels, head_scan, write_sample_set
from mrigui.tasks import TASKS
from tests.helpers import TINY_DENOISER, TINY_SEGMENTER, write_blobs
from tests.orthanc import running_orthanc

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if (mark := item.get_closest_marker("cuda")) and torch.cuda.device_count() < (count := mark.kwargs.get("cards", 1)):
        pytest.skip(f"it needs {count} CUDA device{'s' * (count > 1)}")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the user's models, preferences and tokens, or another test's."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("MRIGUI_HOME", str(folder))
    monkeypatch.setattr("mrigui.clinic.archive.secrets._in_memory", {})
    return folder


@pytest.fixture(scope="session")
def heads(tmp_path_factory):
    """Four small synthetic heads, in images/ and labels/."""
    return write_sample_set(tmp_path_factory.mktemp("heads"), heads=4, spacing=4.0)


@pytest.fixture(scope="session")
def head():
    """A clean and a noisy scan of a head that is in no training set."""
    labels = head_labels(spacing=3.0)
    return head_scan(labels), head_scan(labels, noise=0.05)


@pytest.fixture(scope="session")
def tiny_model(heads, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MRIGUI_HOME", str(tmp_path_factory.mktemp("home")))
        run = tmp_path_factory.mktemp("tiny")
        return mrigui.train("denoise", heads, run, steps=200, validate_every=200, learning_rate=5e-3, **TINY_DENOISER)


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: returns its exit status, output and errors."""

    def call(*words):
        with pytest.raises(SystemExit) as stopped:
            main([str(word) for word in words])
        return (stopped.value.code or 0, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def blob_model(tmp_path_factory):
    """Takes T1 and FLAIR, and finds the blobs of `tests.helpers.blobs`."""
    folder = tmp_path_factory.mktemp("blobs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MRIGUI_HOME", str(folder / "home"))
        return mrigui.train("segment", write_blobs(folder / "data"), folder / "blobs", steps=120, **TINY_SEGMENTER)


@pytest.fixture(scope="session")
def orthanc(tmp_path_factory):
    with running_orthanc(tmp_path_factory.mktemp("orthanc")) as node:
        yield node


@pytest.fixture(autouse=True)
def forget_own_code():
    """No test sees the Python files, or their tasks, that another has loaded."""
    tasks = dict(TASKS)
    yield
    for file in own_code.loaded_files():
        sys.modules.pop(file.stem, None)
    own_code._sources.clear()
    TASKS.clear()
    TASKS.update(tasks)
