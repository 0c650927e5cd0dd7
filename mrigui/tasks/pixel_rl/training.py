"""The two phases of Li et al. (2020): actor-critic for the actions, then the strengths up the critic's value."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mrigui.engine.recipe import MAIN, Batch, Losses, ParameterGroup, Recipe, Validation
from mrigui.engine.tiled import Tiler
from mrigui.networks.agent import Agent
from mrigui.physics.coils import rss
from mrigui.physics.fourier import to_image
from mrigui.tasks.kspace import scoring
from mrigui.tasks.kspace.data import RawData
from mrigui.tasks.kspace.drawing import Drawn, Sampler, fitted, scored_scans, strip_of, validation_slices
from mrigui.tasks.kspace.problem import Problem
from mrigui.tasks.pixel_rl.episode import Move, full_scale, play, reward
from mrigui.tasks.pixel_rl.method import made_consistent
from mrigui.tasks.pixel_rl.settings import STRENGTH_LIMITS, PixelTraining

STRENGTHS = "strengths"
_BATCH_SIZE = 2
_AIR_LEVEL = 0.02
_AIR_WEIGHT = 0.2


class PixelRecipe(Recipe[Agent]):
    """The batches, the losses and the validation of the agent.

    One batch is one episode. It holds zero-filled `images` and their `truth`, both (batch, row, column) in [0, 1].
    """

    skips_parameters = True

    def __init__(self, data: RawData, settings: PixelTraining, steps: int) -> None:
        self._sampler = Sampler(data.training, settings)
        self._settings = settings
        self._steps = steps
        self._validation = validation_slices(data.validation, settings)
        self.scored_cases = len(scored_scans(data.validation))
        self.batch_size = settings.batch_size or _BATCH_SIZE
        self.samples_per_epoch = sum(len(scan.slices) for scan in data.training)

    def parameter_groups(self, network: Agent) -> Mapping[str, ParameterGroup]:
        others = [parameter for name, parameter in network.named_parameters() if not name.startswith("strength.")]
        strengths = ParameterGroup(list(network.strength.parameters()), "sgd", self._settings.strength_rate)
        return {MAIN: ParameterGroup(others), STRENGTHS: strengths}

    def batch(self, rng: np.random.Generator) -> Batch:
        return next(self.batches(rng))

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        """Batches that each hold other patches of one draw of slices."""
        side = self._settings.patch
        pairs = [_image_and_truth(drawn) for drawn in islice(self._sampler.draw(rng, side), self.batch_size)]
        while True:
            # Each pair's second plane is the truth, which shows where the tissue is.
            strips = [pair[:, strip_of(pair[1], side, rng)] for pair in pairs]
            patches = []
            for strip in strips:
                columns = strip_of(strip[1], side, rng, axis=1)
                patches.append(fitted(strip[..., columns], (side, side), rng))
            images, truth = torch.stack(patches, 1).clamp(0, 1)
            yield {"images": images, "truth": truth}

    def phase_at(self, step: int) -> str:
        """The parameter group that learns at this step: `MAIN` during the warm-up, and then both in turn."""
        episodes_per_step = self._settings.accumulate
        warmup_steps = math.ceil(self._settings.warmup_episodes / episodes_per_step)
        if step < warmup_steps:
            return MAIN
        steps_per_turn = max(1, round(self._settings.phase_episodes / episodes_per_step))
        turn = (step - warmup_steps) // steps_per_turn
        return STRENGTHS if turn % 2 == 0 else MAIN

    def losses(self, network: Agent, batch: Batch, step: int) -> Losses:
        phase = self.phase_at(step)
        if phase == MAIN:
            with torch.enable_grad():
                moves = list(play(network, batch["images"], self._steps, self._settings.strength_noise))
            terms = self._actor_critic_terms(network, moves, batch["truth"])
        else:
            with torch.no_grad():
                moves = list(play(network, batch["images"], self._steps))
            terms = self._strength_terms(network, moves)
        metrics = _mean_strengths(moves)
        metrics["reward"] = reward(batch["images"], moves[-1].after, batch["truth"]).mean()
        return Losses(terms, metrics, phase)

    def _actor_critic_terms(self, network: Agent, moves: list[Move], truth: Tensor) -> dict[str, Tensor]:
        """The losses of advantage actor-critic, as means over pixels and steps.

        With pi the policy, R(a) the return of action a, V the critic's value, and a* the action that was taken:

            policy  = -w sum_a pi(a) (R(a) - V),    or when sampled, -w log pi(a*) (R(a*) - V)
            value   = smooth L1 of V - R(a*)
            entropy = w sum_a pi(a) log pi(a)

        w is 1 in tissue and 0.2 in the air. Only the value term moves V.
        """
        settings = self._settings
        weights = torch.where(truth > _AIR_LEVEL, 1, _AIR_WEIGHT)
        terms_by_step = []
        for index, move in enumerate(moves):
            returns = _returns(moves[index:], truth, settings.discount)
            value = network.value(move.features, move.strengths)
            policy = move.log_policy.exp()
            advantages = returns - value.detach()[:, None]
            if settings.policy_gradient == "sampled":
                objective = move.of_actions(move.log_policy * advantages)
            else:
                objective = (policy * advantages).sum(1)
            critic = functional.smooth_l1_loss(value, move.of_actions(returns))
            actor = -(weights * objective).mean()
            negative_entropy = (weights * (policy * move.log_policy).sum(1)).mean()
            terms_by_step.append(torch.stack([actor, critic, negative_entropy]))
        actor, critic, negative_entropy = torch.stack(terms_by_step).mean(0)
        return {
            "policy": actor,
            "value": settings.value_weight * critic,
            "entropy": settings.entropy_weight * negative_entropy,
        }

    def _strength_terms(self, network: Agent, moves: list[Move]) -> dict[str, Tensor]:
        """The loss -V(features, strengths), as a mean over pixels and steps. It moves the strength head alone."""
        values = []
        for move in moves:
            strengths = network.strength_logits(move.features).sigmoid()
            values.append(network.value(move.features, strengths))
        return {"strengths": -self._settings.strength_weight * torch.stack(values).mean()}

    def validate(self, network: Agent, tiler: Tiler) -> Validation:
        def solve(problem: Problem, truth: Tensor) -> scoring.Solution:
            zero_filled = problem.zero_filled
            scale = full_scale(zero_filled)
            start = zero_filled / scale
            *_, last_move = play(network, start, self._steps)
            earned = float(reward(start, last_move.after, truth / scale).mean())
            magnitude = made_consistent(problem, last_move.after * scale)
            return scoring.Solution(magnitude, {"loss": -earned, "reward": earned})

        return scoring.validate(self._validation, solve, tiler)


def _image_and_truth(drawn: Drawn) -> Tensor:
    """A slice's zero-filled and true magnitudes on an episode's scale, as (2, row, column)."""
    image = rss(to_image(drawn.kspace))
    return torch.stack([image, drawn.truth]) / full_scale(image[None])


def _returns(moves: Sequence[Move], truth: Tensor, discount: float) -> Tensor:
    """The return, sum_k discount^k reward_k, of each action in the first move, as (batch, action, row, column).

    Only one action was played on, so the later moves are taken to change a pixel by as much as they did then.
    """
    first = moves[0]
    states = [first.outcomes + (later.after - first.after)[:, None] for later in moves]
    returns = reward(first.before[:, None], states[0], truth[:, None])
    for delay in range(1, len(states)):
        returns += discount**delay * reward(states[delay - 1], states[delay], truth[:, None])
    return returns


def _mean_strengths(moves: Sequence[Move]) -> dict[str, Tensor]:
    """Each sharpening action's mean strength in an episode, by the name of its curve."""
    shares = torch.cat([move.strengths for move in moves]).mean(0)
    strengths = {}
    for (name, limit), share in zip(STRENGTH_LIMITS.items(), shares, strict=True):
        strengths[f"strength/{name}"] = limit * share
    return strengths
