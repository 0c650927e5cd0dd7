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
APP = ROOT / "dist" / "mrigui"
WORK = ROOT / "build"
_LICENCE_NAMES = ("licen", "copying", "notice")
_INSTALLERS = {"linux": ("install.sh", "mrigui.desktop", "mrigui.xml"), "win32": ("install.cmd",)}


def draw_icon() -> None:
    """Draw the app's SVG icon as a PNG, which is what PyInstaller and the menu entry take."""
    reader = QImageReader(str(ROOT / "resources" / "icon.svg"))
    reader.setScaledSize(QSize(512, 512))
    WORK.mkdir(exist_ok=True)
    reader.read().save(str(WORK / "mrigui.png"))


def collect_licences(folder: Path) -> None:
    """Copy the licences of what the app holds into a folder, with an index.

    They are those of every package in the environment, which is more than the app holds, and of its system libraries.
    """
    index = set()
    for package in metadata.distributions():
        index.add(f"{package.name} {package.version}: {_licence_name(package)}\n")
        for file in package.files or ():
            if file.name.lower().startswith(_LICENCE_NAMES) and file.suffix not in (".py", ".pyc"):
                _copy(Path(str(file.locate())), folder / package.name / "-".join(file.parts[1:]))
    _copy(Path(sysconfig.get_path("stdlib"), "LICENSE.txt"), folder / "Python.txt")
    _copy(ROOT / "LICENSE", folder / "mrigui.txt")
    # Qt's wheels name the LGPL, and do not carry its text.
    for name in ("LGPL-3", "GPL-3"):
        _copy(Path("/usr/share/common-licenses", name), folder / f"{name}.txt")
    for owner in _system_packages():
        _copy(Path("/usr/share/doc", owner, "copyright"), folder / "system" / f"{owner}.txt")
    (folder / "INDEX.txt").write_text("".join(sorted(index, key=str.lower)), "utf-8")


def _licence_name(package: metadata.Distribution) -> str:
    """Give the first line of what a package says its licence is. Some put the whole text there."""
    terms = package.metadata.get_all("License-Expression") or package.metadata.get_all("License") or ["see its files"]
    first_line, _, _ = str(terms[0]).strip().partition("\n")
    return first_line


def _system_packages() -> set[str]:
    """Name the Debian packages that the app's shared libraries come from. Other systems give none."""
    if not shutil.which("dpkg"):
        return set()
    libraries = [f"*/{path.name}" for path in APP.glob("_internal/lib*.so*") if not path.is_symlink()]
    search = subprocess.run(["dpkg", "--search", *libraries], capture_output=True, text=True, check=False)
    return {line.partition(":")[0] for line in search.stdout.splitlines()}


def _copy(source: Path, target: Path) -> None:
    if source.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


def main() -> None:
    """Build the app, and add its icon, its installer and the licences."""
    draw_icon()
    options = ["--noconfirm", "--log-level=WARN", f"--distpath={APP.parent}", f"--workpath={WORK}"]
    command = [sys.executable, "-m", "PyInstaller", *options, str(HERE / "mrigui.spec")]
    subprocess.run(command, check=True, env=os.environ | {"QT_API": "pyside6"})
    _copy(WORK / "mrigui.png", APP / "mrigui.png")
    for name in _INSTALLERS.get(sys.platform, ()):
        _copy(HERE / name, APP / name)
    contents = APP.with_suffix(".app") / "Contents/Resources" if sys.platform == "darwin" else APP
    collect_licences(contents / "licences")
    print(f"The app is in {APP}")


if __name__ == "__main__":
    main()
