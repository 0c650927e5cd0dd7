import numpy as np
import pytest
import torch
from scipy import ndimage

import mrigui
from mrigui.engine.task import DataSource
from mrigui.engine.training.history import read_history
from mrigui.engine.training.learner import Learner
from mrigui.engine.training.runs import Run
from mrigui.engine.training.team import Team
from mrigui.scans.kspace import KSpace
from mrigui.scans.zero_filled import zero_filled_volume
from mrigui.tasks import find_task
from mrigui.tasks.pixel_rl.episode import outcomes, reward
from mrigui.tasks.pixel_rl.settings import ACTIONS
from tests.kspace import TINY_AGENT, gain, head_slices, lines, rss, scanned

IMAGE = head_slices()
KSPACE = scanned(IMAGE) * lines(IMAGE.shape[2])


def outputs_of(**settings):
    return mrigui.infer("reconstruct-rl", zero_filled_volume(KSpace(KSPACE[None])), **settings)


def test_each_action_is_the_filter_that_it_is_named_after():
    image = np.random.default_rng(0).random((9, 12), np.float32)
    found = dict(zip(ACTIONS, outcomes(torch.tensor(image)[None], torch.arange(1, 7)[None] / 10)[0], strict=True))
    expected = {
        "nothing": image,
        "median": ndimage.median_filter(image, 5, mode="mirror"),
        "darken": image - 3 / 255,
        "Laplacian": image - 0.02 * ndimage.laplace(image, mode="mirror"),
        "Sobel +readout": image + 0.04 * ndimage.sobel(image, 0, mode="mirror"),
        "Sobel −phase": image - 0.1 * ndimage.sobel(image, 1, mode="mirror"),
        "unsharp mask": image + 0.6 * (image - ndimage.gaussian_filter(image, 1, mode="mirror", radius=2)),
    }
    assert len(found) == 12
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values.clip(0, 1), atol=1e-5, err_msg=name)


def test_the_reward_is_the_fall_in_error_in_grey_levels():
    assert reward(*torch.tensor([0.5, 0.2, 0.3])) == pytest.approx(25.5)


def test_the_phases_take_turns_after_the_warm_up_and_each_moves_only_its_own_weights(heads):
    task = find_task("pixel-rl")
    settings = task.training_settings.parse(TINY_AGENT | {"warmup_episodes": 6, "strength_rate": 1})
    data = task.load_data(DataSource(heads), settings, lambda _: None)
    blueprint, moved = task.blueprint(data, settings, None), []
    learner = Learner(
        task.network(blueprint),
        task.recipe(data, settings, blueprint),
        settings,
        Team(torch.device("cpu")),
        settings.accumulate,
    )
    for step in range(8):
        before = {name: value.clone() for name, value in learner.network.state_dict().items()}
        learner.step(step, 1.0)
        moved.append(
            {
                name.split(".")[0]
                for name, value in learner.network.state_dict().items()
                if (value != before[name]).any()
            }
        )
    assert [names == {"strength"} for names in moved] == [False] * 3 + [True] * 2 + [False] * 2 + [True]
    assert moved[0] == moved[5] == {name.split(".")[0] for name in before} - {"strength"}


@pytest.mark.parametrize("policy_gradient", ["all-actions", "sampled"])
def test_training_raises_the_reward_and_logs_its_curves(tmp_path, heads, policy_gradient):
    settings = {"steps": 60, "validate_every": 60, "accumulate": 1, "learning_rate": 0.01, "masks": "gaussian"}
    mrigui.train(
        "pixel-rl", heads, tmp_path, policy_gradient=policy_gradient, precision="float32", **settings | TINY_AGENT
    )
    history = read_history(Run(tmp_path).history)
    assert np.diff(history["validation/reward"].values)[0] > 2
    assert history.keys() >= {
        "loss/policy",
        "loss/value",
        "loss/entropy",
        "train/strength/Laplacian",
        "validation/ssim",
    }


def test_the_action_map_says_what_happened_to_each_pixel():
    outputs = outputs_of()
    actions, episode = (outputs[name].voxels[:, :, 0] for name in ("actions", "episode"))
    assert actions.shape == episode.shape == (*IMAGE.shape[1:], 3)
    for step, before in enumerate([rss(KSPACE)[0], episode[..., 0], episode[..., 1]]):
        known = {
            "nothing": before,
            "box": ndimage.uniform_filter(before, 5, mode="mirror"),
            "median": ndimage.median_filter(before, 5, mode="mirror"),
        }
        for name, expected in known.items():
            where = actions[..., step] == ACTIONS.index(name)
            np.testing.assert_allclose(episode[..., step][where], expected[where], atol=1e-4)
    assert {ACTIONS[action] for action in np.unique(actions)} & known.keys()
    assert outputs["actions"].labels[2] == "median"


def test_the_bundled_policy_adds_to_what_data_consistency_gains():
    whole, control = (gain(outputs_of(policy=on)["reconstruction"].voxels, KSPACE, IMAGE) for on in (True, False))
    assert whole > control + 0.3 > 0.8
