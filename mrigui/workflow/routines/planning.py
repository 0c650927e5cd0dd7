"""Picking the scans for each step of a routine. The window and the command line both run this plan."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from mrigui.engine.models import Model
from mrigui.engine.settings import InferenceSettings
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.content import content_of
from mrigui.scans.contrasts import contrast_of
from mrigui.scans.visits import distinct_visits
from mrigui.scans.volume import Content, Kind, Volume
from mrigui.tasks import compares_visits, task_of
from mrigui.workflow.routines.library import Choice, Question
from mrigui.workflow.routines.routine import UNKNOWN, Step

_SLAB_MM = 80.0


@dataclass(frozen=True, eq=False)
class StepJob:
    """One run of a model within a routine."""

    step: Step
    model: Model
    settings: InferenceSettings
    scans: Case
    """As they were opened. Where the step comes after another, `with_stand_ins` gives what the model gets."""

    def with_stand_ins(self, stand_ins: Mapping[Volume, Volume]) -> Case:
        """Its scans, with restored images in the place of some, under those scans' names."""
        volumes = [
            replace(stand_ins[scan], name=scan.name) if scan in stand_ins else scan for scan in self.scans.volumes
        ]
        return Case(self.scans.name, tuple(volumes))

    def restores(self, main_output: Volume) -> Volume | None:
        """The scan that this result of it can stand in for, if any."""
        is_restoration = len(self.scans.volumes) == 1 and main_output.kind is Kind.IMAGE
        return self.scans.volumes[0] if is_restoration else None


@dataclass
class RoutinePlan:
    """A routine's jobs on one case, in the order of the steps, and within a step the latest visit first."""

    jobs: list[StepJob] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What is left out, and why."""


def plan_routine(question: Question, case: Case) -> RoutinePlan:
    """Raises `UserError` with the reason if a step that is not optional does not fit the latest visit."""
    plan = RoutinePlan()
    for step in question.routine.step:
        choices = question.choices[step.called]
        visits = _by_visit(case)
        if compares_visits(choices[0].model):
            parts = [[scan for scans in visits for scan in _offered(step, scans)]]
        else:
            parts = [_offered(step, scans) for scans in visits[: step.visits]]
        for age, scans in enumerate(parts):
            try:
                plan.jobs += _jobs(step, choices, Case(case.name, tuple(scans)))
            except UserError as error:
                if not (age or step.optional):
                    raise
                visit = f" for {visits[age][0].visit.title}" if age else ""
                plan.notes.append(f"The step {step.called} was left out{visit}. {error}")
    if not plan.jobs:
        raise UserError(plan.notes[0])
    return plan


def _by_visit(case: Case) -> list[list[Volume]]:
    """The scans of each visit, the latest first. Those that do not say when they were made go with the latest."""
    visits = distinct_visits(scan.visit for scan in case.volumes)
    groups: list[list[Volume]] = [[] for _ in range(max(1, len(visits)))]
    for scan in case.volumes:
        groups[next((age for age, visit in enumerate(visits) if visit.may_be(scan.visit)), 0)].append(scan)
    return groups


def _offered(step: Step, scans: Sequence[Volume]) -> list[Volume]:
    """The best scan of each of the step's contrasts or, if it names none, all that are not labels."""
    # Results that came back from the archive with a study are no scans of it. One may even show another visit.
    scans = [scan for scan in scans if not scan.is_dicom_result] or scans
    if not step.contrasts:
        return [scan for scan in scans if scan.kind is not Kind.LABELS]
    images = sorted((scan for scan in scans if scan.kind is Kind.IMAGE and scan.frames == 1), key=_cost, reverse=True)
    best = {contrast_of(scan) or UNKNOWN: scan for scan in images}
    return [best[contrast] for contrast in dict.fromkeys(step.contrasts) if contrast in best]


def _cost(scan: Volume) -> tuple[bool, bool, float, float]:
    """Lower is better: a magnitude image, then one that is no slab or localiser, then thin slices and small voxels."""
    is_slab = (scan.spacing * scan.shape).min() < _SLAB_MM
    return content_of(scan) is not Content.MAGNITUDE, is_slab, round(scan.spacing.max(), 1), math.prod(scan.spacing)


def _jobs(step: Step, choices: Sequence[Choice], case: Case) -> list[StepJob]:
    """The jobs of the first model that fits. If none does, the last one's reason is raised."""
    if not case.volumes:
        named = [contrast for contrast in step.contrasts if contrast != UNKNOWN]
        raise UserError(f"There is no {' or '.join(named)} scan." if named else "There is no scan to run it on.")
    objections = []
    for choice in choices:
        try:
            jobs = task_of(choice.model).jobs(choice.model, case, choice.settings)
        except UserError as error:
            objections.append(error)
        else:
            return [StepJob(step, choice.model, choice.settings, job) for job in jobs]
    raise objections[-1]
