"""Diagonal preconditioners."""

import math

from argand.engine.ir.node import Node
from argand.engine.ir.primitives.sparse import gather, segment_sum
from argand.engine.runtime.dtypes import is_complex
from argand.engine.transforms.krylov.matrices import Sparse, diagonal_entries

DOMINANT = 0.35  # the diagonal's mean share of a row: 0.5 in a Laplacian, under 0.25 in curl-curl
UNEVEN = math.log(10)  # the mean distance of a diagonal entry from the typical one
OUTLYING = math.log(1e4)
COHERENT = 0.75  # how far a row's squares agree in phase: 1 if wholly, and about 0.4 at random
TURNED = 0.005  # the least mean sine of the rows' phases, on each side of the real axis


def jacobi(matrix: Sparse, method: str, where_it_pays: bool) -> Node:
    """What to multiply by: the inverse of the diagonal, or of the row's size where that is 0."""
    diagonal, sizes = matrix.diagonal(), matrix.row_sizes()
    share = (abs(diagonal) / sizes).sum() / sizes.size
    diagonal = diagonal.map("equal", 0).map("where", sizes.cast(diagonal.dtype), diagonal)
    if method == "minres":  # which needs a definite preconditioner
        diagonal = abs(diagonal)
    if not where_it_pays or method == "cg":
        return 1 / diagonal

    # A matrix such as curl-curl has a large cluster of eigenvalues, which scaling would scatter.
    # So unless its diagonal rules, or is very uneven, only the outlying rows are scaled.
    logs = abs(diagonal).map("log")
    typical = logs.sum() / sizes.size
    distances = abs(logs - typical)
    pays = share.map("greater", DOMINANT).map(
        "or", distances.sum().map("greater", UNEVEN * sizes.size)
    )
    is_scaled, typical = pays.map("or", distances.map("greater", OUTLYING)), typical.map("exp")
    others = _unweighting(matrix, diagonal, typical) if is_complex(diagonal.dtype) else 1
    return is_scaled.map("where", typical / diagonal, others)


def _unweighting(matrix: Sparse, diagonal: Node, typical: Node) -> Node:
    """Ones, unless the rows have complex weights that have scattered the cluster already.

    Absorbing layers in their symmetric form turn rows to both sides of the real axis. A weight
    shows best off the diagonal, where neither a boundary nor the medium changes the mean square.
    """
    on_diagonal = diagonal_entries(matrix.device, matrix.pattern)
    values = matrix.values - segment_sum(gather(matrix.values, on_diagonal), on_diagonal)
    values, rows = values / typical, matrix.pattern.coords[0]
    squares, sizes = (segment_sum(values.map(name), rows) for name in ("square", "squared_abs"))
    counts = segment_sum(values.map("not_equal", 0).cast(sizes.dtype), rows)
    is_lone = squares.map("equal", 0)
    turns = is_lone.map("where", 1, squares / sizes)
    is_weighted = _turn_both_ways(turns).map("and", _turn_both_ways(diagonal / abs(diagonal)))
    is_weighted = is_weighted.map("and", abs(turns).sum().map("greater", COHERENT * sizes.size))
    weights = (turns / abs(turns) * (sizes / counts)).map("sqrt")
    weights = weights.map("dot", diagonal).map("less", 0).map("where", -weights, weights)
    return is_weighted.map("where", is_lone.map("where", typical / diagonal, 1 / weights), 1)


def _turn_both_ways(turns: Node) -> Node:
    sines = turns.map("imag")
    return (abs(sines).sum() - abs(sines.sum())).map("greater", 2 * TURNED * sines.size)
