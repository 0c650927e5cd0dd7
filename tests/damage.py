"""A small file of each supported format, and what becomes of cut-off and altered copies of it."""

import shutil
import tracemalloc
import warnings
import zipfile
from contextlib import contextmanager

import ismrmrd
import nibabel as nib
import numpy as np
import scipy.io

import mrigui
from tests.helpers import ramp, write_series
from tests.kspace import head_slices, save_bart, save_fastmri, save_matlab_73, scanned, xml_header

KSPACE = scanned(head_slices(1, 8.0), 2)
MOST_BYTES = 300 * 2**20


def _nibabel(kind):
    return lambda path: nib.save(kind(ramp(), np.eye(4)), path)


def _dicom(path):
    write_series(path.parent, slices=3)[1].rename(path)


def _zip(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in write_series(path.parent / "series", slices=3):
            archive.write(file, file.name)
    shutil.rmtree(path.parent / "series")


def _ismrmrd(path):
    with ismrmrd.Dataset(path) as dataset:
        dataset.write_xml_header(xml_header(KSPACE.shape[2:]))
        for step in range(KSPACE.shape[3]):
            line = ismrmrd.Acquisition.from_array(KSPACE[0, ..., step].copy(), center_sample=KSPACE.shape[2] // 2)
            line.idx.kspace_encode_step_1 = step
            dataset.append_acquisition(line)


def _bart(path):
    save_bart(path.with_suffix(".cfl"), KSPACE.transpose(2, 3, 0, 1))


WRITERS = {
    "one.nii": _nibabel(nib.Nifti1Image),
    "two.nii": _nibabel(nib.Nifti2Image),
    "one.nii.gz": _nibabel(nib.Nifti1Image),
    "pair.hdr": _nibabel(nib.Nifti1Pair),
    "analyze.img": _nibabel(nib.AnalyzeImage),
    "volume.mgz": _nibabel(nib.MGHImage),
    "array.npy": lambda path: np.save(path, ramp()),
    "arrays.npz": lambda path: np.savez_compressed(path, ramp()),
    "five.mat": lambda path: scipy.io.savemat(path, {"raw": KSPACE[0, 0]}),
    "packed.mat": lambda path: scipy.io.savemat(path, {"raw": KSPACE[0, 0]}, do_compression=True),
    "seven.mat": lambda path: save_matlab_73(path, KSPACE[0, 0]),
    "slice.dcm": _dicom,
    "study.zip": _zip,
    "fastmri.h5": lambda path: save_fastmri(path, KSPACE, xml_header(KSPACE.shape[2:])),
    "scan.mrd": _ismrmrd,
    "bart.cfl": _bart,
    "bart.hdr": _bart,
}


@contextmanager
def peak_memory():
    """Gives a function that returns the most bytes that Python and NumPy have held so far."""
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def opened_or_refused(path):
    """The voxels, or None after a clear error. Anything else raises."""
    target = path.parent if path.suffix == ".dcm" else path
    with peak_memory() as peak, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the libraries remark on odd values that they pass
        try:
            voxels, message = mrigui.open_case(target).volumes[0].voxels, ""
        except mrigui.UserError as error:
            voxels, message = None, str(error)
        assert peak() < MOST_BYTES
    assert voxels is not None or (path.parent.name in message and "\n" not in message), message
    return voxels


def damaged_copies(content, count, rng):
    """Whether each is cut off, and its bytes. Most alterations fall near the start, where the headers are."""
    for _ in range(count):
        yield True, content[: rng.integers(len(content))]
        altered = np.frombuffer(content, np.uint8).copy()
        places = rng.integers(min(len(content), rng.choice([200, 2000, len(content)])), size=rng.integers(1, 6))
        altered[places] = rng.integers(256, size=len(places))
        yield False, altered.tobytes()


def check_format(name, folder, count, seed=0):
    """Returns how many copies were refused. With no checksum, an altered value makes just another valid file."""
    WRITERS[name](path := folder / name)
    whole, refused = mrigui.open_case(folder).volumes[0].voxels, 0
    for cut_off, content in damaged_copies(path.read_bytes(), count, np.random.default_rng(seed)):
        path.write_bytes(content)
        voxels = opened_or_refused(path)
        refused += voxels is None
        if voxels is not None and (cut_off or path.suffix in (".gz", ".mgz", ".npz")):
            np.testing.assert_array_equal(voxels, whole)
    return refused
