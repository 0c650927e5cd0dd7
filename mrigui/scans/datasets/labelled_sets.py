"""Sets of labelled scans, and the layouts of the Decathlon, nnU-Net, BraTS, and images/ beside labels/."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from mrigui.errors import UserError, cause_of
from mrigui.scans.contrasts import contrast_named
from mrigui.scans.datasets.entries import Entry, children_named, find_entries, one_for_each_name
from mrigui.scans.labels import MAX_LABEL

_BRATS_OLD = {"t1": "T1", "t1ce": "T1c", "t2": "T2", "flair": "FLAIR"}
_BRATS_2023 = {"t1n": "T1", "t1c": "T1c", "t2w": "T2", "t2f": "FLAIR"}
_BRATS_FILE = re.compile(rf"(.*)[_-]({'|'.join([*_BRATS_OLD, *_BRATS_2023, 'seg'])})", re.I)
_LABEL_ENDING = re.compile(r"[_.-](d?seg(mentation)?|labels?|mask|gt)$", re.I)
_SEPARATOR = re.compile(r"[_./-]")
SINGLE_CONTRAST = "image"
"""What a case's only contrast is called where nothing names it."""
NNUNET = "nnU-Net"


@dataclass(frozen=True)
class LabelRegion:
    """One output of a model whose outputs may overlap."""

    name: str
    values: tuple[int, ...]
    paints: int
    """The label that it writes. Later regions paint over earlier ones."""


@dataclass(frozen=True)
class LabelledCase:
    """The files of one case: its scans and its label map."""

    name: str
    images: tuple[Entry, ...]
    """One entry for each contrast, or one 4D file with a frame for each."""
    labels: Entry
    names: Mapping[int, str] = field(default_factory=dict)
    """Label names, where the layout or its description gives them."""
    subject: str = ""
    is_subject_stated: bool = False
    """Whether the user gave the subject, so that no header or name overrules it."""
    ignored_label: int | None = None
    """The value of voxels that nobody has labelled."""
    frames: tuple[int, ...] = ()
    """Of a 4D file, the frames to use, unless all are."""


@dataclass(frozen=True)
class LabelledSet:
    """The labelled cases in a data folder, and what their contrasts and labels are."""

    layout: str
    contrasts: tuple[str, ...]
    cases: list[LabelledCase]
    problems: list[str]
    """A sentence for each file or case that is left out."""
    names: Mapping[int, str] = field(default_factory=dict)
    regions: tuple[LabelRegion, ...] = ()


class Labelling(NamedTuple):
    """What the values of a label map mean."""

    names: dict[int, str]
    regions: tuple[LabelRegion, ...]
    """Empty where the labels exclude each other."""


class SetDescription(NamedTuple):
    """What a `dataset.json` says of its data set."""

    layout: str
    contrasts: tuple[str, ...]
    names: dict[int, str]
    regions: tuple[LabelRegion, ...]
    ignored_label: int | None = None


class _ImageName(NamedTuple):
    """An image's name, in its two parts."""

    case: str
    ending: str
    """The rest of the name, which tells the contrast. It is empty where the image is named just like its case."""


def brats_labels(enhancing: int = 4) -> Labelling:
    """Give BraTS's label names and nested regions. Releases from 2023 on write 3 for the enhancing tumour, not 4."""
    names = {1: "necrotic core", 2: "oedema", enhancing: "enhancing tumour"}
    regions = (
        LabelRegion("whole tumour", (1, 2, enhancing), 2),
        LabelRegion("tumour core", (1, enhancing), 1),
        LabelRegion("enhancing tumour", (enhancing,), enhancing),
    )
    return Labelling(names, regions)


def paired_set(folder: Path) -> LabelledSet | None:
    """The cases of a folder that has a folder of images beside one of labels. Any other gives None."""
    images = children_named(folder, "imagestr", "images")
    labels = children_named(folder, "labelstr", "labels", "masks")
    if not (images and labels):
        return None
    labelled = _paired_folders(folder, images[0], labels[0])
    passed_over = _second_folders(images, "images") + _second_folders(labels, "labels")
    return replace(labelled, problems=labelled.problems + passed_over)


