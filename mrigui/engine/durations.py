"""Durations as the user reads them."""

import math


def duration_text(seconds: float) -> str:
    """A duration in its two largest units, such as `3 min 05 s`. Parts of a second are rounded up."""
    minutes, whole_seconds = divmod(math.ceil(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {whole_seconds:02} s" if minutes else f"{whole_seconds} s"
