"""The factors that the host can make of a matrix, quickest first and surest last."""

from collections.abc import Iterator

from argand.engine.ir.instructions import Checkpoint
from argand.engine.runtime.device import HOST
from argand.engine.solvers import choice
from argand.engine.solvers.analysis.matching import by_weight
from argand.engine.solvers.frontal.attempts import attempts
from argand.engine.solvers.matrix import Factors, Matrix
from argand.engine.solvers.pivoting import sparse
from argand.engine.solvers.pivoting.columns import order_for
from argand.engine.solvers.pivoting.dense import DenseLU

THRESHOLDS = (0.01, 1.0)  # a pivot's least share of the largest in its column, once matched
TRIES = 3  # with ever more room, after which the order that suits any pivots is given up


def on_host(matrix: Matrix, checkpoint: Checkpoint, is_reused: bool = False) -> Iterator[Factors]:
    """Each is made only when it is asked for. There may be none, if the matrix is singular."""
    structure, values, _ = matrix
    fills_up = choice.fills_up(structure)
    if not choice.is_dense(structure):
        is_thin, has_fronts = choice.starts_by_pivoting(HOST, structure)
        if is_thin:
            order = order_for(HOST, structure, None)
            yield from _if_any(sparse.factor(order, values, checkpoint, tries=TRIES))
        if has_fronts:
            yield from attempts(structure, values, checkpoint, is_reused)
    if fills_up:
        yield DenseLU(matrix, None, checkpoint)
    matching = by_weight(structure, abs(values))
    if (matching.rows < 0).any():
        return
    if fills_up:
        yield DenseLU(matrix, matching.col_scale, checkpoint)
        return
    order = order_for(HOST, structure, matching.rows.tobytes())
    for threshold in THRESHOLDS:
        yield from _if_any(sparse.factor(order, values, checkpoint, matching.row_scale, threshold))


def _if_any(factors: Factors | None) -> list[Factors]:
    return [factors] if factors else []
