"""The logarithm of a determinant, and its gradient: the transposed inverse on the pattern.

No refinement can mend these, so static pivots must prove accurate, or others are searched for.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array

from argand.engine.errors import SolveError
from argand.engine.ir.instructions import Checkpoint
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers import aside, choice
from argand.engine.solvers.analysis.matching import by_weight, pivot_rows
from argand.engine.solvers.analysis.steps import analyse
from argand.engine.solvers.frontal.factors import FrontalFactors
from argand.engine.solvers.frontal.inversion import transposed_inverse
from argand.engine.solvers.frontal.lines import Kind
from argand.engine.solvers.frontal.symmetry import symmetry_of
from argand.engine.solvers.matrix import Matrix
from argand.engine.solvers.pivoting import sparse
from argand.engine.solvers.pivoting.columns import order_for

BACKWARD_ERROR = 1e-12  # of an unrefined solve, entry by entry
THRESHOLD = 0.1  # a searched pivot's least share of the largest in its column
DENSE_COPIES = 4
SMALL_SIDE = 64  # up to here, LAPACK is done before sparse factors would be checked


def determinant(matrix: Matrix, inverts: bool, checkpoint: Checkpoint) -> list[HostArray]:
    """Its logarithm, and if asked A⁻ᵀ at A's entries. An error has {} for the matrix's name."""
    structure, inverse = matrix.structure, None
    if position := matrix.first_not_finite():
        raise SolveError(f"{{}} holds NaN or infinity at {position}")
    if structure.side <= SMALL_SIDE or choice.fills_up(structure):
        nbytes = DENSE_COPIES * structure.side**2 * matrix.values.itemsize
        with HOST.budget.reserving(nbytes, "factoring the matrix"):
            sign, size, inverse = aside.call(structure.nnz, _densely, matrix, inverts)
    elif factors := _accurate_factors(matrix, checkpoint):
        fronts, diagonal = factors.plan.fronts, factors.diagonal
        sign = _parity(fronts.rows, fronts.cols) * np.prod(diagonal / abs(diagonal))
        size = np.log(abs(diagonal)).sum()
        if inverts:
            inverse = aside.call(structure.nnz, transposed_inverse, factors)
    else:
        sign, size = 0, -np.inf
    logarithm = np.array([complex(size, np.angle(sign))])
    if not inverts:
        return [logarithm]
    if inverse is None or not np.isfinite(inverse).all():
        raise SolveError("{} is singular, so the logarithm of its determinant has no gradient")
    return [logarithm, inverse]


def is_definite(matrix: Matrix, checkpoint: Checkpoint) -> bool:
    """For a Hermitian matrix with its whole diagonal: whether all pivots on that are positive."""
    structure, values, _ = matrix
    analysis, kind = analyse(structure), Kind(values.dtype.char, 2)
    if not np.array_equal(analysis.rows, analysis.cols):
        return False
    factors = FrontalFactors(structure, (), kind, values, None, checkpoint, perturbs=False)
    return bool(np.isfinite(factors.inverses).all() and (factors.inverses.real > 0).all())


def _densely(matrix: Matrix, inverts: bool) -> tuple[Any, Any, HostArray | None]:
    structure, rows = matrix.structure, matrix.structure.rows()
    array = np.zeros((structure.side,) * 2, matrix.values.dtype)
    array[rows, structure.cols] = matrix.values
    sign, size = np.linalg.slogdet(array)
    return sign, size, np.linalg.inv(array)[structure.cols, rows] if inverts and sign else None


def _parity(rows: HostArray, cols: HostArray) -> int:
    """The sign of the permutation that takes these rows to these columns."""
    if np.array_equal(rows, cols):
        return 1
    cycles = csgraph.connected_components(csr_array((np.ones(rows.size, np.int8), (rows, cols))))[0]
    return -1 if (rows.size - cycles) % 2 else 1


def _accurate_factors(matrix: Matrix, checkpoint: Checkpoint) -> FrontalFactors | None:
    """None if the matrix is singular."""
    A = matrix.as_scipy()
    b = A @ np.random.default_rng(0).uniform(1, 2, (A.shape[0], 1))
    for factors, is_sure in _attempts(matrix, checkpoint):
        x = factors.solve(b, False, checkpoint)
        error = (abs(b - A @ x) / (abs(A) @ abs(x) + abs(b))).max()
        if error <= BACKWARD_ERROR or (is_sure and np.isfinite(factors.inverses).all()):
            return factors
        del factors  # before the next are made
    return None


def _attempts(matrix: Matrix, checkpoint: Checkpoint) -> Iterator[tuple[FrontalFactors, bool]]:
    structure, values, _ = matrix

    def factored(triangles: int, *pivots: HostArray) -> FrontalFactors:
        kind = Kind(values.dtype.char, triangles)
        return FrontalFactors(structure, pivots, kind, values, None, checkpoint, perturbs=False)

    if pivot_rows(HOST, structure).min() < 0:
        return
    analysis = analyse(structure)
    if np.array_equal(analysis.rows, analysis.cols):
        symmetry = symmetry_of(structure, values)
        is_symmetric = symmetry and not symmetry.is_hermitian and symmetry.scales is None
        yield factored(1 if is_symmetric else 2), False
    matching = by_weight(structure, abs(values))
    if matching.rows.min() < 0:
        return
    yield factored(2, matching.rows), False
    order = order_for(HOST, structure, matching.rows.tobytes())
    if searched := sparse.factor(order, values, checkpoint, matching.row_scale, THRESHOLD):
        rows = sparse.pivot_rows(order, searched)
        del searched
        yield factored(2, rows, order.columns.cols), True
