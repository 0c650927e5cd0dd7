"""The part of every process but the first in a run on several: it takes the steps that it is told to."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

from mrigui.engine.models import Blueprint
from mrigui.engine.training.learner import Learner
from mrigui.engine.training.runs import RunRequest
from mrigui.engine.training.team import Order, Team
from mrigui.errors import UserError


@dataclass(frozen=True)
class Briefing:
    """Where the leader starts from."""

    blueprint: Blueprint
    learner: dict[str, Any]
    batches_each: int


def follow(request: RunRequest, team: Team) -> None:
    task, settings = request.task, request.settings
    try:
        data = task.load_data(request.source, settings, lambda _: None)
    except UserError as error:
        team.from_each(error)
        return
    team.from_each(data.report.fingerprint)
    briefing: Briefing | None = team.from_leader(None)
    if briefing is None:
        return
    network, recipe = task.network(briefing.blueprint), task.recipe(data, settings, briefing.blueprint)
    with closing(Learner(network, recipe, settings, team, briefing.batches_each)) as learner:
        learner.restore(briefing.learner)
        while True:
            match team.order():
                case Order.STEP, step, rate_factor:
                    learner.step(step, rate_factor)
                case Order.REPORT, _, _:
                    learner.collect()
                case _:
                    return
