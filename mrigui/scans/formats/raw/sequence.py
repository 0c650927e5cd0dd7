"""Giving each frame of raw data its times, flip angle and b-value, from the lists in the ISMRMRD header."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mrigui.scans.formats.raw.header import Header
from mrigui.scans.volume import Gradients, Volume
from mrigui.scans.voxels import Array

_CONTRAST = "contrast"


class _Parameter(NamedTuple):
    """A sequence parameter, as the header and a BIDS sidecar name it."""

    tag: str
    field: str
    title: str
    header_per_sidecar: float


_ECHO_TIME = _Parameter("TE", "EchoTime", "echo time", 1000)
_PARAMETERS = (
    _ECHO_TIME,
    _Parameter("TR", "RepetitionTime", "repetition time", 1000),
    _Parameter("TI", "InversionTime", "inversion time", 1000),
    _Parameter("flipAngle_deg", "FlipAngle", "flip angle", 1),
)


def with_parameters(volume: Volume, header: Header, frame_counters: Mapping[str, Array]) -> Volume:
    """The volume with the header's sequence parameters: one value, or one for each frame if they differ.

    `frame_counters` has each frame's value of each encoding counter. A list that fits none is left out, with a note.
    """
    acquisition = {}
    notes = []
    listed = {parameter: _listed(header, parameter) for parameter in _PARAMETERS}
    for parameter, values in listed.items():
        if not values:
            continue
        counter = _counter_of(parameter, listed, header, frame_counters)
        if counter is None:
            count = f"{len(values)} {parameter.title}{'s' if len(values) > 1 else ''}"
            notes.append(f"Its header lists {count} for {volume.frames} frames, so no frame's own is known.")
            continue
        if counter not in ("", _CONTRAST):
            notes.append(f"The {parameter.title}s in its header are taken to be one for each {counter}, in order.")
        by_frame = [values[index] for index in frame_counters[counter]] if counter else values[:1]
        acquisition[parameter.field] = by_frame if len(set(by_frame)) > 1 else by_frame[0]
    return replace(volume, acquisition=acquisition, gradients=_gradients(header, frame_counters)).noting(*notes)


def _listed(header: Header, parameter: _Parameter) -> list[float]:
    """A parameter's values in a sidecar's units, without the zeros with which converters fill up a list."""
    values = np.nan_to_num(header.listed(parameter.tag), posinf=0).clip(0) / parameter.header_per_sidecar
    return [float(value) for value in np.trim_zeros(values, "b")]


def _counter_of(
    parameter: _Parameter, listed: Mapping[_Parameter, list[float]], header: Header, frame_counters: Mapping[str, Array]
) -> str | None:
    """The counter that indexes a parameter's values. It is empty if the first holds for all, and None if unknown.

    The format does not say which it is. Contrasts are echoes as a rule, and any other counter must fit the list alone.
    """
    values = listed[parameter]
    contrasts = frame_counters[_CONTRAST]
    varying = [name for name, indices in frame_counters.items() if np.ptp(indices)]
    fitting = [name for name in varying if _fits(len(values), frame_counters[name], header.last(name))]
    has_each_echo = contrasts.max() < len(listed[_ECHO_TIME])
    if parameter is _ECHO_TIME and has_each_echo and (_CONTRAST in varying or not fitting):
        return _CONTRAST
    if len(set(values)) == 1:
        echoes_are_unexplained = _CONTRAST in varying and all(len(set(others)) <= 1 for others in listed.values())
        return None if parameter is _ECHO_TIME and echoes_are_unexplained else ""
    if not varying:
        return _CONTRAST if contrasts.max() < len(values) else None
    if len(fitting) > 1 and _CONTRAST in fitting and has_each_echo:
        fitting.remove(_CONTRAST)
    return fitting[0] if len(fitting) == 1 else None


def _fits(count: int, indices: Array, last_planned: int) -> bool:
    """Whether a list of this length has one value for each of a counter's, as measured or as planned."""
    return bool(indices.max() < count and count - 1 in (indices.max(), last_planned))


def _gradients(header: Header, frame_counters: Mapping[str, Array]) -> Gradients | None:
    """Each frame's b-value, if the header lists them."""
    b_values = header.listed("diffusion/bvalue")
    indices = frame_counters.get(header.diffusion_counter)
    if indices is None or indices.max() >= len(b_values):
        return None
    return Gradients(tuple(b_values[index] for index in indices))
