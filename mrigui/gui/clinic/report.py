"""The report on a patient. Every text in it is escaped, since much comes from headers and model files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property

from PySide6.QtGui import QImage

from mrigui import __version__
from mrigui.engine.settings import as_text
from mrigui.gui.clinic import pages
from mrigui.gui.clinic.anonymous import without_details
from mrigui.gui.clinic.report_tables import escaped, facts_html, lesions_html, paragraph, table_html, volumes_html
from mrigui.gui.viewer.key_images import key_picture
from mrigui.scans.contrasts import contrast_of
from mrigui.scans.geometry.sections import VIEWS
from mrigui.scans.measures.figures import WorldPoint, world_point
from mrigui.scans.measures.findings_text import compared_table, text_table
from mrigui.scans.visits import Visit
from mrigui.workspace.answers.outlines import Measures, Outline, hand_work, outlines_of, title_of
from mrigui.workspace.display import Options, Viewport
from mrigui.workspace.items import Item, Role
from mrigui.workspace.marks import Alignment, KeyImage
from mrigui.workspace.patient import OpenPatient

_PICTURE_GAP = 6


class Report:
    """The report on a patient as they are now. Make it on the main thread, since it draws views."""

    def __init__(self, patient: OpenPatient, measures: Measures, options: Options, anonymous: bool = False) -> None:
        self._patient = patient
        self._measures = measures
        self._options = replace(options, hide_patient=anonymous)
        self._anonymous = anonymous
        self._results = [item for item in patient.items.values() if item.provenance and item.has_all_voxels]
        self._keys = patient.key_images or _views_on_show(patient)

    def pages(self, comment: str = "", problems: Sequence[str] = ()) -> pages.Pages:
        """Lay it out with the user's own text, and with the reasons why some results are missing."""
        parts = [
            "<h2>mrigui report</h2><p>For research use only. This is not a medical device.</p>",
            facts_html(self._subject()),
            _section("Warnings", [paragraph(self._shown(text), "Warning:") for text in (*problems, *self._warnings())]),
            _section("Comment", [paragraph(self._shown(comment.strip()))]),
            self._body,
        ]
        identity = self._patient.identity
        whose = "" if self._anonymous else " ".join([identity.name, identity.id]).strip() or self._patient.name
        footer = ", ".join(filter(None, [whose, f"made on {date.today().isoformat()} with mrigui {__version__}"]))
        return pages.Pages("".join(parts), self._pictures, footer)

    @cached_property
    def _body(self) -> str:
        outlines = outlines_of(self._patient)
        return "".join(
            [
                _section("Findings", list(map(self._findings, outlines))),
                _section("Measurements", [self._measurements()]),
                _section("Key images" if self._patient.key_images else "Views", [self._picture_grid()]),
                _section("Further detail", list(map(self._detail, outlines))),
                _section("How the results were made", list(self._methods())),
            ]
        )

    # Names, which a report without patient details leaves out

    def _shown(self, text: str) -> str:
        if not self._anonymous:
            return text
        for study in self._patient.studies:
            if study.visit:
                text = text.replace(f"({study.visit.title})", f"({self._visit_name(study.visit)})")
        return without_details(self._patient, text)

    def _visit_name(self, visit: Visit) -> str:
        if not self._anonymous:
            return visit.title
        visits = [study.visit for study in self._patient.studies]
        return f"visit {len(visits) - visits.index(visit)}" if visit in visits else "a visit"

    def _item_name(self, item: Item) -> str:
        """An item's name with its visit. A scan's own name often holds the patient's, so its contrast may stand in."""
        if not self._anonymous:
            return self._patient.dated_name(item)
        scan = self._patient.scan_of(item)
        name = contrast_of(scan.volume) or ("labels" if scan.is_labels else "scan")
        if item is not scan:
            name += f", {item.volume.name if item.role is Role.RESULT else item.role}"
        visit = self._visit_name(self._patient.visit_of(item))
        return f"{name} ({visit})" if len(self._patient.studies) > 1 else name

    # Its parts

    def _subject(self) -> Iterator[tuple[str, str]]:
        identity = self._patient.identity
        if self._anonymous:
            yield "Patient", "left out"
        elif identity:
            yield from (("Patient", identity.name), ("Patient ID", identity.id))
        else:
            yield "Case", f"{self._patient.name} (no patient is named in the files)"
        for study in self._patient.studies:
            scans = [item for item in study.items if item.is_scan]
            names = [contrast_of(scan.volume) or "scan" if self._anonymous else scan.name for scan in scans]
            alignments = self._patient.alignments_from(study.visit)
            matched = ", roughly matched" if any(each.warnings for each in alignments) else ", registered"
            kind = "Prior" if self._patient.is_prior(scans[0]) else "Visit"
            yield kind, f"{self._visit_name(study.visit)}{matched if alignments else ''}: {', '.join(names)}"

    def _warnings(self) -> list[str]:
        patient = self._patient
        warnings = [f"{scan.name} was not found, and is blank." for scan in patient.scans if scan.missing]
        warnings += [warning for alignment in patient.marks_of(Alignment) for warning in alignment.warnings]
        for item in self._results:
            assert item.provenance is not None
            visit = f", {self._visit_name(patient.visit_of(item))}" if len(patient.studies) > 1 else ""
            warnings += [f"{warning} ({item.provenance.model}{visit})" for warning in item.warnings]
        return list(dict.fromkeys(warnings))

    def _findings(self, outline: Outline) -> str:
        now = outline.now
        findings = self._measures.of(now)
        table = text_table(findings)
        title = title_of(self._patient, outline, self._visit_name)
        parts = [f"<h4>{escaped(title)}</h4>", *(paragraph(self._shown(text), "Caution:") for text in outline.cautions)]
        parts.append(paragraph(self._shown(" ".join(outline.notes)), "Note:"))
        if outline.then:
            parts.append(volumes_html(compared_table(findings, self._measures.of(outline.then)), now.volume))
        else:
            parts.append(volumes_html(table, now.volume))
        if findings.facts.lesion_labels:
            parts.append(lesions_html(table.lesions))
        visit_of = self._patient.visit_of
        maps = {item.maps: item for item in self._results if item.maps and visit_of(item).may_be(visit_of(now))}
        for each, item in maps.items():
            parts += [
                paragraph(f"The maps made from {self._item_name(self._patient.scan_of(item))}, in those labels:"),
                table_html(each.table(now.volume)),
            ]
        return "".join(parts)

    def _detail(self, outline: Outline) -> str:
        """What would push the key images far down: asymmetries beside a comparison, and each lasting lesion."""
        findings = self._measures.of(outline.now)
        table = text_table(findings)
        parts = volumes_html(table, outline.now.volume) if outline.then else ""
        if not findings.facts.lesion_labels:
            parts += lesions_html(table.lesions)
        title = title_of(self._patient, replace(outline, then=None), self._visit_name)
        return f"<h4>{escaped(title)}</h4>{parts}" if parts else ""

    def _measurements(self) -> str:
        rows = [
            (
                self._shown(each.name),
                self._patient.measured(each).text,
                self._item_name(self._patient.items[each.item]),
                self._place_text(each.item, world_point(each.figure.middle)),
            )
            for each in self._patient.measurements
        ]
        return table_html([("Drawn by hand", "Value", "On", "Position"), *rows]) if rows else ""

    def _place_text(self, item_id: str, position: WorldPoint) -> str:
        is_known = self._patient.items[item_id].volume.oriented
        return "R {:z.0f}, A {:z.0f}, S {:z.0f} mm".format(*position) if is_known else ""

    @cached_property
    def _pictures(self) -> dict[str, QImage]:
        # A measurement's name is drawn beside it.
        renamed = {each.id: replace(each, name=self._shown(each.name)) for each in self._patient.measurements}
        patient = replace(self._patient, marks={**self._patient.marks, **renamed})
        return {f"key{number}": key_picture(patient, key, self._options) for number, key in enumerate(self._keys)}

    def _picture_grid(self) -> str:
        columns = 2 if len(self._keys) in (1, 2, 4) else 3
        side = pages.WIDTH // columns - _PICTURE_GAP
        cells = []
        for name, key in zip(self._pictures, self._keys, strict=True):
            shown = [self._patient.items[each] for each in key.viewport.layers if each in self._patient.items]
            top = [self._patient.items[key.viewport.base], *(item for item in shown if not item.is_labels)][-1]
            detail = ", ".join(filter(None, [self._item_name(top), self._place_text(key.viewport.base, key.position)]))
            caption = f"<b>{escaped(self._shown(key.name))}</b><br><small>{escaped(detail)}</small>"
            cells.append(f"<td width='{side}'><img src='{name}' width='{side}' height='{side}'><br>{caption}</td>")
        rows = ["".join(cells[start : start + columns]) for start in range(0, len(cells), columns)]
        return "".join(f"<table cellspacing='{_PICTURE_GAP - 2}'><tr>{row}</tr></table>" for row in rows)

    def _methods(self) -> Iterator[str]:
        """Each model once with its identity and limits, and then each of its runs."""
        by_model: dict[tuple[str, str | None, str], dict[object, list[Item]]] = {}
        for item in self._results:
            assert item.provenance is not None
            model = (item.provenance.model, item.provenance.model_sha256, item.provenance.model_limits)
            by_model.setdefault(model, {}).setdefault(item.computation or item, []).append(item)
        for (name, sha256, limits), runs in by_model.items():
            facts = [("SHA-256", sha256 or "none: it is a method with no weights of its own"), ("Limits", limits)]
            facts += [fact for outputs in runs.values() for fact in self._run_facts(outputs)]
            yield f"<h4>{escaped(name)}</h4>{facts_html(facts)}"
        for scan in self._patient.scans:
            yield paragraph(self._shown(" ".join(scan.volume.notes)), f"On {self._item_name(scan)}:")

    def _run_facts(self, outputs: Sequence[Item]) -> Iterator[tuple[str, str]]:
        first = outputs[0]
        assert first.provenance is not None
        inputs = [self._patient.items[item_id] for item_id in first.made_from] or [first]
        settings = first.provenance.anonymous_settings if self._anonymous else first.provenance.settings
        yield "Run on", "; ".join(f"{self._item_name(item)}, {item.volume.describe()}" for item in inputs)
        yield "Run after", ", ".join(first.provenance.earlier_models)
        yield "Settings", "; ".join(f"{name} = {as_text(value)}" for name, value in settings.items())
        notes = dict.fromkeys(note for item in outputs if not item.is_scan for note in item.volume.notes)
        if not any(item.is_labels for item in outputs):  # those of labels stand with their findings
            notes |= dict.fromkeys(first.provenance.notes)
        yield "Notes", self._shown(" ".join(notes))
        yield "Edits", " ".join(filter(None, map(hand_work, outputs)))


def _section(title: str, parts: Sequence[str]) -> str:
    """A heading and what stands under it, or nothing if that is empty."""
    return f"<h3>{title}</h3>{''.join(parts)}" if any(parts) else ""


def _views_on_show(patient: OpenPatient) -> list[KeyImage]:
    """The viewports or the three planes, for a report with no key images."""
    views = [(patient.in_viewport(place), each.plane) for place, each in enumerate(patient.viewports)]
    return [
        KeyImage(
            name=plane.capitalize(),
            viewport=Viewport(seen.base.id, tuple(item.id for item in seen.drawn if item is not seen.base), plane),
            position=world_point(seen.display.position),
            frame=seen.display.frame,
        )
        for seen, plane in views or [(patient, plane) for plane in VIEWS]
    ]
