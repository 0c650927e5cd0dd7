"""A process that is stopped or killed leaves no patient's files, and no child process."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time

import psutil
import pytest

from mrigui import files
from mrigui.workflow.stop_signals import stop_in_good_order
from tests.helpers import write_series

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs signals")

_WITH_SLOW_CONVERTER = """
import os, dcm2niix
from mrigui.cli import main
dcm2niix.bin = os.path.abspath("converter")
main()
"""
_WITH_STUCK_HELPER = """
import os, pathlib
from mrigui.cli import main
from mrigui.scans.formats.raw.isolation import helper
from mrigui.terminal import scans

def info(path, _):
    helper.call(os.access, path, os.R_OK)
    pathlib.Path("started").touch()
    helper.call(os.open, path, os.O_RDONLY)  # nobody writes to this pipe

scans.info = info
main()
"""
_WITH_UNPACKING_HELPER = """
import pathlib
from mrigui.cli import main
from mrigui.scans.formats.research.reading import read_research_image
from mrigui.terminal import scans

def info(path, _):
    pathlib.Path("started").touch()
    read_research_image(path, path)

scans.info = info
main()
"""
_HOLDING_SCRATCH = """
import pathlib, time
from mrigui.files import scratch_folder
with scratch_folder() as folder:
    (folder / "image.dcm").touch()
    pathlib.Path("started").touch()
    time.sleep(120)
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The temporary folder of this process and of those that it starts."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def start(tmp_path, temporary):
    """Start a script, and wait until it has made the file `started`."""
    processes = []

    def obey_signals():
        for number in (signal.SIGINT, signal.SIGHUP):  # the tests may run in the background, or under nohup
            signal.signal(number, signal.SIG_DFL)

    def call(script, *words):
        arguments = [sys.executable, "-c", script, *words]
        process = psutil.Popen(arguments, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=obey_signals)
        processes.append(process)
        deadline = time.monotonic() + 120
        while not (tmp_path / "started").exists():
            assert process.poll() is None, process.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.02)
        (tmp_path / "started").unlink()
        return process

    yield call
    for process in processes:
        with process:
            if process.poll() is None:
                process.kill()


def write_study_and_converter(folder, seconds):
    write_series(folder / "study")
    shutil.make_archive(folder / "study", "zip", folder / "study")
    (folder / "converter").write_text(f"#!/bin/sh\n: > '{folder}/started'\nexec sleep {seconds}\n")
    (folder / "converter").chmod(0o700)


def stop(process, number):
    """Send a signal to the process alone. Return its exit status and errors, once its one child has ended too."""
    [child] = process.children()
    process.send_signal(number)
    _, errors = process.communicate(timeout=60)
    try:
        deadline = time.monotonic() + 5
        while child.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.02)
    except psutil.NoSuchProcess:
        pass
    return process.returncode, errors


@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 143), ("SIGHUP", 129), ("SIGINT", 130)])
def test_a_command_that_is_stopped_leaves_no_files_and_no_converter(name, status, start, tmp_path, temporary):
    write_study_and_converter(tmp_path, seconds=60)
    process = start(_WITH_SLOW_CONVERTER, "convert", "study.zip", "-o", "out")
    assert list(temporary.rglob("*.dcm"))
    assert stop(process, getattr(signal, name)) == (status, "")
    assert list(temporary.iterdir()) == []


def test_a_window_whose_terminal_closes_leaves_no_files_and_no_converter(start, tmp_path, temporary):
    write_study_and_converter(tmp_path, seconds=2)
    without_torch = "from mrigui.gui.app import MainWindow; MainWindow.load_engine = lambda _: None"
    process = start(without_torch + _WITH_SLOW_CONVERTER, "study.zip")
    assert stop(process, signal.SIGHUP)[0] == 0
    assert list(temporary.glob("mrigui*")) == []


def test_a_command_that_is_stopped_ends_the_helper_that_reads_raw_data(start, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert stop(start(_WITH_STUCK_HELPER, "info", "pipe"), signal.SIGTERM) == (143, "")


def test_a_command_that_is_stopped_removes_what_its_helper_unpacked(start, tmp_path, temporary):
    os.mkfifo(tmp_path / "a.mnc.gz")  # nobody writes to it, so the helper stays at the unpacking
    process = start(_WITH_UNPACKING_HELPER, "info", "a.mnc.gz")
    deadline = time.monotonic() + 60
    while not list(temporary.glob("*/files")):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert stop(process, signal.SIGTERM) == (143, "")
    assert list(temporary.iterdir()) == []


def test_signals_that_come_while_a_folder_is_being_removed_do_not_cut_that_short(temporary, monkeypatch):
    unlink = os.unlink

    def signal_and_unlink(*arguments, **options):
        signal.raise_signal(signal.SIGTERM)
        unlink(*arguments, **options)

    def work():
        with monkeypatch.context() as patch, stop_in_good_order(), files.scratch_folder() as folder:
            write_series(folder)
            patch.setattr(os, "unlink", signal_and_unlink)

    with pytest.raises(SystemExit, match="143"):
        work()
    assert list(temporary.iterdir()) == []


def test_a_signal_that_the_process_was_started_to_ignore_stays_ignored():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with stop_in_good_order():
            assert signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    finally:
        signal.signal(signal.SIGHUP, before)


def test_a_script_that_uses_the_api_keeps_its_own_handlers(tmp_path):
    script = """
import signal, sys
handlers = lambda: [signal.getsignal(number) for number in signal.Signals]
before = handlers()
import mrigui
mrigui.open_case(sys.argv[1], lambda _: print(handlers() == before))
print(handlers() == before)
"""
    write_series(tmp_path)
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert set(done.stdout.split()) == {"True"}


def test_a_later_start_removes_only_what_a_killed_process_of_this_user_left(start, temporary, cli, monkeypatch):
    def left_after_a_start():
        files.remove_abandoned_scratch.cache_clear()
        assert cli("models")[0] == 0
        return set(temporary.rglob("image.dcm"))

    write_series(temporary / "mrigui-results" / "files")
    start(_HOLDING_SCRATCH)
    [of_living] = temporary.rglob("image.dcm")
    killed = start(_HOLDING_SCRATCH)
    killed.kill()
    killed.wait()
    for as_another in (("os.geteuid", lambda: os.getuid() + 1), ("platform.node", lambda: "another-machine")):
        with monkeypatch.context() as patch:
            patch.setattr(*as_another)
            assert len(left_after_a_start()) == 2
    assert left_after_a_start() == {of_living}
    assert set(temporary.iterdir()) == {of_living.parents[1], temporary / "mrigui-results"}
    assert len(list(temporary.glob("mrigui-results/files/*"))) == 8
