"""Compiling `kernels.c`. It uses only the standard library, since it runs while mrigui is being installed.

python -m mrigui.winograd.building
"""

import hashlib
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_SOURCE = Path(__file__).with_name("kernels.c")
_HEADER = _SOURCE.with_name("transforms.h")
# On Windows, gcc does not align the stack for AVX (its bug 54412).
COMPILERS = ("clang",) if sys.platform == "win32" else ("gcc", "clang")
_FLAGS = ("-O2", "-mavx2", "-mfma", "-ffp-contract=fast", "-shared")


def suits_system() -> bool:
    """Whether this is Linux or Windows on the family of processors that the kernels are written for."""
    return sys.platform in ("linux", "win32") and platform.machine().lower() in ("x86_64", "amd64")


def library_path() -> Path:
    """Where the compiled kernels lie. The name follows the source, so one from another version is never loaded."""
    digest = hashlib.sha256(_SOURCE.read_bytes() + _HEADER.read_bytes()).hexdigest()[:12]
    suffix = "dll" if sys.platform == "win32" else "so"
    return _SOURCE.with_name(f"kernels-{digest}.{suffix}")


def build() -> Path:
    """Compile the kernels, and return their file. Raises `OSError` or `CalledProcessError` if that cannot be done."""
    compiler = next(filter(None, map(shutil.which, COMPILERS)), None)
    if compiler is None:
        raise FileNotFoundError(f"{' or '.join(COMPILERS)} was not found")
    library = library_path()
    position_independent = () if sys.platform == "win32" else ("-fPIC",)
    # Half a library would crash whoever loads it, so it gets its name only once it is whole.
    with tempfile.TemporaryDirectory(prefix="kernels-", dir=library.parent) as folder:
        compiled = Path(folder, library.name)
        subprocess.run([compiler, *_FLAGS, *position_independent, _SOURCE, "-o", compiled], check=True)
        compiled.replace(library)
    return library


if __name__ == "__main__":
    print(build())