def _second_folders(folders: list[Path], content: str) -> list[str]:
    used, *others = folders
    return [f"{other} is a second folder of {content}: {used.name}/ is used instead." for other in others]


def brats_set(folder: Path) -> LabelledSet:
    """The cases in a folder whose files are named as in BraTS."""
    cases = []
    entries, problems = one_for_each_name(find_entries(folder), "file", _brats_name)
    by_case = _brats_files(entries.values())
    if not by_case:
        problems = []
    for path, files in by_case.items():
        is_from_2023 = any(ending in _BRATS_2023 for ending in files)
        endings = _BRATS_2023 if is_from_2023 else _BRATS_OLD
        if missing := [ending for ending in (*endings, "seg") if ending not in files]:
            problems.append(f"{folder / path} has no {' or '.join(missing)} file.")
            continue
        name = Path(path).name
        # In the 2023 naming, the last number counts one person's visits.
        subject = re.sub(r"-\d{3}$", "", name)
        images = tuple(files[ending] for ending in endings)
        label_names = brats_labels(3 if is_from_2023 else 4).names
        cases.append(LabelledCase(name, images, files["seg"], label_names, subject))
    enhancing = max((max(case.names) for case in cases), default=4)
    labelling = brats_labels(enhancing)
    return LabelledSet("BraTS", tuple(_BRATS_OLD.values()), cases, problems, labelling.names, labelling.regions)


def _brats_name(entry: Entry) -> str:
    """An entry's name, spelt alike for `case_seg` and `case-SEG`."""
    match = _BRATS_FILE.fullmatch(entry.name)
    return f"{match[1]}_{match[2].lower()}" if match else entry.name


def _brats_files(entries: Iterable[Entry]) -> dict[str, dict[str, Entry]]:
    """Sort files by case, then by their BraTS ending. A folder with no labels at all is not BraTS, and gives none."""
    by_case: dict[str, dict[str, Entry]] = {}
    for entry in entries:
        if match := _BRATS_FILE.fullmatch(entry.name):
            case, ending = match.groups()
            by_case.setdefault(case, {})[ending.lower()] = entry
    has_labels = any("seg" in files for files in by_case.values())
    return by_case if has_labels else {}


def _paired_folders(folder: Path, images: Path, labels: Path) -> LabelledSet:
    """Pair a folder of images with a folder of labels, by the start of each image's name."""
    description = read_description(folder / "dataset.json")
    label_files, second_labels = one_for_each_name(find_entries(labels), "label file", _case_of_labels)
    image_files, second_images = one_for_each_name(find_entries(images), "image")
    by_case: dict[str, dict[str, Entry]] = {name: {} for name in label_files}
    problems = []
    for entry in image_files.values():
        if image_name := _split_image_name(entry.name, label_files):
            by_case[image_name.case][image_name.ending] = entry
        else:
            problems.append(f"{entry.paths[0]} has no labels in {labels.name}/.")
    endings = _expected_endings(description, by_case)
    cases = []
    for name, files in by_case.items():
        if missing := [ending for ending in endings if ending not in files]:
            lacking = f"{' or '.join(missing)} image" if files else "image"
            problems.append(f"{label_files[name].paths[0]} has no {lacking} in {images.name}/.")
        else:
            scans = tuple(files[ending] for ending in endings)
            for further in (entry for ending, entry in files.items() if ending not in endings):
                problems.append(f"{further.paths[0]} is not one of the contrasts that the cases have in common.")
            cases.append(
                LabelledCase(name, scans, label_files[name], description.names, ignored_label=description.ignored_label)
            )
    problems += second_labels + second_images
    contrasts = usual_contrasts(description.contrasts or endings)
    return LabelledSet(description.layout, contrasts, cases, problems, description.names, description.regions)


def _case_of_labels(entry: Entry) -> str:
    return _LABEL_ENDING.sub("", entry.name)


