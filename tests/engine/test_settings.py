import pytest

from mrigui.engine.hardware.devices import available_devices, choose_device
from mrigui.engine.settings import assignments
from mrigui.engine.training.config import Config
from mrigui.errors import UserError
from mrigui.tasks.denoise.settings import DenoiseTraining


def test_values_as_people_type_them():
    words = ["steps = 200", "learning_rate=3e-4", "widths=[16, 24]", "blocks=1,1", "optimiser=SGD", "minutes=none"]
    settings = DenoiseTraining.parse(assignments([*words, "validate_on_cpu=yes", "about=a=b"]))
    assert (settings.steps, settings.learning_rate, settings.widths, settings.blocks) == (200, 3e-4, (16, 24), (1, 1))
    assert (settings.optimiser, settings.minutes, settings.validate_on_cpu, settings.about) == (
        "sgd",
        None,
        True,
        "a=b",
    )


@pytest.mark.parametrize(
    ("values", "sentence"),
    [
        ({"lerning_rate": "1"}, "no setting 'lerning_rate': did you mean learning_rate"),
        ({"learning_rate": "0,001"}, "learning_rate cannot be '0,001'.*number"),
        ({"learning_rate": "nan"}, "learning_rate cannot be 'nan'.*finite"),
        ({"steps": "-1"}, "steps cannot be '-1'.*greater than or equal to 1"),
        ({"steps": True}, "steps cannot be True"),
        ({"optimiser": "lion"}, "'adamw', 'adam', 'sgd' or 'muon'"),
        ({"device": "gpu"}, "device cannot be 'gpu'"),
        ({"widths": "8"}, "widths and blocks"),
        ({"subject_pattern": "("}, "not a regular expression"),
    ],
)
def test_a_mistake_names_the_setting_and_the_cause(values, sentence):
    with pytest.raises(UserError, match=sentence):
        DenoiseTraining.parse(values)


def test_settings_survive_a_file(tmp_path):
    settings = DenoiseTraining(steps=3, about='a "quoted" \\ é', widths=(4,), blocks=(2,))
    Config(settings.stored(), "denoise", tmp_path / "my data").write(tmp_path / "a.toml")
    config = Config.read(tmp_path / "a.toml")
    assert (DenoiseTraining.parse(config.settings), config.data) == (settings, tmp_path / "my data")


def test_a_file_from_notepad_reads_like_any_other(tmp_path):
    (tmp_path / "a.toml").write_bytes(b'\xef\xbb\xbfsteps = 3\r\ndata = "scans"\r\n')
    assert Config.read(tmp_path / "a.toml") == Config({"steps": 3}, data=tmp_path / "scans")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("steps = 3".encode("utf-16"), "not UTF-8"),
        (b"seed = 1\nsteps: 3", "not valid TOML.*line 2"),
        (rb'data = "C:\Users\me"', "backslashes in single quotes"),
        ("steps =\xa03".encode(), "no-break spaces"),
        ("data = “scans”".encode(), "curly quotes"),
        (b"format_version = 2", "update mrigui"),
        (b"data = 3", "data that is not text"),
    ],
)
def test_a_wrong_file_is_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(UserError, match=rf"a\.toml .*{cause}"):
        Config.read(tmp_path / "a.toml")


def test_a_device_that_is_absent_is_refused_with_those_that_are_there():
    assert str(choose_device()) == available_devices()[0]
    with pytest.raises(UserError, match=r"device cannot be 'cuda:99'.*offers.*cpu"):
        choose_device("cuda:99")
