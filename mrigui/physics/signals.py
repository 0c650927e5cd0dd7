"""The signal equations of common sequences, for a proton density of 1.

Times are in seconds. The arguments broadcast against each other: maps of shape (voxel, 1) and times of shape (image,)
give signals of shape (voxel, image).
"""

from typing import Any

import numpy as np

Values = Any
"""A number, an array or a tensor. Arrays are needed because the window synthesises contrasts without loading torch."""


def _apply(function: str, values: Values) -> Values:
    """Call the tensor's own method of this name, or else NumPy's function."""
    if hasattr(values, function):
        return getattr(values, function)()
    return getattr(np, function)(values)


def decay(time: Values, constant: Values) -> Values:
    """The share that is left after exponential decay: `exp(−time / constant)`."""
    return _apply("exp", -time / constant)


def spin_echo(t1: Values, t2: Values, recovery: Values, echo: Values) -> Values:
    """The signal of a spin echo at the echo time TE.

        S = exp(−TE / T2) · (1 − exp(−recovery / T1))

    `recovery` is TR for a plain spin echo. For a fast one it is TR − ETL · ESP, since the magnetisation only starts to
    recover when the train of ETL echoes, ESP apart, is over.
    """
    return decay(echo, t2) * (1 - decay(recovery, t1))


def signed_inversion_recovery(t1: Values, repetition: Values, inversion: Values, efficiency: Values = 1.0) -> Values:
    """The signal at the time TI after an inversion that is repeated every TR. It is negative until its null.

        S = 1 − (1 + e) · exp(−TI / T1) + e · exp(−TR / T1)

    The efficiency e is 1 for a full inversion.
    """
    return 1 - (1 + efficiency) * decay(inversion, t1) + efficiency * decay(repetition, t1)


def inversion_recovery(t1: Values, repetition: Values, inversion: Values, efficiency: Values = 1.0) -> Values:
    """The magnitude of `signed_inversion_recovery`, which is what most scanners store."""
    return abs(signed_inversion_recovery(t1, repetition, inversion, efficiency))


def spoiled_gradient_echo(t1: Values, repetition: Values, radians: Values) -> Values:
    """The steady-state signal of a spoiled gradient echo with the flip angle θ, leaving out T2* decay.

        S = sin θ · (1 − E) / (1 − E · cos θ),  where E = exp(−TR / T1)

    This is the Ernst equation.
    """
    unrecovered = decay(repetition, t1)
    return _apply("sin", radians) * (1 - unrecovered) / (1 - unrecovered * _apply("cos", radians))
