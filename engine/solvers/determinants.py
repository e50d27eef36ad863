"""The logarithm of a determinant, and its gradient: the transposed inverse on the pattern.

No refinement can mend these, so static pivots must prove accurate, or others are searched for.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array

from argand.engine.errors import SolveError
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Checkpoint, HostCall, Instructions
from argand.engine.ir.node import Node, Primitive
from argand.engine.ir.primitives.sparse import gather
from argand.engine.patterns.index import Index
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import Array, HostArray, is_complex
from argand.engine.solvers import aside, choice
from argand.engine.solvers.analysis.matching import by_weight, pivot_rows
from argand.engine.solvers.analysis.steps import analyse
from argand.engine.solvers.analysis.structure import Structure
from argand.engine.solvers.frontal.factors import FrontalFactors
from argand.engine.solvers.frontal.inversion import transposed_inverse
from argand.engine.solvers.frontal.lines import Kind
from argand.engine.solvers.frontal.symmetry import symmetry_of
from argand.engine.solvers.matrix import Matrix
from argand.engine.solvers.pivoting import sparse
from argand.engine.solvers.pivoting.columns import order_for
from argand.engine.solvers.system import System

BACKWARD_ERROR = 1e-12  # of an unrefined solve, entry by entry
THRESHOLD = 0.1  # a searched pivot's least share of the largest in its column
DENSE_COPIES = 4


@dataclass(frozen=True)
class LogDeterminant(Primitive):
    """Of sorted values in double precision. It is complex, with a number for each of a batch."""

    system: System
    step: int | None = field(compare=False)

    def gradient(self, node: Node, cotangent: Node, arg: int) -> Node:
        (values,) = node.args
        inverse = Node(Inverse(self.system, self.step), (values,), values.shape, values.dtype)
        weights = cotangent if is_complex(values.dtype) else cotangent.cast(values.dtype)
        return gather(weights, _members(HOST, self.system)) * inverse.conj()

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        return _for_each(self, _logarithm, backend, *outputs, *inputs)


@dataclass(frozen=True)
class Inverse(Primitive):
    """A⁻ᵀ at A's entries. It has no gradient."""

    system: System
    step: int | None = field(compare=False)

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        return _for_each(self, _inverse, backend, *outputs, *inputs)


def _for_each(
    op: LogDeterminant | Inverse,
    function: Callable[[Matrix, Checkpoint], Any],
    backend: Backend,
    *buffers: Buffer,
) -> HostCall:
    device, system = backend.device, op.system

    def run(checkpoint: Checkpoint, out: Array, given: Array) -> None:
        values, results = device.download(given), []
        for member, (structure, entries) in enumerate(_blocks(HOST, system)):
            checkpoint()
            matrix = Matrix(structure, values[entries])
            try:
                if position := matrix.first_not_finite():
                    raise SolveError(f"{{}} holds NaN or infinity at {position}")
                with aside.watching(checkpoint), np.errstate(all="ignore"):
                    results.append(np.atleast_1d(function(matrix, checkpoint)))
            except SolveError as fault:
                name = f"matrix {member} of the batch" if system.batch > 1 else "the matrix"
                error = SolveError(str(fault).format(name))
                error.step = op.step
                raise error from None
        out[...] = device.upload(np.concatenate(results, dtype=out.dtype))

    return HostCall(run, buffers, holds=[system])


def _logarithm(matrix: Matrix, checkpoint: Checkpoint) -> complex:
    if choice.fills_up(matrix.structure):
        sign, size = _densely(np.linalg.slogdet, matrix)
    elif factors := _accurate_factors(matrix, checkpoint):
        fronts, moduli = factors.plan.fronts, abs(factors.diagonal)
        ones = np.ones(moduli.size, np.int8)
        cycles = csgraph.connected_components(csr_array((ones, (fronts.rows, fronts.cols))))[0]
        sign = (-1) ** ((moduli.size - cycles) % 2) * np.prod(factors.diagonal / moduli)
        size = np.log(moduli).sum()
    else:
        sign, size = 0, -np.inf
    return complex(size, np.angle(sign))


def _inverse(matrix: Matrix, checkpoint: Checkpoint) -> HostArray:
    structure, found = matrix.structure, None
    if not choice.fills_up(structure):
        if factors := _accurate_factors(matrix, checkpoint):
            found = aside.run(lambda _: transposed_inverse(factors), structure)
    elif _densely(np.linalg.slogdet, matrix)[0]:
        found = _densely(np.linalg.inv, matrix)[structure.cols, structure.rows()]
    if found is None or not np.isfinite(found).all():
        raise SolveError("{} is singular, so the logarithm of its determinant has no gradient")
    return found


def _densely(function: Callable[[HostArray], Any], matrix: Matrix) -> Any:
    nbytes = DENSE_COPIES * matrix.structure.side**2 * matrix.values.itemsize
    with HOST.budget.reserving(nbytes, "factoring the matrix"):
        return aside.run(lambda _: function(matrix.as_scipy().toarray()), matrix.structure)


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


@plan
def _blocks(device: Device, system: System) -> list[tuple[Structure, slice]]:
    """Members with equal patterns share one, and so its analysis."""
    if system.batch == 1:
        return [(system.structure, slice(None))]
    known: dict[bytes, Structure] = {}
    blocks = map(system.block, range(system.batch))
    return [(known.setdefault(x.offsets.tobytes() + x.cols.tobytes(), x), at) for x, at in blocks]


@plan
def _members(device: Device, system: System) -> Index:
    """Of each entry."""
    return Index(device, system.structure.rows() // system.side, system.batch)
