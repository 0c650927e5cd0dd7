"""Running one model on many cases. A case is finished once a sidecar says so, so a queue keeps no state of its own."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from mrigui import __version__
from mrigui.engine.control import Control
from mrigui.engine.events import Notice, PredictionEvent
from mrigui.engine.inference import output_path, provenance, result_of
from mrigui.engine.models import Model
from mrigui.engine.settings import InferenceSettings
from mrigui.engine.task import Predictor
from mrigui.errors import UserError
from mrigui.files import digest, file_safe, refuse_overwrite, unused, write_json
from mrigui.scans.formats.names import beside, pair_of, stem_of
from mrigui.scans.formats.nifti import sidecar_of, write_nifti
from mrigui.scans.opening import files_under, open_case
from mrigui.scans.volume import Volume
from mrigui.tasks import task_of

_MARK = "FinishedCase"


class Format(StrEnum):
    NIFTI = "nifti"
    DICOM = "dicom"


@dataclass(frozen=True)
class Outcome:
    index: int
    written: Sequence[Path] = ()
    problems: Sequence[str] = ()
    done_before: bool = False


@dataclass
class Queue:
    model: Model
    settings: InferenceSettings
    inputs: Sequence[Path]
    out: Path
    format: Format = Format.NIFTI
    control: Control = field(default_factory=Control)
    listener: Callable[[int, PredictionEvent], None] = lambda *_: None

    def run(self) -> Iterator[Outcome]:
        """One for each input, in turn."""
        finished, stems = self._finished(), list[str]()
        for path in self.inputs:
            stems.append(unused(stem_of(path), stems))
        taken = list(stems)
        for index, (path, stem) in enumerate(zip(self.inputs, stems, strict=True)):
            self.control.check()
            try:
                key = self._fingerprint(path, stem)
                if (names := finished.get(key)) and all((self.out / name).exists() for name in names):
                    yield Outcome(index, [self.out / name for name in names], done_before=True)
                else:
                    yield self._run_case(index, stem, key, taken)
            except UserError as error:
                yield Outcome(index, problems=[str(error)])
            except MemoryError:
                yield Outcome(index, problems=[f"There is not enough free memory for {path}."])

    @cached_property
    def _predictor(self) -> Predictor:
        return task_of(self.model).predictor(self.model, self.settings)

    @cached_property
    def _protected(self) -> list[Path]:
        return [*self.inputs, *(sidecar_of(path) for path in self.inputs if path.suffix)]

    def _run_case(self, index: int, stem: str, key: str, taken: list[str]) -> Outcome:
        case = open_case(self.inputs[index], lambda _: self.control.check())
        jobs, written, problems = task_of(self.model).jobs(self.model, case, self.settings), list[Path](), list[str]()
        for volume in case.volumes:
            notes = (
                volume.notes
                if any(volume in job.volumes for job in jobs)
                else (f"It was left out, since {self.model.name} does not take it.",)
            )
            for note in notes:
                self.listener(index, Notice(f"{volume.name}: {note}"))
        for job in jobs:
            if len(jobs) > 1:
                taken.append(unused(f"{stem}_{file_safe(job.volumes[0].name)}", taken))
            try:
                if self.format is Format.DICOM:
                    from mrigui.clinic.derived import source_of

                    source_of(job.volumes[0])
                result = result_of(
                    self._predictor.predict(job, self.control), lambda event: self.listener(index, event)
                )
                record = provenance(self.model, self.settings, result)
                for number, (output, volume) in enumerate(result.outputs.items(), 1):
                    target = output_path(self.out, taken[-1] if len(jobs) > 1 else stem, output)
                    written.append(self._write(volume, target))
                    is_last = job is jobs[-1] and number == len(result.outputs) and not problems
                    mark = {_MARK: {"Input": key, "Files": [path.name for path in written]}} if is_last else {}
                    write_json(
                        sidecar_of(target), record | ({"Labels": dict(volume.labels)} if volume.labels else {}) | mark
                    )
            except UserError as error:
                problems.append(str(error))
        return Outcome(index, written, problems)

    def _write(self, volume: Volume, target: Path) -> Path:
        refuse_overwrite(sidecar_of(target), [*self._protected, *volume.sources])
        if self.format is Format.NIFTI:
            refuse_overwrite(target, self._protected)
            write_nifti(volume, target)
            return target
        from mrigui.clinic.export import as_dicom, write_series

        write_series(as_dicom(volume, self.model.name), folder := target.with_name(stem_of(target)), self._protected)
        return folder

    def _fingerprint(self, path: Path, stem: str) -> str:
        """Of all that decides a case's results, with files known by their size and time."""
        named = [Path(value) for value in self.settings.stored().values() if isinstance(value, str) and value]
        siblings = list(filter(os.path.exists, (path, sidecar_of(path), *pair_of(path), beside(path, ".cfl"), *named)))
        siblings += [path.parent] * (path.name.upper() == "DICOMDIR")
        files = [
            file for each in siblings for file in (files_under(each) if each.is_dir() else [each]) if file.exists()
        ]
        stamps = [f"{file.resolve()} {file.stat().st_size} {file.stat().st_mtime_ns}" for file in files]
        return digest([self._job, stem, *stamps])

    @cached_property
    def _job(self) -> str:
        return json.dumps([__version__, self.model.name, self.model.sha256(), self.settings.stored(), self.format])

    def _finished(self) -> dict[str, list[str]]:
        finished = {}
        for path in self.out.glob("*.json"):
            with suppress(OSError, ValueError, LookupError, TypeError):
                mark = json.loads(path.read_bytes())[_MARK]
                finished[mark["Input"]] = list(map(str, mark["Files"]))
        return finished
