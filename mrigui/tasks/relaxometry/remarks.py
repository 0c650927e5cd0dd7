"""What the user is told of a fit's inputs: what was assumed, and what is in doubt."""

from collections.abc import Iterator

import numpy as np

from mrigui.engine.events import Doubt, Notice
from mrigui.scans.content import Intake
from mrigui.scans.intensity import even_grid
from mrigui.scans.parameters import has_images_as_slices
from mrigui.scans.volume import Content
from mrigui.tasks.relaxometry.calibration import philips_scale, relative_scales
from mrigui.tasks.relaxometry.parts import Part
from mrigui.tasks.relaxometry.scheme import WHERE, Family, Scheme
from mrigui.tasks.relaxometry.series import Series

_INTAKE = Intake("relaxometry", frozenset({Content.MAGNITUDE, Content.REAL}))
_USUAL_B1 = (0.65, 1.35)
_SAME_SCALE = 1e-4


def assumptions(series: Series) -> list[str]:
    """Say what the maps take for granted, a sentence each."""
    scheme = series.scheme
    sentences = []
    if len({image.volume for image in scheme.images}) > 1:
        if _has_given_gains(scheme):
            sentences.append("The scans are taken to have the receiver gains that were given.")
        else:
            sentences.append("The scans are taken to share one receiver gain.")
    if _is_rescaled(scheme):
        sentences.append(f"The scans are brought to the scale of {scheme.images[0].name}, by Philips' scale slopes.")
    if scheme.part is Part.COMPLEX:
        sentences.append("The magnitudes are worked out from the real and the imaginary parts.")
    if scheme.unknowns == ("T2",):
        sentences.append("Stimulated echoes are not modelled, so T2 from an echo train reads high.")
    if scheme.signed:
        sentences.append("The scans are fitted with their sign.")
    if scheme.family is Family.FLIP:
        if series.b1 is None:
            sentences.append("The flip angles are taken as nominal: there is no B1 map.")
        else:
            sentences.append("The flip angles follow the B1 map.")
    weightings = [f", and keeps their {name} weighting" for name in ("T1", "T2") if name not in scheme.unknowns]
    sentences.append(f"PD is in the scans' units{''.join(weightings)}.")
    return sentences


def _has_given_gains(scheme: Scheme) -> bool:
    return any("gain" in image.values for image in scheme.images)


def _is_rescaled(scheme: Scheme) -> bool:
    return bool(np.ptp(relative_scales(scheme.images)) > _SAME_SCALE)


def remarks_on_inputs(series: Series) -> Iterator[Notice]:
    """Say what is unusual about the images that the maps are made from."""
    scheme = series.scheme
    scans = list(dict.fromkeys(image.volume for image in scheme.images))
    for scan in scans:
        if has_images_as_slices(scan):
            yield Notice(f"{scan.name} is read as one slice, since its sidecar lists a value for each of its slices.")
        if doubt := _INTAKE.doubt(scan):
            yield Doubt(doubt)
        if scan.raw and scan.raw.acceleration > 1:
            yield Doubt(
                f"{scan.name} is raw data with only {1 / scan.raw.acceleration:.0%} of its k-space, and the rest is "
                "taken as zero, so the maps may be wrong: reconstruct it first."
            )
    if scheme.part is Part.REAL and scheme.family is not Family.INVERSION:
        yield Doubt("The scans are real parts, so the maps are wrong wherever their phase was not corrected.")
    yield from _remarks_on_scale(scheme)
    yield from _doubts_about_b1(series)


def _remarks_on_scale(scheme: Scheme) -> Iterator[Notice]:
    if _has_given_gains(scheme):
        if _is_rescaled(scheme):
            yield Notice("The gains that were given apply on top of Philips' scale slopes, which are undone already.")
        return
    series = {image.volume.series_uid or image.stated("SeriesNumber") or image.volume for image in scheme.images}
    of_philips = [image for image in scheme.images if "philips" in str(image.stated("Manufacturer")).lower()]
    unscaled = [image for image in of_philips if not philips_scale(image)]
    if len(series) > 1 and unscaled:
        yield Doubt(
            f"Philips scales each series anew, and the header of {unscaled[0].volume.name} has lost that scale, so the "
            f"maps may be wrong: export the scans with their private fields, or give each one's gain {WHERE}."
        )


def _doubts_about_b1(series: Series) -> Iterator[Doubt]:
    if series.b1 is None:
        return
    used, *others = (image.volume.name for image in series.scheme.b1_maps)
    if others:
        yield Doubt(
            f"There are several B1 maps, and the flip angles follow {used}, not {', '.join(others)}: if that is the "
            f"wrong one, give it use=no {WHERE}."
        )
    region = even_grid(series.grid.shape)
    in_tissue = series.b1[region][series.plain_tissue(region)]
    median = float(np.median(in_tissue[in_tissue > 0]))
    lowest, highest = _USUAL_B1
    if not lowest <= median <= highest:
        yield Doubt(
            f"By the B1 map {used}, the flip angles are about {median:.0%} of the nominal ones. If that map holds "
            f"degrees, T1 is wrong: give its nominal angle as its gain {WHERE}."
        )
