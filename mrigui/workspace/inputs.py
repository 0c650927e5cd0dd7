"""Working out which items a model would run on, so that the user sees them before pressing Run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from mrigui.engine.models import Model
from mrigui.engine.setting_types import Meaning
from mrigui.engine.settings import InferenceSettings
from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.parameters import USE, FrameParameters, frame_parameters, written_corrections
from mrigui.scans.visits import Visit
from mrigui.scans.volume import Kind, Volume
from mrigui.tasks import compares_visits, task_of
from mrigui.workflow.jobs import jobs_in, mixed_visits_warning
from mrigui.workflow.provenance import Provenance
from mrigui.workspace.choices import Choices, TypedSettings
from mrigui.workspace.items import Item, Role
from mrigui.workspace.patient import OpenPatient

_POINT_DECIMALS = 3


@dataclass(frozen=True)
class Plan:
    """All that `run_model` needs, and the items that stand behind its job."""

    model: Model
    settings: InferenceSettings
    patient_id: str
    job: Case
    items: tuple[Item, ...]
    """One for each of the job's volumes. The result lies on the first one's grid."""
    used: tuple[Item, ...]
    """Those of them that the user has not ticked off."""

    @property
    def point(self) -> tuple[float, ...] | None:
        """The place in the patient that the model is given, if it takes one."""
        name = self.settings.name_of(Meaning.POINT)
        return getattr(self.settings, name) if name else None

    @property
    def made_by(self) -> dict[Volume, Provenance]:
        """The provenance of those of the job's volumes that are results."""
        pairs = zip(self.job.volumes, self.items, strict=True)
        return {volume: item.provenance for volume, item in pairs if item.provenance}

    @property
    def cautions(self) -> list[str]:
        """What the user should weigh before pressing Run."""
        cautions = [
            f"{item.name} is itself a result of {self.model.name}. To start again, select the scan."
            for item in self.items
            if item.provenance and item.provenance.model == self.model.name
        ]
        if mixed := mixed_visits_warning(self.job, self.model):
            cautions.append(mixed)
        return cautions


def plan_for(patient: OpenPatient, model: Model, machine_settings: TypedSettings) -> Plan:
    """The plan for the selected item. Raises `UserError` with the reason if the model does not fit.

    Where the selected item is a result that the model does not take, it runs on what that was made from.
    """
    objections = []
    for subject in subjects_of(patient):
        try:
            return Inputs(patient, model, subject).plan(machine_settings)
        except UserError as error:
            objections.append(error)
    raise objections[0]


def inputs_for(patient: OpenPatient, model: Model) -> "Inputs | None":
    """What a model is offered for the selected item, for the user to correct. None if its file cannot say."""
    try:
        task_of(model).channels(model, patient.case)
    except UserError:
        return None
    return Inputs(patient, model, subjects_of(patient)[0])


def subjects_of(patient: OpenPatient) -> list[Item]:
    """The items that the user may mean a model to run on, the likeliest first."""
    selected = patient.selected
    line = patient.line_of(patient.base if selected.is_scan and selected.is_labels else selected)
    return [item for item in line if item.is_scan or _can_be_input(item)]


def _can_be_input(item: Item) -> bool:
    return item.has_all_voxels and item.volume.kind is Kind.IMAGE and item.role is not Role.BASELINE


