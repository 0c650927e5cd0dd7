"""Which signal model a case's scans follow, and whether they can determine its maps. Needs no torch."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from mrigui.errors import UserError
from mrigui.physics import signals
from mrigui.physics.signals import Values
from mrigui.scans.parameters import PARAMETERS, FrameParameters
from mrigui.scans.voxels import Array


class Family(StrEnum):
    SPIN_ECHO = "spin echo"
    INVERSION = "inversion recovery"
    FLIP = "variable flip angle"


TYPICAL = {"T1": 1.0, "T2": 0.08, "efficiency": 0.95}
_PLAUSIBLE = {
    "TR": (0.02, 30),
    "TE": (0.001, 2),
    "TI": (0.005, 15),
    "flip": (0.6, 90),
    "ETL": (1, 1000),
    "ESP": (0.001, 0.1),
    "gain": (1e-6, 1e6),
}
_GRADIENT_ECHO_TR = (0.001, 1.0)
_LONGEST_EVEN_TRAIN = 64
_MOST_NOISE_GAIN = 100
_NEVER = 1e3
_WHERE = "under Scan parameters, or in the setting parameters"


@dataclass(frozen=True)
class Scheme:
    family: Family
    unknowns: tuple[str, ...]
    """Those beside the proton density."""
    times: Mapping[str, Array]
    """One value a scan: `TR` (less any echo train), `TE`, `TI` and `flip` (radians), as far as they matter."""
    rows: tuple[FrameParameters, ...] = ()

    def signal(self, maps: Mapping[str, Values], times: Mapping[str, Values] | None = None) -> Values:
        """For a proton density of 1, with the scans along a last axis. `maps` may hold `B1`."""
        times = times or self.times
        if self.family is Family.INVERSION:
            return signals.inversion_recovery(maps["T1"], times["TR"], times["TI"], maps["efficiency"])
        if self.family is Family.FLIP:
            return signals.spoiled_gradient_echo(maps["T1"], times["TR"], times["flip"] * maps.get("B1", 1.0))
        return signals.spin_echo(maps.get("T1", 1 / _NEVER), maps.get("T2", _NEVER), times["TR"], times["TE"])

    @property
    def varied(self) -> str:
        """The parameter to plot the signal against."""
        return {Family.INVERSION: "TI", Family.FLIP: "flip"}.get(self.family, "TE" if "T2" in self.unknowns else "TR")

    def noise_gain(self) -> float:
        """By the Cramér-Rao bound: the worst map's relative error over the scans', in the tissue that suits best."""
        gains = []
        for scale in (0.1, 0.3, 1, 3):
            tissue = {name: TYPICAL[name] * (1 if name == "efficiency" else scale) for name in self.unknowns}
            signal = self.signal(tissue)
            slopes = [(self.signal(tissue | {name: 1.001 * tissue[name]}) - signal) / 0.001 for name in self.unknowns]
            sizes = np.linalg.svd(np.stack([signal, *slopes], 1) / signal.max(), compute_uv=False)
            gains.append(1 / max(sizes[-1], 1e-9) if len(signal) > len(slopes) else math.inf)
        return float(min(gains[2:] if len(self.unknowns) > 1 and self.family is Family.SPIN_ECHO else gains))


def _family_of(row: FrameParameters) -> Family | str:
    """Or what the scan is, where no model covers it."""
    fields, values = row.volume.acquisition, row.values
    codes = set(re.findall(r"[A-Z]+", str(fields.get("ScanningSequence", "")).upper()))
    words = " ".join(
        [row.volume.name, *(str(fields.get(key, "")) for key in ("PulseSequenceType", "SeriesDescription"))]
    )
    inverted = "TI" in values or "IR" in codes
    if re.search(r"mp2?.?rage", words, re.I) or (inverted and "GR" in codes):
        return "an MP-RAGE or another prepared gradient echo, which no signal model here covers"
    if "EP" in codes and not inverted:
        return "an echo-planar scan, which no signal model here covers"
    if inverted:
        return Family.INVERSION
    if "GR" in codes or (not codes and values.get("flip", 90) < 60):
        return Family.FLIP
    if values.get("ETL", 1) > _LONGEST_EVEN_TRAIN:
        return "a long echo train with varying flip angles, which no signal model here covers"
    return Family.SPIN_ECHO


def _needed(rows: Sequence[FrameParameters], key: str, limits: tuple[float, float] | None = None) -> Array:
    parameter, (low, high) = PARAMETERS[key], limits or _PLAUSIBLE[key]
    for row in rows:
        how = f"give {key}{parameter.unit and f' in {parameter.unit}'} {_WHERE}"
        if key not in row.values:
            raise UserError(f"{row.name} has no {parameter.title} ({parameter.sidecar}): {how}.")
        if not low <= row.values[key] <= high:
            typed = f"{row.values[key] * parameter.typed_per_stored:g} {parameter.unit}".strip()
            raise UserError(
                f"{row.name} has {key} {typed} ({parameter.sidecar or key}), surely in the wrong unit: {how}."
            )
    return np.array([row.values[key] for row in rows])


def _if_it_matters(rows: Sequence[FrameParameters], key: str, otherwise: float) -> Array:
    """The frames of one file share what it does not list, and a shared value only scales the signal."""
    if len({row.volume for row in rows}) == 1 and not any(key in row.values for row in rows):
        return np.full(len(rows), otherwise)
    return _needed(rows, key)


def _varies(values: Array) -> bool:
    return bool(np.ptp(values) > 0.01 * values.max())


def _protocol(family: Family, rows: Sequence[FrameParameters]) -> Scheme:
    _needed([row for row in rows if "gain" in row.values], "gain")
    if family is not Family.SPIN_ECHO and _varies(
        np.array([row.values.get("TE", 0) for row in rows if "TE" in row.values] or [0])
    ):
        raise UserError(f"The {family} scans differ in TE, which that signal model does not cover.")
    if family is Family.FLIP:
        times = {"flip": np.radians(_needed(rows, "flip")), "TR": _needed(rows, "TR", _GRADIENT_ECHO_TR)}
        return Scheme(family, ("T1",), times, tuple(rows))
    if family is Family.INVERSION:
        times = {"TI": _needed(rows, "TI"), "TR": _if_it_matters(rows, "TR", _NEVER)}
        return Scheme(family, ("T1", "efficiency"), times, tuple(rows))
    repetition, echo = _if_it_matters(rows, "TR", _NEVER), _if_it_matters(rows, "TE", 0)
    unknowns = ("T1",) * _varies(repetition) + ("T2",) * _varies(echo)
    if not unknowns and len(rows) > 1:
        _needed(rows, "TE")
    trains = [
        row.values.get("ETL", 1) > 1 and "T1" in unknowns and row.values["ETL"] * _needed([row], "ESP")[0]
        for row in rows
    ]
    for row, time in zip(rows, repetition - np.maximum(trains, echo), strict=True):
        if time <= 0:
            raise UserError(f"{row.name} has a TE or an echo train (ETL × ESP) as long as its TR: check their units.")
    return Scheme(family, unknowns, {"TR": repetition - trains, "TE": echo}, tuple(rows))


def scheme_of(rows: Sequence[FrameParameters], all_maps: bool = False) -> tuple[Scheme, list[str]]:
    """The set of scans that determines most, and a sentence on each that is left out. `all_maps` wants T1 and T2."""
    families = [(row, _family_of(row)) for row in rows if row.used]
    if not families:
        raise UserError("There is no magnitude scan to make maps from.")
    stated = [(row, family) for row, family in families if row.values.keys() - {"gain"}]
    found, objections = [], []
    for family in [Family.SPIN_ECHO] if all_maps else Family:
        if members := [row for row, its in stated if its is family]:
            try:
                scheme = _protocol(family, members)
            except UserError as error:
                objections.append(error)
                continue
            enough = len(scheme.unknowns) > all_maps and scheme.noise_gain() < _MOST_NOISE_GAIN
            found += [scheme] * enough
    if not found:
        raise objections[0] if objections else UserError(_why_not(families, all_maps))
    best = max(found, key=lambda scheme: (len({"T1", "T2"} & {*scheme.unknowns}), len(scheme.rows)))
    left_out = dict.fromkeys(row.volume.name for row, _ in families if not any(row is used for used in best.rows))
    return best, [f"The maps come from the {best.family} scans, and leave out {', '.join(left_out)}."] * bool(left_out)


def _why_not(families: Sequence[tuple[FrameParameters, Family | str]], all_maps: bool) -> str:
    for row, family in families:
        if not isinstance(family, Family):
            return f"{row.name} is {family}, and the other scans cannot determine the maps."
    for row, _ in families:
        if not row.values.keys() - {"gain"}:
            return f"{row.name} has no TR or TE (RepetitionTime, EchoTime): give them in ms {_WHERE}."
    wanted = "spin echoes with a short TR, a long TR and a long TE"
    if not all_maps:
        wanted += "; several echoes; three inversion times; or two flip angles"
    count = {family: sum(its is family for _, its in families) for family in Family}
    have = " and ".join(f"{number} {family}" for family, number in count.items() if number)
    return f"These scans ({have}) cannot determine the maps, which need {wanted}."
