# PyInstaller's recipe, which build.py runs. The Windows and macOS branches have not been built.
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

import mrigui
from mrigui.winograd import building

HERE = Path(SPECPATH)
ROOT = HERE.parent.parent
ICON = str(ROOT / "build" / "mrigui.png")  # PyInstaller converts it for Windows and macOS
UNWANTED = ("torch/include/", "torch/test/", "torch/bin/test_", "pydicom/data/test_files/")

analysis = Analysis(
    [str(HERE / "launch.py")],
    pathex=[str(ROOT)],
    binaries=[(str(building.build()), "mrigui/winograd")] if building.suits_system() else [],
    datas=[
        (str(ROOT / "mrigui" / "winograd" / "*.[ch]"), "mrigui/winograd"),  # they give the compiled kernels' name
        (str(ROOT / "resources"), "mrigui/resources"),
        *collect_data_files("dcm2niix"),
        *collect_data_files("highdicom"),
        *collect_data_files("pyqtgraph", subdir="colors"),
    ],
    hiddenimports=[
        "mrigui.api",
        "mrigui.sdk",
        "matplotlib.backends.backend_pdf",
        "matplotlib.backends.backend_svg",
        *collect_submodules("pydicom.pixels"),
    ],
    excludes=["IPython", "hypothesis", "mypy", "onnx", "onnxruntime", "onnxscript", "pytest", "tkinter"],
    # Both read their own source as they load.
    module_collection_mode={"monai": "py", "torch": "py"},
)


def without_unwanted(entries):
    """Leave out headers and test files. Each entry begins with its path in the app."""
    return [entry for entry in entries if not entry[0].replace("\\", "/").startswith(UNWANTED)]


analysis.datas = without_unwanted(analysis.datas)
analysis.binaries = without_unwanted(analysis.binaries)
archive = PYZ(analysis.pure)


def program(name, console):
    icon = None if sys.platform == "linux" else ICON
    return EXE(archive, analysis.scripts, exclude_binaries=True, name=name, console=console, icon=icon)


programs = [program("mrigui", console=sys.platform != "darwin")]
if sys.platform == "win32":
    programs.append(program("mrigui-window", console=False))
folder = COLLECT(*programs, analysis.binaries, analysis.datas, name="mrigui")

if sys.platform == "darwin":
    scans = {
        "CFBundleTypeName": "MRI scan",
        "CFBundleTypeRole": "Viewer",
        "CFBundleTypeExtensions": ["dcm", "nii", "mgz", "nrrd", "nhdr", "mha", "mhd", "mnc", "mrd", "cfl"],
    }
    BUNDLE(
        folder,
        name="mrigui.app",
        icon=ICON,
        bundle_identifier="org.mrigui.mrigui",
        version=mrigui.__version__,
        info_plist={"NSHighResolutionCapable": True, "CFBundleDocumentTypes": [scans]},
    )
