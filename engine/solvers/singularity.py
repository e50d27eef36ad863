"""Tests for a singular matrix: one glance at its entries, and a careful one with its factors."""

import enum

import numpy as np
from scipy.sparse import csr_array

from argand.engine.cpu.routines import routine
from argand.engine.ir.instructions import Checkpoint
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import BOOL, DType, HostArray
from argand.engine.solvers.analysis.matching import pivot_rows
from argand.engine.solvers.checks.refinement import ENTRYWISE
from argand.engine.solvers.checks.residuals import EPSILON, TINY
from argand.engine.solvers.checks.trial import trial
from argand.engine.solvers.demands import BACKWARD_ERROR, Demands
from argand.engine.solvers.frontal.lines import magnitude
from argand.engine.solvers.matrix import Factors, Matrix

SINGULAR = "{matrix} is singular"
BY_VALUES = SINGULAR + " to working precision"
# Numbers of probes, a residual that a singular matrix stays under once in 100,000 times, and how
# far to refine. With 0 that goes on for as long as it gains.
TESTS = [(4, 0.04, BACKWARD_ERROR)] * 2 + [(4, 0.04, 0.0)] * 2 + [(16, 0.33, 0.0)] * 2


class Finding(enum.Enum):
    REGULAR = enum.auto()
    SINGULAR = enum.auto()
    UNSTABLE = enum.auto()  # the factors are too poor to tell


def plain_fault(matrix: Matrix) -> str | None:
    """What is wrong with it that shows without factors."""
    structure, values, _ = matrix
    side, is_used = structure.side, np.zeros(2 * structure.side, BOOL)
    is_odd = _survey(side, structure.offsets, structure.cols, values, is_used)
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
    """Marks the rows, and after them the columns, that are not all zero.

    Gives whether any is, or may hold NaN or infinity.
    """
    odd = 0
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


def examine(matrix: Matrix, factors: Factors, rounding: float, checkpoint: Checkpoint) -> Finding:
    """Whether the matrix is regular, in a precision with this `rounding` error.

    A random right-hand side has a part of size about 1 outside the range of a singular matrix,
    which stays in the residual however the rows are weighted. So a small residual, rounding
    included, proves that the matrix is regular; a user's own b, which may be consistent, can't.
    And if no better solution is to be had, a large one proves that it is nearly singular.
    """
    (structure, values, _), A = matrix, matrix.as_scipy()
    side, purpose = structure.side, "testing the matrix"
    stable = max(BACKWARD_ERROR, EPSILON * np.diff(structure.offsets).max())
    with HOST.budget.reserving(8 * values.size, purpose) as claim:
        moduli = csr_array((abs(values), A.indices, A.indptr), A.shape)
        weights = moduli @ np.ones((side, 1))
        for number, (count, most, tolerance) in enumerate(TESTS):
            claim.release()
            claim.grow(8 * values.size + 6 * side * count * values.itemsize, purpose)
            b = weights * _probes(HOST, side, number, values.dtype)
            x = np.empty_like(b)
            trial(matrix, factors, x, b, Demands(tolerance=tolerance, regular=False), checkpoint)
            residuals, terms = abs(b - A @ x), moduli @ abs(x)
            if np.square((residuals + rounding * terms) / weights).sum() < most**2 * count:
                return Finding.REGULAR
            error = (residuals / (terms + abs(b) + TINY)).max()
            if not error <= max(stable, ENTRYWISE * tolerance):
                return Finding.UNSTABLE
            # A matrix that is only badly scaled passes once each row is weighted by its own terms.
            weights = terms.mean(1, keepdims=True)
    return Finding.SINGULAR


@plan
def _probes(device: Device, side: int, test: int, dtype: DType) -> HostArray:
    """Normal numbers of variance 1, which are always the same for one of the TESTS."""
    parts = dtype.itemsize // 8
    normal = np.random.default_rng(test).standard_normal((side, TESTS[test][0] * parts))
    probes: HostArray = (normal / parts**0.5).view(dtype)
    return probes
