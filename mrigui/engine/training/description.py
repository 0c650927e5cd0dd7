"""What a run writes about its models: the card, and the scans that they have seen."""

from mrigui.engine.models import Blueprint, Card, Metadata, Seen, changed_code_warning
from mrigui.engine.overlap import seen_after, warnings_on_split
from mrigui.engine.task import DataReport
from mrigui.engine.training.progress import Progress
from mrigui.engine.training.runs import RunRequest

_FLATTERED = "Its scores are too good, as it was also trained on some of its validation scans."


class Describer:
    """Describes the models of one run. `scored_cases` is how many cases a validation scores, or None for all."""

    def __init__(self, request: RunRequest, report: DataReport, blueprint: Blueprint, scored_cases: int | None) -> None:
        start = request.source.start
        seen_before = start.metadata.seen if start else Seen()
        overlap = warnings_on_split(report, seen_before)
        self.warnings = tuple(filter(None, (*report.warnings, *overlap, changed_code_warning(blueprint))))
        """Why the run's scores may mislead. They name cases, so no model file holds them."""
        self._metadata = Metadata(
            task=request.task.name,
            blueprint=blueprint,
            card=_card(request, report, scored_cases, is_flattered=bool(overlap)),
            run_id=request.run_id,
            seen=seen_after(report, seen_before),
        )

    def metadata(self, progress: Progress) -> Metadata:
        """The description of the model as it is now."""
        scores = progress.scores if progress.is_validated else {}
        card = self._metadata.card.model_copy(update={"scores": scores})
        return self._metadata.model_copy(update={"card": card, "step": progress.step})


def _card(request: RunRequest, report: DataReport, scored_cases: int | None, is_flattered: bool) -> Card:
    """The card without its scores. With no case held out, validation scores the training cases."""
    settings = request.settings
    held_out = sum(case.held_out for case in report.cases)
    trained_on = len(report.cases) - held_out
    side = "validation" if held_out else "training"
    available = held_out or trained_on
    scored = scored_cases or available
    counts = report.split
    if scored < held_out:
        counts = f"{trained_on} for training, {scored} for validation, {held_out - scored} held out but not scored"
    limits = settings.limits or f"Checked only on its own {side} scans."
    return Card(
        about=settings.about or request.task.summary,
        credit=settings.credit or f"The user's own scans: {counts}.",
        licence=settings.licence or "",
        limits=f"{limits} {_FLATTERED}" if is_flattered else limits,
        scored_on=f"{scored} of its {side} scans" if scored < available else f"its {side} scans",
    )
