"""Scalar functions, written once in real arithmetic for every device."""

from argand.engine.scalar import (
    arithmetic,
    casts,
    exponentials,
    logarithms,
    ordering,
    powers,
    remainders,
)
from argand.engine.scalar.table import FUNCTIONS

__all__ = [
    "FUNCTIONS",
    "arithmetic",
    "casts",
    "exponentials",
    "logarithms",
    "ordering",
    "powers",
    "remainders",
]
