"""Picks a method, and tries surer ones until the pairs pass the check of their residuals."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from argand.engine.errors import SolveError
from argand.engine.runtime.dtypes import HostArray
from argand.engine.transforms.spectra import filtering
from argand.engine.transforms.spectra.arnoldi import Arnoldi
from argand.engine.transforms.spectra.dense import dense_pairs
from argand.engine.transforms.spectra.kernels import Way
from argand.engine.transforms.spectra.problem import WIDTH
from argand.engine.transforms.spectra.restarts import Outgrown, Restarts, Stalled, Swamped
from argand.engine.transforms.spectra.run import COINCIDENT, Pairs, Rank, Run
from argand.engine.transforms.spectra.small import groups_of, separate, with_copies

SHIFTS = 6  # that are tried
NUDGE = 0.0073  # of the way to the farthest wanted value; odd, so as to hit no other


def search(run: Run, count: int, rank: Rank, adjoint: bool = False) -> tuple[Pairs, HostArray]:
    """The best pairs, then any further copies of them, and the scale of each value's rounding."""
    problem, error = run.problem, np.nan
    for pairs in _attempts(run, count, rank, adjoint):
        errors, scales = run.errors(pairs, adjoint)
        if (error := errors[:count].max()) <= run.allowed:
            sound = slice(np.cumprod(errors <= run.allowed).sum())
            return Pairs(pairs.values[sound], pairs.rows[sound]), scales[sound]
    causes = "" if problem.is_hermitian else "; the matrix may be defective"
    if problem.mass_pattern:
        causes += (
            "; A and M may share a null vector" if problem.is_shifted else "; M may be singular"
        )
    raise problem.error(
        f"no sound pairs were found, and the residual reached is {error:.1e}{causes}"
    )


def _attempts(run: Run, count: int, rank: Rank, adjoint: bool) -> Iterator[Pairs]:
    if not run.problem.is_dense:
        with contextlib.suppress(Stalled):
            yield from _iterations(run, count, rank, adjoint)
    if run.problem.is_dense or run.problem.may_go_dense:
        yield dense_pairs(run, count, rank, adjoint)


def _iterations(run: Run, count: int, rank: Rank, adjoint: bool) -> Iterator[Pairs]:
    """A shift moves aside if it hits an eigenvalue. Solves are checked once they have failed."""
    problem, careful = run.problem, False
    if filtering.suits(problem):
        with contextlib.suppress(FloatingPointError):
            yield _filtered(run, count, rank)
    for _ in range(SHIFTS):
        is_last = careful or not problem.factoring
        try:
            yield _iterated(run, count, rank, Way(adjoint, careful))
            if is_last:
                return
        except Swamped as swamped:
            run.move(NUDGE * swamped.reach)
            continue
        except FloatingPointError:
            if is_last and not problem.is_shifted:
                return
            if is_last:
                run.move(1e-9 * (run.unit + abs(run.shift)))
        careful = True


def _iterated(run: Run, count: int, rank: Rank, way: Way) -> Pairs:
    problem = run.problem
    if problem.factoring and not run.factored:
        try:
            run.factored = run.kernels.factor(run.shift)
        except SolveError as error:
            if problem.is_shifted:
                raise FloatingPointError from error
            raise problem.error("M is singular, which needs a sigma") from error
    shift = np.conj(run.shift) if way.adjoint else run.shift
    scale = float(run.unit + abs(shift) if problem.is_shifted else 1 / run.unit)

    def eigenvalues(values: HostArray) -> HostArray:
        return shift + scale / values if problem.is_shifted else values / scale

    with _basis(run, way, filtering.Filter(0.0, scale)) as basis:
        try:
            schur = Restarts(problem, basis, count, lambda x: rank(eigenvalues(x))).search()
        except Swamped as swamped:
            raise Swamped(swamped.reach * scale) from None
        if basis.is_hermitian:
            return Pairs(eigenvalues(schur.values).real, basis.vectors(schur.Z))
        if problem.is_hermitian:
            return run.within(basis.vectors(schur.Z), count, rank)
        found, vectors = np.linalg.eig(schur.T)
        values = eigenvalues(found.astype(complex))
        chosen = with_copies(values, rank(values), count, run.closeness(values))
        groups = groups_of(found[chosen], COINCIDENT * abs(found).max())
        vectors = separate(schur.T, None, found[chosen], vectors[:, chosen], groups)
        return Pairs(values[chosen], basis.vectors(schur.Z @ vectors))


def _filtered(run: Run, count: int, rank: Rank) -> Pairs:
    fitting, start = filtering.Fitting(run.problem.which, count, run.unit), None
    while True:
        with _basis(run, Way(), fitting.filter) as basis:
            try:
                restarts = Restarts(run.problem, basis, count, fitting.rank, fitting.improve)
                return run.within(basis.vectors(restarts.search(start).Z), count, rank)
            except Outgrown as outgrown:
                start = outgrown.start
        del basis, restarts  # before the next is made


@contextlib.contextmanager
def _basis(run: Run, way: Way, filter: filtering.Filter) -> Iterator[Arnoldi]:
    problem = run.problem

    def grow(*args: Any) -> list[HostArray]:
        try:
            return run.kernels.expand(way, filter, run.factored, *args)
        except SolveError as error:
            raise FloatingPointError from error

    nbytes = (problem.rows + WIDTH + 2 * problem.k) * problem.side * run.kernels.dtype.itemsize
    with run.device.budget.reserving(nbytes, f"the basis of {problem.name}"):
        yield Arnoldi(run, grow)
