"""Tests for a singular matrix: one glance at its entries, and a careful one with its factors."""

import enum
from typing import Any, NamedTuple

import numpy as np

from argand.engine.cpu.routines import routine
from argand.engine.ir.instructions import Checkpoint
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import BOOL, DType, HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.matching import pivot_rows
from argand.engine.solvers.checks.refinement import ENTRYWISE
from argand.engine.solvers.checks.residuals import EPSILON, NEGLIGIBLE, TINY
from argand.engine.solvers.checks.trial import trial
from argand.engine.solvers.demands import BACKWARD_ERROR, Demands
from argand.engine.solvers.frontal.lines import magnitude, product
from argand.engine.solvers.matrix import Factors, Matrix

SINGULAR = "{matrix} is singular"
BY_VALUES = SINGULAR + " to working precision"
# Numbers of probes, a residual that a singular matrix stays under once in 100,000 times, and how
# far to refine. With 0 that goes on for as long as it gains.
TESTS = [(4, 0.04, BACKWARD_ERROR)] * 2 + [(4, 0.04, 0.0)] * 2 + [(16, 0.33, 0.0)] * 2
FEW_ROUNDINGS = 8 * EPSILON
SURVEY_SPEED = 64  # times that of a step of an analysis
GROUP = range(4)  # probes that are measured at once


class Finding(enum.Enum):
    REGULAR = enum.auto()
    SINGULAR = enum.auto()
    UNSTABLE = enum.auto()  # the factors are too poor to tell


