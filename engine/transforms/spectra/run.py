"""What all methods share in one run of a search: the matrices, their sizes, and the checks."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.linalg

from argand.engine.runtime.dtypes import Array, HostArray
from argand.engine.transforms.krylov import basis_blocks
from argand.engine.transforms.krylov.systems import fault
from argand.engine.transforms.spectra.kernels import Kernels
from argand.engine.transforms.spectra.small import with_copies

Rank: TypeAlias = Callable[[HostArray], HostArray]  # positions of values, the most wanted first

LENIENCY = 100  # of the final check, over the tolerance
COINCIDENT, SINGLE_COINCIDENT = 1e-10, 1e-6  # relative to the values
ROUNDING = 1e-13  # relative to the matrix


class Pairs(NamedTuple):
    values: HostArray
    rows: Array  # the vectors


class Run:
    """Here and in the methods, `adjoint` means the adjoint pencil, whose values are conjugate."""

    def __init__(self, kernels: Kernels, sigma: Any) -> None:
        self.kernels, self.problem, self.device = kernels, kernels.problem, kernels.problem.device
        self.checkpoint = kernels.checkpoint
        self.sigma = self.shift = sigma
        self.factored: list[Any] = []
        self.sizes = self._survey()
        self.unit = self.sizes[0] / self.sizes[1]  # of eigenvalues

    def move(self, distance: float) -> None:
        self.shift, self.factored = self.shift + distance, []

    def _survey(self) -> list[float]:
        problem, sizes = self.problem, [1.0, 1.0]
        if not np.isfinite(self.sigma):
            raise problem.error("sigma is NaN or infinity")
        for at, (size, fits) in enumerate(self.kernels.survey()):
            name = "AM"[at]
            if not np.isfinite(size):
                pattern = problem.mass_pattern if at and problem.mass_pattern else problem.pattern
                cause = fault(pattern, self.device.download(self.kernels.matrices[at]), name)
                raise problem.error(cause or f"the rows of {name} overflow")
            if not fits:
                raise problem.error(
                    f"{name} is not Hermitian; use eigs, or average it with its adjoint"
                )
            sizes[at] = size or 1.0
        return sizes

    def closeness(self, values: HostArray, scales: HostArray | float | None = None) -> HostArray:
        """How near another must be to each value to count as the same."""
        problem = self.problem
        error = 100 * problem.tolerance**2 if problem.is_hermitian else 10 * problem.tolerance
        relative = max(SINGLE_COINCIDENT if problem.is_single else COINCIDENT, error)
        floor = ROUNDING * (self.unit if scales is None else scales)
        return relative * abs(values) + floor

    def errors(self, pairs: Pairs, adjoint: bool) -> tuple[HostArray, HostArray]:
        """Each pair's backward error, and the scale of the rounding in its value."""
        values, rows = pairs
        bounds = self.sizes[0] + abs(values) * self.sizes[1]
        residuals, squares, terms = self.kernels.residuals(values, 1 / bounds, rows, adjoint)
        is_normwise = self.problem.is_dense or not self.problem.is_shifted
        scales = np.full(len(rows), self.unit) if is_normwise else terms / squares / self.sizes[1]
        return np.sqrt(residuals / squares), scales

    @property
    def allowed(self) -> float:
        """A Hermitian matrix in single precision is so only to its rounding."""
        is_rough = self.problem.is_single and self.problem.is_hermitian
        return max(LENIENCY * self.problem.tolerance, 1e-4 if is_rough else 1e-9)

    def within(self, rows: Array, count: int, rank: Rank) -> Pairs:
        """The pairs of a Hermitian pencil in an invariant subspace, orthonormal in M."""
        A, M = (self.overlaps(rows, self.kernels.times(name, rows)) for name in "AM")
        with self.needing_definite():
            values, vectors = scipy.linalg.eigh(A, M)
        chosen = with_copies(values, rank(values), count, self.closeness(values))
        return Pairs(values[chosen], self.mixed(rows, vectors[:, chosen]))

    def overlaps(self, rows: Array, vectors: Array, below: int | None = None) -> HostArray:
        """As `basis_blocks.overlaps`."""
        return basis_blocks.overlaps(self.device, rows, vectors, below, self.checkpoint)

    def mixed(self, rows: Array, weights: HostArray, out: Array = None) -> Array:
        """A row for each column of weights. `out` may be among the rows."""
        if out is None:
            shape = (weights.shape[1], rows.shape[1])
            out = self.device.empty(math.prod(shape), rows.dtype).reshape(shape)
        basis_blocks.mix(self.device, rows, weights, out, self.checkpoint)
        return out

    @contextlib.contextmanager
    def needing_definite(self) -> Iterator[None]:
        try:
            yield
        except np.linalg.LinAlgError as error:
            raise self.problem.error("M is not positive definite; use eigs") from error
