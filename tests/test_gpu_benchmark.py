"""`benchmarks/gpu.py` gets few chances on a card, so what it needs is checked without one."""

import subprocess
import sys

from tests.helpers import ROOT

EACH_MODEL_ONCE = """
import sys, warnings
sys.modules.update(PySide6=None, SimpleITK=None)  # importing either now fails
sys.path.insert(0, "benchmarks")
import gpu
warnings.simplefilter("ignore")
for model in gpu.bundled_models():
    if gpu.first_output(model, *gpu.input_for(model), "cpu").size:
        print(model.name)
"""


def test_every_bundled_model_runs_on_its_input_with_no_qt_and_no_simpleitk():
    done = subprocess.run(
        [sys.executable, "-c", EACH_MODEL_ONCE], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.split()) == {path.stem for path in ROOT.glob("resources/models/*.safetensors")}
