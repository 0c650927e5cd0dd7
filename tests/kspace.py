"""Raw data with known contents. Written with NumPy alone, so that it shares no fault with the product."""

import h5py
import numpy as np
from scipy import ndimage

from mrigui.scans.sample import head_labels, head_scan

TINY_UNROLLED = {"cascades": 1, "width": 8, "strip": 16, "device": "cpu"}
TINY_AGENT = {"width": 8, "patch": 24, "device": "cpu"}
TINY_PLANNER = {"agent": "planner", "width": 8, "episode_steps": 2, "strip": 16, "device": "cpu"}


def fft(images):
    return np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(images, (-2, -1)), norm="ortho"), (-2, -1)).astype("c8")


def rss(kspace):
    images = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kspace, (-2, -1)), norm="ortho"), (-2, -1))
    return np.linalg.norm(images, axis=-3)


def head_slices(count=1, spacing=2.0, seed=0):
    """(slice, row, column), with a peak of 1."""
    voxels = head_scan(head_labels(seed, spacing)).voxels
    chosen = voxels.shape[2] // 2 + 2 * (np.arange(count) - count // 2)
    return np.moveaxis(voxels[:, :, chosen], -1, 0) / voxels.max()


def scanned(images, coils=1, noise=0.002, seed=0):
    """(slice, coil, readout, phase), whose root sum of squares is the image."""
    down, across = np.meshgrid(*(np.linspace(-1, 1, side) for side in images.shape[1:]), indexing="ij")
    angles = 2 * np.pi * np.arange(coils)[:, None, None] / coils
    towards = down * np.cos(angles) + across * np.sin(angles)
    maps = np.exp(1.5 * towards + 1j * (angles + 1.2 * towards + 0.5 * down * across))
    kspace = fft(images[:, None] * maps / np.linalg.norm(maps, axis=0))
    return (kspace + noise * np.random.default_rng(seed).standard_normal((*kspace.shape, 2)) @ [1, 1j]).astype("c8")


def lines(count, step=None, seed=0):
    """Sixteen central lines, and every `step`th line or else a random fifth."""
    offsets = np.arange(count) - count // 2
    outer = offsets % step == 0 if step else np.random.default_rng(seed).random(count) < 0.2
    return outer | ((offsets >= -8) & (offsets < 8))


def save_fastmri(path, kspace, header=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["kspace"] = kspace
        if header:
            file["ismrmrd_header"] = header
    return path


def save_bart(path, array):
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))} \n# Command\nfft\n")
    array.astype("c8").T.tofile(path)
    return path


def save_npy(path, array):
    np.save(path, array)
    return path


def save_matlab_73(path, array):
    records = np.empty(array.shape[::-1], [("real", "f8"), ("imag", "f8")])
    records["real"], records["imag"] = array.T.real, array.T.imag
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("raw", data=records).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def gain(image, kspace, truth):
    """In dB over zero-filling, inside the head."""
    errors = [np.mean((each.squeeze() - truth.squeeze())[truth.squeeze() > 0.05] ** 2) for each in (rss(kspace), image)]
    return 10 * np.log10(errors[0] / errors[1])


def xml_header(encoded, recon=None, pixel=2.0, centre=None, trajectory="cartesian", extra=""):
    def space(name, sizes):
        x, y, z = (*sizes, 1)[:3]
        matrix = f"<matrixSize><x>{x}</x><y>{y}</y><z>{z}</z></matrixSize>"
        return f"<{name}>{matrix}<fieldOfView_mm><x>{pixel * x}</x><y>{pixel * y}</y><z>4</z></fieldOfView_mm></{name}>"

    limits = f"<kspace_encoding_step_1><center>{centre or encoded[1] // 2}</center></kspace_encoding_step_1>"
    return (
        '<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">'
        "<subjectInformation><patientName>Phantom^Raw</patientName></subjectInformation>"
        f"<encoding>{space('encodedSpace', encoded)}{space('reconSpace', recon or encoded)}"
        f"<encodingLimits>{limits}</encodingLimits><trajectory>{trajectory}</trajectory>{extra}</encoding>"
        "<sequenceParameters><TR>500</TR></sequenceParameters></ismrmrdHeader>"
    )


def scanned_slab(coils):
    """A piece of a head as (readout, phase, partition), and its 3D k-space with the coils first."""
    planes = ndimage.zoom(head_slices(24, 3.0), (1, 32 / 58, 40 / 69), order=1)
    images = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(scanned(planes, coils), (2, 3)), norm="ortho"), (2, 3))
    images = images.transpose(1, 0, 3, 2)
    axes = (1, 2, 3)
    kspace = np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(images, axes), axes=axes, norm="ortho"), axes)
    return np.linalg.norm(images, axis=0), kspace
