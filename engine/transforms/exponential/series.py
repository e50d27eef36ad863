"""Polynomials that equal exp(z) to a type's precision, each out to its own radius.

All are evaluated by one recurrence, so a row of a table chooses among them at run time. For degree
m, start from y = b and y' = 0, and for k from m - 1 down to 0 replace (y, y') by
(b + first[k] z y + second[k] y', y). The result is `scale` times y.
"""

import enum
import functools
import math
from typing import NamedTuple

import numpy as np

from argand.engine.ir.node import Node
from argand.engine.runtime.dtypes import HostArray

LOWEST_DEGREE, HIGHEST_DEGREE = 3, 64
# On the real axis or off it, terms reach e to the radius and then cancel, which costs precision.
LARGEST_CANCELLING = 4.0
EXTRA_TERMS = 40  # of the continued fraction for a ratio of Bessel functions


class Kind(enum.IntEnum):
    """Where the matrix's numerical range lies."""

    ANYWHERE = 0  # Taylor's series
    REAL = 1  # Chebyshev's, on an interval of this axis
    IMAGINARY = 2


class Series(NamedTuple):
    """By kind, and then by degree."""

    radius: HostArray
    scale: HostArray
    first: HostArray
    second: HostArray

    @property
    def reach(self) -> HostArray:
        """The largest radius of each kind."""
        reach: HostArray = self.radius[:, -1]
        return reach


class Polynomial(NamedTuple):
    """The one that was chosen at run time: a row of the tables `first` and `second`."""

    degree: Node
    row: Node
    first: Node
    second: Node


@functools.cache
def series(precision: float) -> Series:
    shape = (len(Kind), HIGHEST_DEGREE + 1)
    table = Series(np.zeros(shape), np.ones(shape), *np.zeros((2, *shape, HIGHEST_DEGREE)))
    table.radius[:, :LOWEST_DEGREE] = -1
    table.first[Kind.ANYWHERE] = 1 / np.arange(1, HIGHEST_DEGREE + 1)
    for kind in Kind:
        limit = math.inf if kind is Kind.IMAGINARY else LARGEST_CANCELLING
        for degree in range(LOWEST_DEGREE, HIGHEST_DEGREE + 1):
            radius = table.radius[kind, degree] = min(_radius(kind, degree, precision), limit)
            if kind is not Kind.ANYWHERE:
                scale, first, second = _chebyshev(kind, degree, radius)
                table.scale[kind, degree] = scale
                table.first[kind, degree, :degree] = first
                table.second[kind, degree, :degree] = second
    return table


def _radius(kind: Kind, degree: int, precision: float) -> float:
    """Where the first term left out is below the precision, and its second derivative is small."""
    power = degree + 1
    is_taylor = kind is Kind.ANYWHERE
    allowed = precision / 2 * math.factorial(power) * (1 if is_taylor else 2**degree)
    curvature = power ** (2 if is_taylor else 4) * precision ** (3 / 8)
    return float(min(allowed ** (1 / power), (allowed / curvature) ** (1 / (power - 2))))


def _chebyshev(kind: Kind, degree: int, radius: float) -> tuple[float, list[float], list[float]]:
    """Clenshaw's recurrence, with each y divided by its coefficient.

    The coefficients are Bessel functions of the radius: I on the real axis, J on the imaginary.
    """
    sign = 1 if kind is Kind.IMAGINARY else -1
    ratios = [0.0] * (degree + EXTRA_TERMS + 1)  # of each coefficient to the one before
    for k in reversed(range(degree + EXTRA_TERMS)):
        ratios[k] = 1 / (2 * (k + 1) / radius - sign * ratios[k + 1])
    first = [2 * ratio / radius for ratio in ratios[:degree]]
    ratios[0] *= 2  # the series has half of its first term
    second = [sign * ratios[k] * ratios[k + 1] for k in range(degree)]
    at_zero = 1.0
    for k in reversed(range(0, degree - 1, 2)):
        at_zero = 1 + second[k] * at_zero
    return 1 / at_zero, first, second
