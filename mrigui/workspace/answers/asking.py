"""Running a routine on an open patient, one job after another."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.geometry.priors import pair_to_register, register_visits
from mrigui.workflow.routines.library import Question
from mrigui.workflow.routines.planning import RoutinePlan, StepJob, plan_routine
from mrigui.workflow.routines.queue import Answer
from mrigui.workspace.answers.arranging import Made, arrange
from mrigui.workspace.inputs import Plan
from mrigui.workspace.items import Item, Role
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.reading.priors import align
from mrigui.workspace.results import LiveResult
from mrigui.workspace.scans import patients_of
from mrigui.workspace.workspace import Workspace


def plan_question(question: Question, patient: OpenPatient) -> RoutinePlan:
    """The jobs that a routine has in a patient's scans. Raises `UserError` with the reason if it does not fit."""
    scans = [scan for scan in patient.scans if scan.role is Role.SCAN]
    for scan in scans:
        scan.checked()  # or the question would be answered from an older visit
    return plan_routine(question, Case(patient.name, tuple(scan.volume for scan in scans)))


@dataclass(frozen=True)
class NumberedPlan:
    """A plan, with its job and its place among a routine's jobs."""

    plan: Plan
    job: StepJob
    number: int
    count: int
    is_shown: bool
    """False once all that the views and the key images name has been made."""


class Asking:
    """One question on its way to an answer. Run each of its `plans` in turn, and then call `arrange`."""

    def __init__(self, workspace: Workspace, patient_id: str, question: Question, jobs: list[StepJob]) -> None:
        self._workspace = workspace
        self._patient_id = patient_id
        self._question = question
        self._jobs = jobs
        self._scans = {scan.volume: scan for scan in workspace.patients[patient_id].scans}
        self._restored: defaultdict[str, dict[Item, Item]] = defaultdict(dict)
        self._made: list[Made] = []
        self._is_arranged = False

    @property
    def patient(self) -> OpenPatient | None:
        """The patient as they are now, or None once they were closed, or have lost one of the scans."""
        patient = self._workspace.patients.get(self._patient_id)
        used = [self._scans[scan] for job in self._jobs for scan in job.scans.volumes]
        return patient if patient and patient.has_unchanged(used) else None

    def plans(self) -> Iterator[NumberedPlan]:
        """Each job that has no result yet, once the one before has ended. So corrected labels are never made again."""
        named = {entry.partition(".")[0] for entry in self._question.routine.entries()}
        for number, job in enumerate(self._jobs, 1):
            if not self.patient:
                return
            plan = self._plan_of(job)
            if not self._outputs_of(plan):
                is_shown = not (named and self._made) or any(
                    each.step.called in named for each in self._jobs[number - 1 :]
                )
                yield NumberedPlan(plan, job, number, len(self._jobs), is_shown)
            outputs = self._outputs_of(plan)
            if not outputs:
                continue
            scans = [self._scans[scan] for scan in job.scans.volumes]
            self._made.append(Made(job.step.called, scans, outputs))
            if job.restores(outputs[0].volume):
                self._restored[job.step.called][scans[0]] = outputs[0]

    def arrange(self) -> list[str]:
        """Lay out the views and mark the key images, once. Return a note on anything that the routine names in vain."""
        if self._is_arranged or not (self.patient and self._made):
            return []
        self._is_arranged = True
        return arrange(self._workspace, self._patient_id, self._question, self._made)

    def _plan_of(self, job: StepJob) -> Plan:
        assert self.patient is not None
        restored = {
            scan: item for scan, item in self._restored[job.step.after].items() if item.id in self.patient.items
        }
        scans = [self._scans[scan] for scan in job.scans.volumes]
        items = tuple(restored.get(scan, scan) for scan in scans)
        given = job.with_stand_ins({scan.volume: item.volume for scan, item in restored.items()})
        of_machine = {
            name: value
            for name, value in self._workspace.machine_settings.items()
            if name in type(job.settings).model_fields and name not in job.step.settings
        }
        settings = job.settings.parse({**job.step.settings, **of_machine})
        return Plan(job.model, settings, self._patient_id, given, items, items)

    def _outputs_of(self, plan: Plan) -> list[Item]:
        """The outputs of the latest run of this model, with these settings, on these items."""
        patient = self.patient
        results = [item for item in patient.items.values() if _is_result_of(plan, item)] if patient else []
        return [item for item in results if item.computation is results[-1].computation]


def _is_result_of(plan: Plan, item: Item) -> bool:
    computation = item.computation
    if not (computation and item.role is Role.RESULT and computation.job == tuple(each.id for each in plan.items)):
        return False
    provenance = computation.provenance
    of_task = {each.name for each in plan.settings.described() if not each.is_of_machine}
    wanted = plan.settings.stored()
    if provenance.model != plan.model.name or any(
        provenance.settings.get(name) != wanted.get(name) for name in of_task
    ):
        return False
    try:
        return provenance.model_sha256 == plan.model.sha256()
    except UserError:  # running the model says that its file has gone
        return False


def answered(answer: Answer) -> tuple[OpenPatient, list[str]]:
    """A case as the window would have it after the routine, for a report with no window, and any notes."""
    workspace = Workspace()
    [patient] = patients_of([answer.case])
    workspace.open([patient])
    results = dict(answer.results)
    asking = Asking(workspace, patient.id, answer.question, list(results))
    for each in asking.plans():
        LiveResult(workspace, each.plan).complete(results[each.job])
    _register_priors(workspace, patient)
    notes = asking.arrange()
    return workspace.patients[patient.id], notes


def _register_priors(workspace: Workspace, opened: OpenPatient) -> None:
    """Register each earlier visit that the routine used to the latest, as the window does when they are opened."""
    patient = workspace.patients[opened.id]
    used = {item_id for item in patient.items.values() for item_id in item.made_from}
    latest, *others = ({item.volume: item for item in study.items if item.is_scan} for study in patient.studies)
    for scans in others:
        is_wanted = any(scan.id in used and scan.volume.visit and patient.is_prior(scan) for scan in scans.values())
        pair = pair_to_register(list(scans), list(latest)) if is_wanted else None
        if pair:
            found = register_visits(*pair)
            outcome = (None, [found.warning]) if found.failed else (found.to_later, [])
            align(workspace, patient.id, scans[pair[0]], latest[pair[1]], *outcome)