def _split_image_name(image: str, cases: Mapping[str, Entry]) -> _ImageName | None:
    """Split an image's name after the longest name of a case that it starts with, if there is one."""
    separators = [match.start() for match in _SEPARATOR.finditer(image)]
    for cut in [len(image), *reversed(separators)]:
        if image[:cut] in cases:
            return _ImageName(image[:cut], image[cut + 1 :])
    return None


def _expected_endings(description: SetDescription, by_case: Mapping[str, Mapping[str, Entry]]) -> tuple[str, ...]:
    """Find the endings that each case's images must have: nnU-Net's channel numbers, or else what most cases have."""
    if description.layout == NNUNET:
        return tuple(f"{channel:04}" for channel in range(len(description.contrasts)))
    counts = Counter(tuple(sorted(files)) for files in by_case.values() if files)
    return max(counts, key=lambda endings: (counts[endings], len(endings)), default=("",))


def usual_contrasts(written: tuple[str, ...]) -> tuple[str, ...]:
    """Give contrasts their usual names, unless two of them would then share one."""
    usual = tuple(contrast_named(name) or name or SINGLE_CONTRAST for name in written)
    return usual if len(set(usual)) == len(usual) else written


def read_description(path: Path) -> SetDescription:
    """Read a `dataset.json` in the Decathlon's or nnU-Net's dialect. A missing file describes nothing."""
    if not path.is_file():
        return SetDescription("Images beside labels", (), {}, ())
    try:
        fields = json.loads(path.read_bytes())
        channels = fields.get("channel_names") or fields.get("modality") or {}
        contrasts = tuple(str(channels[key]) for key in sorted(channels, key=int))
        labels = fields.get("labels", {}).copy()
        ignored_label = int(labels.pop("ignore")) if "ignore" in labels else None
        names, regions = _declared_labels(labels, fields.get("regions_class_order"))
    except (OSError, json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {cause_of(error)}.") from error
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise UserError(f"{path} does not list its channels and labels as the Decathlon or nnU-Net does.") from error
    values = [*names, *(region.paints for region in regions)]
    if not all(0 < value <= MAX_LABEL for value in values):
        raise UserError(f"{path} has a label outside the range from 0 to {MAX_LABEL}.")
    layout = NNUNET if "channel_names" in fields else "Medical Segmentation Decathlon"
    if ignored_label is not None and ignored_label <= max(values, default=0):
        raise UserError(f"{path} has the ignore label {ignored_label}, which must be higher than every other label.")
    return SetDescription(layout, contrasts, names, regions, ignored_label)


def _declared_labels(labels: Mapping[str, Any], paints: list[int] | None) -> Labelling:
    """Read the labels: the Decathlon maps each value to a name, and nnU-Net each name to one value or several."""
    if all(key.strip().isdecimal() for key in labels):
        return Labelling({int(value): str(name) for value, name in labels.items() if int(value)}, ())
    groups = {}
    for name, declared in labels.items():
        listed = declared if isinstance(declared, list) else [declared]
        values = tuple(int(value) for value in listed)
        if values != (0,):
            groups[name] = values
    if all(len(values) == 1 for values in groups.values()):
        return Labelling({values[0]: name for name, values in groups.items()}, ())
    return nested(groups, paints)


def nested(groups: Mapping[str, tuple[int, ...]], paints: list[int] | None = None) -> Labelling:
    """Make nested regions from named groups of values, outermost first, and name each value.

    `paints` gives the label that each region writes. By default that is the value which no later region holds.
    """
    own_values = _own_values(list(groups.values()))
    regions = tuple(
        LabelRegion(name, values, int(painted))
        for (name, values), painted in zip(groups.items(), paints or own_values, strict=True)
    )
    names = {value: f"label {value}" for region in regions for value in region.values}
    for region in regions:
        names[region.paints] = f"{region.name} only" if len(region.values) > 1 else region.name
    return Labelling(dict(sorted(names.items())), regions)


def _own_values(groups: list[tuple[int, ...]]) -> list[int]:
    """Find each group's lowest value that no later group holds, or else its first."""
    own = []
    for index, values in enumerate(groups):
        not_in_later = set(values).difference(*groups[index + 1 :])
        own.append(min(not_in_later, default=values[0]))
    return own
