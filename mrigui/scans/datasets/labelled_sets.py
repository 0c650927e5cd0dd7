"""Recognising folders of labelled scans: Decathlon, nnU-Net, BraTS, and images/ beside labels/."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mrigui.errors import UserError, cause_of
from mrigui.scans.contrasts import contrast_named
from mrigui.scans.datasets.entries import Entry, child_named, find_entries
from mrigui.scans.labels import MAX_LABEL

_BRATS_OLD = {"t1": "T1", "t1ce": "T1c", "t2": "T2", "flair": "FLAIR"}
_BRATS_2023 = {"t1n": "T1", "t1c": "T1c", "t2w": "T2", "t2f": "FLAIR"}
_BRATS_FILE = re.compile(rf"(.*)[_-]({'|'.join([*_BRATS_OLD, *_BRATS_2023, 'seg'])})", re.I)
_LABEL_ENDING = re.compile(r"[_.-](d?seg(mentation)?|labels?|mask|gt)$", re.I)
SINGLE_CONTRAST = "image"


@dataclass(frozen=True)
class LabelRegion:
    """One output of a model whose outputs may overlap."""

    name: str
    values: tuple[int, ...]
    paints: int
    """The label that it writes. Later regions paint over earlier ones."""


@dataclass(frozen=True)
class LabelledCase:
    name: str
    images: tuple[Entry, ...]
    """One a contrast, or one 4D file with a frame a contrast."""
    labels: Entry
    names: Mapping[int, str] = field(default_factory=dict)
    """Label names, where the layout or its description gives them."""
    subject: str = ""


@dataclass(frozen=True)
class LabelledSet:
    layout: str
    contrasts: tuple[str, ...]
    cases: list[LabelledCase]
    problems: list[str]
    names: Mapping[int, str] = field(default_factory=dict)
    regions: tuple[LabelRegion, ...] = ()


def brats_labels(enhancing: int = 4) -> tuple[dict[int, str], tuple[LabelRegion, ...]]:
    """Releases from 2023 on write 3 for the enhancing tumour."""
    regions = (
        LabelRegion("whole tumour", (1, 2, enhancing), 2),
        LabelRegion("tumour core", (1, enhancing), 1),
        LabelRegion("enhancing tumour", (enhancing,), enhancing),
    )
    return {1: "necrotic core", 2: "oedema", enhancing: "enhancing tumour"}, regions


def find_labelled_set(folder: Path) -> LabelledSet:
    images, labels = child_named(folder, "imagestr", "images"), child_named(folder, "labelstr", "labels", "masks")
    found = _paired_folders(folder, images, labels) if images and labels else _brats(folder)
    if not found.cases:
        expected = "it needs images/ beside labels/, or the layout of the Decathlon, nnU-Net or BraTS."
        raise UserError(f"{folder} holds no labelled case: {found.problems[0] if found.problems else expected}")
    return found


def _brats(folder: Path) -> LabelledSet:
    files: dict[str, dict[str, Entry]] = {}
    for entry in find_entries(folder):
        if match := _BRATS_FILE.fullmatch(entry.name):
            files.setdefault(match[1], {})[match[2].lower()] = entry
    cases, problems = [], []
    for name, parts in files.items() if any("seg" in parts for parts in files.values()) else ():
        naming = _BRATS_2023 if parts.keys() & _BRATS_2023 else _BRATS_OLD
        if missing := [part for part in (*naming, "seg") if part not in parts]:
            problems.append(f"{folder / name} has no {' or '.join(missing)} file.")
            continue
        # In the 2023 naming, the last number counts one person's visits.
        subject = re.sub(r"-\d{3}$", "", Path(name).name)
        names = brats_labels(3 if naming is _BRATS_2023 else 4)[0]
        cases.append(LabelledCase(Path(name).name, tuple(parts[part] for part in naming), parts["seg"], names, subject))
    names, regions = brats_labels(max((max(case.names) for case in cases), default=4))
    return LabelledSet("BraTS", tuple(_BRATS_OLD.values()), cases, problems, names, regions)


def _paired_folders(folder: Path, images: Path, labels: Path) -> LabelledSet:
    layout, declared, names, regions = read_description(folder / "dataset.json")
    label_files = {_LABEL_ENDING.sub("", entry.name): entry for entry in find_entries(labels)}
    by_case: dict[str, dict[str, Entry]] = {name: {} for name in label_files}
    problems = []
    for entry in find_entries(images):
        if owner := _owner(entry.name, label_files):
            by_case[owner[0]][owner[1]] = entry
        else:
            problems.append(f"{entry.paths[0]} has no labels in {labels.name}/.")
    kinds = Counter(tuple(sorted(parts)) for parts in by_case.values() if parts)
    endings = max(kinds, key=lambda kind: (kinds[kind], len(kind)), default=("",))
    if layout == "nnU-Net":
        endings = tuple(f"{channel:04}" for channel in range(len(declared)))
    cases = []
    for name, parts in by_case.items():
        if missing := [ending for ending in endings if ending not in parts]:
            lacking = "image" if not parts else f"{' or '.join(missing)} image"
            problems.append(f"{label_files[name].paths[0]} has no {lacking} in {images.name}/.")
        else:
            cases.append(LabelledCase(name, tuple(parts[ending] for ending in endings), label_files[name], names))
    contrasts = tuple(contrast_named(name) or name or SINGLE_CONTRAST for name in declared or endings)
    if len(set(contrasts)) < len(contrasts):
        contrasts = tuple(declared or endings)
    return LabelledSet(layout, contrasts, cases, problems, names, regions)


def _owner(image: str, cases: Mapping[str, Entry]) -> tuple[str, str] | None:
    """The case that an image's name starts with, and the rest of the name, which tells its contrast."""
    cuts = [len(image), *(match.start() for match in reversed(list(re.finditer(r"[_./-]", image))))]
    return next(((image[:cut], image[cut + 1 :]) for cut in cuts if image[:cut] in cases), None)


