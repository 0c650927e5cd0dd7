"""Build the self-contained app into dist/mrigui, with PyInstaller from this environment.

.venv/bin/pip install pyinstaller
.venv/bin/python packaging/frozen/build.py
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

from PySide6.QtCore import QSize
from PySide6.QtGui import QImageReader

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
APP, WORK = ROOT / "dist" / "mrigui", ROOT / "build"
_LICENCE_NAMES = ("licen", "copying", "notice")
_INSTALLERS = {"linux": ("install.sh", "mrigui.desktop", "mrigui.xml"), "win32": ("install.cmd",)}


def draw_icon() -> None:
    reader = QImageReader(str(ROOT / "resources" / "icon.svg"))
    reader.setScaledSize(QSize(512, 512))
    WORK.mkdir(exist_ok=True)
    reader.read().save(str(WORK / "mrigui.png"))


def collect_licences(folder: Path) -> None:
    """Of every package in the environment, which is more than the app holds, and of the system libraries in it."""
    index = []
    for package in metadata.distributions():
        terms = (
            package.metadata.get_all("License-Expression") or package.metadata.get_all("License") or ["see its files"]
        )
        index.append(f"{package.name} {package.version}: {terms[0].strip().partition(chr(10))[0]}\n")
        for file in (
            file
            for file in package.files or ()
            if file.name.lower().startswith(_LICENCE_NAMES) and file.suffix not in (".py", ".pyc")
        ):
            _copy(Path(str(file.locate())), folder / package.name / "-".join(file.parts[1:]))
    _copy(Path(sysconfig.get_path("stdlib"), "LICENSE.txt"), folder / "Python.txt")
    _copy(ROOT / "LICENSE", folder / "mrigui.txt")
    # Qt's wheels name the LGPL, and do not carry its text.
    for name in ("LGPL-3", "GPL-3"):
        _copy(Path("/usr/share/common-licenses", name), folder / f"{name}.txt")
    if shutil.which("dpkg"):
        libraries = [f"*/{path.name}" for path in APP.glob("_internal/lib*.so*") if not path.is_symlink()]
        owners = subprocess.run(["dpkg", "--search", *libraries], capture_output=True, text=True, check=False).stdout
        for owner in {line.partition(":")[0] for line in owners.splitlines()}:
            _copy(Path("/usr/share/doc", owner, "copyright"), folder / "system" / f"{owner}.txt")
    (folder / "INDEX.txt").write_text("".join(sorted(set(index), key=str.lower)), "utf-8")


def _copy(source: Path, target: Path) -> None:
    if source.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


def main() -> None:
    draw_icon()
    options = ["--noconfirm", "--log-level=WARN", f"--distpath={APP.parent}", f"--workpath={WORK}"]
    command = [sys.executable, "-m", "PyInstaller", *options, str(HERE / "mrigui.spec")]
    subprocess.run(command, check=True, env=os.environ | {"QT_API": "pyside6"})
    for path in (WORK / "mrigui.png", *(HERE / name for name in _INSTALLERS.get(sys.platform, ()))):
        _copy(path, APP / path.name)
    collect_licences(
        APP.with_suffix(".app") / "Contents/Resources/licences" if sys.platform == "darwin" else APP / "licences"
    )
    print(f"The app is in {APP}")


if __name__ == "__main__":
    main()
