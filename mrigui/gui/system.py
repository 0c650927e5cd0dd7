"""Whether this machine can show a window. Uses the standard library alone, since the set-up script calls it too."""

import ctypes
import os
import shutil
import sys
from typing import NamedTuple


class Packages(NamedTuple):
    """The name of the package that holds a library, on each family of Linux."""

    debian: str
    """On Debian and Ubuntu."""
    fedora: str


_ALWAYS = {
    "libEGL.so.1": Packages("libegl1", "libglvnd-egl"),
    "libGL.so.1": Packages("libgl1", "libglvnd-glx"),
    "libfontconfig.so.1": Packages("libfontconfig1", "fontconfig"),
    "libdbus-1.so.3": Packages("libdbus-1-3", "dbus-libs"),
    "libglib-2.0.so.0": Packages("libglib2.0-0", "glib2"),
    "libxkbcommon.so.0": Packages("libxkbcommon0", "libxkbcommon"),
}
_FOR_X11 = {
    "libX11-xcb.so.1": Packages("libx11-xcb1", "libX11-xcb"),
    "libxkbcommon-x11.so.0": Packages("libxkbcommon-x11-0", "libxkbcommon-x11"),
    "libxcb-cursor.so.0": Packages("libxcb-cursor0", "xcb-util-cursor"),
    "libxcb-icccm.so.4": Packages("libxcb-icccm4", "xcb-util-wm"),
    "libxcb-image.so.0": Packages("libxcb-image0", "xcb-util-image"),
    "libxcb-keysyms.so.1": Packages("libxcb-keysyms1", "xcb-util-keysyms"),
    "libxcb-render-util.so.0": Packages("libxcb-render-util0", "xcb-util-renderutil"),
    "libxcb-util.so.1": Packages("libxcb-util1", "xcb-util"),
    "libxcb-randr.so.0": Packages("libxcb-randr0", "libxcb"),
    "libxcb-render.so.0": Packages("libxcb-render0", "libxcb"),
    "libxcb-shape.so.0": Packages("libxcb-shape0", "libxcb"),
    "libxcb-shm.so.0": Packages("libxcb-shm0", "libxcb"),
    "libxcb-xfixes.so.0": Packages("libxcb-xfixes0", "libxcb"),
    "libxcb-sync.so.1": Packages("libxcb-sync1", "libxcb"),
    "libxcb-xkb.so.1": Packages("libxcb-xkb1", "libxcb"),
}


def has_display() -> bool:
    """Tell whether there is a screen to show a window on. Only Linux can be without one."""
    if sys.platform != "linux":
        return True
    return any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))


def missing_libraries(offscreen: bool = False) -> dict[str, Packages]:
    """Find the system libraries that Qt needs and that cannot be loaded.

    Qt aborts the whole process when one of them is absent, so they are tried first.
    """
    if sys.platform != "linux":
        return {}
    needed = _ALWAYS | _FOR_X11 if _qt_platform() == "xcb" and not offscreen else _ALWAYS
    missing = {}
    for library, packages in needed.items():
        try:
            ctypes.CDLL(library)
        except OSError:
            missing[library] = packages
    return missing


def missing_libraries_advice(offscreen: bool = False) -> str:
    """Say which libraries are missing and how to install them. The text is empty when none is."""
    missing = missing_libraries(offscreen)
    if not missing:
        return ""
    if shutil.which("dnf"):
        installer = "dnf"
        names = [packages.fedora for packages in missing.values()]
    else:
        installer = "apt-get"
        names = [packages.debian for packages in missing.values()]
    command = f"sudo {installer} install {' '.join(dict.fromkeys(names))}"
    return f"Qt needs {', '.join(missing)}, which this system lacks. To install: {command}"


def _qt_platform() -> str:
    if chosen := os.environ.get("QT_QPA_PLATFORM"):
        return chosen
    return "wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb"
