"""Reading Siemens raw data, by giving each readout the ISMRMRD header that says the same."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from mrigui.errors import UserError
from mrigui.scans.formats.names import twix_starts
from mrigui.scans.formats.raw import mrd_lines
from mrigui.scans.formats.raw.mrd import read_mrd
from mrigui.scans.formats.raw.mrd_lines import PARTITION, STEP, USER_COUNTERS, Lines, flagged
from mrigui.scans.formats.raw.twix_container import Block, Measurement
from mrigui.scans.formats.raw.twix_protocol import Protocol
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_NAVIGATOR = 23
_FLAGS = {
    "NOISEADJSCAN": mrd_lines.NOISE,
    "PATREFSCAN": mrd_lines.CALIBRATION,
    "PATREFANDIMASCAN": mrd_lines.CALIBRATION_AND_IMAGE,
    "REFLECT": mrd_lines.REVERSED,
    "PHASCOR": mrd_lines.PHASE_CORRECTION,
    **dict.fromkeys(("RTFEEDBACK", "HPFEEDBACK", "REFPHASESTABSCAN", "PHASESTABSCAN"), _NAVIGATOR),
    **dict.fromkeys(("RETRO_DUMMYSCAN", "MDH_VOP", "noname60"), _NAVIGATOR),
}
_COUNTERS = {
    STEP: "Lin",
    PARTITION: "Par",
    "average": "Ave",
    "slice": "Sli",
    "contrast": "Eco",
    "phase": "Phs",
    "repetition": "Rep",
    "set": "Set",
}
_FREE_COUNTERS = ("Ida", "Idb", "Idc", "Idd", "Ide")
_SIZES = ("number_of_samples", "active_channels", "discard_pre", "discard_post", "center_sample")
_HEAD = np.dtype(
    [
        ("flags", "u8"),
        *((name, "u2") for name in (*_SIZES, "measurement_uid", "encoding_space_ref")),
        *((name, "f4", 3) for name in ("position", "phase_dir", "read_dir", "slice_dir")),
        ("idx", [*((name, "u2") for name in _COUNTERS), ("user", "u2", len(USER_COUNTERS))]),
    ]
)
_NO_CORRECTION = "Some lines need a receiver correction that its protocol does not give: the contrast may be wrong."
_UNCHECKED_SLAB = (
    "The order of its partitions follows Siemens' convention for the other two axes, and has not been checked against "
    "a scanner's own 3D image: compare with one before you rely on the side."
)


@dataclass(frozen=True)
class _Samples:
    """Reads readouts, and scales each channel as the scanner does."""

    blocks: Sequence[Block]
    gains: Array
    corrections: Array

    def __call__(self, rows: Array) -> Iterator[Array]:
        for row in rows:
            block = self.blocks[row]
            samples = block.data
            if len(samples) == len(self.gains):
                is_damped = block.is_flag_set("RAWDATACORRECTION") and self.corrections.all()
                samples = samples * (self.gains * (self.corrections if is_damped else 1))[:, None]
            yield np.ascontiguousarray(samples, np.complex64)


def read_twix(path: Path, source: object) -> Volume:
    """Read the last measurement of a file. If that has no noise scan, an adjustment before it may supply one."""
    with path.open("rb") as file:
        *adjustments, scan = (Measurement(file, start) for start in twix_starts(path))
        protocol = Protocol(scan.protocol())
        protocol.refuse_spectroscopy(source)
        blocks = list(scan.blocks(source))
        for earlier in reversed(adjustments):
            if not any(map(_is_noise, blocks)):
                blocks += filter(_is_noise, earlier.blocks(source))
        heads = _heads(blocks, protocol.table_shift)
        is_image = ~flagged(heads, mrd_lines.NOISE, *mrd_lines.NAVIGATORS_AND_CORRECTIONS)
        is_image &= ~flagged(heads, mrd_lines.CALIBRATION) | flagged(heads, mrd_lines.CALIBRATION_AND_IMAGE)
        if len(np.unique(heads["idx"][STEP][is_image])) < 2:
            raise UserError(f"{source} holds no numbered image lines, so it is not a Cartesian image.")
        first = blocks[is_image.argmax()].mdh
        _number_from_one_centre(heads, blocks, first.CenterLin, first.CenterPar)

        gains, corrections = protocol.coil_factors()
        samples = _Samples(blocks, np.where(gains > 0, gains, 1), corrections)
        lines = Lines(samples, np.arange(len(blocks)), heads)
        volume = read_mrd(lines, protocol.xml(first.CenterLin, first.CenterPar), source)
    notes = protocol.notes
    has_corrections = len(corrections) == first.UsedChannels and corrections.all()
    if not has_corrections and any(block.is_flag_set("RAWDATACORRECTION") for block in blocks):
        notes.append(_NO_CORRECTION)
    if lines.where(is_image).is_3d:
        notes.append(_UNCHECKED_SLAB)
    return volume.noting(*notes)


def _is_noise(block: Block) -> bool:
    return bool(block.is_flag_set("NOISEADJSCAN"))


def _heads(blocks: Sequence[Block], table_shift: Array) -> Array:
    """The ISMRMRD acquisition header of each readout."""
    heads = np.zeros(len(blocks), _HEAD)
    quaternions = np.zeros((len(blocks), 4))
    for index, block in enumerate(blocks):
        own = block.mdh
        head = heads[index]
        head["flags"] = sum({1 << (flag - 1) for name, flag in _FLAGS.items() if block.is_flag_set(name)})
        sizes = (own.SamplesInScan, own.UsedChannels, own.CutOff.Pre, own.CutOff.Post, own.CenterCol)
        for name, size in zip(_SIZES, sizes, strict=True):
            head[name] = size
        counters = own.Counter
        for name, own_name in _COUNTERS.items():
            head["idx"][name] = getattr(counters, own_name)
        head["idx"]["user"][: len(_FREE_COUNTERS)] = [getattr(counters, name) for name in _FREE_COUNTERS]
        position = own.SliceData.SlicePos
        head["position"] = np.add(table_shift, (position.Sag, position.Cor, position.Tra))
        quaternions[index] = own.SliceData.Quaternion
    is_turned = quaternions.any(axis=1)
    if is_turned.any():
        # The columns are the gradients' axes. Siemens' samples turn the other way, so the image runs against each.
        axes = -Rotation.from_quat(quaternions[is_turned], scalar_first=True).as_matrix()
        for column, name in enumerate(("phase_dir", "read_dir", "slice_dir")):
            heads[name][is_turned] = axes[..., column]
    return heads


def _number_from_one_centre(heads: Array, blocks: Sequence[Block], centre_line: int, centre_partition: int) -> None:
    """Renumber in place the lines of a separate reference scan, which may count from a centre of their own."""
    for index in np.flatnonzero(flagged(heads, mrd_lines.CALIBRATION)).tolist():
        own = blocks[index].mdh
        counters = heads[index]["idx"]
        counters[STEP] = (own.Counter.Lin + centre_line - (own.CenterLin or centre_line)) % 2**16
        counters[PARTITION] = (own.Counter.Par + centre_partition - (own.CenterPar or centre_partition)) % 2**16
