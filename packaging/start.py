"""Set up `.venv` in this checkout, then open the app on its sample or run the checks. Needs Python 3.11 or later.

python3 packaging/start.py          open the app on the built-in sample
python3 packaging/start.py test     run the linters and the tests
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / "python"
PINS = ROOT / "packaging" / "pins.txt"
FIRST_UNPINNED_PYTHON = (3, 14)
"""From this Python on, some of the pinned versions have no wheels."""
PINNED_PYTHONS = ">=3.11,<3.14"
LOG = ROOT / "build" / "install.log"
_LOG_LINES_SHOWN = 25
_PIP_SOURCES = ("index-url", "find-links")
# The programs and plug-ins that some tests call, each with its Debian package.
TEST_TOOLS = {
    "Orthanc": "orthanc",
    "/usr/share/orthanc/plugins/libOrthancDicomWeb.so": "orthanc-dicomweb",
    "dcmqrscp": "dcmtk",
    "dciodvfy": "dicom3tools",
    "ismrmrd_recon_cartesian_2d": "ismrmrd-tools",
    "pdftotext": "poppler-utils",
}

sys.path.insert(0, str(ROOT))  # three of the app's modules need nothing installed, and serve here too


def call(*command: object) -> None:
    """Run a command in the checkout. If it fails, end this script with its status."""
    finished = subprocess.run([str(word) for word in command], cwd=ROOT, check=False)
    if finished.returncode:
        sys.exit(finished.returncode)


def run_quietly(title: str, command: list[str]) -> bool:
    """Run an installer behind one line of progress, with its output in `LOG`. Tell whether it worked."""
    print(title, flush=True)
    width = shutil.get_terminal_size().columns - 1
    installer = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    with installer, LOG.open("ab") as log:
        for line in installer.stdout or ():
            log.write(line)
            show_progress(line.decode(errors="replace").strip(), width)
    show_progress("", width)
    return installer.returncode == 0


def show_progress(text: str, width: int) -> None:
    """Write over the terminal's last line. A log file gets nothing."""
    if sys.stdout.isatty():
        print(text[:width].ljust(width), end="\r", flush=True)


def pip_has_own_sources() -> bool:
    """Tell whether pip is set to a mirror or a folder of wheels, as on a hospital's network. uv would pass them by."""
    command = [str(PYTHON), "-m", "pip", "config", "list"]
    settings = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return any(source in settings for source in _PIP_SOURCES)


def make_environment() -> bool:
    """Make `.venv`, and tell whether the pinned versions can be installed into it."""
    is_too_new = sys.version_info[:2] >= FIRST_UNPINNED_PYTHON
    if is_too_new and make_environment_with_older_python():
        return True
    call(sys.executable, "-m", "venv", VENV)
    if is_too_new:
        print("No older Python was found, so the newest versions are tried. If that fails, install Python 3.13.")
    return not is_too_new


def make_environment_with_older_python() -> bool:
    """Have uv make `.venv` with a Python that the pins cover. It takes one from this machine, or else fetches one."""
    with tempfile.TemporaryDirectory() as folder:
        call(sys.executable, "-m", "venv", folder)
        python = str(Path(folder, PYTHON.relative_to(VENV)))
        get_uv = [python, "-m", "pip", "install", "uv"]
        make = [python, "-m", "uv", "venv", "--allow-existing", "--no-project", "--python", PINNED_PYTHONS, str(VENV)]
        is_made = run_quietly("Installing uv", get_uv) and run_quietly("Looking for an older Python", make)
    return is_made and run_quietly("Adding pip", [str(PYTHON), "-m", "ensurepip"])


def install_fitting_torch(is_pinned: bool) -> None:
    """Install the build of torch that suits this machine. If that fails, pip brings its own build later.

    PyPI's build has no CUDA on Windows, and brings gigabytes of it on Linux. For macOS there is only one.
    """
    from mrigui.engine.hardware import torch_build

    if sys.platform == "darwin" or pip_has_own_sources():
        return
    pinned = next(line for line in PINS.read_text("utf-8").splitlines() if line.startswith("torch=="))
    get_uv, get_torch = torch_build.install_commands(str(PYTHON), pinned if is_pinned else "torch")
    if not (run_quietly("Installing uv", get_uv) and run_quietly("Installing torch for this machine", get_torch)):
        print("That build cannot be had here, so pip's own is used. `mrigui doctor` says whether it suits your card.")


def install() -> None:
    """Install the app and its tools into `.venv`, in the pinned versions if this Python has them.

    It does nothing when the same versions are installed already, so later starts are quick and need no network.
    """
    from mrigui.winograd.building import library_path

    kernels = library_path()  # its name changes with their source, and its folder with the checkout's
    depends_on = PINS.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(kernels)
    wanted = hashlib.sha256(depends_on).hexdigest()
    stamp = VENV / "installed.sha256"
    if stamp.is_file() and stamp.read_text() == wanted:
        return
    print("Installing into .venv. The first time takes a few minutes.", flush=True)
    LOG.parent.mkdir(exist_ok=True)
    LOG.write_bytes(b"")
    is_pinned = make_environment()
    install_fitting_torch(is_pinned)
    constraints = ["--constraint", "packaging/pins.txt"] if is_pinned else []
    if not run_quietly("Installing mrigui", [str(PYTHON), "-m", "pip", "install", *constraints, "-e", ".[dev]"]):
        print(*LOG.read_text("utf-8", "replace").splitlines()[-_LOG_LINES_SHOWN:], sep="\n", file=sys.stderr)
        sys.exit(f"The installation failed. The whole output is in {LOG}.")
    stamp.write_text(wanted)


def can_install_packages() -> bool:
    """Tell whether this is root on a system with apt, as in a container."""
    return shutil.which("apt-get") is not None and os.geteuid() == 0


def ensure_qt_libraries() -> None:
    """Install the system libraries that Qt lacks. Only root can: anyone else is given the command."""
    from mrigui.gui import system

    missing = system.missing_libraries(offscreen=True)
    if missing and can_install_packages():
        call("apt-get", "update", "-qq")
        call("apt-get", "install", "-qq", "--yes", *(packages.debian for packages in missing.values()))
    if advice := system.missing_libraries_advice(offscreen=True):
        sys.exit(advice)


def ensure_test_tools() -> None:
    """Install the programs that some tests call, if this is root. Without them, those tests skip."""
    missing = [package for tool, package in TEST_TOOLS.items() if not shutil.which(tool, os.F_OK)]
    if missing and can_install_packages():
        call("apt-get", "update", "-qq")
        call("apt-get", "install", "-qq", "--yes", "--no-install-recommends", *missing)


def test(arguments: list[str]) -> None:
    """Run the linters, then the tests. `arguments` go to pytest."""
    ensure_qt_libraries()
    ensure_test_tools()
    call(PROGRAMS / "ruff", "check", ".")
    call(PROGRAMS / "ruff", "format", "--check", ".")
    call(PYTHON, "packaging/check_style.py")
    call(PROGRAMS / "mypy")
    call(PROGRAMS / "lint-imports")
    os.environ["OMP_NUM_THREADS"] = "1"  # the tests' networks are tiny, so two processes beat two threads
    call(PYTHON, "-m", "pytest", "--numprocesses=2", "--dist=worksteal", *arguments)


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
        call(PYTHON, "-m", "mrigui", "--sample")


if __name__ == "__main__":
    main(sys.argv[1:])
