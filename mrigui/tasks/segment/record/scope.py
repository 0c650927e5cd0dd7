"""What a segmentation model is for, and what it has seen.

It is stored in the blueprint's `training`, where the first release passes over it.
"""

from typing import Annotated, Any, Self

from pydantic import Field, ValidationError

from mrigui.engine.models import Model
from mrigui.errors import UserError
from mrigui.tasks.segment.blueprint import Frozen, Inputs
from mrigui.tasks.segment.record.experience import Experience
from mrigui.tasks.segment.settings import WHOLE_BRAIN, Site

SCOPE = "scope"
"""Its key in a blueprint's `training`."""


class Scope(Frozen):
    """Where a model looks, what it looks for, and what it was trained on. A file without one gets the defaults."""

    site: Site | None = None
    """The part of a head that its training scans showed: the masked brain, or the surroundings of one structure."""
    finds_lesions: bool = False
    """Whether its structures may be absent, or of any size and number."""
    smallest_part: Annotated[float, Field(ge=0)] = 0
    """Separate parts under this many mL are dropped."""
    thickest_slices: Annotated[float, Field(ge=0)] = 0
    """The thickest slices that were simulated in training, in mm."""
    experiences: tuple[Experience, ...] = ()
    """One for each data set that it was trained or fine-tuned on."""

    @classmethod
    def of(cls, model: Model) -> Self:
        """Read the scope that a model file stores."""
        damaged = UserError(f"{model.path} is a damaged model file: its record of the training data cannot be read.")
        try:
            scope = cls.model_validate(model.metadata.blueprint.training.get(SCOPE, {}))
        except ValidationError as error:
            raise damaged from error
        if any(len(experience.channels) != len(Inputs.of(model).contrasts) for experience in scope.experiences):
            raise damaged
        return scope

    def stored(self) -> dict[str, Any]:
        """The entry for a blueprint's `training`."""
        return {SCOPE: self.model_dump(mode="json")}

    @property
    def paired_structure(self) -> str | None:
        """The structure whose two sides the model labels one at a time, if it does."""
        return None if self.site == WHOLE_BRAIN else self.site
