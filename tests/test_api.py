import runpy
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest

import mrigui
from tests.helpers import ROOT, oblique_affine, save_nifti


def test_the_public_names():
    assert mrigui.__all__ == ["Case", "UserError", "Volume", "infer", "open_case", "save", "train"]
    assert all(callable(getattr(mrigui, name)) for name in mrigui.__all__)


def test_open_infer_save(tmp_path, head, tiny_model):
    path = save_nifti(tmp_path / "scan.nii", head[1].voxels, oblique_affine((3, 3, 3)))
    result = mrigui.infer(tiny_model, mrigui.open_case(path), sigma=40)["denoised"]
    mrigui.save(result, tmp_path / "out.nii.gz")
    np.testing.assert_array_equal(nib.load(tmp_path / "out.nii.gz").get_fdata(), result.voxels)
    with pytest.raises(mrigui.UserError, match="never overwritten"):
        mrigui.save(result, path)


def test_the_settings_page_is_up_to_date():
    script = runpy.run_path(str(ROOT / "packaging" / "settings_page.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run packaging/settings_page.py"


def test_both_windows_open_before_torch_is_imported():
    script = """
import sys
from mrigui.gui.app import MainWindow, create_application
application = create_application()
window = MainWindow()
window.show()
window.show_training()
application.processEvents()
print(window.isVisible(), window.models.list.count() > 0, "torch" in sys.modules)
window.close()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["True", "True", "False"]
