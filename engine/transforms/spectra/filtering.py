"""An end of a Hermitian spectrum, through a Chebyshev polynomial of the matrix.

That takes a few more products, but far fewer vectors must be made orthogonal. The polynomial is
fitted to the Ritz values, and fitted again, with a higher degree, as they close in on the end.
"""

import math
from typing import NamedTuple

import numpy as np

from argand.engine.ir.node import Node
from argand.engine.runtime.dtypes import HostArray
from argand.engine.transforms.krylov.matrices import Sparse
from argand.engine.transforms.loops import scan
from argand.engine.transforms.spectra.pairing import Pair
from argand.engine.transforms.spectra.problem import SCORES, WIDTH, Problem

LONGEST_ROWS = 100  # of a matrix for which it pays
STEEPNESS = 4.0  # the logarithm of twice the polynomial at the best Ritz value
MOST_PAIRS = 50
WORTH_REFITTING = 2.5  # times the degree
MARGIN = 0.05  # of the spectrum's width, beyond the Ritz value at its far end


class Filter(NamedTuple):
    """The polynomial of (A - centre) * scale, which is within ±1 on the unwanted values.

    Its degree is odd, so that values beyond the far end turn negative, and are never wanted.
    """

    centre: float
    scale: float
    pairs: int = 0  # of products, after the first

    @property
    def degree(self) -> int:
        return 2 * self.pairs + 1


def suits(problem: Problem) -> bool:
    is_plain = problem.is_hermitian and not problem.factoring and problem.which != "BE"
    return is_plain and problem.pattern.nnz <= LONGEST_ROWS * problem.side


class Fitting:
    """Begins with the matrix itself. The wanted values are made the largest."""

    def __init__(self, which: str, count: int, unit: float) -> None:
        self.filter = Filter(0.0, (-1 if which == "SA" else 1) / unit)
        self._is_two_sided, self._count = which == "LM", count
        self._far = math.inf  # the other end of the spectrum, as the polynomial's argument

    def rank(self, values: HostArray) -> HostArray:
        return SCORES["LM" if self._is_two_sided else "LA"](values).argsort(kind="stable")

    def improve(self, ritz: HostArray) -> bool:
        """Given ranked Ritz values. The true ones lie beyond them, and so are never damped."""
        old, x = self.filter, ritz
        if old.pairs:
            x = np.sign(ritz) * np.cosh(np.arccosh(abs(ritz).clip(1)) / old.degree)
        if x.min() < self._far:
            self._far = x.min() - MARGIN * np.ptp(x)
        best, near, far = x[0], x[self._count + WIDTH], self._far
        if self._is_two_sided:
            best, near, far = abs(best), abs(near), -abs(near)
        if not best > near > far:
            return False
        centre, half = (near + far) / 2, (near - far) / 2
        degree = STEEPNESS / max(math.acosh(max((best - centre) / half, 1)), 1e-9)
        pairs = min(int(degree / 2), MOST_PAIRS)
        new = Filter(float(old.centre + centre / old.scale), float(old.scale / half), pairs)
        if is_better := new.degree > WORTH_REFITTING * old.degree:
            self.filter, self._far = new, -1.0
        return is_better


def apply(A: Sparse, centre: Node, scale: Node, pairs: Node, x: Pair) -> Node:
    """It is laid out like x."""

    def blend(now: Node, a: Node, b: Node, y: Node) -> Node:
        return a * A.times(now) + b * now - y if x.is_columns else A.times_often(now, a, b, y)

    def step(_: Node, carry: list[Node], __: list[Node]) -> tuple[list[Node], list[Node]]:
        even = blend(carry[1], 2 * scale, -2 * scale * centre, carry[0])
        return [even, blend(even, 2 * scale, -2 * scale * centre, carry[1])], []

    first = blend(x.array, scale, 1 - scale * centre, x.array)
    return scan(step, [x.array, first], [], MOST_PAIRS, count=pairs)[0][1]
