"""Telling a scan's contrast from its name and header."""

import re

from mrigui.scans.volume import Volume

# In order: the first that matches wins, so "T2 FLAIR" is FLAIR and "T1 post" is T1c.
_WORDS_BY_CONTRAST = {
    "FLAIR": r"(t2)?flair|t2f|tirm|dark.?fluid",
    "ADC": r"adc",
    "DWI": r"dwi|dti|diff(usion)?",
    "T1c": r"t1w?.?(c|ce|gd|km|post)|ce.[a-z]+.t1w?|(t1w?|mp.?rage)(.*[^a-z0-9])?(?<![a-z])(gd|gad\w*|post|ce|km)",
    "T1": r"t1[wn]?|mp.?rage|f?spgr|bravo",
    "T2": r"t2w?(?![^a-z0-9]?star|\*)",
    "PD": r"pdw?",
}


def contrast_named(text: str) -> str | None:
    """The contrast that a file name, series description or channel name gives: T1, T1c, T2, FLAIR, PD, DWI or ADC."""
    lowered = re.sub(r"\+\s?c\b", " ce", text.lower())  # "+C" means after a contrast agent
    if re.search(r"(?<![a-z0-9])t1w?.?flair", lowered):  # T1-weighted, despite its name
        lowered = lowered.replace("flair", " ")
    for contrast, words in _WORDS_BY_CONTRAST.items():
        if re.search(rf"(?<![a-z0-9])({words})(?![a-z])(?!\d)", lowered):
            return contrast
    return None


def contrast_of(volume: Volume) -> str | None:
    """A scan's contrast, from its names or else from its timing. None where neither tells."""
    contrast = _by_names(volume) or _by_timing(volume)
    agent = volume.acquisition.get("ContrastBolusAgent") or volume.acquisition.get("ContrastBolusIngredient")
    if contrast == "T1" and agent:
        return "T1c"
    return contrast


def _by_names(volume: Volume) -> str | None:
    names = (volume.name, volume.acquisition.get("SeriesDescription"), volume.acquisition.get("ProtocolName"))
    contrasts = (contrast_named(name) for name in names if isinstance(name, str))
    return next((contrast for contrast in contrasts if contrast), None)


def _by_timing(volume: Volume) -> str | None:
    """The contrast that the repetition, echo and inversion times are typical of. All times are in seconds."""
    repetition = _seconds(volume, "RepetitionTime")
    echo = _seconds(volume, "EchoTime")
    inversion = _seconds(volume, "InversionTime")
    sequence = str(volume.acquisition.get("ScanningSequence"))
    is_echo_planar = "EP" in sequence
    is_spin_echo = "SE" in sequence
    if not repetition or not echo or is_echo_planar:
        return None
    if inversion:
        if inversion > 1.5 and echo > 0.06:
            return "FLAIR"
        if 0.4 < inversion < 1.3 and echo < 0.03:
            return "T1"
        return None
    if repetition >= 1.8 and echo >= 0.06:
        return "T2"
    if is_spin_echo and repetition >= 1.8 and echo < 0.04:
        return "PD"
    if is_spin_echo and 0.3 <= repetition <= 0.8 and echo < 0.03:
        return "T1"
    return None


def _seconds(volume: Volume, field: str) -> float:
    """A time from the sidecar, or 0 where it does not give a single number."""
    time = volume.acquisition.get(field)
    return time if isinstance(time, int | float) else 0
