"""Turning a volume into a part of the document and some arrays, and back."""

import hashlib
import io
from collections.abc import Callable
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom

from mrigui.scans.dicom_source import DicomSource
from mrigui.scans.kspace import KSpace
from mrigui.scans.volume import Patient, Volume
from mrigui.scans.voxels import Array
from mrigui.workspace.storage.document import ArrayName, StoredDicomSource, StoredKSpace, StoredVolume

Arrays = dict[ArrayName, Array]
"""A name always stands for the same content, so an autosave need not write an array that it has already."""
ReadArray = Callable[[ArrayName], Array]


def stored_volume(volume: Volume, key: str | None, arrays: Arrays) -> StoredVolume:
    """Describe a volume, and add its arrays to `arrays` under names that start with `key`.

    With no key, the voxels and the k-space are left out.
    """

    def keep(part: str, array: Array) -> ArrayName:
        name = f"{key}-{part}.npy"
        arrays[name] = array
        return name

    return StoredVolume(
        voxels=keep("voxels", volume.voxels) if key else None,
        shape=volume.voxels.shape,
        affine=volume.affine.tolist(),
        name=volume.name,
        kind=volume.kind,
        origin=volume.origin,
        acquisition=dict(volume.acquisition),
        patient_id=volume.patient.id,
        patient_name=volume.patient.name,
        subject=volume.patient.subject,
        study_date=volume.study_date,
        session=volume.session,
        sources=tuple(str(path.absolute()) for path in volume.sources),
        series_uid=volume.series_uid,
        dicom=_stored_dicom(volume.dicom, arrays) if volume.dicom else None,
        notes=volume.notes,
        header=volume.header.binaryblock.hex() if volume.header is not None else None,
        labels=dict(volume.labels),
        colours=dict(volume.colours),
        unit=volume.unit,
        steps=volume.steps,
        oriented=volume.oriented,
        calibrated=volume.calibrated,
        content=volume.content,
        gradients=volume.gradients,
        frame_seconds=volume.frame_seconds,
        raw=_stored_kspace(volume.raw, keep) if key and volume.raw else None,
    )


def _stored_dicom(source: DicomSource, arrays: Arrays) -> StoredDicomSource:
    content = io.BytesIO()
    pydicom.dcmwrite(content, source.header)
    # A scan and all of its results share one header.
    name = f"{hashlib.sha256(content.getbuffer()).hexdigest()}-header.npy"
    arrays[name] = np.frombuffer(content.getvalue(), np.uint8)
    return StoredDicomSource(
        header=name,
        series_number=source.series_number,
        orientation=source.orientation,
        instances=source.instances,
        frame_numbers=source.frame_numbers,
    )


def _stored_kspace(raw: KSpace, keep: Callable[[str, Array], ArrayName]) -> StoredKSpace:
    return StoredKSpace(
        stored=keep("kspace", raw.stored),
        axes=raw.axes,
        readings=raw.readings,
        settled=raw.settled,
        crop=raw.crop,
        calibration=None if raw.calibration is None else keep("calibration", raw.calibration),
        order=raw.order,
        reference=None if raw.reference is None else keep("reference", raw.reference),
    )


def restored_volume(stored: StoredVolume, read_array: ReadArray) -> Volume:
    """The volume that was stored. Where its voxels were left out they are blank, and take no memory."""
    voxels = read_array(stored.voxels) if stored.voxels else np.broadcast_to(np.float32(np.nan), stored.shape)
    if voxels.shape != stored.shape:
        raise ValueError("an array has the wrong size")
    return Volume(
        voxels=voxels,
        affine=np.array(stored.affine),
        name=stored.name,
        kind=stored.kind,
        origin=stored.origin,
        acquisition=stored.acquisition,
        patient=Patient(stored.patient_id, stored.patient_name, stored.subject),
        study_date=stored.study_date,
        session=stored.session,
        sources=tuple(map(Path, stored.sources)),
        series_uid=stored.series_uid,
        dicom=_restored_dicom(stored.dicom, read_array) if stored.dicom else None,
        notes=stored.notes,
        header=_restored_header(bytes.fromhex(stored.header)) if stored.header else None,
        labels=stored.labels,
        colours=stored.colours,
        unit=stored.unit,
        steps=stored.steps,
        oriented=stored.oriented,
        calibrated=stored.calibrated,
        content=stored.content,
        gradients=stored.gradients,
        frame_seconds=stored.frame_seconds,
        raw=_restored_kspace(stored.raw, read_array) if stored.raw else None,
    )


def _restored_header(content: bytes) -> nib.Nifti1Header:
    if len(content) == nib.Nifti2Header.sizeof_hdr:
        return nib.Nifti2Header(content, check=False)
    return nib.Nifti1Header(content, check=False)


def _restored_dicom(stored: StoredDicomSource, read_array: ReadArray) -> DicomSource:
    header = pydicom.dcmread(io.BytesIO(read_array(stored.header).tobytes()), force=True)
    return DicomSource(header, stored.series_number, stored.orientation, stored.instances, stored.frame_numbers)


def _restored_kspace(stored: StoredKSpace, read_array: ReadArray) -> KSpace:
    return KSpace(
        stored=read_array(stored.stored),
        axes=stored.axes,
        readings=stored.readings,
        settled=stored.settled,
        crop=stored.crop,
        calibration=read_array(stored.calibration) if stored.calibration else None,
        order=stored.order,
        reference=read_array(stored.reference) if stored.reference else None,
    )
