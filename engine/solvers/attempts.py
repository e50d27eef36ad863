"""The factors that the host can make of a matrix, quickest first and surest last."""

from collections.abc import Iterator

from argand.engine.ir.instructions import Checkpoint
from argand.engine.runtime.device import HOST
from argand.engine.solvers import choice
from argand.engine.solvers.analysis.matching import by_weight
from argand.engine.solvers.frontal.attempts import attempts
from argand.engine.solvers.matrix import Factors, Matrix
from argand.engine.solvers.pivoting.dense import DenseLU
from argand.engine.solvers.pivoting.sparse import pivoting_for

# A pivot's least share of the largest in its column: at first, and once rows have been matched.
THRESHOLD, MATCHED_THRESHOLDS = 0.1, (0.01, 1.0)
OVERRUN = 30  # times the work that was expected, after which an order of columns is given up


def on_host(matrix: Matrix, checkpoint: Checkpoint) -> Iterator[Factors]:
    """Each is made only when it is asked for. There may be none, if the matrix is singular."""
    structure, values, _ = matrix
    fills_up = choice.fills_up(structure)
    if not choice.is_dense(structure):
        for work in choice.pivoting_work(HOST, structure):
            pivoting, most = pivoting_for(HOST, structure, None), OVERRUN * (work + structure.nnz)
            yield from _if_any(pivoting.factor(matrix, THRESHOLD, checkpoint, most_work=most))
        if not choice.by_pattern(structure, 1):
            yield from attempts(structure, values, checkpoint)
    if fills_up:
        yield DenseLU(matrix, None, checkpoint)
    matching = by_weight(structure, abs(values))
    if (matching.rows < 0).any():
        return
    if fills_up:
        yield DenseLU(matrix, matching.col_scale, checkpoint)
        return
    pivoting = pivoting_for(HOST, structure, matching.rows.tobytes())
    for threshold in MATCHED_THRESHOLDS:
        yield from _if_any(pivoting.factor(matrix, threshold, checkpoint, matching.row_scale))


def _if_any(factors: Factors | None) -> list[Factors]:
    return [factors] if factors else []
