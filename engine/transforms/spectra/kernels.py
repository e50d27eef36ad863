"""The compiled parts of a search, on the values of one run."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Checkpoint
from argand.engine.ir.node import Node, literal, zeros
from argand.engine.ir.primitives.dense import concat, reduce, transpose
from argand.engine.patterns.identity import identity_pattern
from argand.engine.runtime.budget import Claim
from argand.engine.runtime.dtypes import BOOL, FLOAT64, INT64, Array, DType, HostArray, is_complex
from argand.engine.transforms.krylov.basis import Basis
from argand.engine.transforms.krylov.matrices import Sparse, on_columns
from argand.engine.transforms.krylov.vectors import noise
from argand.engine.transforms.spectra import filtering
from argand.engine.transforms.spectra.expansion import expand
from argand.engine.transforms.spectra.pairing import Pair
from argand.engine.transforms.spectra.problem import WIDTH, Pencil, Problem
from argand.engine.transforms.spectra.routines import Routine
from argand.engine.transforms.spectra.spectrum import scaled

ASYMMETRY, SINGLE_ASYMMETRY = 1e-10, 1e-5
SOLVE_ERROR = 1e-14


class Way(NamedTuple):
    adjoint: bool = False
    careful: bool = False  # whether solves are checked and refined


class Kernels:
    """Each is compiled when it is first needed, and cached. `dtype` is that of the basis."""

    def __init__(
        self,
        backend: Backend,
        problem: Problem,
        matrices: Sequence[Array],
        dtype: DType,
        checkpoint: Checkpoint,
        claim: Claim,
    ) -> None:
        self.backend, self.problem, self.matrices, self.dtype = backend, problem, matrices, dtype
        self.checkpoint, self._claim = checkpoint, claim
        self._bound: dict[Hashable, Callable[..., list[Any]]] = {}

    def _call(
        self, name: Hashable, function: Callable[..., Sequence[Node]], *args: Any
    ) -> list[Any]:
        """`function(pencil, *nodes)`. Numbers and host arrays among the arguments are uploaded."""
        device, problem = self.problem.device, self.problem
        patterns = problem.pattern, problem.mass_pattern
        given, types = list(args), [((), BOOL)] * len(args)  # as for factors, which are objects
        for at, x in enumerate(args):
            if isinstance(x, np.ndarray | np.generic | int | float):
                x = np.asarray(x)
                given[at], types[at] = device.upload(x.reshape(-1)), (x.shape, x.dtype)
            elif isinstance(x, device.xp.ndarray):
                given[at], types[at] = x.reshape(-1), (x.shape, x.dtype)

        def make() -> Routine:
            def of_values(a: Node, m: Node, *rest: Node) -> Sequence[Node]:
                return function(problem.pencil(a, m), *rest)

            fixed = [(x.shape, x.dtype) for x in self.matrices]
            with device.budget.holding(patterns):
                return Routine(self.backend, of_values, fixed, types, patterns)

        if (key := (name, *types)) not in self._bound:
            routine = device.cache.get((problem, patterns, key), make)
            self._claim.grow(routine.held_bytes, f"the work of {problem.name}")
            self._bound[key] = routine.bind(self.matrices, self.checkpoint)
        return self._bound[key](*given)

    def _on_host(self, results: Sequence[Array]) -> list[HostArray]:
        return [self.problem.device.download(x) for x in results]

    def survey(self) -> list[HostArray]:
        """For A, and M if there is one: its mean row's size, and whether it may be what it must."""
        problem = self.problem
        tolerance = SINGLE_ASYMMETRY if problem.is_single else ASYMMETRY

        def facts(matrix: Sparse) -> Node:
            fits = _is_hermitian(matrix, tolerance) if problem.is_hermitian else None
            size = abs(matrix.values).sum() / problem.side
            pair = [size, fits.cast(FLOAT64) if fits else literal(1, FLOAT64)]
            return concat([x.reshape((1,)) for x in pair], 0)

        return self._on_host(self._call("survey", lambda pencil: [facts(x) for x in pencil if x]))

    def factor(self, shift: np.generic) -> list[Any]:
        """The values to factor, and their factors."""
        problem, factoring = self.problem, self.problem.factoring
        assert factoring

        def factor(pencil: Pencil, shift: Node) -> list[Node]:
            ones = literal(1, FLOAT64).fill((problem.side,))
            M = pencil.M or Sparse(
                problem.device, identity_pattern(problem.device, ones.size), ones
            )
            if problem.is_shifted:
                a, m = (x.on(factoring.pattern).values for x in (pencil.A, M))
                values = a - shift * m
                return [values, factoring(values).node]
            factors = factoring(values := M.values + shift)  # which is 0, but of the right type
            return [values, factors.node, factors.solve(zeros((ones.size, 1), self.dtype))]

        return self._call("factor", factor, shift)[:2]

    def start(self, seed: int) -> Array:
        """Two random rows."""
        device, side = self.problem.device, self.problem.side

        def start(_: Pencil, seed: Node) -> list[Node]:
            parts = [noise(device, side, (seed * 4 + at) * -1 - 1000) for at in range(2 * WIDTH)]
            if is_complex(self.dtype):
                parts = [parts[at].map("complex", parts[WIDTH + at]) for at in range(WIDTH)]
            return [concat(parts[:WIDTH], 0).reshape((WIDTH, side))]

        return self._call("start", start, seed)[0]

    def expand(
        self, way: Way, filter: filtering.Filter, factored: Sequence[Any], *args: Any
    ) -> list[HostArray]:
        """`factored` is what `factor` gave, and the rest are as for an `arnoldi.Grow`."""
        problem, (adjoint, careful) = self.problem, way

        def grow(pencil: Pencil, array: Node, front: Node, *rest: Node) -> list[Node]:
            first, end, steps, reach, centre, scale, pairs, *factored = rest
            matrix = pencil.M if problem.is_shifted else pencil.A
            matrix = matrix.adjoint() if matrix and adjoint else matrix
            as_columns = not (matrix and matrix.prefers_rows(self.dtype))

            def operator(x: Pair) -> Node:
                if filtering.suits(problem):
                    x = x._replace(array=filtering.apply(pencil.A, centre, scale, pairs, x))
                    return x.laid_out(False).array
                if matrix:
                    times = matrix.times if as_columns else matrix.times_often
                    x = x._replace(array=times(x.array))
                if problem.factoring:
                    factors = problem.factoring(factored[0])._replace(node=factored[1])
                    b, tolerance = x.laid_out(True).array, SOLVE_ERROR if careful else None
                    x = Pair(x.device, factors.solve(b, adjoint, "ignore", tolerance), True)
                return x.laid_out(False, scale).array

            start = Pair(problem.device, front).laid_out(as_columns)
            return expand(operator, Basis(array, end, first), start, steps, reach)

        return self._on_host(self._call(way, grow, *args, *filter, *factored)[:2])

    def times(self, name: str, rows: Array) -> Array:
        """A or M times some rows."""

        def times(pencil: Pencil, rows: Node) -> list[Node]:
            return [on_columns(pencil.A.times if name == "A" else pencil.mass, rows)]

        is_identity = name == "M" and not self.problem.mass_pattern
        return rows if is_identity else self._call(name, times, rows)[0]

    def residuals(
        self, values: HostArray, scales: HostArray, rows: Array, adjoint: bool
    ) -> list[HostArray]:
        """For rows x and values λ, the squared norms of (A x - λ M x) * scale and of x. If it is
        shifted, the last is also weighted by the sizes of A's rows."""

        def residuals(pencil: Pencil, rows: Node, values: Node, scales: Node) -> list[Node]:
            x, A = transpose(rows, (1, 0)), pencil.A
            residual = A.times(x, adjoint) - scaled(pencil.mass(x, adjoint), values)
            squares = terms = rows.map("squared_abs")
            if self.problem.is_shifted:
                terms = scaled(squares, A.row_sizes())
            errors = scaled(residual, scales).map("squared_abs")
            sums = reduce(errors, [0]), reduce(squares, [1]), reduce(terms, [1])
            return [y.reshape(values.shape) for y in sums]

        given = rows, values.astype(rows.dtype), scales
        return self._on_host(self._call(("residuals", adjoint), residuals, *given))


def _is_hermitian(A: Sparse, tolerance: float) -> Node:
    """But for this share of each row's size. A random vector shows it, with no mirror to plan."""
    x = noise(A.device, A.pattern.shape[0], literal(0, INT64))
    x = (x + x.map("less", 0).map("where", literal(-0.5, FLOAT64), 0.5)).cast(A.values.dtype)
    gaps = abs(A.times(x) - A.times(x, adjoint=True))
    return gaps.map("greater", tolerance * A.row_sizes()).sum().map("not")
