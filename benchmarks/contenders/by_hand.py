"""NumPy and SciPy, or CuPy on a GPU, with adjoints written by hand and index maps hoisted."""

import importlib
from typing import Any

from benchmarks.contenders import Step
from benchmarks.contenders.index_maps import index_maps
from benchmarks.families import Array, Matrix
from benchmarks.jobs import Problem

LIBRARIES = {
    "cpu": ["numpy", "scipy.sparse", "scipy.sparse.linalg"],
    "gpu": ["cupy", "cupyx.scipy.sparse", "cupyx.scipy.sparse.linalg"],
}
CACHED_ENTRIES = 2048  # on a CPU, this many gathered rows of a dense matrix stay in cache


def prepare(problem: Problem) -> Step:
    step: Step = getattr(ByHand(problem), problem.job.name)
    return step


class ByHand:
    """One method for each job. `a` and `b` are the inputs' values."""

    def __init__(self, problem: Problem) -> None:
        self.on_gpu = problem.workload.device == "gpu"
        xp, self.sparse, self.linalg = map(
            importlib.import_module, LIBRARIES[problem.workload.device]
        )
        self.xp: Any = xp
        values = [xp.asarray(array) for array in problem.values]
        self.a, self.b = values[0], values[-1]
        self.maps = {name: xp.asarray(array) for name, array in index_maps(problem).items()}
        if "rows" in self.maps:
            A = problem.inputs[0].tocsr()
            self.A = self._csr(self.a, xp.asarray(A.indices), xp.asarray(A.indptr), A.shape[1])
        if "starts" in self.maps:  # A @ B is linear in each operand's values
            starts, a, b = (self.maps[name].astype("int32") for name in ("starts", "a", "b"))
            self.of_a = self._csr(xp.empty(len(a), self.a.dtype), a, starts, len(self.a))
            self.of_b = self._csr(xp.empty(len(b), self.a.dtype), b, starts, len(self.b))

    def abs(self, _: float) -> tuple[Array, ...]:
        modulus = self.xp.abs(self.a)
        return modulus.sum(), self.a * (1 / modulus)

    def sqrt(self, _: float) -> tuple[Array, ...]:
        root = self.xp.sqrt(self.a)
        loss = root.real.sum()
        root *= 0.5 / self.xp.abs(self.a)
        return loss, root

    def add(self, _: float) -> tuple[Array, ...]:
        in_a, in_b = self.maps["a"], self.maps["b"]
        shared = self.a.take(in_a)
        shared += self.b.take(in_b)
        shared *= 2
        da, db = 2 * self.a, 2 * self.b
        da[in_a] = db[in_b] = shared
        return (self._energy(da) + self._energy(db) - self._energy(shared)) / 4, da, db

    def multiply(self, _: float) -> tuple[Array, ...]:
        in_a, in_b = self.maps["a"], self.maps["b"]
        a, b = self.a.take(in_a), self.b.take(in_b)
        loss, g = self._energy_and_gradient(a * b)
        da, db = (self.xp.zeros(len(x), x.dtype) for x in (self.a, self.b))
        da[in_a], db[in_b] = self._conj_times(b, g), self._conj_times(a, g)
        return loss, da, db

    def divide(self, _: float) -> tuple[Array, ...]:
        inverse = self.xp.reciprocal(self.b)
        quotient = self.a * inverse
        loss = self._energy(quotient)
        da = self._conj_times(inverse, quotient)
        da *= 2
        db = self._conj_times(quotient, da)
        db *= -1
        return loss, da, db

    def chain(self, _: float) -> tuple[Array, ...]:
        factor = self.b + 1
        g = self.a * factor
        modulus = self.xp.abs(self.xp.sqrt(g))
        g *= 0.5 / (modulus * modulus * modulus)
        return modulus.sum(), self._conj_times(factor, g), self._conj_times(self.a.copy(), g)

    def matvec(self, _: float) -> tuple[Array, ...]:
        loss, g = self._energy_and_gradient(self.A @ self.b)
        return loss, self._sampled(g, self.b), self._adjoint(self.A, g)

    matmat = matvec

    def spgemm(self, _: float) -> tuple[Array, ...]:
        self.of_a.data = self.b.take(self.maps["b"])
        self.of_b.data = self.a.take(self.maps["a"])
        loss, g = self._energy_and_gradient(self.of_a @ self.a)
        return loss, self._adjoint(self.of_a, g), self._adjoint(self.of_b, g)

    def solve(self, s: float) -> tuple[Array, ...]:
        factors = self.linalg.splu(
            (self.A * s).tocsc(),
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0.001,
            options={"SymmetricMode": True},
        )
        x = factors.solve(self.b)
        db = factors.solve(2 * x, trans="H")
        return self._energy(x), self._sampled(-s * db, x), db

    def _csr(self, values: Array, cols: Array, starts: Array, width: int) -> Matrix:
        return self.sparse.csr_matrix((values, cols, starts), shape=(len(starts) - 1, width))

    def _energy(self, z: Array) -> Array:
        return self.xp.vdot(z, z).real

    def _energy_and_gradient(self, z: Array) -> tuple[Array, Array]:
        """Overwrites z."""
        return self._energy(z), self.xp.multiply(z, 2, out=z)

    def _conj_times(self, z: Array, g: Array) -> Array:
        """Overwrites z."""
        return self.xp.multiply(self.xp.conj(z, out=z), g, out=z)

    def _adjoint(self, matrix: Matrix, g: Array) -> Array:
        product = matrix.T @ g.conj()
        return self.xp.conj(product, out=product)

    def _sampled(self, g: Array, x: Array) -> Array:
        """g @ x.H on A's pattern."""
        rows, cols = self.maps["rows"], self.maps["cols"]
        if x.ndim == 1:
            result = g.take(rows)
            result *= x.conj().take(cols)
            return result
        if self.on_gpu:
            return (g[rows] * x.conj()[cols]).sum(axis=1)
        result = self.xp.empty_like(self.a)
        for start in range(0, len(rows), CACHED_ENTRIES):
            part = slice(start, start + CACHED_ENTRIES)
            self.xp.vecdot(x.take(cols[part], 0), g.take(rows[part], 0), out=result[part])
        return result