def read_description(path: Path) -> tuple[str, tuple[str, ...], dict[int, str], tuple[LabelRegion, ...]]:
    """A `dataset.json` in either dialect: the layout's name, the contrasts, the label names and the regions."""
    if not path.is_file():
        return "Images beside labels", (), {}, ()
    try:
        fields = json.loads(path.read_bytes())
        channels = fields.get("channel_names") or fields.get("modality") or {}
        contrasts = tuple(str(channels[key]) for key in sorted(channels, key=int))
        names, regions = _declared_labels(fields, path)
    except (OSError, json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {cause_of(error)}.") from error
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise UserError(f"{path} does not list its channels and labels as the Decathlon or nnU-Net does.") from error
    if not all(0 < value <= MAX_LABEL for value in (*names, *(region.paints for region in regions))):
        raise UserError(f"{path} has a label outside the range from 0 to {MAX_LABEL}.")
    return "nnU-Net" if "channel_names" in fields else "Medical Segmentation Decathlon", contrasts, names, regions


def _declared_labels(fields: Mapping[str, Any], path: Path) -> tuple[dict[int, str], tuple[LabelRegion, ...]]:
    labels = fields.get("labels", {})
    if all(key.strip().isdecimal() for key in labels):
        return {int(value): str(name) for value, name in labels.items() if int(value)}, ()
    if "ignore" in labels:
        raise UserError(f"{path} has nnU-Net's ignore label, and partly labelled scans are not supported.")
    groups = {name: tuple(map(int, value if isinstance(value, list) else [value])) for name, value in labels.items()}
    groups = {name: values for name, values in groups.items() if values != (0,)}
    if all(len(values) == 1 for values in groups.values()):
        return {values[0]: name for name, values in groups.items()}, ()
    return nested(groups, fields.get("regions_class_order"))


def nested(
    groups: Mapping[str, tuple[int, ...]], paints: list[int] | None = None
) -> tuple[dict[int, str], tuple[LabelRegion, ...]]:
    """Label names and regions, from groups of values. By default each paints the value that no later one holds."""
    later = [set().union(*list(groups.values())[index + 1 :]) for index in range(len(groups))]
    own = [min(set(values) - rest, default=values[0]) for values, rest in zip(groups.values(), later, strict=True)]
    regions = tuple(LabelRegion(*group, int(value)) for group, value in zip(groups.items(), paints or own, strict=True))
    names = {value: f"label {value}" for region in regions for value in region.values}
    names |= {region.paints: region.name + " only" * (len(region.values) > 1) for region in regions}
    return dict(sorted(names.items())), regions
