"""The two primitives that run a search: for the pairs, and later for their left vectors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Checkpoint, HostCall, Instructions
from argand.engine.ir.node import Bundle, Node, Primitive
from argand.engine.runtime.budget import Claim
from argand.engine.runtime.dtypes import FLOAT64, INT64, Array, HostArray, complex_of, is_complex
from argand.engine.solvers import aside
from argand.engine.solvers.pivoting.blas import ONE_THREAD
from argand.engine.transforms.spectra.dense import dense_values
from argand.engine.transforms.spectra.groups import MOST_CUT, copies_of, scramble
from argand.engine.transforms.spectra.kernels import Kernels
from argand.engine.transforms.spectra.problem import Problem
from argand.engine.transforms.spectra.run import Pairs, Run
from argand.engine.transforms.spectra.searching import search
from argand.engine.transforms.spectra.small import groups_of

T = TypeVar("T")

DEPENDENT = 1e-6  # how near unit vectors are to dependent, if the matrix is defective
MATCHING = 100  # times the closeness, within which a second search finds the same value
ILL_CONDITIONED = 1e10  # of an eigenvalue that has no useful derivative
DEFECTIVE = "the matrix is defective, or nearly so, at these eigenvalues"


class Found(NamedTuple, Generic[T]):
    values: T
    rows: T  # the vectors, (count, side)
    groups: T  # a label that coinciding values share
    following: T  # these three as in `groups.Copies`
    others: T
    outside: T
    closeness: T  # for each value, how near another coincides with it
    unit: T  # the scale of the eigenvalues
    shift: T  # as it was in the end
    factored: T  # the values of the matrix that was factored


def find(problem: Problem, a: Node, m: Node, sigma: Node) -> Found[Node]:
    """It passes no gradient. `sigma` has the type of the iteration."""
    count, dtype = problem.found, sigma.dtype if problem.is_hermitian else complex_of(sigma.dtype)
    types = Found(
        ((count,), FLOAT64 if problem.is_hermitian else dtype),
        ((count, problem.side), dtype),
        ((count,), INT64),
        ((count,), INT64),
        ((count,), INT64),
        ((MOST_CUT, problem.side), dtype),
        ((count,), FLOAT64),
        ((), FLOAT64),
        ((), sigma.dtype),
        ((problem.factoring.pattern.nnz if problem.factoring else 1,), sigma.dtype),
    )
    return Found(*Bundle(Search(problem), (a, m, sigma), types).results())


def left_rows(problem: Problem, a: Node, m: Node, sigma: Node, found: Found[Node]) -> Node:
    """The left vectors W, as rows, with Wᴴ M V = I."""
    args = (a, m, sigma, found.values, found.rows, found.closeness, found.shift)
    return Node(LeftSearch(problem), args, found.rows.shape, found.rows.dtype)


@dataclass(frozen=True)
class Search(Primitive):
    problem: Problem

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        problem, device = self.problem, backend.device

        def on_host(checkpoint: Checkpoint, *arrays: Array) -> None:
            a, m, sigma, *rest = arrays
            with ONE_THREAD, aside.watching(checkpoint), Claim(device.budget) as claim:
                kernels = Kernels(backend, problem, (a, m), sigma.dtype, checkpoint, claim)
                try:
                    results = self.results(Run(kernels, device.download(sigma)[0]), *rest)
                except np.linalg.LinAlgError as error:
                    raise problem.error(f"no convergence: {error}") from error
            for out, x in zip(arrays[len(inputs) :], results, strict=True):
                is_on_host = isinstance(x, np.ndarray | np.generic | float)
                out[...] = device.upload(np.ravel(x)) if is_on_host else x.reshape(-1)

        return HostCall(on_host, [*inputs, *outputs], holds=[problem.pattern, problem.mass_pattern])

    def results(self, run: Run, *_: Array) -> Sequence[Array]:
        problem, device, is_real = self.problem, run.device, not is_complex(run.kernels.dtype)
        (values, rows), scales = search(
            run, problem.found, lambda values: problem.ranking(values, run.sigma, is_real)
        )
        count = problem.found
        if problem.is_hermitian:
            order = np.lexsort((values, np.arange(values.size) >= problem.k))
            values, scales, rows = values[order], scales[order], rows[device.upload(order)]
        elif values.size > 1 and np.linalg.eigvalsh(run.overlaps(rows, rows))[0] < DEPENDENT**2:
            raise problem.error(f"{DEFECTIVE}: their vectors are not independent")
        closeness = run.closeness(values, scales)
        groups = groups_of(values, closeness)
        scramble(run, Pairs(values, rows), groups, scales)
        copies = copies_of(run, rows, groups, count)
        values, rows, groups, closeness = (x[:count] for x in (values, rows, groups, closeness))
        rest = float(run.unit), run.shift, run.factored[0] if run.factored else 0.0
        return Found(values, rows, groups, *copies, closeness, *rest)


@dataclass(frozen=True)
class LeftSearch(Search):
    def results(self, run: Run, *arrays: Array) -> Sequence[Array]:
        problem, device = self.problem, run.device
        values, closeness = (device.download(x) for x in (arrays[0], arrays[2]))
        rows = arrays[1].reshape(values.size, problem.side)
        weighted, run.shift = rows, device.download(arrays[3])[0]
        if problem.mass_pattern:
            weighted = run.kernels.times("M", rows)
        lengths = run.overlaps(weighted, weighted).diagonal().real ** 0.5
        for candidates in self._candidates(run, values.conj(), rows, closeness):
            overlaps = run.overlaps(candidates, weighted) / lengths
            if np.linalg.svd(overlaps, compute_uv=False)[-1] * ILL_CONDITIONED > 1:
                combinations = np.linalg.pinv(overlaps, rcond=0).conj() / lengths[:, None]
                return [run.mixed(candidates, combinations.T)]
        raise problem.error(f"{DEFECTIVE}, so they have no gradient")

    def _candidates(
        self, run: Run, targets: HostArray, rows: Array, closeness: HostArray
    ) -> Iterator[Array]:
        """The right vectors serve if the pencil is symmetric or Hermitian."""
        for guess in (rows.conj(), rows):
            is_left = run.errors(Pairs(targets, guess), True)[0].max() <= run.allowed
            if is_left and (
                run.problem.mass_pattern
                or np.linalg.svd(run.overlaps(guess, rows))[1][-1] > DEPENDENT
            ):
                yield guess

        problem, is_real = self.problem, not is_complex(run.kernels.dtype)
        count = targets.size
        if problem.is_dense:  # only all copies of a value are sure to hold the duals of some
            gaps = abs(dense_values(run).conj() - targets[:, None])
            count = max(count, int((gaps <= closeness[:, None]).any(axis=0).sum()))

        def rank(values: HostArray) -> HostArray:
            """As before, but those that have come near a target go first, which settles ties."""
            order = problem.ranking(values.conj(), run.sigma, is_real)
            near = abs(values[order] - targets[:, None]) <= MATCHING * closeness[:, None]
            return order[np.argsort(~near.any(axis=0), kind="stable")]

        (values, found), _ = search(run, count, rank, True)
        if (abs(values - targets[:, None]).min(axis=1) <= MATCHING * closeness).all():
            yield found
