"""Equations as one square system, with its sparse Jacobian."""

import weakref
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from argand.engine.compiler.lowering import Lowering
from argand.engine.errors import GraphError
from argand.engine.ir.node import STOP_GRADIENT, Bundle, Node, alias, literal, total
from argand.engine.ir.primitives.dense import as_complex, as_pairs, concat, window
from argand.engine.ir.primitives.sparse import gather
from argand.engine.ir.subgraph import Subgraph, enclose, parameter
from argand.engine.patterns.index import ABSENT, Index
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import FLOAT64, complex_of, is_complex, real_of
from argand.engine.runtime.traversal import in_order
from argand.engine.solvers.factors import Factors, factor
from argand.engine.solvers.rough import factor_roughly
from argand.engine.transforms.derivatives.entries import Derivative, Picked
from argand.engine.transforms.derivatives.jacobian import matrix_of, wirtinger
from argand.engine.transforms.loops import Nodes

Function: TypeAlias = Callable[[Nodes], Nodes]


class Inverse(NamedTuple):
    """Of a Jacobian, whose complex equations may have been multiplied by `phases`."""

    factors: Factors
    phases: Node | None

    def step(self, f: Node, tolerance: float | None = None) -> Node:
        """What to take from the unknowns for these residuals. It is zero if a check fails."""
        column = _times(f, self.phases).reshape((f.size, 1))
        step, _ = self.factors.attempt(column, errors="ignore", tolerance=tolerance)
        return step.reshape(f.shape)

    def turned_back(self, solution: Node) -> Node:
        """A solution of the adjoint, as weights of the residuals."""
        return _times(solution.reshape((solution.size,)), self.phases and self.phases.conj())


class Equations(NamedTuple):
    """Unknowns and residuals are each one vector: complex if that is holomorphic, and else real.

    The body takes the unknowns and then the `constants`. It gives the residuals, how far they are
    beyond the tolerance in all, an array with the Jacobian's values at `positions`, and any phases.
    """

    lowering: weakref.ref[Lowering]  # a program may keep this, but must not keep its first inputs
    body: Subgraph
    constants: Nodes
    pattern: Pattern
    positions: Index | None

    def at(self, x: Node) -> tuple[Node, Node]:
        """The residuals, and their excess, which is zero at a root."""
        f, excess, *_ = self.body.apply([x, *self.constants])
        return f, excess

    @property
    def is_plain(self) -> bool:
        """Whether it has no solve or loop, so that its Jacobian can't raise where f doesn't."""
        return not any(isinstance(node, Bundle) for node in in_order(self.body.results))

    def inverse(self, x: Node, is_idle: Node | None = None) -> Inverse:
        """If it is idle, the identity stands in for the Jacobian, which may be singular."""
        lowering, values, phases = self._jacobian(x)
        values = gather(values, self.positions)
        if is_idle:
            identity = np.equal(*self.pattern.on(HOST)).astype(values.dtype)
            values = is_idle.map(
                "where", lowering.constant(lowering.device.upload(identity)), values
            )
        return Inverse(factor(lowering, self.pattern, values), phases)

    def rough_steps(self, x: Node) -> Callable[[Node], Node] | None:
        """As `inverse(x).step` in single precision, if that is quicker.

        It isn't for linear equations, whose one factorisation also serves the gradient.
        """
        if self.body.inputs[0] not in in_order([self.body.results[2]]):
            return None
        lowering, values, phases = self._jacobian(x)
        factors = factor_roughly(lowering, self.pattern, values, self.positions)
        return factors and (lambda f: factors.solve(_times(f, phases)))

    def _jacobian(self, x: Node) -> tuple[Lowering, Node, Node | None]:
        lowering = self.lowering()
        assert lowering is not None
        _, _, values, *phases = self.body.apply([x, *self.constants])
        return lowering, values, phases[0] if phases else None


class _System(NamedTuple):
    x: Node  # a parameter
    residuals: Nodes  # as the function gives them
    f: Node
    jacobian: Derivative
    phases: Nodes = ()


