import numpy as np
import onnxruntime
import pytest
import torch

from mrigui.engine.weights import load_network
from mrigui.physics.noise_spectrum import LAGS
from mrigui.tasks import find_model, task_of

SHAPES = {
    "denoise": {"stack": (3, 5, 37, 50), "sigma": (3, 1, 37, 50), "correlation": (3, 3, LAGS)},
    "hippocampus": {"images": (1, 1, 24, 40, 16)},
    "slices-fuse": {"pair": (1, 2, 21, 18)},
}


@pytest.mark.parametrize("name", SHAPES)
def test_onnx_runtime_gives_what_the_network_gives_at_another_size(tmp_path, cli, name):
    path = tmp_path / "model.onnx"
    assert cli("export", name, path)[0] == 0
    inputs = {key: 0.05 + np.random.default_rng(0).random(shape, np.float32) for key, shape in SHAPES[name].items()}
    network = load_network(find_model(name), task_of(find_model(name)).network)
    expected = network(*map(torch.from_numpy, inputs.values())).detach().numpy()
    np.testing.assert_allclose(onnxruntime.InferenceSession(path).run(None, inputs)[0], expected, atol=1e-3)
    assert b"site-packages" not in path.read_bytes()


@pytest.mark.parametrize(("name", "cause"), [("reconstruct", "no plain feed-forward"), ("zero-filled", "no weights")])
def test_what_has_no_onnx_form_is_refused(tmp_path, cli, name, cause):
    status, _, errors = cli("export", name, tmp_path / "model.onnx")
    assert (status, cause in errors) == (2, True)
