"""A Krylov basis, and the operator's matrix in it. The rows are made orthogonal only as needed.

The tape takes a few steps that each heed only the latest rows, as Lanczos' method does. Then one
pass over the basis measures how far the new rows lean towards the old, and the host allows for that
in the small matrices. A step that leans too far is mended, and those after it are taken again.
"""

import itertools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.linalg

from argand.engine.runtime.dtypes import Array, HostArray
from argand.engine.transforms.spectra.problem import MOST_STEPS_AT_ONCE, WIDTH
from argand.engine.transforms.spectra.run import Run
from argand.engine.transforms.spectra.small import Schur, stoppable

# (basis, front, first, end, steps, reach) -> what `expansion.expand` gives, on the host
Grow: TypeAlias = Callable[[Array, Array, int, int, int, int], list[HostArray]]

NEAR = 2 * WIDTH  # rows, which for a Hermitian operator hold all of an image that is not new
CACHED_BYTES = 1 << 20  # a smaller basis is read whole at each step
# How far a row leans is its distance from its orthonormal form. Rounding errors grow by as much.
MOST_LEANING, MOST_HERMITIAN_LEANING = 2000, 30  # the symmetry of H suffers by its square
SLIGHT, UPRIGHT = 1e-4, 1e-12  # rows that leant by more are measured again, or straightened
FIRST_STEPS = 5
NEGLIGIBLE = 1e-14  # of a row; if no more of it is new, a random one goes in its place


