"""Whether a loss treats coinciding values alike, and if not, whether they can come apart.

One of several equal values has a derivative only along changes that keep them equal. The tests
are loops of few steps, which take none unless values coincide.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from argand.engine.ir.autograd import backward, between
from argand.engine.ir.node import STOP_GRADIENT, WATCH, Literal, Node, alias, literal
from argand.engine.ir.primitives.dense import broadcast, concat, reduce, transpose, window
from argand.engine.ir.primitives.taking import Require, take
from argand.engine.runtime.dtypes import BOOL, FLOAT64, INT64
from argand.engine.runtime.traversal import in_order
from argand.engine.transforms.krylov.vectors import length, noise
from argand.engine.transforms.loops import scan
from argand.engine.transforms.spectra.problem import Problem
from argand.engine.transforms.spectra.spectrum import BORDER, Spectrum, sampled, scaled, upstream_of
from argand.engine.transforms.substituting import replaced

Seeds: TypeAlias = list[tuple[Node, Node]]  # nodes with their cotangents


def lopsided(pairs: Node, of_values: Node, is_uneven: Node, floor: Node) -> Node:
    """For each value, whether its cotangent stays behind as the copies change places."""
    found = Spectrum(*pairs.args)
    upstream, borders = upstream_of(of_values, pairs)
    if not any(node in upstream for node in (found.values, found.V, found.W)):
        return is_uneven
    given = {x: x for x in borders}
    checks = [x for x in upstream if isinstance(x.op, Require)]
    given |= {x: x.args[0] for x in checks if isinstance(x.args[0].op, Literal)}  # as passed

    def stays(zero: Node) -> Node:
        order = found.following + zero
        moved = {x: take(x, order, len(x.shape) - 1) for x in (found.values, found.V, found.W)}
        [again] = replaced([of_values], moved | given)
        return abs(again - take(of_values, order, 0)).map("less_equal", floor).map("not")

    return _steps_if(is_uneven.sum(), 1, stays).reshape(of_values.shape).map("and", is_uneven)


def can_split(problem: Problem, pairs: Node, marked: Node) -> Node:
    """Whether anything that is differentiated by could part a marked value from its copies.

    In a random basis it would show as an entry of Wᴴ (dA - λ dM) V between two of them. That is
    measured against the entry between one of them and a random vector.
    """
    found = Spectrum(*pairs.args)
    sources = {x: alias(WATCH, alias(STOP_GRADIENT, x)) for x in _sources(pairs)}
    a, m = replaced([found.a, found.m], sources)
    V = found.V

    def pulls(index: Node) -> Seeds:
        zero = index * 0  # which keeps all of this inside the loop
        W = scaled(found.W, marked.map("where", noise(problem.device, marked.size, zero) + 1, 0))
        random = noise(problem.device, problem.side, index).reshape((problem.side, 1))
        random = broadcast((random * (12 / problem.side) ** 0.5).cast(V.dtype), V.shape)
        U = index.map("equal", 0).map("where", _copies(problem, found, found.others + zero), random)
        seeds = [(a, sampled([(W, U)], problem.pattern).cast(a.dtype))]
        if pattern := problem.mass_pattern:
            sign = (2 * index - 1).cast(FLOAT64)  # so that the measure doesn't cancel
            of_mass = sampled([(scaled(W, found.values.conj() * sign), U)], pattern)
            seeds.append((m, of_mass.cast(m.dtype)))
        return seeds

    return _stands_out(problem, marked.sum(), pulls, list(sources.values()))


def turns_drift(
    problem: Problem, pairs: Node, turns: Node, twins: Node, pulls: Sequence[Node]
) -> Node:
    """Whether a change of the sources alone would make the loss prefer one basis to another.

    That is so if it works the values out again from A. It is measured against the change in the
    vectors' cotangents.
    """
    upstream, borders = upstream_of(turns, pairs)
    held = [*borders, *(x for x in upstream if x.args and x.args[0] is pairs)]
    turns, *pulls = replaced([turns, *pulls], {x: alias(STOP_GRADIENT, x) for x in held})
    if turns not in between(sources := _sources(pairs), [turns]):
        return literal(0, BOOL)

    def seeds(index: Node) -> Seeds:
        def random(x: Node) -> Node:
            return noise(problem.device, x.size, index).reshape(x.shape).cast(x.dtype)

        is_own = index.map("equal", 0)
        found = [(turns, twins.map("and", is_own).map("where", random(turns), 0))]
        return found + [(x, is_own.map("where", 0, random(x) * x.shape[0] ** -0.5)) for x in pulls]

    return _stands_out(problem, twins.sum(), seeds, sources)


def _stands_out(
    problem: Problem, is_needed: Node, seeds: Callable[[Node], Seeds], sources: list[Node]
) -> Node:
    """Whether any source's gradient from seeds 0 is more than noise beside that from seeds 1."""

    def lengths(index: Node) -> Node:
        gradients = backward(seeds(index), sources).values()
        found = [length(x.cast(np.promote_types(x.dtype, FLOAT64))) for x in gradients]
        return concat([x.reshape((1,)) for x in (literal(0, FLOAT64), *found)], 0)

    both = _steps_if(is_needed, 2, lengths)
    own, usual = (window(both, (range(at, at + 1), range(both.shape[1]))) for at in range(2))
    return own.map("greater", problem.noise * usual).sum().map("and", is_needed)


def _copies(problem: Problem, found: Spectrum, others: Node) -> Node:
    """For each value the vector of another copy, with no part along its own."""
    V, count = found.V, others.size
    kept = take(V, others.map("minimum", count - 1), 1)
    outside = transpose(take(found.outside, (others - count).map("maximum", 0), 0), (1, 0))
    U = broadcast(others.map("less", count), V.shape).map("where", kept, outside)
    return U - scaled(V, reduce(found.W.conj() * problem.pencil(found.a, found.m).mass(U), [0]))


def _sources(pairs: Node) -> list[Node]:
    """What the matrices are differentiated by. Earlier eigenproblems count as that too."""
    matrices = list(pairs.args[:2])
    watched = [node for node in in_order(matrices) if node.op is WATCH]
    return [
        node
        for node in between(watched, matrices)
        if node.op is WATCH
        or (node.op is BORDER and node not in matrices)
        or any(type(arg.op) is type(pairs.op) for arg in node.args)
    ] or matrices


def _steps_if(is_needed: Node, steps: int, function: Callable[[Node], Node]) -> Node:
    """A function of the step's number, stacked. Rubbish unless it is needed."""
    count = is_needed.cast(INT64) * steps
    start = [literal(0, BOOL)]
    return scan(lambda at, carry, _: (carry, [function(at)]), start, [], steps, count=count)[1][0]
