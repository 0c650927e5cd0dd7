"""Where the DICOM files of an open case are: on this machine, or only on the node that they were retrieved from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mrigui.clinic.archive.node import Node
from mrigui.errors import UserError
from mrigui.files import scratch_folder
from mrigui.scans.opening import Progress, files_under
from mrigui.scans.volume import Volume


class Files(NamedTuple):
    """Some scans' files and zips."""

    paths: list[Path]
    problems: list[str]
    """A sentence for each scan or series whose files could not be had."""


def has_files(volume: Volume) -> bool:
    """Whether the files that a scan was read from are still there. Those of a retrieved study are not kept."""
    return bool(volume.sources) and all(map(Path.exists, volume.sources))


@contextmanager
def files_of(volumes: Sequence[Volume], node: Node | None, progress: Progress) -> Iterator[Files]:
    """The files of some DICOM scans. Those that are not here are retrieved from the node, until the block ends."""
    paths = [path for volume in volumes if has_files(volume) for path in volume.sources]
    absent = [volume for volume in volumes if not has_files(volume)]
    problems = []
    with scratch_folder() as scratch:
        if node is None:
            problems = [f"{volume.name} was left out, since its files are not on this computer." for volume in absent]
        else:
            from mrigui.clinic.archive.retrieving import fetch_files

            for number, study_uid in enumerate({volume.visit.uid for volume in absent}):
                series_uids = {volume.series_uid for volume in absent if volume.visit.uid == study_uid}
                folder = scratch / str(number)
                folder.mkdir()
                problems += fetch_files(node, study_uid, series_uids, folder, progress)
        paths += files_under(scratch)
        if not paths:
            raise UserError(problems[0])
        yield Files(paths, problems)
