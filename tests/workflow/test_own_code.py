"""Networks, losses and tasks in the user's own files."""

import shutil
from importlib import metadata
from pathlib import Path

import pytest

import mrigui
from mrigui import sdk, tasks
from mrigui.engine import own_code
from mrigui.engine.training.history import read_history
from mrigui.tasks.own_networks import keyword_arguments
from tests.helpers import write_blob_case, write_blobs

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
QUICK = {"steps": 2, "validate_every": 2, "precision": "float32", "patch": "16,16,16"}
PLAIN = """
import torch

class Net(torch.nn.Conv3d):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs, 1)
        self.gain = torch.ones(1)  # no stored weight
        self.tied = self.weight

    def forward(self, images):
        return self.gain * super().forward(images)

def squares(output, target):
    return 1000 + (output - target).square().mean()
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_blobs(tmp_path_factory.mktemp("blobs"), cases=3)


@pytest.fixture
def case(tmp_path):
    write_blob_case(tmp_path / "case")
    return tmp_path / "case"


def train_words(data, run, **settings):
    sets = [word for name, value in (QUICK | settings).items() for word in ("--set", f"{name}={value}")]
    return ["train", "segment", "--data", data, "--run", run, *sets]


def test_a_model_runs_no_code_until_its_file_is_loaded_and_warns_if_that_has_changed(
    cli, data, case, tmp_path, monkeypatch
):
    file = tmp_path / "private-name/plain.py"
    file.parent.mkdir()
    file.write_text(PLAIN)
    monkeypatch.chdir(file.parent)
    assert cli(*train_words(data, tmp_path / "run", network="plain.py:Net", loss="plain.py:squares"))[0] == 0
    assert read_history(tmp_path / "run/history.csv")["loss/own"].values.min() > 1000
    assert b"private-name" not in (tmp_path / "run/best.safetensors").read_bytes()

    own_code._sources.clear()
    status, _, errors = cli("infer", "run", case, "-o", tmp_path / "out")
    assert status == 2
    assert "needs Net from the Python file plain.py" in errors
    status, _, errors = cli("infer", "run", case, "-o", tmp_path / "out", "--plugin", file)
    assert (status, "has changed" in errors) == (0, False)

    own_code._sources.clear()
    monkeypatch.chdir(tmp_path)
    assert "resuming at step 2" in cli("train", "--run", tmp_path / "run", "--set", "steps=3")[1]
    file.write_text(PLAIN.replace("ones", "zeros"))
    status, _, errors = cli("--plugin", file, "infer", "run", case, "-o", tmp_path / "other")
    assert "warning: plain.py has changed since this model began training" in errors


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("self.gain *", "self.gian *", ['plain.py", line 11, in forward', "failed in", "AttributeError"]),
        ("self.gain = torch.ones(1)", "len(1)", ["line 7, in __init__", "TypeError"]),
        ("import torch", "import torch(", ["plain.py, line 2", "SyntaxError"]),
        ("import torch", "import tourch", ["line 2", "No module named 'tourch'"]),
        ("return self.gain * super().forward(images)", "return [images]", ["returned a list", ", 3, 16, 16, 16)"]),
        ("inputs, outputs):", "inputs):", ["cannot be built as Net(in_channels, out_channels)"]),
        ("class Net", "class Other", ["has no class or function Net"]),
        (".mean()", "", ["must return a tensor of one number"]),
    ],
)
def test_a_fault_in_their_code_is_shown_where_it_lies(cli, data, tmp_path, old, new, expected):
    file = tmp_path / "plain.py"
    file.write_text(PLAIN.replace(old, new))
    status, _, errors = cli(*train_words(data, tmp_path / "run", network=f"{file}:Net", loss=f"{file}:squares"))
    assert status == 2
    assert all(words in errors for words in expected), errors
    assert "learner.py" not in errors


def test_a_file_cannot_take_the_place_of_another_module(tmp_path):
    for name in ("torch", "colorsys"):
        (tmp_path / f"{name}.py").touch()
        with pytest.raises(mrigui.UserError, match="rename the file"):
            sdk.load(tmp_path / f"{name}.py")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_one_of_monais_networks_needs_no_file(data, case, tmp_path):
    arguments = "channels=(4, 8), strides=[2]"
    best = mrigui.train("segment", data, tmp_path / "run", network="monai:UNet", network_arguments=arguments, **QUICK)
    assert mrigui.infer(best, case)["labels"].shape == (24, 26, 20)


@pytest.mark.parametrize("text", ["16", "a=print(1)", "**{'a': 1}", "a=1)(b=2", "a={1}", "a=1) + f(b=1"])
def test_a_networks_arguments_are_plain_values(text):
    assert keyword_arguments("width=16, norm='batch', strides=(2, 2),") == {
        "width": 16,
        "norm": "batch",
        "strides": [2, 2],
    }
    with pytest.raises(ValueError, match="plain values"):
        keyword_arguments(text)


def test_own_network_trains_in_two_processes(cli, data, tmp_path):
    file = shutil.copy(EXAMPLES / "my_net.py", tmp_path)
    status, output, _ = cli(*train_words(data, tmp_path / "run", network=f"{file}:MyNet", processes=2))
    assert (status, "in each of 2 processes" in output) == (0, True)


def test_a_task_in_a_file_trains_and_runs(cli, heads, tmp_path):
    plugin = ("--plugin", EXAMPLES / "deblur.py")
    assert cli("train", "deblur", "--data", heads, "--run", tmp_path / "sharper", "--set", "steps=2", *plugin)[0] == 0
    del tasks.TASKS["deblur"]
    infer = ("infer", "sharper", min(heads.glob("images/*.nii.gz")), "-o", tmp_path / "out")
    assert "load that with --plugin FILE" in cli(*infer)[2]
    status, _, errors = cli(*infer, *plugin)
    assert status == 0, errors


def test_a_task_that_is_not_complete_or_takes_a_name_is_refused(tmp_path):
    file = tmp_path / "half.py"
    file.write_text("from mrigui import sdk\nclass Half(sdk.Task):\n    name = 'half'\n")
    with pytest.raises(mrigui.UserError, match=r"Half in .* lacks title, .*write_sample_data"):
        sdk.load(file)
    file.write_text((EXAMPLES / "deblur.py").read_text().replace('name = "deblur"', 'name = "denoise"'))
    with pytest.raises(mrigui.UserError, match="choose another name"):
        sdk.load(file)


def test_an_installed_package_offers_its_network_and_a_broken_one_stops_nothing(data, tmp_path, monkeypatch):
    (tmp_path / "lab_nets.py").write_text(PLAIN)
    (tmp_path / "lab-1.dist-info").mkdir()
    (tmp_path / "lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    (tmp_path / "lab-1.dist-info/entry_points.txt").write_text("[mrigui.plugins]\nlab = lab_nets\nbroken = absent\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert metadata.version("lab") == "1"
    assert tasks._load_installed_plugins() == ["The installed plug-in broken failed to load: No module named 'absent'."]
    assert mrigui.train("segment", data, tmp_path / "run", network="lab:Net", **QUICK).exists()


def test_the_sdk_has_all_its_names():
    assert all(getattr(sdk, name) for name in sdk.__all__)


def test_an_own_denoiser_learns_and_gives_the_same_in_tiles(heads, head, tmp_path):
    file = tmp_path / "flat.py"
    file.write_text(
        "import torch\n"
        "def net(inputs, outputs): return torch.nn.Conv2d(inputs, outputs, 3, padding=1)\n"
        "def loss(output, target): return (output - target).square().mean()\n"
    )
    settings = {"network": f"{file}:net", "loss": f"{file}:loss", "learning_rate": 0.1, "precision": "float32"}
    best = mrigui.train("denoise", heads, tmp_path / "run", steps=60, validate_every=60, patch=24, **settings)
    history = read_history(tmp_path / "run/history.csv")
    assert history["validation/gain"].values[-1] > history["validation/gain"].values[0] + 0.1
    assert "loss/own" in history
    whole, tiled = (mrigui.infer(best, head[1], **tiling)["denoised"].voxels for tiling in ({}, {"tile": 16}))
    assert tiled == pytest.approx(whole, abs=1e-2)
