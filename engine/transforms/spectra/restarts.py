"""The Krylov-Schur method: grow a basis, cut it back to its best part, and so on."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from argand.engine.runtime.dtypes import Array, HostArray
from argand.engine.transforms.spectra.arnoldi import Arnoldi
from argand.engine.transforms.spectra.problem import WIDTH, Problem
from argand.engine.transforms.spectra.run import Rank
from argand.engine.transforms.spectra.small import Schur, groups_of, with_copies

SWAMPING = 1e4  # how much larger than another a wanted value may be, near a shift
SMALL_VALUE = 1e-2  # of the largest; smaller ones are found to the same absolute accuracy
QUICKENING = 0.9  # of the steps that the latest rate predicts, since the rate rises
PATIENCE = 5  # steps for each row of a small matrix
FAR_OFF = 1e-4  # a residual from which it still pays to begin anew
PLAIN_TO_SEE = 1e-8  # the residual by which every copy of a value has come into view


class Swamped(Exception):
    """The shift is so near an eigenvalue that the others, about `reach` away, are lost."""

    def __init__(self, reach: float) -> None:
        self.reach = reach


class Outgrown(Exception):
    """Another operator would be quicker. The two rows of `start` mix the best vectors so far."""

    def __init__(self, start: Array) -> None:
        self.start = start


class Stalled(Exception):
    """It has taken longer than a dense solution would."""


class Restarts:
    """A search for the `count` best of the operator's values."""

    def __init__(
        self,
        problem: Problem,
        basis: Arnoldi,
        count: int,
        rank: Rank,
        is_outgrown: Callable[[HostArray], bool] = lambda _: False,
    ) -> None:
        """`is_outgrown` sees the ranked Ritz values at each restart, while the end is far off."""
        self.problem, self.basis, self.count, self.rank = problem, basis, count, rank
        self._is_outgrown = is_outgrown
        self._steps_to_see = 0  # that the first round took to bring its values into view

    def search(self, start: Array = None) -> Schur:
        """The best values, and any further copies of them that came into view.

        Each round finds two copies of a value. If it finds both, there may be more.
        """
        self.basis.begin(start)
        for number in itertools.count(1):
            whole, chosen, blur = self._converge()
            groups = groups_of(whole.values[chosen], blur)
            copies = np.bincount(groups)
            copies[groups[self.count :]] = 0  # more of those that k cuts would change nothing
            if copies.max() < WIDTH * number:
                break
            self.basis.cut(whole.leading(chosen))
            self.basis.begin()
        return whole.leading(chosen)

    def _converge(self) -> tuple[Schur, HostArray, float]:
        """All Ritz values, the chosen ones, and how near two must be to hide more copies."""
        problem, basis, count = self.problem, self.basis, self.count
        first, fewest = basis.steps, self._steps_to_see
        steps, before = max(count + 4, fewest), math.inf
        while True:
            room = min((problem.rows - basis.size) // WIDTH, problem.max_iterations - basis.steps)
            most, done = max(room if before == math.inf else min(steps, room), 1), basis.steps
            basis.expand(min(steps, most), most)
            whole, steps, taken = basis.schur(), basis.steps - done, basis.steps - first
            ranked = self.rank(whole.values)
            scale = self._scale(whole.values, ranked)
            blur = problem.blur * scale
            chosen = with_copies(whole.values, ranked, count, blur)[: (count + problem.rows) // 2]
            residual = basis.residuals(whole.leading(chosen).Z).max() / scale
            if residual <= max(problem.tolerance, PLAIN_TO_SEE):
                self._steps_to_see = self._steps_to_see or taken
            if residual <= problem.tolerance and basis.size >= count and taken >= fewest:
                return whole, chosen, blur
            self._check_patience(residual)
            # Look again when, at the latest rate, it should be done.
            excess = math.log(max(residual / problem.tolerance, 2))
            rate = (before - excess) / steps if before < math.inf else excess / count / 2
            steps, before = math.ceil(QUICKENING * excess / max(rate, 1e-3)), excess
            steps = fewest - taken if residual <= problem.tolerance else steps
            if basis.size + min(steps, 2) * WIDTH > problem.rows:
                if residual > FAR_OFF and not fewest and self._is_outgrown(whole.values[ranked]):
                    shares = np.random.default_rng(0).normal(size=(count + WIDTH, WIDTH))
                    raise Outgrown(basis.vectors(whole.Z[:, ranked[: len(shares)]] @ shares))
                kept = chosen.size + (problem.rows - chosen.size) // 3
                order = [*chosen, *ranked[~np.isin(ranked, chosen)]]
                basis.cut(whole.leading(np.array(order[:kept])))

    def _scale(self, values: HostArray, ranked: HostArray) -> float:
        """What residuals are relative to."""
        least, most = abs(values[ranked[: self.count]]).min(), abs(values).max()
        if not self.problem.is_shifted:
            return float(max(least, SMALL_VALUE * most, np.finfo(float).tiny))
        limit = {"LM": SWAMPING, "SM": math.inf}.get(self.problem.which, SWAMPING**2)
        if values.size > self.count and most > limit * least:
            raise Swamped(1 / max(least, most * 1e-12))
        return float(least)

    def _check_patience(self, residual: float) -> None:
        problem, steps = self.problem, self.basis.steps
        if problem.may_go_dense and steps > PATIENCE * problem.side:
            raise Stalled
        if steps >= problem.max_iterations:
            raise problem.error(
                f"no convergence: the relative residual reached is {residual:.1e} after"
                f" {steps:,} iterations, and the tolerance is {problem.tolerance:.1e}"
                + ("" if problem.is_shifted else "; a sigma near the wanted values would help")
            )
