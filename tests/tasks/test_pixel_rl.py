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
from mrigui.networks.planner import Planner
from mrigui.scans.kspace import KSpace
from mrigui.scans.zero_filled import zero_filled_volume
from mrigui.tasks import find_task
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.pixel_rl import planning
from mrigui.tasks.pixel_rl.episode import outcomes, reward
from mrigui.tasks.pixel_rl.planning import plan
from mrigui.tasks.pixel_rl.settings import ACTIONS
from tests.helpers import ROOT
from tests.kspace import TINY_AGENT, TINY_PLANNER, gain, head_slices, lines, rss, scanned

IMAGE = head_slices()
KSPACE = scanned(IMAGE) * lines(IMAGE.shape[2])


def outputs_of(model="reconstruct-rl", **settings):
    return mrigui.infer(model, zero_filled_volume(KSpace(KSPACE[None])), **settings)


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


def test_the_actor_critics_action_map_says_what_happened_to_each_pixel():
    outputs = outputs_of(ROOT / "tests" / "stored" / "pixel-rl-1" / "best.safetensors")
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
    assert whole > control + 1 > 1.5


def problem_of(coils=1):
    mask = lines(IMAGE.shape[2])
    return Problem.of(torch.from_numpy(scanned(IMAGE, coils)[0] * mask), mask[None], virtual_coils=coils)


def eager_planner():
    """An untrained planner whose aims lie far enough from the image for every action to be taken."""
    torch.manual_seed(0)
    planner = Planner(3, 8, 6).requires_grad_(False)
    for stage in planner.stages:
        stage.cascade.leave.weight.mul_(10)
    return planner


@pytest.mark.parametrize("coils", [1, 4])
def test_a_planners_pixel_gets_the_value_of_its_named_filter_and_nothing_of_its_aim(coils):
    planner, problem = eager_planner(), problem_of(coils)
    for stage, step in zip(planner.stages, plan(planner, problem), strict=True):
        before, actions = step.before[0].numpy(), step.actions[0].numpy()
        laplacian, *_, unsharp = stage.strengths.tolist()
        known = {
            "nothing": before,
            "box": ndimage.uniform_filter(before, 5, mode="mirror"),
            "median": ndimage.median_filter(before, 5, mode="mirror"),
            "darken": before - float(stage.darkening),
            "Laplacian": before - 0.2 * laplacian * ndimage.laplace(before, mode="mirror"),
            "unsharp mask": before + unsharp * (before - ndimage.gaussian_filter(before, 1, mode="mirror", radius=2)),
        }
        assert len(np.unique(actions)) == len(ACTIONS)
        for name, expected in known.items():
            where = actions == ACTIONS.index(name)
            np.testing.assert_allclose(step.after[0][where], expected[where], atol=1e-4, err_msg=name)
            assert ((step.after - step.aim)[0].abs().numpy() <= np.abs(expected - step.aim[0].numpy()) + 0.005).all()


def test_the_planners_image_follows_from_its_actions_alone(monkeypatch):
    planner, problem = eager_planner(), problem_of()
    played = list(plan(planner, problem))
    actions = (step.actions for step in played)
    monkeypatch.setattr(planning, "choose", lambda *_: next(actions))
    for stage in planner.stages:
        stage.cascade.leave.weight.normal_()
    *_, replayed = plan(planner, problem)
    assert not torch.allclose(replayed.aim, played[-1].aim, atol=0.1)
    torch.testing.assert_close(replayed.images, played[-1].images, rtol=0, atol=0)


def test_an_exploring_pixel_draws_from_the_softmax_of_its_action_values():
    torch.manual_seed(0)
    possible, aim = torch.tensor([0.5, 0.52, 0.47, 0.6]).view(1, 4, 1, 1), torch.full((1, 200, 200), 0.51)
    policy = (planning.action_values(possible, aim)[0, :, 0, 0] / (2 * 0.02**2)).softmax(0)
    assert planning.choose(possible, aim, 0.02).flatten().bincount(minlength=4) / aim.numel() == pytest.approx(
        policy, abs=0.01
    )
    assert (planning.choose(possible, aim + 0.005, 0) == 1).all()


def test_the_aims_gradient_is_the_natural_policy_gradient():
    possible, slope, spread = torch.tensor([0.5, 0.52, 0.47, 0.6], dtype=torch.float64).view(1, 4, 1, 1), -3.0, 0.02
    aim = torch.full((1, 1, 1), 0.51, dtype=torch.float64, requires_grad=True)
    parameter = (aim.detach() / spread**2).requires_grad_()
    log_policy = (planning.action_values(possible, parameter * spread**2) / (2 * spread**2)).log_softmax(1).flatten()
    scores = torch.stack([torch.autograd.grad(each, parameter, retain_graph=True)[0].sum() for each in log_policy])
    policy_gradient = (log_policy.exp() * scores * slope * possible.flatten()).sum()
    fisher_information = (log_policy.exp() * scores.square()).sum()
    (slope * planning.with_policy_gradient(possible[:, 1], aim)).sum().backward()
    assert aim.grad.item() == pytest.approx((policy_gradient / fisher_information).item())


def test_a_trained_planner_gains_more_than_its_control_with_no_policy(tmp_path, heads):
    settings = {"steps": 100, "validate_every": 100, "accumulate": 1, "learning_rate": 0.01, "masks": "gaussian"}
    best = mrigui.train("pixel-rl", heads, tmp_path, optimiser="muon", precision="float32", **settings | TINY_PLANNER)
    scan = zero_filled_volume(KSpace(KSPACE[None]))
    whole, control = (mrigui.infer(best, scan, policy=on) for on in (True, False))
    assert whole["actions"].frames == whole["episode"].frames == 2
    assert list(control) == ["reconstruction"]
    gains = [gain(outputs["reconstruction"].voxels, KSPACE, IMAGE) for outputs in (whole, control)]
    assert gains[0] > gains[1] + 0.3
    idle = mrigui.infer(best, scan, policy=False, consistency=False)["reconstruction"]
    np.testing.assert_allclose(idle.voxels, scan.voxels, atol=1e-5)
