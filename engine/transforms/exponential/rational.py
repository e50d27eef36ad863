"""exp(A) b by solves with one factorisation, however far A's numerical range reaches to the left.

w = (POLE + z) / (POLE - z) maps the negative axis to (-1, 1], and there exp(z) is a short Chebyshev
series in w. Its error is about the precision times |b|, and not times |exp(A) b|.
"""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from argand.engine.compiler.lowering import Lowering
from argand.engine.ir.node import Constant, Node, zeros
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import INT64, HostArray
from argand.engine.solvers.factors import factor
from argand.engine.transforms.exponential.terms import shifted, whole
from argand.engine.transforms.krylov.matrices import Sparse
from argand.engine.transforms.loops import Nodes, scan

POLE, DEGREE = 35.0, 42
HIGHEST = 1 / 8  # how far from the real axis a substep's range may lie
SAMPLES = 512


def by_solves(
    lowering: Lowering, matrix: Sparse, b: Node, substeps: Node, right: Node, most: int
) -> Node:
    """No part of the numerical range lies beyond `right`."""
    device, pole = matrix.device, POLE * substeps
    term = whole(matrix.values, matrix.pattern, matrix.values.dtype)
    _, values, pattern = shifted(device, term, (right + pole).cast(matrix.values.dtype))
    factors = factor(lowering, pattern, values / -pole, is_reused=True)
    first, *later = _coefficients()
    array = device.upload(np.array(later))
    coefficients = Node(Constant(array), (), array.shape, array.dtype)

    def mapped(y: Node) -> Node:
        return 2 * factors.solve(y, errors="ignore") - y

    def substep(_: Node, state: list[Node], __: list[Node]) -> tuple[Nodes, Nodes]:
        start = state[0] * (right / substeps).map("exp")

        def recur(_: Node, carry: list[Node], row: list[Node]) -> tuple[Nodes, Nodes]:
            return [row[0] * start + 2 * mapped(carry[0]) - carry[1], carry[0]], []

        (y, older), _ys = scan(recur, [zeros(b.shape, b.dtype)] * 2, [coefficients], DEGREE, True)
        return [float(first) * start + mapped(y) - older], []

    return scan(substep, [b], [], most, count=substeps.cast(INT64))[0][0]


def _coefficients() -> HostArray:
    angles = 2 * np.pi * np.arange(SAMPLES) / SAMPLES
    series = np.fft.rfft(np.exp(-POLE * np.tan(angles / 2) ** 2)).real[: DEGREE + 1] * (2 / SAMPLES)
    series[0] /= 2
    return series


@plan
def front_width(device: Device, pattern: Pattern) -> float:
    """The rows' mean width in a banded order, which is about that of the factors' largest front."""
    rows, cols = pattern.on(HOST)
    graph = scipy.sparse.csr_array((np.ones(pattern.nnz, bool), (rows, cols)), pattern.shape)
    places = np.argsort(reverse_cuthill_mckee(graph))
    rows, cols, widths = places[rows], places[cols], np.zeros(pattern.shape[0], INT64)
    np.maximum.at(widths, np.maximum(rows, cols), abs(rows - cols))
    return float(widths.mean())
