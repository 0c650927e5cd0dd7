"""The two phases of Li et al. (2020): actor-critic for the actions, then the strengths up the critic's value."""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.recipe import MAIN, Batch, Losses, ParameterGroup, Recipe, Validation
from mrigui.engine.tiled import Tiler
from mrigui.networks.agent import Agent
from mrigui.physics.coils import rss
from mrigui.physics.fourier import to_image
from mrigui.tasks.kspace import scoring
from mrigui.tasks.kspace.data import RawData
from mrigui.tasks.kspace.drawing import Sampler, fitted, strip_of, validation_slices
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.pixel_rl.episode import Move, full_scale, play, reward
from mrigui.tasks.pixel_rl.method import made_consistent
from mrigui.tasks.pixel_rl.settings import STRENGTH_LIMITS, PixelTraining

STRENGTHS = "strengths"
_BATCH_SIZE = 2
_AIR, _AIR_WEIGHT = 0.02, 0.2


class PixelRecipe(Recipe[Agent]):
    """A batch is an episode."""

    skips_parameters = True

    def __init__(self, data: RawData, settings: PixelTraining, steps: int) -> None:
        self._sampler, self._settings, self._steps = Sampler(data.training, settings), settings, steps
        self._validation = validation_slices(data.validation, settings)
        self.batch_size = settings.batch_size or _BATCH_SIZE
        self.samples_per_epoch = sum(len(scan.slices) for scan in data.training)

    def parameter_groups(self, network: Agent) -> Mapping[str, ParameterGroup]:
        others = [parameter for name, parameter in network.named_parameters() if not name.startswith("strength.")]
        strengths = ParameterGroup(list(network.strength.parameters()), "sgd", self._settings.strength_rate)
        return {MAIN: ParameterGroup(others), STRENGTHS: strengths}

    def batch(self, rng: np.random.Generator) -> Batch:
        return next(self.batches(rng))

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        """Other patches of the same slices."""
        side, pairs = self._settings.patch, []
        for drawn in islice(self._sampler.draw(rng, side), self.batch_size):
            image = rss(to_image(drawn.kspace))
            pairs.append(torch.stack([image, drawn.truth]) / full_scale(image[None]))
        while True:
            strips = [pair[:, strip_of(pair[1], side, rng)] for pair in pairs]
            patches = [fitted(strip[..., strip_of(strip[1], side, rng, 1)], (side, side), rng) for strip in strips]
            images, truths = torch.stack(patches, 1).clamp(0, 1)
            yield {"images": images, "truth": truths}

    def phase_at(self, step: int) -> str:
        settings = self._settings
        since_warmup = step - -(-settings.warmup_episodes // settings.accumulate)
        turn = since_warmup // max(1, round(settings.phase_episodes / settings.accumulate))
        return STRENGTHS if since_warmup >= 0 and turn % 2 == 0 else MAIN

    def losses(self, network: Agent, batch: Batch, step: int) -> Losses:
        images, truth, phase = batch["images"], batch["truth"], self.phase_at(step)
        with torch.set_grad_enabled(phase == MAIN):
            moves = list(play(network, images, self._steps, self._settings.strength_noise if phase == MAIN else None))
        terms = self._actor_critic(network, moves, truth) if phase == MAIN else self._strengths(network, moves)
        shares = torch.cat([move.strengths for move in moves]).mean(0)
        metrics = {
            f"strength/{name}": limit * share
            for (name, limit), share in zip(STRENGTH_LIMITS.items(), shares, strict=True)
        }
        return Losses(terms, metrics | {"reward": reward(images, moves[-1].after, truth).mean()}, phase)

    def _actor_critic(self, network: Agent, moves: list[Move], truth: Tensor) -> dict[str, Tensor]:
        settings, terms, weights = self._settings, [], torch.where(truth > _AIR, 1, _AIR_WEIGHT)
        for index, move in enumerate(moves):
            # Each action's return, were the later steps to change the pixel by as much as they did.
            states = [move.outcomes + (later.after - move.after)[:, None] for later in moves[index:]]
            returns = reward(move.before[:, None], states[0], truth[:, None])
            for delay in range(1, len(states)):
                returns += settings.discount**delay * reward(states[delay - 1], states[delay], truth[:, None])
            value, policy = network.value(move.features, move.strengths), move.log_policy.exp()
            advantages = returns - value.detach()[:, None]
            if settings.policy_gradient == "sampled":
                gain = move.of_actions(move.log_policy * advantages)
            else:
                gain = (policy * advantages).sum(1)
            critic = torch.nn.functional.smooth_l1_loss(value, move.of_actions(returns))
            terms.append(
                torch.stack([-(weights * gain).mean(), critic, (weights * (policy * move.log_policy).sum(1)).mean()])
            )
        actor, critic, certainty = torch.stack(terms).mean(0)
        return {
            "policy": actor,
            "value": settings.value_weight * critic,
            "entropy": settings.entropy_weight * certainty,
        }

    def _strengths(self, network: Agent, moves: list[Move]) -> dict[str, Tensor]:
        values = [network.value(move.features, network.strength_logits(move.features).sigmoid()) for move in moves]
        return {"strengths": -self._settings.strength_weight * torch.stack(values).mean()}

    def validate(self, network: Agent, tiler: Tiler) -> Validation:
        def solve(problem: Problem, truth: Tensor) -> tuple[Tensor, dict[str, float]]:
            top = full_scale(image := problem.zero_filled)
            *_, last = play(network, image / top, self._steps)
            earned = float(reward(image / top, last.after, truth / top).mean())
            return made_consistent(problem, last.after * top), {"loss": -earned, "reward": earned}

        return scoring.validate(self._validation, solve, tiler)
