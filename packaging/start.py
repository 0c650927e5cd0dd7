"""Set up `.venv` in this checkout, then open the app on its sample or run the checks. Needs Python 3.11 or later.

python3 packaging/start.py          open the app on the built-in sample
python3 packaging/start.py test     run the linters and the tests
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PINS = ROOT / "packaging" / "pins.txt"
TEST_TOOLS = {
    "Orthanc": "orthanc",
    "dciodvfy": "dicom3tools",
    "ismrmrd_recon_cartesian_2d": "ismrmrd-tools",
    "pdftotext": "poppler-utils",
}


def call(*command: object) -> None:
    if status := subprocess.run([str(word) for word in command], cwd=ROOT, check=False).returncode:
        sys.exit(status)


def install() -> None:
    """Does nothing when the same versions are installed already, so later starts are quick and need no network."""
    wanted = hashlib.sha256(PINS.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamp = VENV / "installed.sha256"
    if stamp.is_file() and stamp.read_text() == wanted:
        return
    print("Installing into .venv. The first time takes a few minutes.", flush=True)
    call(sys.executable, "-m", "venv", VENV)
    call(PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--constraint", "packaging/pins.txt", "-e", ".[dev]")
    stamp.write_text(wanted)


def ensure_qt_libraries() -> None:
    """Installs them only as root, as in a container. Anyone else is given the command."""
    sys.path.insert(0, str(ROOT))
    from mrigui.gui import system

    missing = system.missing_libraries(offscreen=True)
    if missing and shutil.which("apt-get") and os.geteuid() == 0:
        call("apt-get", "update", "-qq")
        call("apt-get", "install", "-qq", "--yes", *(debian for debian, _ in missing.values()))
    if advice := system.missing_libraries_advice(offscreen=True):
        sys.exit(advice)


def ensure_test_tools() -> None:
    """The tests that need one skip without it, so it is installed only as root, as in a container."""
    missing = [package for program, package in TEST_TOOLS.items() if not shutil.which(program)]
    if missing and shutil.which("apt-get") and os.geteuid() == 0:
        call("apt-get", "update", "-qq")
        call("apt-get", "install", "-qq", "--yes", "--no-install-recommends", *missing)


def test(arguments: list[str]) -> None:
    ensure_qt_libraries()
    ensure_test_tools()
    call(PROGRAMS / "ruff", "check", ".")
    call(PROGRAMS / "ruff", "format", "--check", ".")
    call(PROGRAMS / "mypy")
    call(PROGRAMS / "lint-imports")
    os.environ["OMP_NUM_THREADS"] = "1"  # the tests' networks are tiny, so two processes beat two threads
    call(PROGRAMS / "python", "-m", "pytest", "--numprocesses=2", "--dist=worksteal", *arguments)


def main(arguments: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this script runs before pip could say so)
        sys.exit("mrigui needs Python 3.11 or later.")
    if arguments[:1] not in ([], ["test"]):
        sys.exit(__doc__)
    install()
    test(arguments[1:]) if arguments else call(PROGRAMS / "python", "-m", "mrigui", "--sample")


if __name__ == "__main__":
    main(sys.argv[1:])
