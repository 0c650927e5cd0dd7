"""`change`: what differs between two visits of one patient. It is a method, and there is nothing to train."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NoReturn

from mrigui.engine.models import Card, Metadata, Model
from mrigui.engine.settings import TrainingSettings
from mrigui.engine.task import Predictor, Task
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.volume import Volume
from mrigui.tasks.change.choosing import job_in, suggested
from mrigui.tasks.change.settings import ChangeInference

_CARD = Card(
    about="Compares a brain scan with the one from the visit before, and lists new, grown and shrunk lesions in FLAIR.",
    credit="It is not trained. It finds the brain with the bundled model `brain`.",
    limits=(
        "Check each listed lesion on both scans: pulsation, motion and another scanner can mimic one. Faint changes, "
        "those under 3 mm, and those in the cortex or beside fluid are missed. It does not measure atrophy or tumours."
    ),
)


class Change(Task[TrainingSettings, ChangeInference, Any]):
    """The task of comparing two visits."""

    name = "change"
    title = "Change between visits"
    summary = _CARD.about
    inference_settings = ChangeInference
    metrics = MappingProxyType({})
    methods = (Model("change", Metadata(task="change", card=_CARD)),)

    def jobs(self, model: Model, case: Case, settings: ChangeInference) -> list[Case]:
        return [job_in(case, settings.channels)]

    def channels(self, model: Model, case: Case) -> Mapping[str, Volume | None]:
        return suggested(case)

    def predictor(self, model: Model, settings: ChangeInference) -> Predictor:
        from mrigui.tasks.change.predictor import ChangePredictor

        return ChangePredictor(settings)

    def _refuse(self, *_: object) -> NoReturn:
        raise UserError("change is a method that needs no training, and has no test set to be scored on.")

    load_data = blueprint = network = recipe = score = write_sample_data = _refuse  # type: ignore[assignment]
