"""Each scan's acquisition parameters: from its header, a CSV file, and what the user typed. Needs no torch."""

import csv
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mrigui.errors import UserError, cause_of
from mrigui.scans.case import Case
from mrigui.scans.formats.names import natural_order, stem_of
from mrigui.scans.volume import Volume, not_a_magnitude


@dataclass(frozen=True)
class Parameter:
    title: str
    sidecar: str
    unit: str = ""

    @property
    def typed_per_stored(self) -> float:
        """Sidecars hold seconds, and people type milliseconds."""
        return 1000 if self.unit == "ms" else 1


PARAMETERS = {
    "TR": Parameter("repetition time", "RepetitionTime", "ms"),
    "TE": Parameter("echo time", "EchoTime", "ms"),
    "TI": Parameter("inversion time", "InversionTime", "ms"),
    "flip": Parameter("flip angle", "FlipAngle", "°"),
    "ETL": Parameter("echo train length", "EchoTrainLength"),
    "ESP": Parameter("echo spacing", "EchoSpacing", "ms"),
    "gain": Parameter("receiver gain", ""),
}
USE = "use"
_KEYS = {spelling.lower(): key for key, each in PARAMETERS.items() for spelling in (key, each.sidecar) if spelling} | {
    USE: USE
}
_THOUSANDS = re.compile(r"[1-9]\d?[.\s]\d{3}")
_B1_NAME = re.compile(r"(?<![a-z0-9])[tr]?b1(map)?(?![a-z0-9])", re.I)


@dataclass(frozen=True)
class FrameParameters:
    """One frame of one scan. Times are in seconds."""

    volume: Volume
    frame: int
    values: Mapping[str, float]
    used: bool = True

    @property
    def name(self) -> str:
        return self.volume.name + (f" frame {self.frame + 1}" if self.volume.frames > 1 else "")


@dataclass(frozen=True)
class Correction:
    """What the user says of a scan, in typed units. A list has one value a frame."""

    scan: str
    values: Mapping[str, Sequence[float]]
    case: str = ""


def b1_map(case: Case) -> Volume | None:
    return next((volume for volume in case.volumes if _B1_NAME.search(volume.name) and volume.frames == 1), None)


def frame_parameters(case: Case, corrections: Sequence[Correction] = ()) -> list[FrameParameters]:
    """In the order of their names, which `#1`, `#2` and so on count."""
    scans = [volume for volume in case.volumes if not not_a_magnitude(volume, "") and volume is not b1_map(case)]
    scans.sort(key=lambda volume: natural_order(volume.name))
    rows = [
        FrameParameters(volume, frame, dict(_stated(volume, frame)))
        for volume in scans
        for frame in range(volume.frames)
    ]
    for correction in (each for each in corrections if each.case in ("", case.name)):
        places = _places(rows, correction.scan, case.name)
        for key, numbers in correction.values.items():
            if len(numbers) not in (1, len(places)):
                raise UserError(
                    f"{key} has {len(numbers)} values for {correction.scan}, which is {len(places)} images."
                )
            for place, number in zip(places, [*numbers] * len(places), strict=False):
                row = rows[place]
                if key == USE:
                    rows[place] = replace(row, used=bool(number))
                else:
                    values = {**row.values, key: number / PARAMETERS[key].typed_per_stored}
                    rows[place] = replace(row, values={name: value for name, value in values.items() if value})
    return rows


def _stated(volume: Volume, frame: int) -> Iterator[tuple[str, float]]:
    """A 4D file lists a value a frame, or as qMRLab does a set of fields a frame. 0 stands for unused."""
    fields = dict(volume.acquisition)
    if isinstance(listed := fields.get("volume_ids"), list) and len(listed) == volume.frames:
        fields |= listed[frame] if isinstance(listed[frame], dict) else {}
    fields.setdefault("RepetitionTime", fields.get("RepetitionTimeExcitation"))
    for key, parameter in PARAMETERS.items():
        value = fields.get(parameter.sidecar)
        value = value[frame] if isinstance(value, list) and len(value) == volume.frames else value
        try:
            if number := float(str(value)):
                yield key, number
        except ValueError:
            continue  # it is asked for, if it is needed


