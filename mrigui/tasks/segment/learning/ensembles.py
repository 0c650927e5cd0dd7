"""Joining segmentation models that share one plan, such as the folds of a cross-validation."""

from collections.abc import Sequence

from mrigui.engine.models import Blueprint, Model
from mrigui.errors import UserError
from mrigui.tasks.segment.blueprint import MEMBERS, Inputs, members_of
from mrigui.tasks.segment.record.scope import Scope


def ensemble_blueprint(members: Sequence[Model]) -> Blueprint:
    """The blueprint of the models' ensemble, which has seen all that they have."""
    first = members[0]
    blueprint = first.metadata.blueprint
    for member in members:
        own = member.metadata.blueprint
        if own.network != blueprint.network or Inputs.of(member) != Inputs.of(first) or members_of(own) > 1:
            raise UserError(f"{member.path} and {first.path} differ in their network or inputs, and cannot be joined.")
    experiences = []
    for member in members:
        experiences += [each for each in Scope.of(member).experiences if each not in experiences]
    scope = Scope.of(first).model_copy(update={"experiences": tuple(experiences)})
    network = blueprint.network | {MEMBERS: len(members)}
    return blueprint.model_copy(update={"network": network, "training": blueprint.training | scope.stored()})
