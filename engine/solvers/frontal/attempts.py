"""Factors of one matrix, from the quickest to the safest that static pivots can give."""

from collections.abc import Iterator

import numpy as np

from argand.engine.ir.instructions import Checkpoint
from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers.analysis import matching
from argand.engine.solvers.analysis.steps import analyse
from argand.engine.solvers.analysis.structure import Structure
from argand.engine.solvers.frontal.factors import FrontalFactors
from argand.engine.solvers.frontal.lines import Kind
from argand.engine.solvers.frontal.symmetry import symmetry_of

# Single precision halves the time to factor, but each solve then takes several steps of refinement.
SINGLE_FROM = {"d": 130, "D": 45}  # multiplications for each entry that a step reads
TERM_ENTRIES, ROW_ENTRIES = 2, 16  # that a step's checks cost, for each term and each row
REUSED = 8  # times as many, for factors that will serve many solves


def attempts(
    structure: Structure, values: HostArray, checkpoint: Checkpoint, is_reused: bool = False
) -> Iterator[FrontalFactors]:
    """Nothing is checked here. The values are finite, and in double precision."""

    def factored(kind: Kind, scales: HostArray | None, *pivots: HostArray) -> FrontalFactors:
        return FrontalFactors(structure, pivots, kind, values, scales, checkpoint)

    analysis, char = analyse(structure), values.dtype.char
    # Pivots that only a pattern has matched are seldom good.
    if is_diagonal := np.array_equal(analysis.rows, analysis.cols):
        symmetry = symmetry_of(structure, values)
        shape = (1, symmetry.is_hermitian) if symmetry else (2, False)
        scales = symmetry.scales if symmetry else None
        step = analysis.entries + TERM_ENTRIES * structure.nnz + ROW_ENTRIES * structure.side
        if analysis.work * shape[0] > SINGLE_FROM[char] * REUSED**is_reused * step:
            yield factored(Kind("f" if char == "d" else "F", *shape), scales)
        yield factored(Kind(char, *shape), scales)
    rows = matching.by_weight(structure, abs(values)).rows
    if rows.min() >= 0 and not (is_diagonal and np.array_equal(rows, np.arange(rows.size))):
        yield factored(Kind(char, 2), None, rows)
