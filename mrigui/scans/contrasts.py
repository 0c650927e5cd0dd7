"""Telling a scan's contrast from its name and header."""

import re

from mrigui.scans.volume import Volume

# In order: the first that matches wins, so "T2 FLAIR" is FLAIR and "T1 post" is T1c.
_WORDS = {
    "FLAIR": r"(t2)?flair|t2f|tirm|dark.?fluid",
    "ADC": r"adc",
    "DWI": r"dwi|dti|diff(usion)?",
    "T1c": r"t1w?.?(c|ce|gd|km|post)|ce.[a-z]+.t1w?|(t1w?|mp.?rage)(.*[^a-z0-9])?(?<![a-z])(gd|gad\w*|post|ce|km)",
    "T1": r"t1[wn]?|mp.?rage|f?spgr|bravo",
    "T2": r"t2w?(?![^a-z0-9]?star|\*)",
    "PD": r"pdw?",
}


def contrast_named(text: str) -> str | None:
    """T1, T1c, T2, FLAIR, PD, DWI or ADC, from a file name, series description or channel name."""
    lowered = re.sub(r"\+\s?c\b", " ce", text.lower())
    if re.search(r"(?<![a-z0-9])t1w?.?flair", lowered):  # T1-weighted, despite its name
        lowered = lowered.replace("flair", " ")
    return next(
        (name for name, words in _WORDS.items() if re.search(rf"(?<![a-z0-9])({words})(?![a-z])(?!\d)", lowered)), None
    )


def contrast_of(volume: Volume) -> str | None:
    fields = volume.acquisition
    texts = (volume.name, fields.get("SeriesDescription"), fields.get("ProtocolName"))
    found = next(filter(None, (contrast_named(text) for text in texts if isinstance(text, str))), None) or _by_timing(
        volume
    )
    return (
        "T1c"
        if found == "T1" and (fields.get("ContrastBolusAgent") or fields.get("ContrastBolusIngredient"))
        else found
    )


def _by_timing(volume: Volume) -> str | None:
    times = [volume.acquisition.get(f"{name}Time") for name in ("Repetition", "Echo", "Inversion")]
    repetition, echo, inversion = (time if isinstance(time, int | float) else 0 for time in times)
    sequence = str(volume.acquisition.get("ScanningSequence"))
    if not repetition or not echo or "EP" in sequence:
        return None
    if inversion:
        return "FLAIR" if inversion > 1.5 and echo > 0.06 else "T1" if 0.4 < inversion < 1.3 and echo < 0.03 else None
    if repetition >= 1.8:
        return "T2" if echo >= 0.06 else "PD" if echo < 0.04 and "SE" in sequence else None
    return "T1" if "SE" in sequence and 0.3 <= repetition <= 0.8 and echo < 0.03 else None