class Arnoldi:
    """With the rows as columns, they are Q R for an orthonormal Q, and Op Q[:, :size] = Q H.

    The two rows after `size` are the front, whose images aren't known yet.
    """

    def __init__(self, run: Run, grow: Grow) -> None:
        self._run, self._grow, problem, dtype = run, grow, run.problem, run.kernels.dtype
        self.is_hermitian = problem.is_hermitian and not problem.mass_pattern
        rows = problem.rows + WIDTH
        self._rows = run.device.empty(rows * problem.side, dtype).reshape(rows, problem.side)
        self._H, self._R = np.zeros((rows, rows), dtype), np.eye(rows, dtype=dtype)
        self.size = self.steps = 0
        self._most_leaning = MOST_HERMITIAN_LEANING if self.is_hermitian else MOST_LEANING
        self._unsure = rows  # the first row whose column of R is assumed, and may be off
        self._seeds = itertools.count()
        self._is_restarted = True  # so that the next image may lie along any row
        self._reach = rows if self._rows.nbytes < CACHED_BYTES else NEAR
        self._steps_at_once, self._ceiling = FIRST_STEPS, MOST_STEPS_AT_ONCE - 1

    def begin(self, front: Array = None) -> None:
        """Go on from a new front, by default a random one. The old must be negligible."""
        new = slice(self.size, self.size + WIDTH)
        self._rows[new] = self._random_pair() if front is None else front
        self._H[new], self._is_restarted = 0, True
        self._mend(self.size)

    def schur(self) -> Schur:
        return stoppable(Schur.of, self._H[: self.size, : self.size], self.is_hermitian)

    def residuals(self, Z: HostArray) -> HostArray:
        """Of Ritz or Schur vectors."""
        lengths: HostArray = np.linalg.norm(self._coupling() @ Z, axis=0)
        return lengths

    def vectors(self, Z: HostArray) -> Array:
        """The columns of Q Z, as rows."""
        if np.iscomplexobj(Z) and np.isrealobj(self._R):
            return self.vectors(Z.real) + 1j * self.vectors(Z.imag)
        return self._mixed(Z)

    def cut(self, kept: Schur) -> None:
        """Keep an invariant subspace of H, and the front."""
        size, coupling = kept.values.size, self._coupling() @ kept.Z
        weights = np.zeros((self.size + WIDTH, size + WIDTH), self._R.dtype)
        weights[: self.size, :size], weights[self.size :, size:] = kept.Z, np.eye(WIDTH)
        self._replace(0, weights)
        self._H[...], self._R[...] = 0, np.eye(len(self._R))
        self._H[:size, :size], self._H[size : size + WIDTH, :size] = kept.T, coupling
        self.size, self._is_restarted = size, True

    def expand(self, fewest: int, most: int) -> None:
        """Some steps, in as few bursts as it can."""
        first = self.steps
        while (taken := self.steps - first) < fewest:
            self._burst(min(self._steps_at_once + self._is_restarted, most - taken))

    def _burst(self, steps: int) -> None:
        start, known, H, R = self.size, self.size + WIDTH, self._H, self._R
        first = 0 if self._is_restarted else max(known - self._reach, 0)
        self._straighten(first, known)
        multiples, triangles = self._grow(
            self._rows, self._rows[start:known], first, known, steps, self._reach
        )
        images = multiples.reshape(-1, len(R))[: steps * WIDTH].T.copy()  # in terms of the rows
        for at, triangle in enumerate(triangles.reshape(-1, WIDTH, WIDTH)[:steps]):
            images[known + at * WIDTH :][:WIDTH, at * WIDTH : (at + 1) * WIDTH] = triangle.T
        if not np.isfinite(images).all():
            raise FloatingPointError
        leanings = self._measure(known, known + steps * WIDTH)
        sound = int(np.cumprod(leanings <= self._most_leaning).sum()) // WIDTH
        taken = min(sound + 1, steps)
        size, end = start + taken * WIDTH, known + taken * WIDTH
        in_Q = R[:end, :end].copy()
        if sound < steps:
            in_Q[:, size:] = self._mend(size)
        images = in_Q @ images[:end, : size - start] - H[:end, :start] @ R[:start, start:size]
        H[:end, start:size] = _over(images, R[start:size, start:size])
        self._adapt(steps, sound, leanings)
        self.size, self.steps, self._is_restarted = size, self.steps + taken, False

    def _measure(self, known: int, end: int) -> HostArray:
        """Extends R to the new rows, as far as they are independent. Gives how they lean."""
        first, self._unsure = min(self._unsure, known), len(self._R)
        R, products = self._R, self._run.overlaps(self._rows[:end], self._rows[first:end], first)
        assumed = R[:known, :known].copy()
        above = _solved(R[:first, :first], products[:first], True)
        potrf = scipy.linalg.get_lapack_funcs("potrf", [R])
        R[first:end, first:end], failed = potrf(products[first:] - above.conj().T @ above)
        R[:first, first:end], end = above, first + failed - 1 if failed else end
        if end < known:
            raise FloatingPointError
        if first < known:  # Q itself has changed a little
            change, H = _over(R[:known, :known], assumed), self._H[:known, : self.size]
            H[...] = _over(change @ H, change[: self.size, : self.size])
        upright = np.eye(end, end - known, -known)
        leanings: HostArray = np.linalg.norm(_solved(R[:end, :end], upright) - upright, axis=0)
        return leanings

    def _adapt(self, steps: int, sound: int, leanings: HostArray) -> None:
        """Plans the next burst, taking the leaning to grow by a constant factor."""
        if sound < min(steps, 2) and self._reach == NEAR:  # far from Hermitian
            self._reach, self._ceiling = len(self._R), MOST_STEPS_AT_ONCE - 1
        elif sound < steps:
            self._steps_at_once = self._ceiling = max(sound, 1)
        else:
            before, last = np.append(1, leanings.reshape(-1, WIDTH).max(axis=1) + UPRIGHT)[-2:]
            more = math.log(self._most_leaning / 2 / last, max(last / before, 8))
            is_telling = last < SLIGHT or not self._is_restarted  # as the first burst leans less
            most = min((1 + is_telling) * self._steps_at_once, self._ceiling)
            self._steps_at_once = min(max(steps + math.floor(0.7 * more), 1), most)

    def _straighten(self, first: int, end: int) -> None:
        """Makes some of the last rows equal to their columns of Q."""
        wanted = np.eye(end, end - first, -first)
        leaning = np.flatnonzero(abs(self._R[:end, first:end] - wanted).max(axis=0) > UPRIGHT)
        if leaning.size:
            first, wanted = first + leaning[0], wanted[:, leaning[0] :]
            self._replace(first, wanted)
            self._R[:end, first:end] = wanted

    def _mend(self, first: int) -> HostArray:
        """Frees two rows from those before them. Gives what they were, in terms of Q."""
        old = np.zeros((first + WIDTH, WIDTH), self._R.dtype)
        for at, column in enumerate(old.T, start=first):
            row, is_own = self._rows[at : at + 1], True
            while True:
                products = self._run.overlaps(self._rows[: at + 1], row)
                along = _solved(self._R[:at, :at], products[:at], True)[:, 0]
                squared = products[at, 0].real
                across = squared - np.vdot(along, along).real
                column[:at] += is_own * along
                if not squared > NEGLIGIBLE**2:
                    row[0], is_own = self._random_pair()[0], False
                elif across > squared / 2:
                    break
                else:
                    weights = np.append(-_solved(self._R[:at, :at], along), 1)[:, None]
                    self._run.mixed(self._rows[: at + 1], weights, row)
            self._R[: at + 1, at] = [*along, across**0.5]
            column[at] = is_own * across**0.5
        return old

    def _random_pair(self) -> Array:
        return self._run.kernels.start(next(self._seeds))

    def _coupling(self) -> HostArray:
        return self._H[self.size : self.size + WIDTH, : self.size]

    def _replace(self, first: int, Z: HostArray) -> None:
        """Some rows, by the columns of Q Z."""
        self._mixed(Z, self._rows[first : first + Z.shape[1]])
        if abs(self._R[: len(Z), : len(Z)] - np.eye(len(Z))).max() > SLIGHT:
            self._unsure = min(self._unsure, first)

    def _mixed(self, Z: HostArray, out: Array = None) -> Array:
        """The columns of Q Z, as rows."""
        end = len(Z)
        return self._run.mixed(self._rows[:end], _solved(self._R[:end, :end], Z), out)


def _over(x: HostArray, triangle: HostArray) -> HostArray:
    return _solved(triangle, x.conj().T, True).conj().T


def _solved(triangle: HostArray, b: HostArray, adjoint: bool = False) -> HostArray:
    if not b.size:
        return b
    trtrs = scipy.linalg.get_lapack_funcs("trtrs", [triangle])
    x: HostArray = trtrs(triangle, b, trans=2 * adjoint)[0]
    return x
