"""What is known of an eigenproblem A v = λ M v before its values are."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from argand.engine.errors import SolveError
from argand.engine.ir.node import Node
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.device import Device
from argand.engine.runtime.dtypes import HostArray
from argand.engine.transforms.krylov.matrices import Factoring, Sparse

WIDTH = 2  # vectors that the iteration adds at once
MOST_STEPS_AT_ONCE = 16
FEWEST_ROWS, SLOW_ROWS = 32, 48
SMALL_SIDE, LARGEST_DENSE = 1000, 4096

# The lower an eigenvalue's score, the more it is wanted.
SCORES: dict[str, Callable[[HostArray], HostArray]] = {
    "LM": lambda z: -abs(z),
    "SM": abs,
    "LR": lambda z: -z.real,
    "SR": lambda z: z.real,
    "LI": lambda z: -z.imag,
    "SI": lambda z: z.imag,
    "LA": lambda z: -z.real,
    "SA": lambda z: z.real,
    "BE": lambda z: _from_both_ends(z.real),
}


class Pencil(NamedTuple):
    """Without M, it is the identity."""

    A: Sparse
    M: Sparse | None

    def mass(self, x: Node, adjoint: bool = False) -> Node:
        return self.M.times(x, adjoint) if self.M else x


@dataclass(frozen=True, eq=False)
class Problem:
    name: str
    step: int | None  # of the graph, for errors
    device: Device
    pattern: Pattern
    mass_pattern: Pattern | None
    k: int
    which: str
    is_hermitian: bool
    is_shifted: bool
    is_single: bool  # whether the values were rounded to single precision
    tolerance: float
    max_iterations: int
    factoring: Factoring | None = None  # of A - shift M, or with no shift of M

    @property
    def side(self) -> int:
        return self.pattern.shape[0]

    @property
    def rows(self) -> int:
        """Of the basis, at most, before it is restarted."""
        is_slow = not (self.is_hermitian or self.is_shifted or self.which == "LM")
        return max(SLOW_ROWS if is_slow and not self.may_go_dense else FEWEST_ROWS, 2 * self.k + 16)

    @property
    def is_dense(self) -> bool:
        """Whether a basis would be much of the whole space."""
        return self.side < 2 * (self.rows + WIDTH)

    @property
    def may_go_dense(self) -> bool:
        """Whether LAPACK takes over if the iteration fails."""
        return self.side <= SMALL_SIDE

    @property
    def found(self) -> int:
        """All pairs of a small Hermitian matrix, since its gradients then need no solve."""
        return self.side if self.is_dense and self.is_hermitian and not self.is_ragged else self.k

    @property
    def is_ragged(self) -> bool:
        """Whether M may be singular, so that some eigenvalues are infinite."""
        return self.is_shifted and self.mass_pattern is not None

    @property
    def blur(self) -> float:
        """Ritz values that are relatively closer may be copies, or hide some."""
        return min(1e4 * self.tolerance, max(self.tolerance, 1e-6))

    @property
    def noise(self) -> float:
        """A smaller share of a cotangent may be only the pairs' error."""
        return min(max(1e-3 if self.is_single else 1e-6, 100 * self.tolerance), 0.1)

    def pencil(self, a: Node, m: Node) -> Pencil:
        mass = Sparse(self.device, self.mass_pattern, m) if self.mass_pattern else None
        return Pencil(Sparse(self.device, self.pattern, a), mass)

    def ranking(self, values: HostArray, sigma: complex, is_real: bool) -> HostArray:
        """Positions, the most wanted first. Of a real matrix, conjugates are wanted alike."""
        seen = values
        if self.is_shifted:
            seen = 1 / np.where(values == sigma, np.finfo(float).tiny, values - sigma)
        if is_real:
            seen = seen.real + 1j * abs(seen.imag)
        scores = np.where(np.isfinite(values), SCORES[self.which](seen), np.inf)
        return np.lexsort((-values.real, -values.imag, scores))

    def error(self, message: str) -> SolveError:
        error = SolveError(f"{self.name}: {message}")
        error.step = self.step
        return error


def _from_both_ends(values: HostArray) -> HostArray:
    below = np.argsort(np.argsort(values, kind="stable"))
    return np.minimum(2 * below + 1, 2 * (values.size - 1 - below))
