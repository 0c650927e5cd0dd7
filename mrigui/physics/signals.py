"""Signal equations for a proton density of 1, on NumPy arrays or on tensors. Times are in seconds."""

from typing import Any

import numpy as np

Values = Any
"""A number, an array or a tensor. The window synthesises contrasts without loading torch."""


def _apply(name: str, values: Values) -> Values:
    return getattr(values, name)() if hasattr(values, name) else getattr(np, name)(values)


def decay(time: Values, constant: Values) -> Values:
    return _apply("exp", -time / constant)


def spin_echo(t1: Values, t2: Values, recovery: Values, echo: Values) -> Values:
    """`recovery` is TR, less the length of a fast spin echo's train."""
    return decay(echo, t2) * (1 - decay(recovery, t1))


def inversion_recovery(t1: Values, repetition: Values, inversion: Values, efficiency: Values = 1.0) -> Values:
    """The magnitude. An efficiency of 1 is a full inversion."""
    return abs(1 - (1 + efficiency) * decay(inversion, t1) + efficiency * decay(repetition, t1))


def spoiled_gradient_echo(t1: Values, repetition: Values, radians: Values) -> Values:
    left = decay(repetition, t1)
    return _apply("sin", radians) * (1 - left) / (1 - left * _apply("cos", radians))
