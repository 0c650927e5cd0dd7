"""Whether this machine can show a window. Uses the standard library alone, since the set-up script calls it too."""

import ctypes
import os
import shutil
import sys

# Library: its package on Debian and Ubuntu, and on Fedora.
_ALWAYS = {
    "libEGL.so.1": ("libegl1", "libglvnd-egl"),
    "libGL.so.1": ("libgl1", "libglvnd-glx"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
}
_FOR_X11 = {
    "libX11-xcb.so.1": ("libx11-xcb1", "libX11-xcb"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm"),
    "libxcb-image.so.0": ("libxcb-image0", "xcb-util-image"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms"),
    "libxcb-render-util.so.0": ("libxcb-render-util0", "xcb-util-renderutil"),
    "libxcb-util.so.1": ("libxcb-util1", "xcb-util"),
    **{f"libxcb-{part}.so.0": (f"libxcb-{part}0", "libxcb") for part in ("randr", "render", "shape", "shm", "xfixes")},
    **{f"libxcb-{part}.so.1": (f"libxcb-{part}1", "libxcb") for part in ("sync", "xkb")},
}


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")))


def missing_libraries(offscreen: bool = False) -> dict[str, tuple[str, str]]:
    """Qt aborts the whole process when one of these is absent, so they are tried first."""
    if sys.platform != "linux":
        return {}
    platform = os.environ.get("QT_QPA_PLATFORM") or ("wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb")
    missing = {}
    for library, packages in (_ALWAYS | (_FOR_X11 if platform == "xcb" and not offscreen else {})).items():
        try:
            ctypes.CDLL(library)
        except OSError:
            missing[library] = packages
    return missing


def missing_libraries_advice(offscreen: bool = False) -> str:
    if not (missing := missing_libraries(offscreen)):
        return ""
    debian, fedora = (" ".join(dict.fromkeys(names)) for names in zip(*missing.values(), strict=True))
    command = f"sudo dnf install {fedora}" if shutil.which("dnf") else f"sudo apt-get install {debian}"
    return f"Qt needs {', '.join(missing)}, which this system lacks. To install: {command}"
