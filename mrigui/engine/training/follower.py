"""The part of every process but the first in a run on several: it takes the steps that it is told to."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

from mrigui.engine.models import Blueprint
from mrigui.engine.training.learner import Learner
from mrigui.engine.training.runs import RunRequest
from mrigui.engine.training.team import Action, Team
from mrigui.errors import UserError


@dataclass(frozen=True)
class Briefing:
    """What the leader starts from: the run's plan, its learner's state, and each process's part of a step."""

    blueprint: Blueprint
    learner: dict[str, Any]
    batch_size: int
    batches_each: int


def follow(request: RunRequest, team: Team) -> None:
    """Read the data, take over the leader's state, and obey its orders until it says to leave."""
    task = request.task
    settings = request.settings
    try:
        request.load_code()
        data = task.load_data(request.source, settings, lambda _: None)
    except UserError as error:
        team.from_each(error)
        return
    team.from_each(data.report.fingerprint)
    briefing: Briefing | None = team.from_leader(None)
    if briefing is None:
        return
    network = task.network(briefing.blueprint)
    recipe = task.recipe(data, settings, briefing.blueprint)
    recipe.batch_size = briefing.batch_size
    with closing(Learner(network, recipe, settings, team, briefing.batches_each)) as learner:
        learner.restore(briefing.learner)
        while True:
            order = team.order()
            if order.action is Action.STEP:
                learner.step(order.step, order.rate_factor)
            elif order.action is Action.REPORT:
                learner.collect()
            else:
                return
