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
# The programs that some tests call, each with its Debian package.
TEST_TOOLS = {
    "Orthanc": "orthanc",
    "dciodvfy": "dicom3tools",
    "ismrmrd_recon_cartesian_2d": "ismrmrd-tools",
    "pdftotext": "poppler-utils",
}


def call(*command: object) -> None:
    """Run a command in the checkout. If it fails, end this script with its status."""
    finished = subprocess.run([str(word) for word in command], cwd=ROOT, check=False)
    if finished.returncode:
        sys.exit(finished.returncode)


def install() -> None:
    """Install the app and its tools into `.venv`, in the pinned versions.

    It does nothing when the same versions are installed already, so later starts are quick and need no network.
    """
    depends_on = PINS.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)
    wanted = hashlib.sha256(depends_on).hexdigest()
    stamp = VENV / "installed.sha256"
    if stamp.is_file() and stamp.read_text() == wanted:
        return
    print("Installing into .venv. The first time takes a few minutes.", flush=True)
    call(sys.executable, "-m", "venv", VENV)
    call(PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--constraint", "packaging/pins.txt", "-e", ".[dev]")
    stamp.write_text(wanted)


def can_install_packages() -> bool:
    """Tell whether this is root on a system with apt, as in a container."""
    return shutil.which("apt-get") is not None and os.geteuid() == 0


def ensure_qt_libraries() -> None:
    """Install the system libraries that Qt lacks. Only root can: anyone else is given the command."""
    sys.path.insert(0, str(ROOT))
    from mrigui.gui import system

    missing = system.missing_libraries(offscreen=True)
    if missing and can_install_packages():
        call("apt-get", "update", "-qq")
        call("apt-get", "install", "-qq", "--yes", *(packages.debian for packages in missing.values()))
    if advice := system.missing_libraries_advice(offscreen=True):
        sys.exit(advice)


def ensure_test_tools() -> None:
    """Install the programs that some tests call, if this is root. Without them, those tests skip."""
    missing = [package for program, package in TEST_TOOLS.items() if not shutil.which(program)]
    if missing and can_install_packages():
        call("apt-get", "update", "-qq")
        call("apt-get", "install", "-qq", "--yes", "--no-install-recommends", *missing)


def test(arguments: list[str]) -> None:
    """Run the linters, then the tests. `arguments` go to pytest."""
    ensure_qt_libraries()
    ensure_test_tools()
    call(PROGRAMS / "ruff", "check", ".")
    call(PROGRAMS / "ruff", "format", "--check", ".")
    call(PROGRAMS / "python", "packaging/check_style.py")
    call(PROGRAMS / "mypy")
    call(PROGRAMS / "lint-imports")
    os.environ["OMP_NUM_THREADS"] = "1"  # the tests' networks are tiny, so two processes beat two threads
    call(PROGRAMS / "python", "-m", "pytest", "--numprocesses=2", "--dist=worksteal", *arguments)


def main(arguments: list[str]) -> None:
    """Install what is missing, then do what the command line asks."""
    if sys.version_info < (3, 11):  # noqa: UP036 (this script runs before pip could say so)
        sys.exit("mrigui needs Python 3.11 or later.")
    if arguments[:1] not in ([], ["test"]):
        sys.exit(__doc__)
    install()
    if arguments:
        test(arguments[1:])
    else:
        call(PROGRAMS / "python", "-m", "mrigui", "--sample")


if __name__ == "__main__":
    main(sys.argv[1:])
