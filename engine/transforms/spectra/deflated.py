"""The solves behind a vector's gradient: with A - λ M, away from the pairs that were found."""

from collections.abc import Sequence
from dataclasses import dataclass

from argand.engine.ir.node import Node, literal
from argand.engine.ir.primitives.dense import transpose
from argand.engine.ir.primitives.taking import require
from argand.engine.runtime.dtypes import INT64
from argand.engine.transforms.krylov.basis import Basis
from argand.engine.transforms.krylov.implicit import solution
from argand.engine.transforms.krylov.methods import Operator
from argand.engine.transforms.krylov.restarting import Settings, iterate
from argand.engine.transforms.krylov.systems import PRECONDITIONER_ERROR, for_each
from argand.engine.transforms.krylov.vectors import length
from argand.engine.transforms.spectra.problem import Problem
from argand.engine.transforms.spectra.spectrum import (
    Spectrum,
    adjoint_of,
    differences,
    scaled,
    times,
)

LENIENCY = 100  # of the tolerance, over that of the pairs
ACCEPTED = 1e-6  # where rounding keeps a solve from its tolerance
RESTART, MOST_STEPS = 100, 20_000


def beyond(problem: Problem, spectrum: Spectrum, b: Node, adjoint: bool) -> Node:
    """Column j is (A - λⱼ M)⁻¹ bⱼ, with the pairs that were found left out of the inverse."""
    _, V, W = spectrum.sides(adjoint)
    weighted = problem.pencil(spectrum.a, spectrum.m).mass(V, adjoint)
    return solution(
        Deflated(problem), spectrum, b - times(weighted, times(adjoint_of(W), b)), adjoint
    )


@dataclass(frozen=True)
class Deflated:
    """For column j it is A - λⱼ M, but with each value that was found moved to λⱼ + unit."""

    problem: Problem

    def times(self, args: Sequence[Node], x: Node, adjoint: bool) -> Node:
        spectrum = Spectrum(*args)
        pencil, (values, V, W) = self.problem.pencil(*args[:2]), spectrum.sides(adjoint)
        moves = (differences(values) + spectrum.unit) * times(
            adjoint_of(W), pencil.mass(x, adjoint)
        )
        return pencil.A.times(x, adjoint) + pencil.mass(
            times(V, moves) - scaled(x, values), adjoint
        )

    def solve(self, args: Sequence[Node], b: Node, adjoint: bool) -> Node:
        problem, spectrum = self.problem, Spectrum(*args)
        pencil, (values, V, W) = problem.pencil(*args[:2]), spectrum.sides(adjoint)
        is_flipped = adjoint and not problem.is_hermitian
        A, count = pencil.A.adjoint() if is_flipped else pencil.A, literal(values.size, INT64)
        right, left, weighted, left_weighted = (
            Basis(transpose(x, (1, 0)), count)
            for x in (V, W, pencil.mass(V, adjoint), pencil.mass(W, not adjoint))
        )
        is_short = problem.is_hermitian and not problem.is_shifted
        tolerance = min(LENIENCY * problem.tolerance, ACCEPTED * 1e4)
        steps = min(problem.max_iterations, MOST_STEPS)
        settings = Settings("minres" if is_short else "gmres", tolerance, steps, RESTART)

        def outside(x: Node) -> Node:
            return weighted.remainder(x, left.dots(x))

        def precondition(x: Node) -> Node:
            if not problem.factoring:
                return x
            factors, column = problem.factoring(spectrum.factored), x.reshape((x.size, 1))
            return factors.solve(column, adjoint, "ignore", PRECONDITIONER_ERROR).reshape(x.shape)

        def column(b: Node, value: Node, closeness: Node) -> list[Node]:
            operator = Operator(
                lambda x: outside(A.times_often(x) - value * pencil.mass(x, adjoint)), precondition
            )
            rest = outside(outside(b))
            x, reached, _ = iterate(problem.device, settings, operator, rest)
            x = right.remainder(x, left_weighted.dots(x))
            is_bounded = (length(pencil.mass(x, adjoint)) * closeness).map(
                "less_equal", length(rest)
            )
            is_solved = reached.map("less_equal", max(ACCEPTED, tolerance)).map("and", is_bounded)
            return [right.remainder(x, left.dots(b) / -spectrum.unit), is_solved.map("not")]

        def complain() -> None:
            raise problem.error(
                "the gradient of a vector can't be found: its eigenvalue coincides with one that"
                " was not asked for (raise k to take in all copies), or lies too near it, or the"
                " gradient that reaches it is not finite"
            )

        rows, failed = for_each(
            column, [transpose(b, (1, 0)), values, spectrum.closeness], values.size
        )
        return transpose(require(rows, failed.sum(), complain), (1, 0))
