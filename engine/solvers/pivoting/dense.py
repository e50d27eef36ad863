"""LU with partial pivoting by LAPACK and BLAS, in panels, so that it can be shared and stopped."""

import numpy as np
import scipy  # which loads scipy.linalg on first use

from argand.engine.ir.instructions import Checkpoint
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import INT32, HostArray
from argand.engine.runtime.threads import POOL
from argand.engine.solvers import aside
from argand.engine.solvers.matrix import Matrix
from argand.engine.solvers.pivoting.blas import ONE_THREAD

PANEL = 128


class DenseLU:
    """Of the transpose, which is how LAPACK sees the rows of A. A pivot of 0 gives infinities."""

    rough = False

    def __init__(self, matrix: Matrix, scales: HostArray | None, checkpoint: Checkpoint) -> None:
        """Pivots are chosen within rows, once the columns are multiplied by any `scales`."""
        side, dtype = matrix.structure.side, matrix.values.dtype
        self.nbytes: int = side * side * dtype.itemsize
        self._scales, self._pivots = scales, np.empty(side, INT32)
        with HOST.budget.reserving(self.nbytes, "factoring the matrix"), ONE_THREAD:
            checkpoint()
            rows = HOST.empty(side * side, dtype).reshape(side, side)
            if matrix.values.size == rows.size:
                aside.copy_into(rows.reshape(-1), matrix.values)
            else:
                matrix.as_scipy().toarray(out=rows)
            if scales is not None:
                rows *= scales
            self._lu = rows.T
            for start in range(0, side, PANEL):
                checkpoint()
                self._eliminate(start, min(start + PANEL, side), checkpoint)

    def solve(self, b: HostArray, adjoint: bool, checkpoint: Checkpoint) -> HostArray:
        scales = 1 if self._scales is None else self._scales[:, None]
        getrs = scipy.linalg.get_lapack_funcs("getrs", [self._lu])
        pivots = self._pivots.copy()  # SciPy renumbers them in place during a call
        with ONE_THREAD:
            if adjoint:
                x = getrs(self._lu, pivots, b.conj() * scales)[0].conj()
            else:
                x = getrs(self._lu, pivots, b, trans=1)[0] * scales
        return np.ascontiguousarray(x)

    def _eliminate(self, start: int, end: int, checkpoint: Checkpoint) -> None:
        lu, side = self._lu, len(self._lu)
        getrf, laswp = scipy.linalg.get_lapack_funcs(["getrf", "laswp"], [lu])
        trsm = scipy.linalg.get_blas_funcs("trsm", [lu])
        panel, pivots, _ = getrf(lu[start:, start:end])
        lu[start:, start:end], self._pivots[start:end] = panel, pivots + start
        corner = np.asfortranarray(panel[: end - start])
        others = iter([*range(end, side, PANEL), *range(0, start, PANEL)])

        def update() -> None:
            for first in others:
                checkpoint()
                columns = lu[:, first : first + PANEL]
                laswp(columns, self._pivots.copy(), start, end - 1, overwrite_a=True)
                if first > start:
                    top = columns[start:end] = trsm(1, corner, columns[start:end], lower=1, diag=1)
                    columns[end:] -= (top.T @ panel[end - start :].T).T

        POOL.share(update, (side - end) // (2 * PANEL) + 1)
