"""What a model can label with the contrasts that a case has."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from mrigui.tasks.segment.blueprint import Inputs


@dataclass(frozen=True)
class Offer:
    """The structures that are given, and those that are not."""

    labels: dict[int, str]
    regions: dict[str, list[int]]
    """The label values of each nested region that is given, the outermost first."""
    unavailable: dict[str, str]
    """Why each region or label is not given."""
    blind_outputs: list[int]
    """The network's outputs that mean nothing without the missing contrasts."""

    @classmethod
    def of(cls, inputs: Inputs, present: Collection[str]) -> Self:
        """Work out what the contrasts that are `present` allow."""
        unavailable = {}
        for name, contrasts in inputs.needs.items():
            if not any(contrast in present for contrast in contrasts):
                unavailable[name] = f"It needs a {' or '.join(contrasts)} scan."
        blind_outputs = [output for output, name in enumerate(inputs.output_names) if name in unavailable]
        given = [region for region in inputs.regions if region.name not in unavailable]
        labels = {value: name for value, name in inputs.labels.items() if name not in unavailable}
        for blind in (region for region in inputs.regions if region not in given):
            reason = unavailable[blind.name]
            labels.pop(blind.paints, None)
            unavailable.setdefault(inputs.labels[blind.paints], reason)
            # The label of the region around it now covers both, and is no longer what its own name says.
            around = [region for region in given if set(blind.values) < set(region.values)]
            if around:
                labels[around[-1].paints] = around[-1].name
                unavailable.setdefault(inputs.labels[around[-1].paints], reason)
        for region in given:
            unavailable.pop(region.name, None)
        return cls(labels, {region.name: list(region.values) for region in given}, unavailable, blind_outputs)