@dataclass(frozen=True)
class Inputs:
    """What one model is offered for one subject: that item, the user's picks, and the other scans of its visit."""

    patient: OpenPatient
    model: Model
    subject: Item

    def plan(self, machine_settings: TypedSettings) -> Plan:
        """Raises `UserError` with the reason if the model does not fit."""
        task = task_of(self.model)
        self.subject.checked()
        offered = self._offer(self.picks)
        case = self._case_of(offered)
        said_of_scans = self._channel_setting(offered) | self._parameter_setting()
        typed = self.patient.choices.settings.get(task.name, {})
        of_machine = {
            name: value for name, value in machine_settings.items() if name in task.inference_settings.model_fields
        }
        settings = task.inference_settings.parse(typed | of_machine | said_of_scans)
        # What the user said of the scans refers to this very list of them, so it must not be divided by visit.
        jobs = task.jobs(self.model, case, settings) if said_of_scans else jobs_in(self.model, case, settings)
        job = self._chosen_job(jobs, offered, settings)
        items = tuple(offered[volume] for volume in job.volumes)
        used = tuple(item for item in items if not self._is_ticked_off(item))
        return Plan(self.model, self._with_crosshair(job, settings), self.patient.id, job, items, used)

    def _with_crosshair(self, job: Case, settings: InferenceSettings) -> InferenceSettings:
        """The settings with the crosshair as their point, if the job needs a point and none was typed."""
        name = self._setting_for(Meaning.POINT)
        if not name or getattr(settings, name) or not task_of(self.model).needs_point(self.model, job, settings):
            return settings
        crosshair = self.patient.position_in(self.subject).round(_POINT_DECIMALS)
        return settings.model_copy(update={name: tuple(crosshair.tolist())})

    def _chosen_job(self, jobs: list[Case], offered: Mapping[Volume, Item], settings: InferenceSettings) -> Case:
        own = next(volume for volume, item in offered.items() if item is self.subject)
        with_subject = [job for job in jobs if own in job.volumes]
        # A model with several channels finds its own among the visit's scans, whichever of those is selected.
        others = [job for job in jobs if self.picks or len(job.volumes) > 1]
        if with_subject or others:
            return (with_subject or others)[0]
        # The model takes other scans, and not this one. Asked about it alone, the task says why.
        return jobs_in(self.model, Case(self.patient.name, (own,)), settings)[0]

    # What is offered

    def _offer(self, picks: Mapping[str, Item]) -> dict[Volume, Item]:
        """The volumes for the model, each with its item. A restored image stands in for its scan, under its name."""
        chosen = list(dict.fromkeys([self.subject, *picks.values()]))
        replaced = {self._original_of(item).id for item in chosen}
        others = [scan for scan in self._scans_of_visit() if scan.id not in replaced]
        offered: dict[Volume, Item] = {}
        for item in (*chosen, *others):
            original = self._original_of(item)
            is_taken = original in chosen or any(volume.name == original.name for volume in offered)
            name = item.name if is_taken else original.name
            offered[item.volume if item.volume.name == name else replace(item.volume, name=name)] = item
        return offered

    def _original_of(self, item: Item) -> Item:
        """The scan or synthetic contrast that an item restores, or else the item itself."""
        return next(each for each in self.patient.line_of(item) if each.role is not Role.RESULT)

    def _scans_of_visit(self) -> list[Item]:
        """The scans of the subject's day or session, with those that do not say when they were made.

        A model that compares visits is offered them all.
        """
        visit = Visit() if compares_visits(self.model) else self.subject.volume.visit
        return [
            scan
            for scan in self.patient.scans
            if scan.has_all_voxels and not scan.is_labels and visit.may_be(scan.volume.visit)
        ]

    def _case_of(self, offered: Mapping[Volume, Item]) -> Case:
        return Case(self.patient.name, tuple(offered))

    def _setting_for(self, meaning: Meaning) -> str | None:
        name: str | None = task_of(self.model).inference_settings.name_of(meaning)
        return name

    # Channels

    @cached_property
    def matches(self) -> dict[str, Item | None]:
        """Each of the model's channels, with the item that it plainly is. Empty for a model without channels."""
        offered = self._offer({})
        matched = task_of(self.model).channels(self.model, self._case_of(offered))
        return {channel: offered[volume] if volume else None for channel, volume in matched.items()}

    @property
    def pickable(self) -> list[Item]:
        """The items that the user can pick for a channel, of any visit."""
        return sorted(filter(_can_be_input, self.patient.items.values()), key=lambda item: item.name)

    @property
    def scope(self) -> str:
        """Where the user's picks hold: for this model, and for one visit or, with a single channel, one subject."""
        if len(self.matches) == 1:
            return self._scope_of_subject
        return f"{self.model.name} {self.subject.volume.visit.key}"

    @property
    def _scope_of_subject(self) -> str:
        return f"{self.model.name} {self.subject.id}"

    @cached_property
    def picks(self) -> dict[str, Item]:
        """The items that the user picked, by channel.

        A selected result stands in for a pick of the scan that it restores, unless that was picked while the result
        was selected.
        """
        picked_ids = self.patient.choices.channels.get(self.scope, {})
        picked_for_subject = self.patient.choices.channels.get(self._scope_of_subject, {})
        pickable = {item.id: item for item in self.pickable}
        picks = {name: pickable[picked_ids[name]] for name in self.matches if picked_ids.get(name) in pickable}
        for name, item in picks.items():
            is_same_scan = self._original_of(item) is self._original_of(self.subject)
            if self.subject.role is Role.RESULT and is_same_scan and picked_for_subject.get(name) != item.id:
                picks[name] = self.subject
        return picks

    def choices_with_pick(self, channel: str, item_id: str | None) -> Choices:
        """The patient's choices with an item picked for a channel or, for None, with no pick for it."""
        choices = self.patient.choices.with_channel(self.scope, channel, item_id)
        return choices.with_channel(self._scope_of_subject, channel, item_id)

    def _channel_setting(self, offered: Mapping[Volume, Item]) -> TypedSettings:
        setting = self._setting_for(Meaning.CHANNELS)
        if not setting or not self.picks:
            return {}
        names = {item.id: volume.name for volume, item in offered.items()}
        return {setting: ", ".join(f"{channel}={names[item.id]}" for channel, item in self.picks.items())}

    # Acquisition parameters

    @cached_property
    def frames(self) -> dict[str, FrameParameters]:
        """The offered frames with what their headers state, by their keys in `Choices.parameters`.

        Empty for a model that takes no acquisition parameters.
        """
        if not self._setting_for(Meaning.SCAN_PARAMETERS):
            return {}
        offered = self._offer(self.picks)
        rows = frame_parameters(self._case_of(offered))
        return {self._frame_key(offered[row.volume], row.frame): row for row in rows}

    def _frame_key(self, item: Item, frame: int) -> str:
        return f"{self._original_of(item).id} {frame}"

    def _parameter_setting(self) -> TypedSettings:
        setting = self._setting_for(Meaning.SCAN_PARAMETERS)
        typed = self.patient.choices.parameters
        by_place = {place: typed[key] for place, key in enumerate(self.frames) if key in typed}
        return {setting: written_corrections(by_place)} if setting and by_place else {}

    def _is_ticked_off(self, item: Item) -> bool:
        typed = self.patient.choices.parameters
        keys = [self._frame_key(item, frame) for frame in range(item.volume.frames)]
        return all(key in self.frames and typed.get(key, {}).get(USE) == "no" for key in keys)