def plain_fault(matrix: Matrix) -> str | None:
    """What is wrong with it that shows without factors."""
    structure, values, _ = matrix
    side, is_used = structure.side, np.zeros(2 * structure.side, BOOL)
    arrays = structure.offsets, structure.cols, values, is_used
    is_odd = aside.call(values.size // SURVEY_SPEED, _survey, side, *arrays)
    if is_odd and (position := matrix.first_not_finite()):
        return f"{{matrix}} holds NaN or infinity at {position}"
    if missing := np.count_nonzero(pivot_rows(HOST, structure) < 0):
        lack = f"its pattern has no pivot for {missing:,} of the columns"
        return f"{SINGULAR}, whatever its values: {lack}"
    if is_odd and not is_used[line := int(is_used.argmin())]:
        return f"{SINGULAR}: its {'row' if line < side else 'column'} {line % side} is all zero"
    return None


@routine
def _survey(
    side: int, offsets: HostArray, cols: HostArray, values: HostArray, is_used: HostArray
) -> int:
    """Gives whether a row or column is all zero, or may hold NaN or infinity.

    If so, the rows that aren't zero are marked, and after them the columns.
    """
    plain, count, odd = 0, offsets[side], 0
    while plain < count and 0 < magnitude(values[plain]) < np.inf:
        plain += 1
    if plain == count:
        return 0
    for row in range(side):
        total = 0.0
        for entry in range(offsets[row], offsets[row + 1]):
            size = magnitude(values[entry])
            total += size
            if size > 0:
                is_used[side + cols[entry]] = 1
        is_used[row] = total != 0
        odd += not 0 < total < np.inf
    for col in range(side):
        odd += not is_used[side + col]
    return odd


def examine(
    matrix: Matrix, factors: Factors, rounding: float, checkpoint: Checkpoint, is_fatal: bool = True
) -> Finding:
    """Whether the matrix is regular, in a precision with this `rounding` error.

    Unless being singular `is_fatal`, it is found so only with stable factors.

    A random right-hand side has a part of size about 1 outside the range of a singular matrix,
    which stays in the residual however the rows are weighted. So a small residual, rounding
    included, proves that the matrix is regular; a user's own b, which may be consistent, can't.
    And if no better solution is to be had, a large one proves that it is nearly singular.
    """
    (structure, values, _), purpose = matrix, "testing the matrix"
    side, offsets, figures = structure.side, structure.offsets, np.empty(2)
    with HOST.budget.reserving(8 * values.size, purpose) as claim:
        rows = _Rows(side, offsets, structure.cols, values, moduli := abs(values))
        weights = np.add.reduceat(moduli, offsets[:-1])
        for number, (count, most, tolerance) in enumerate(TESTS):
            claim.release()
            claim.grow(moduli.nbytes + 3 * side * count * values.itemsize, purpose)
            b = _probes(HOST, side, number, values.dtype) * weights.repeat(count).reshape(side, -1)
            x = np.empty_like(b)
            trial(matrix, factors, x, b, Demands(tolerance=tolerance, regular=False), checkpoint)
            aside.call(values.size, _measure, rows, count, x, abs(x), b, rounding, weights, figures)
            if figures[0] < most**2 * count:
                return Finding.REGULAR
            if is_fatal and not number and _has_null_vector(matrix, factors, x[:, :1], checkpoint):
                break
            noise = EPSILON * np.diff(offsets).max()
            if not figures[1] <= max(BACKWARD_ERROR, noise, ENTRYWISE * tolerance):
                return Finding.UNSTABLE
    return Finding.SINGULAR


def _has_null_vector(
    matrix: Matrix, factors: Factors, x: HostArray, checkpoint: Checkpoint
) -> bool:
    """Whether a few roundings of each entry would make it singular, as for an island in a network.

    A probe's solution `x` then comes near such a vector, or does after a step towards A x = 0.
    """
    A = matrix.as_scipy()
    moduli, unchecked = abs(A), Demands(tolerance=None, regular=False)
    if moduli.data.min(where=moduli.data > 0, initial=1) * NEGLIGIBLE < TINY:  # it might underflow
        return False
    for is_last in (False, True):
        x = x / abs(x).max()
        x[abs(x) < NEGLIGIBLE] = 0
        left, terms = A @ x, moduli @ abs(x)
        if (abs(left) <= FEW_ROUNDINGS * terms).all() and np.isfinite(terms).all():
            return True
        if not is_last:
            trial(matrix, factors, change := np.empty_like(x), left, unchecked, checkpoint)
            x -= change
    return False


class _Rows(NamedTuple):
    side: int
    offsets: HostArray
    cols: HostArray
    values: HostArray
    moduli: HostArray


@routine
def _measure(
    A: _Rows,
    count: int,
    x: HostArray,
    sizes: HostArray,
    b: HostArray,
    rounding: float,
    weights: HostArray,
    figures: HostArray,
) -> None:
    """The figures are the squared norm of the weighted residuals, and the worst backward error.

    It then weights each row by its own terms, so that a matrix that is only badly scaled passes.
    """
    squares, worst = 0.0, 0.0
    for row in range(A.side):
        weight = 0.0
        for first in range(0, count, len(GROUP)):
            left = [b[row * count + first + slot] for slot in GROUP]
            terms = [rounding * 0 for _ in GROUP]
            for entry in range(A.offsets[row], A.offsets[row + 1]):
                at = A.cols[entry] * count + first
                for slot in GROUP:
                    left[slot] -= product(A.values[entry], x[at + slot])
                    terms[slot] += A.moduli[entry] * sizes[at + slot]
            for slot in GROUP:
                residual, given = _modulus(left[slot]), _modulus(b[row * count + first + slot])
                share = (residual + rounding * terms[slot]) / weights[row]
                error = residual / (terms[slot] + given + TINY)
                squares, weight = squares + share * share, weight + terms[slot]
                worst = max(error if error == error else np.inf, worst)  # or NaN would be lost
        weights[row] = weight / count
    figures[0], figures[1] = squares, worst


def _modulus(number: Any) -> Any:
    size = magnitude(number)
    if not number.type.lanes:
        return size
    unit = number / size.at_least(TINY).splat(2)  # so that no square overflows
    root = size.code.call("llvm.sqrt.f64", size.type, (unit * unit).fold(1).lane(0))
    return root * size.at_least(TINY)


@plan
def _probes(device: Device, side: int, test: int, dtype: DType) -> HostArray:
    """Normal numbers of variance 1, which are always the same for one of the TESTS."""
    parts = dtype.itemsize // 8
    normal = np.random.default_rng(test).standard_normal((side, TESTS[test][0] * parts))
    probes: HostArray = (normal / parts**0.5).view(dtype)
    return probes
