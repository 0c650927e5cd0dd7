"""The environment: what each action does to a pixel, and playing an episode."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from mrigui.networks.agent import Agent
from mrigui.physics import filters
from mrigui.tasks.pixel_rl.settings import STRENGTH_LIMITS

GREY_LEVELS = 255
# Undersampling dims the brightest structures, which need room to come back.
_HEADROOM = 1.15


def full_scale(zero_filled: Tensor) -> Tensor:
    """The value that an episode's 1 stands for."""
    return _HEADROOM * zero_filled.amax((1, 2), keepdim=True) + 1e-12


def outcomes(images: Tensor, strengths: Tensor) -> Tensor:
    """(batch, action, row, column), in the order of `ACTIONS`. `strengths` are shares of their limits."""
    smoothed = (
        filters.box(images),
        filters.median(images),
        filters.gaussian(images, 0.5),
        filters.bilateral(images, 0.1, 5),
    )
    down, across = filters.sobel(images, 0), filters.sobel(images, 1)
    responses = filters.laplacian(images), down, -down, across, -across, images - filters.gaussian(images, 1.0)
    sharpened = (
        images + limit * strength[:, None, None] * response
        for limit, strength, response in zip(STRENGTH_LIMITS.values(), strengths.T, responses, strict=True)
    )
    return torch.stack([images, *smoothed, images - 3 / GREY_LEVELS, *sharpened], 1).clamp_(0, 1)


@dataclass(frozen=True)
class Move:
    before: Tensor
    features: Tensor
    strengths: Tensor
    log_policy: Tensor
    outcomes: Tensor
    actions: Tensor
    after: Tensor

    def of_actions(self, values: Tensor) -> Tensor:
        return values.gather(1, self.actions[:, None])[:, 0]


def play(agent: Agent, images: Tensor, steps: int, strength_noise: float | None = None) -> Iterator[Move]:
    """Greedily or, given a `strength_noise`, exploring. No gradient passes from one step to the next."""
    for step in range(steps):
        features = agent.features(images, step / steps)
        log_policy = agent.policy(features).float().log_softmax(1)
        with torch.no_grad():
            logits, preferences = agent.strength_logits(features), log_policy
            if strength_noise is not None:
                logits = logits + strength_noise * torch.randn_like(logits)
                preferences = log_policy - (-torch.rand_like(log_policy).log()).log()  # a draw, by Gumbel's trick
            possible, actions = outcomes(images, logits.sigmoid()), preferences.max(1).indices
        after = possible.gather(1, actions[:, None])[:, 0]
        yield Move(images, features, logits.sigmoid(), log_policy, possible, actions, after)
        images = after


def reward(before: Tensor, after: Tensor, truth: Tensor) -> Tensor:
    return GREY_LEVELS * ((before - truth).abs() - (after - truth).abs())
