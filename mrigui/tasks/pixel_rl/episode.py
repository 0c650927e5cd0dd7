"""The environment: what each action does to a pixel, playing an episode, and the reward.

Every pixel is an agent, and its state is its value. Images are (batch, row, column), in [0, 1].
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from mrigui.networks.agent import Agent
from mrigui.physics import filters
from mrigui.tasks.pixel_rl.settings import STRENGTH_LIMITS

GREY_LEVELS = 255
_DARKENING = 3 / GREY_LEVELS
# Undersampling dims the brightest structures, which need room to come back.
_HEADROOM = 1.15
_TINY = 1e-12


def full_scale(zero_filled: Tensor) -> Tensor:
    """The value that an episode's 1 stands for, as (batch, 1, 1)."""
    return _HEADROOM * zero_filled.amax((1, 2), keepdim=True) + _TINY


def outcomes(images: Tensor, strengths: Tensor) -> Tensor:
    """What each pixel would become under each action, as (batch, action, row, column), in the order of `ACTIONS`.

    A sharpening action gives x + limit × strength × filter(x). `strengths` is (batch, sharpening action), from 0 to 1.
    """
    amounts = [limit * strength for limit, strength in zip(STRENGTH_LIMITS.values(), strengths.T, strict=True)]
    return filtered(images, _DARKENING, [amount[:, None, None] for amount in amounts]).clamp_(0, 1)


def filtered(images: Tensor, darkening: Tensor | float, amounts: Iterable[Tensor]) -> Tensor:
    """The images after each action, as (batch, action, row, column), in the order of `ACTIONS`, and not clipped.

    `darkening` is what "darken" subtracts, and each sharpening action adds its amount of its filter's response.
    """
    results = [
        images,
        filters.box(images),
        filters.median(images),
        filters.gaussian(images, sigma=0.5),
        filters.bilateral(images, range_sigma=0.1, space_sigma=5),
        images - darkening,
    ]
    rise_down = filters.sobel(images, 0)
    rise_across = filters.sobel(images, 1)
    fine_detail = images - filters.gaussian(images, sigma=1.0)
    responses = (filters.laplacian(images), rise_down, -rise_down, rise_across, -rise_across, fine_detail)
    for amount, response in zip(amounts, responses, strict=True):
        results.append(images + amount * response)
    return torch.stack(results, 1)


@dataclass(frozen=True)
class Move:
    """One step of an episode: what the agent saw, what it could have done, and what it did."""

    before: Tensor
    features: Tensor
    strengths: Tensor
    """(batch, sharpening action), as shares of their limits."""
    log_policy: Tensor
    """Each action's log probability, as (batch, action, row, column)."""
    outcomes: Tensor
    """What each action would have left, in the same shape."""
    actions: Tensor
    """The number of the action that each pixel took, as (batch, row, column)."""
    after: Tensor

    def of_actions(self, values: Tensor) -> Tensor:
        """From (batch, action, row, column), each pixel's value for the action that it took."""
        return chosen(values, self.actions)


def play(agent: Agent, images: Tensor, steps: int, strength_noise: float | None = None) -> Iterator[Move]:
    """Play one episode. No gradient passes from one step to the next.

    Each pixel takes its likeliest action. Given a `strength_noise`, the agent explores instead: it draws the actions
    from its policy, and adds noise of that deviation to the strengths' logits.
    """
    for step in range(steps):
        features = agent.features(images, step / steps)
        log_policy = agent.policy(features).float().log_softmax(1)
        with torch.no_grad():
            logits = agent.strength_logits(features)
            preferences = log_policy
            if strength_noise is not None:
                logits = logits + strength_noise * torch.randn_like(logits)
                # With Gumbel noise added, the largest log probability is a draw from the policy.
                preferences = log_policy - (-torch.rand_like(log_policy).log()).log()
            strengths = logits.sigmoid()
            possible = outcomes(images, strengths)
            actions = preferences.max(1).indices
        after = chosen(possible, actions)
        yield Move(images, features, strengths, log_policy, possible, actions, after)
        images = after


def reward(before: Tensor, after: Tensor, truth: Tensor) -> Tensor:
    """Each pixel's fall in error, in grey levels: 255 (|before - truth| - |after - truth|)."""
    return GREY_LEVELS * ((before - truth).abs() - (after - truth).abs())


def chosen(values: Tensor, actions: Tensor) -> Tensor:
    """From (batch, action, row, column), each pixel's value for its action."""
    return values.gather(1, actions[:, None])[:, 0]