def equations_of(
    lowering: Lowering, fn: Function, guesses: Nodes, tolerance: float
) -> tuple[Equations, Node]:
    """Also the guesses, which are of one precision, as its unknowns."""
    system = _holomorphic(lowering, fn, guesses) or _real(lowering, fn, guesses)
    x, residuals, f, jacobian, phases = system
    for met, fault in [
        (jacobian.rows, "equation {} depends on no unknown"),
        (jacobian.cols, "no equation depends on unknown {}"),
    ]:
        if (missing := np.flatnonzero(np.bincount(met, minlength=x.size) == 0)).size:
            in_parts = x.size > min(_count(guesses), _count(residuals))
            note = ", counting real and imaginary parts apart" if in_parts else ""
            raise GraphError(f"root: {fault.format(missing[0])}{note}")
    limit = lowering.scalar(tolerance, FLOAT64)
    excess = total([(abs(y).cast(FLOAT64) - limit).map("maximum", 0).sum() for y in residuals])
    pattern, values = matrix_of(jacobian, (x.size, x.size))
    body, constants = enclose(
        [x], [f, excess, values.source.reshape((values.source.size,)), *phases]
    )
    start = _joined(guesses if is_complex(x.dtype) else list(map(_as_reals, guesses)))
    return Equations(weakref.ref(lowering), body, constants, pattern, values.picks), start


def _holomorphic(lowering: Lowering, fn: Function, guesses: Nodes) -> _System | None:
    if not _all_complex(guesses):
        return None
    x = parameter((_count(guesses),), guesses[0].dtype)
    if not _all_complex(residuals := fn(separated(x, guesses))):
        return None
    f = _joined([y.cast(x.dtype) for y in residuals])
    _check_counts(x, f)
    plain, barred = wirtinger(lowering, f, x)
    return None if barred.rows.size else _System(x, residuals, f, plain)


def _real(lowering: Lowering, fn: Function, guesses: Nodes) -> _System:
    x = parameter((_count(list(map(_as_reals, guesses))),), real_of(guesses[0].dtype))
    residuals = fn(separated(x, guesses))
    f = _joined([_as_reals(y).cast(x.dtype) for y in residuals])
    _check_counts(x, f)
    if not _all_complex(residuals):
        return _System(x, residuals, f, wirtinger(lowering, f, x)[0])
    z = _joined([y.cast(complex_of(x.dtype)) for y in residuals])
    jacobian, phases = _upright(wirtinger(lowering, z, x)[0], z.size)
    return _System(x, residuals, f, jacobian, [phases])


def separated(x: Node, models: Nodes) -> list[Node]:
    """The unknowns, in the shapes and types of the guesses."""
    parts, end = [], 0
    for model in models:
        in_pairs = is_complex(model.dtype) and not is_complex(x.dtype)
        start, end = end, end + model.size * (1 + in_pairs)
        part = window(x, (range(start, end),))
        parts.append((as_complex(part) if in_pairs else part).reshape(model.shape))
    return parts


def _joined(parts: Nodes) -> Node:
    return concat([x.reshape((x.size,)) for x in parts], 0)


def _as_reals(x: Node) -> Node:
    return as_pairs(x.reshape((x.size,))) if is_complex(x.dtype) else x


def _check_counts(x: Node, f: Node) -> None:
    if x.size != f.size:
        kind = "complex" if is_complex(x.dtype) else "real"
        raise GraphError(
            f"root: fn gives {f.size:,} {kind} equations for {x.size:,} {kind} unknowns"
        )


def _upright(derivative: Derivative, count: int) -> tuple[Derivative, Node]:
    """Complex equations as pairs of real ones, each pair turned to be triangular on the diagonal.

    Otherwise the diagonal is zero wherever an equation is i times its unknown, as in a network
    without losses, and can't be used for pivots.
    """
    on_diagonal = np.flatnonzero(derivative.cols == 2 * derivative.rows)
    entries = np.full(count, ABSENT)
    entries[derivative.rows[on_diagonal]] = on_diagonal
    lead = alias(STOP_GRADIENT, derivative.values.at(entries).node())
    phases = lead.map("equal", 0).map("where", literal(1, lead.dtype), lead.map("sign").conj())
    turned = derivative.map(lambda x: x * Picked(phases, derivative.rows).node())
    pairs = Picked(as_pairs(turned.values.node()))
    rows = (2 * turned.rows[:, None] + np.arange(2)).ravel()
    return Derivative(turned.columns, rows, np.repeat(turned.cols, 2), pairs), phases


def _times(pairs: Node, phases: Node | None) -> Node:
    return as_pairs(as_complex(pairs) * phases) if phases else pairs


def _count(parts: Nodes) -> int:
    return sum(x.size for x in parts)


def _all_complex(parts: Nodes) -> bool:
    return all(is_complex(x.dtype) for x in parts)
