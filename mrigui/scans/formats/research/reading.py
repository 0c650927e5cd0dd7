"""Reading a file in a research format, with what its name and its sidecars add."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from mrigui.scans.formats.bids.gradients import with_gradients
from mrigui.scans.formats.bids.sidecar import with_sidecars
from mrigui.scans.formats.names import (
    META_SUFFIXES,
    NRRD_SUFFIXES,
    bids_session,
    bids_subject,
    stem_of,
    suffix_of,
)
from mrigui.scans.formats.raw.isolation import helper
from mrigui.scans.formats.research.files import damage_reported, image_files
from mrigui.scans.volume import Patient, Volume


def read_research_image(path: Path, source: object) -> list[Volume]:
    """Read the volumes of an NRRD, MetaImage, PAR/REC, MINC or AFNI image, given any of its files.

    The helper process does that, since ITK and HDF5 can crash on a damaged file, and print what they think of it.
    """
    files = image_files(path, source)
    header = files[0]
    largest = max(files, key=lambda file: file.stat().st_size)  # its size sets the time limit
    volumes = []
    for part in helper.call(partial(_read, files), largest, source):
        volume = replace(
            part,
            name=stem_of(header) + part.name,
            patient=Patient(part.patient.id or bids_subject(header), part.patient.name),
            session=bids_session(header),
            sources=files,
        )
        volumes.append(with_gradients(with_sidecars(volume, header), header))
    return volumes


def _read(files: tuple[Path, ...], _: Path, source: object) -> list[Volume]:
    """The volumes, each with only the ending of its name. A library is loaded only for a file that needs it."""
    header = files[0]
    suffix = suffix_of(header)
    if suffix in NRRD_SUFFIXES:
        from mrigui.scans.formats.research.nrrd import read
    elif suffix in META_SUFFIXES:
        from mrigui.scans.formats.research.metaimage import read
    elif suffix == ".par":
        from mrigui.scans.formats.research.parrec import read
    elif suffix == ".head":
        from mrigui.scans.formats.research.afni import read
    else:
        from mrigui.scans.formats.research.minc import read
    with damage_reported(header, source):
        return read(files, source)