def _places(rows: list[FrameParameters], scan: str, case: str) -> list[int]:
    """Whole names count before their endings, so that `T1w` finds `sub-01_T1w`."""
    wanted = stem_of(Path(scan)).casefold()
    for is_meant in (
        lambda place, name: scan in ("*", f"#{place + 1}") or name == wanted,
        lambda _, name: re.search(rf"[\W_]{re.escape(wanted)}$", name),
    ):
        if places := [place for place, row in enumerate(rows) if is_meant(place, row.volume.name.casefold())]:
            return places
    raise UserError(f"Parameters are given for {scan!r:.60}, and {case} has no such scan.")


def _numbers(key: str, words: Sequence[str], where: str) -> tuple[str, list[float]]:
    if not (name := _KEYS.get(key.strip().lower())):
        raise UserError(f"{where} has no parameter {key!r:.40}: they are {', '.join(PARAMETERS)} and {USE}.")
    try:
        numbers = [float({"no": "0", "yes": "1"}.get(word.lower(), word) if name == USE else word) for word in words]
    except ValueError:
        numbers = []
    if not numbers or not all(0 <= number < math.inf for number in numbers):
        raise UserError(f"{where} gives {name} as {','.join(words)!r:.40}, which is not a number of 0 or more.")
    return name, numbers


def typed_corrections(text: str) -> list[Correction]:
    """From `T1w: TR=550 TE=12; T2w: TE=95`. With no name, it is for every scan."""
    corrections = []
    for part in filter(str.strip, text.split(";")):
        scan, _, rest = part.rpartition(":")
        before, *pairs = re.split(r"([A-Za-z_]+)\s*=", rest)
        if before.strip() or not pairs:
            raise UserError(f"Setting parameters cannot be {part.strip()!r:.60}: write it as T1w: TR=550 TE=12.")
        lists = zip(pairs[::2], (words.replace(",", " ").split() for words in pairs[1::2]), strict=True)
        corrections.append(
            Correction(scan.strip() or "*", dict(_numbers(*pair, "Setting parameters") for pair in lists))
        )
    return corrections


def read_corrections(path: Path) -> list[Correction]:
    """A heading of `scan`, perhaps `case`, and parameters. Where 0,5 is a half, semicolons part the cells."""
    try:
        lines = [line for line in path.read_text("utf-8-sig").splitlines() if line.strip(",; \t")]
        heading, *table = (
            csv.reader(lines, delimiter=(delimiter := max(",;\t", key="".join(lines[:1]).count)), skipinitialspace=True)
            if lines
            else [[]]
        )
    except (OSError, ValueError, csv.Error) as error:
        raise UserError(f"{path} could not be read as CSV in UTF-8: {cause_of(error)}.") from error
    titles = [re.sub(r"[\s_]*\(?ms\)?$", "", title.strip().lower()) for title in heading]
    if "scan" not in titles or len({_KEYS.get(title, title) for title in titles if title}) < sum(map(bool, titles)):
        raise UserError(f"{path} needs a first line that names a scan column, and each other column once.")
    corrections = []
    for number, cells in enumerate(table, 2):
        where = f"Row {number} of {path.name}"
        if any(cell.strip() for cell in cells[len(titles) :]):
            raise UserError(f"{where} has more cells than the heading.")
        row = {title: cell.strip() for title, cell in zip(titles, cells, strict=False) if cell.strip()}
        case, scan = row.pop("case", ""), row.pop("scan", "*")
        if delimiter == ";" and (cell := next(filter(_THOUSANDS.fullmatch, row.values()), None)):
            raise UserError(f"{where} has {cell!r}, which may or may not be thousands: write it with no mark or space.")
        # An unknown column of numbers may be a misspelt parameter. One of words holds remarks.
        kept = {key: cell for key, cell in row.items() if key in _KEYS or not re.search(r"[^\W\d]", cell)}
        words = {key: (cell if delimiter == "," else cell.replace(",", ".")).split() for key, cell in kept.items()}
        corrections.append(Correction(scan, dict(_numbers(key, each, where) for key, each in words.items()), case))
    return corrections
