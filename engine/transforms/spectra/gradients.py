"""Derivatives of eigenpairs, written in terms of the pairs themselves, so that they have their own.

A change dA moves each vector towards each other one by an entry of Wᴴ dA V over the gap between
their values, and towards the rest of the space by a solve.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from argand.engine.ir.node import STOP_GRADIENT, Bundle, Node, Primitive, alias, total, zeros
from argand.engine.ir.primitives.extremes import standing_for
from argand.engine.transforms.spectra.coinciding import mixing
from argand.engine.transforms.spectra.deflated import beyond
from argand.engine.transforms.spectra.problem import Problem
from argand.engine.transforms.spectra.spectrum import (
    BORDER,
    Spectrum,
    adjoint_of,
    sampled,
    scaled,
    times,
)


def differentiable(problem: Problem, found: Spectrum) -> Spectrum:
    fixed = Spectrum(found.a, found.m, *(alias(STOP_GRADIENT, x) for x in found[2:]))
    types = [(x.shape, x.dtype) for x in (fixed.values, fixed.V, fixed.W)]
    return _spectrum(problem, Bundle(Eigenpairs(problem), fixed, types))


def _spectrum(problem: Problem, node: Bundle) -> Spectrum:
    found = Spectrum(*node.args)
    values, V, W = map(standing_for, (found.values, found.V, found.W), node.results())
    return found._replace(values=values, V=V, W=V if problem.is_hermitian else W)


@dataclass(frozen=True)
class Eigenpairs(Primitive):
    """The values, V and W of a Spectrum. It is there for its gradient, and never runs."""

    problem: Problem

    def gradients(
        self, node: Node, cotangents: Sequence[Node | None], wanted: Sequence[bool]
    ) -> Sequence[Node | None]:
        assert isinstance(node, Bundle)
        problem, spectrum = self.problem, _spectrum(self.problem, node)
        (values, V, W), (of_values, of_V, of_W) = spectrum.sides(False), cotangents
        if of_V and problem.is_hermitian:  # half as a right vector, and half as a left
            of_V = of_W = of_V * 0.5
        from_W = of_W and times(adjoint_of(of_W), W)
        turns = [x for x in (of_V and times(adjoint_of(V), of_V), from_W and -from_W) if x]
        pulls = [x for x in (of_V, of_W) if x]
        diagonal, others = mixing(
            problem,
            node,
            spectrum,
            of_values or zeros(values.shape, values.dtype),
            total(turns) if turns else None,
            pulls,
        )

        # The gradient of A is a sum of terms u vᴴ. That of M has each times -conj(λ).
        left = scaled(W, diagonal) + times(W, others) if others else scaled(W, diagonal)
        terms, has_rest = [(left, V)], values.size < problem.side
        if of_V and has_rest:
            terms = [(left - (away := beyond(problem, spectrum, of_V, True)), V)]
        if of_W and has_rest:
            terms.append(
                (-W, away if problem.is_hermitian else beyond(problem, spectrum, of_W, False))
            )
        shares: list[Node | None] = [None] * len(node.args)
        if wanted[0]:
            shares[0] = sampled(terms, problem.pattern)
        if wanted[1] and problem.mass_pattern:
            terms = [(-scaled(u, values.conj()), v) for u, v in terms]
            if from_W:
                terms[0] = (terms[0][0] - times(W, from_W), V)
            shares[1] = sampled(terms, problem.mass_pattern)
        return [x and alias(BORDER, x) for x in shares]
