"""The planner's episode, in which the filters take turns with data consistency.

The reward is the fall in squared error, and every action's outcome can be computed. So the values of all actions
follow from one number, the aim that the network sets for the pixel:

    Q(action) = -(outcome - aim)² - a small cost for any action but "nothing"

In training a pixel draws its action from the policy softmax(Q / 2 exploration²), and in use it takes the best one.
The aim never enters the image. It only decides which filter does. Images have a 99th percentile near 1.
"""

from collections.abc import Iterator
from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.nn import functional

from mrigui.networks.planner import Planner, Stage
from mrigui.physics.fourier import power
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.pixel_rl.episode import chosen, filtered
from mrigui.tasks.pixel_rl.settings import STRENGTH_LIMITS

# A pixel does nothing unless an action gains more than this squared, which keeps the map of actions readable.
_LEAST_GAIN = 0.004
_FIRST_ERROR = 0.2
_LEAST_WEIGHT = 1e-3
_CG_STEPS = 4
_PHASE_WINDOW = 9
# Below this magnitude, a pixel's surroundings are taken to have no phase of their own.
_FAINT = 0.05


class Step(NamedTuple):
    """One step of an episode. Each part is (batch, row, column)."""

    before: Tensor
    """Each pixel's value: the part of the complex image that fits the phase estimate."""
    aim: Tensor
    actions: Tensor
    after: Tensor
    """What the actions left."""
    images: Tensor
    """The complex images that the step ends with, after data consistency."""


def plan(
    planner: Planner, problem: Problem, policy: bool = True, consistency: bool = True, exploration: float = 0.0
) -> Iterator[Step]:
    """Play one episode. With no `policy` every pixel does nothing, and with no `consistency` only the filters work."""
    conditions = _conditions(problem)
    prior = torch.zeros_like(problem.measured)
    images = _consistent(problem, prior, _FIRST_ERROR) if consistency else problem.measured
    memory = None
    for stage in cast("Iterator[Stage]", planner.stages):
        phase = _phase_estimate(images, stage.phase_followed)
        turned = images * phase.conj()
        aim = turned.real
        if policy:
            aim, memory = stage(turned, prior * phase.conj(), memory, conditions)
        before = turned.real.detach()
        outcomes = _outcomes(stage, before)
        actions = choose(outcomes.detach(), aim.detach(), exploration)
        after = chosen(outcomes, actions)
        reached = with_policy_gradient(after, aim)
        prior = phase * torch.complex(reached, stage.imaginary_kept * turned.imag)
        images = _consistent(problem, prior, stage.log_error.exp()) if consistency else prior
        yield Step(before, aim, actions, after, images)


def action_values(outcomes: Tensor, aim: Tensor) -> Tensor:
    """Q for each of the (batch, action, row, column) outcomes."""
    is_an_action = torch.arange(outcomes.shape[1], device=aim.device)[:, None, None] > 0
    return -(_LEAST_GAIN**2) * is_an_action - (outcomes - aim[:, None]).square()


def choose(outcomes: Tensor, aim: Tensor, exploration: float) -> Tensor:
    """Each pixel's action, drawn from the policy. With no `exploration` it is the one of the highest value."""
    values = action_values(outcomes, aim)
    if exploration:
        # With Gumbel noise added, the largest value is a draw from the softmax.
        gumbel_noise = -(-torch.rand_like(values).log()).log()
        values = values + 2 * exploration**2 * gumbel_noise
    return values.max(1).indices


def with_policy_gradient(after: Tensor, aim: Tensor) -> Tensor:
    """The values of `after`, made to hand the return's slope g with respect to them on to the aim.

    That is the natural policy gradient (Kakade 2001) of each pixel. To first order an action's return is g × outcome.
    The policy is an exponential family in the outcome, with the parameter aim / exploration². So the policy gradient
    is g Var(outcome), the Fisher information is Var(outcome), and their quotient is g.
    """
    return after.detach() + (aim - aim.detach())


def _outcomes(stage: Stage, values: Tensor) -> Tensor:
    """What each pixel would become under each action at this stage, as (batch, action, row, column)."""
    amounts = [usual * strength for usual, strength in zip(STRENGTH_LIMITS.values(), stage.strengths, strict=True)]
    return filtered(values, stage.darkening, amounts)


def _phase_estimate(images: Tensor, followed: Tensor) -> Tensor:
    """A share of the images' smooth phase, as numbers of magnitude 1.

    The problem's maps hold only the phase of the k-space centre. The rest shows as the aliasing clears.
    """
    parts = torch.view_as_real(images.detach()).permute(0, 3, 1, 2).contiguous()
    for window in ((1, _PHASE_WINDOW), (_PHASE_WINDOW, 1)):
        parts = functional.avg_pool2d(parts, window, 1, (window[0] // 2, window[1] // 2))
    smooth = torch.complex(*parts.unbind(1))
    angle = followed * smooth.imag * (power(smooth) + _FAINT**2).rsqrt()
    return torch.complex(angle.cos(), angle.sin())


def _consistent(problem: Problem, prior: Tensor, error: Tensor | float) -> Tensor:
    """The images that agree with the measurements, and with a prior that has this error."""
    weight = (problem.noise / error).square() + _LEAST_WEIGHT
    return problem.consistent(prior, weight, _CG_STEPS)


def _conditions(problem: Problem) -> Tensor:
    """What the planner is told about the acquisition, as (batch, 4) numbers of a size near 1."""
    log_noise = (problem.noise.flatten() / 0.01).log() / 2
    log_acceleration = -(3 * problem.encoding.mask.mean((1, 2, 3))).log()
    has_coils = torch.full_like(log_noise, problem.coils > 1)
    has_points = torch.full_like(log_noise, problem.encoding.mask.shape[2] > 1)
    return torch.stack((log_noise, 2 * log_acceleration, has_coils, has_points), 1)
