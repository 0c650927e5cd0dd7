"""A patient's label maps, each with its counterpart of the visit before. The findings and the report list these."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from mrigui.engine.evaluation import ERROR, RESULT, SCORED_FIELD, TRUTH
from mrigui.scans.contrasts import contrast_of
from mrigui.scans.measures import then_and_now
from mrigui.scans.measures.findings import Findings, findings_of
from mrigui.scans.measures.run_facts import RunFacts
from mrigui.scans.visits import Visit
from mrigui.workflow.tables import EDITED_BY_HAND
from mrigui.workspace.items import Item, Role
from mrigui.workspace.patient import OpenPatient

_MOST_THICKNESS_RATIO = 1.3


@dataclass(frozen=True)
class Outline:
    """One label map, and the one to compare it with."""

    now: Item
    then: Item | None
    cautions: tuple[str, ...]
    """What speaks against comparing the two."""

    @property
    def items(self) -> list[Item]:
        return [self.now, self.then] if self.then else [self.now]

    @property
    def notes(self) -> list[str]:
        """What their model said of the two runs."""
        return list(dict.fromkeys(note for item in self.items if item.provenance for note in item.provenance.notes))


class Measures:
    """The findings of label maps, which are kept for as long as the labels do not change."""

    def __init__(self) -> None:
        self._by_revision: dict[str, Findings] = {}

    def has(self, labels: Item) -> bool:
        return labels.revision in self._by_revision

    def of(self, labels: Item) -> Findings:
        """The findings of a label map, which is measured now if it has not been."""
        if not self.has(labels):
            self.keep(labels, findings_of(labels.volume, labels.found))
        return self._by_revision[labels.revision]

    def keep(self, labels: Item, findings: Findings) -> None:
        """Keep findings that were measured elsewhere, such as on a worker."""
        self._by_revision[labels.revision] = findings

    def forget_all_but(self, items: Iterable[Item]) -> None:
        revisions = {item.revision for item in items}
        self._by_revision = {key: findings for key, findings in self._by_revision.items() if key in revisions}


def outlines_of(patient: OpenPatient) -> list[Outline]:
    """The latest visit's first, and files last. One that serves as another's `then` is not listed again."""
    by_visit = [[item for item in study.items if item.is_labels and item.has_all_voxels] for study in patient.studies]
    outlines: list[Outline] = []
    for place, items in enumerate(by_visit):
        newest_first = [item for earlier in by_visit[place + 1 :] for item in reversed(earlier)]
        for now in sorted(items, key=lambda item: item.is_scan):
            if all(now is not outline.then for outline in outlines):
                then = next((item for item in newest_first if _is_counterpart(patient, item, now)), None)
                outlines.append(Outline(now, then, _cautions(patient, now, then) if then else ()))
    return outlines


def _is_counterpart(patient: OpenPatient, then: Item, now: Item) -> bool:
    """Whether two label maps are of different visits, and were made in the same way."""
    if patient.visit_of(then).may_be(patient.visit_of(now)) or RunFacts.of(now.found).lesion_labels:
        return False
    if now.provenance and then.provenance:
        is_from_a_box = any(item.computation and item.computation.region for item in (now, then))
        return now.provenance.model == then.provenance.model and not is_from_a_box
    return not (now.provenance or then.provenance) and now.role is then.role and now.volume.labels == then.volume.labels


def _cautions(patient: OpenPatient, now: Item, then: Item) -> tuple[str, ...]:
    cautions = []
    if not patient.visit_of(then).is_surely_before(patient.visit_of(now)):
        cautions.append("Nothing says which of the two visits came first.")
    if alignment := patient.alignment_of(patient.visit_of(then)):
        cautions += alignment.warnings  # they may not be of one person
    scans = [[patient.items[each].volume for each in item.made_from] for item in (now, then)]
    contrasts = [set(map(contrast_of, volumes)) for volumes in scans]
    thin, thick = sorted(float(item.volume.spacing.max()) for item in (now, then))
    if contrasts[0] != contrasts[1] or thick > _MOST_THICKNESS_RATIO * thin:
        cautions.append("The visits differ in their contrasts or slice thickness, which by itself changes volumes.")
    if now.provenance and then.provenance:
        made_alike = now.provenance.anonymous_settings == then.provenance.anonymous_settings
        if not made_alike or now.provenance.model_sha256 != then.provenance.model_sha256:
            cautions.append("The visits were outlined with different settings, or versions of the model.")
        if now.edited != then.edited:
            cautions.append("Only one of the visits was corrected by hand.")
    return tuple(cautions)


def hand_work(item: Item) -> str:
    """A sentence on what the user did to a label map, or nothing."""
    if item.role is Role.DRAWING:
        return "The labels were drawn by hand."
    is_edited = item.edited or item.volume.acquisition.get("EditedByHand")
    return EDITED_BY_HAND if is_edited else ""


def made_by(item: Item) -> str:
    """What a label map is, and who or what made it, in a few words."""
    if item.role is Role.DRAWING:
        return "Drawn by hand"
    words = f"Outlined by the model {item.provenance.model}" if item.provenance else "Labels from a file"
    if item.volume.acquisition.get(SCORED_FIELD) and item.name in (TRUTH, RESULT, ERROR):
        words = f"The {item.name} in an evaluation"
    if RunFacts.of(item.found).lesion_labels:
        words = "Changed lesions"
    return f"{words}, edited by hand" if hand_work(item) else words


def then_and_now_rows(patient: OpenPatient, measures: Measures) -> list[Sequence[object]]:
    """The table of all that was measured at two visits, for a spreadsheet. It is empty if nothing was."""
    rows: list[Sequence[object]] = []
    for outline in outlines_of(patient):
        if outline.then:
            courses = then_and_now.courses_of(measures.of(outline.now), measures.of(outline.then))
            visits = (patient.visit_of(outline.then).title, patient.visit_of(outline.now).title)
            remarks = [remark for item in outline.items for remark in (hand_work(item), *item.warnings) if remark]
            rows += then_and_now.course_rows(courses, visits, list(dict.fromkeys([*outline.cautions, *remarks])))
    return [then_and_now.COLUMNS, *rows] if rows else []


def title_of(patient: OpenPatient, outline: Outline, name_of: Callable[[Visit], str] = attrgetter("title")) -> str:
    """What stands above a table of findings, such as `Changed lesions, 2024-11-20 to 2026-03-02`."""
    now = outline.now
    visits = [patient.visit_of(item) for item in reversed(outline.items)]
    if RunFacts.of(now.found).lesion_labels:
        visits = [patient.visit_of(patient.items[item_id]) for item_id in reversed(now.made_from)]
    when = " to ".join(map(name_of, visits)) if any(visits) and len(patient.studies) > 1 else ""
    return ", ".join(filter(None, [made_by(now), when]))
