"""What a model's run found that its labels alone do not say."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from mrigui.scans.measures.lesions import Place

_LABEL_VALUES = "label_values"


class RunFacts(BaseModel):
    """The entries of a result's `found` that its table of findings needs."""

    model_config = ConfigDict(frozen=True)

    cut_off: tuple[str, ...] = ()
    """The names of the labels and regions that the scan does not hold whole."""
    unavailable: dict[str, str] = {}
    """Why a label or a region could not be outlined, by its name."""
    label_values: dict[str, int] = {}
    """The values of the labels that those two name, so that they are still known once the user has renamed them."""
    intracranial_ml: float | None = None
    intracranial_method: str = ""
    regions: dict[str, tuple[int, ...]] = {}
    """The label values of each nested region, the outermost first."""
    midplane: tuple[float, float, float, float] | None = None
    """a, b, c and d, with a R + b A + c S + d > 0 on the patient's right."""
    lesion_labels: tuple[int, ...] = ()
    """The labels whose separate pieces are listed as lesions, such as those that are new."""
    lesion_places: tuple[tuple[Place, float, float, float], ...] = ()
    """Where each of those lay in the brain, with a position inside it in RAS millimetres."""
    damaged: bool = False
    """Whether the record could not be read, as after a change by hand."""

    @classmethod
    def of(cls, found: Mapping[str, Any]) -> "RunFacts":
        """Read them from all that a run found."""
        try:
            return cls.model_validate({key: value for key, value in found.items() if value is not None})
        except ValidationError:
            return cls(damaged=True)

    def values_named(self, name: str, names: Mapping[int, str]) -> list[int]:
        """The labels that had this name when the model ran. `names` are those that they have now."""
        if name in self.label_values:
            return [self.label_values[name]]
        return [value for value, its_name in names.items() if its_name == name]


def with_label_values(found: Mapping[str, Any], names: Mapping[int, str]) -> dict[str, Any]:
    """What a run found, with the values of the labels that it calls cut off or unavailable."""
    facts = RunFacts.of(found)
    values = {name: value for value, name in names.items() if name in facts.cut_off or name in facts.unavailable}
    return {**found, _LABEL_VALUES: values} if values else dict(found)
