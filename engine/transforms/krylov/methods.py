"""The recurrences. Each makes one run towards A x = r from x = 0, and gives x and its steps."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from argand.engine.ir.node import Node, literal, zeros
from argand.engine.runtime.dtypes import BOOL, FLOAT64, INT64
from argand.engine.transforms.krylov.basis import Basis, room
from argand.engine.transforms.krylov.vectors import inner, length, ratio, real_inner
from argand.engine.transforms.loops import while_loop

Apply: TypeAlias = Callable[[Node], Node]

UNBOUNDED = 1 << 52
ISOTROPIC = 1e-6  # a vector whose products with itself cancel to this share can't be its own shadow
DIVERGED = 1e10  # times its earlier size; a residual that grows so much has lost its digits
LEAP = 1e8  # a step that changes the residual's product with its shadow so much has broken down
STAGNANT = 0.81  # of the squared residual that a step of GMRES leaves


class Operator(NamedTuple):
    times: Apply
    precondition: Apply = lambda x: x
    transposed: "Operator | None" = None  # for qmr
    is_symmetric: Node = literal(0, BOOL)  # whether that is the same


class Run(NamedTuple):
    operator: Operator
    size: Callable[[Node], Node]  # of a residual
    weights: Node  # which that size gives to each row
    goal: float
    steps: Node  # the most
    restart: int
    disturbance: Node  # for the shadow residual: zero, unless an earlier run broke down

    def loop(self, step: Callable[..., Sequence[Node]], r: Node, *state: Node) -> list[Node]:
        """`step(x, r, *state)` gives a scalar, 0 if it broke down, and then the same anew."""
        most = DIVERGED * self.size(r)

        def body(carry: list[Node]) -> list[Node]:
            pace, x, r, *rest = step(*carry[2:])
            is_sound = pace.map("not_equal", 0).map("and", self.size(r).map("less", most))
            goes_on = self.size(r).map("greater", self.goal).map("and", is_sound)
            return [goes_on, carry[1] + 1, x, r, *rest]

        start = [literal(1, BOOL), literal(0, INT64), zeros(r.shape, r.dtype), r, *state]
        _, steps, x, *_ = while_loop(
            lambda carry: carry[0].map("and", carry[1].map("less", self.steps)),
            body,
            start,
            UNBOUNDED,
        )
        return [x, steps]


def cg(run: Run, r: Node) -> list[Node]:
    times, precondition, *_ = run.operator

    def step(x: Node, r: Node, p: Node, rho: Node) -> list[Node]:
        q = times(p)
        alpha = ratio(rho, real_inner(p, q))
        r = r - alpha * q
        z = precondition(r)
        next_rho = real_inner(r, z)
        return [alpha, x + alpha * p, r, z + ratio(next_rho, rho) * p, next_rho]

    z = precondition(r)
    return run.loop(step, r, z, real_inner(r, z))


def bicgstab(run: Run, r: Node) -> list[Node]:
    times, precondition, *_ = run.operator
    shadow = r + run.disturbance

    def step(x: Node, r: Node, p: Node, rho: Node) -> list[Node]:
        y = precondition(p)
        v = times(y)
        alpha = ratio(rho, inner(shadow, v))
        s = r - alpha * v
        z = precondition(s)
        t = times(z)
        omega = ratio(inner(t, s), real_inner(t, t))
        r = s - omega * t
        next_rho = inner(shadow, r)
        beta = ratio(next_rho * alpha, rho * omega)
        return [beta, x + alpha * y + omega * z, r, r + beta * (p - omega * v), next_rho]

    return run.loop(step, r, r, inner(shadow, r))


def minres(run: Run, r: Node) -> list[Node]:
    """Lanczos vectors v, with z their preconditioned forms, and Givens rotations (c, s)."""
    times, precondition, *_ = run.operator

    def step(x: Node, r: Node, *state: Node) -> list[Node]:
        old_v, v, z, old_w, w, beta, phi, c, s, slope, corner = state
        u = times(z) - beta * old_v
        alpha = real_inner(z, u)
        u = u - alpha * v
        y = precondition(u)
        beta = real_inner(u, y).map("sqrt")
        scale, delta, diagonal = ratio(one, beta), c * slope + s * alpha, s * slope - c * alpha
        shrink = ratio(one, (diagonal * diagonal + beta * beta).map("sqrt"))
        following, next_v = (z - corner * old_w - delta * w) * shrink, u * scale
        next_c, next_s = diagonal * shrink, ratio(beta * shrink, one)
        x = x + (next_c * phi) * following
        r = (next_s * next_s) * r - (phi * next_s * next_c) * next_v
        vectors = [x, r, v, next_v, y * scale, w, following]
        return [scale, *vectors, beta, phi * next_s, next_c, next_s, -c * beta, s * beta]

    z, none = precondition(r), zeros(r.shape, r.dtype)
    phi, zero, one = real_inner(r, z).map("sqrt"), literal(0, FLOAT64), literal(1, FLOAT64)
    vectors = [none, ratio(r, phi), ratio(z, phi), none, none]
    return run.loop(step, r, *vectors, zero, ratio(phi, one), -one, zero, zero, zero)


def qmr(run: Run, r: Node) -> list[Node]:
    """Biconjugate gradients, smoothed. A symmetric matrix needs no shadow, so half the work."""
    z = run.operator.precondition(r)
    is_sound = abs((r * z).sum()).map("greater", ISOTROPIC * abs(r * z).sum())
    is_sound = is_sound.map("and", length(run.disturbance).map("equal", 0))
    is_short = run.operator.is_symmetric.map("and", is_sound)
    short = _smoothed(run._replace(steps=is_short.map("where", run.steps, 0)), r, None)
    general = run._replace(steps=is_short.map("where", 0, run.steps))
    long = _smoothed(general, r, r.conj() + run.disturbance)
    return [x + y for x, y in zip(short, long, strict=True)]


def _smoothed(run: Run, r: Node, shadow: Node | None) -> list[Node]:
    """x averages the biconjugate iterates, each weighted by its residual to the power -2."""
    times, precondition, transposed, _ = run.operator

    def step(x: Node, smooth: Node, *state: Node) -> list[Node]:
        r, p, lead, rho, weight, *left = state
        q = times(p)
        alpha = ratio(rho, ((left[1] if left else p) * q).sum())
        r = r - alpha * q
        z = precondition(r)
        dual = left[0] - alpha * transposed.times(left[1]) if left and transposed else r
        next_rho = (dual * z).sum()
        beta = ratio(next_rho, rho)
        if left and transposed:
            left = [dual, transposed.precondition(dual) + beta * left[1]]
        squared = real_inner(r, r)
        share = 1 / (1 + weight * squared)
        lead = lead + alpha * p  # of the iterate over x
        vectors = [x + share * lead, smooth + share * (r - smooth), r, z + beta * p]
        is_steady = (abs(beta) + 1 / abs(beta)).map("less", LEAP)
        pace = is_steady.map("and", share.map("greater", DIVERGED**-2)).map("where", alpha, 0)
        return [pace, *vectors, (1 - share) * lead, next_rho, weight + 1 / squared, *left]

    z = precondition(r)
    left = [shadow, transposed.precondition(shadow)] if shadow and transposed else []
    rho = ((shadow or r) * z).sum()
    return run.loop(step, r, r, z, zeros(r.shape, r.dtype), rho, 1 / real_inner(r, r), *left)


def gmres(run: Run, r: Node) -> list[Node]:
    """Keeps directions whose weighted images are orthonormal, so there is no small system to solve.

    The next comes from the residual, or while that stagnates, from the last image.
    """
    times, precondition, *_ = run.operator
    rows, one = min(run.restart, r.size), literal(1, FLOAT64)
    arrays = [room(role, rows, r.size, r.dtype) for role in ("directions", "images")]

    def step(x: Node, r: Node, source: Node, *counts: Node) -> list[Node]:
        directions, images = map(Basis, arrays, counts)
        z = precondition(source / run.weights)
        w = times(z) * run.weights
        first = images.dots(w)
        w = images.remainder(w, first)
        second = images.dots(w)
        w = images.remainder(w, second)
        scale = ratio(one, length(w))
        image, direction = w * scale, directions.remainder(z, first + second) * scale
        alpha = inner(image, r)
        is_stagnant = alpha.map("squared_abs").map("less", (1 - STAGNANT) * real_inner(r, r))
        r = r - alpha * image
        grown = [directions.extended(direction).end, images.extended(image).end]
        return [scale, x + alpha * direction, r, is_stagnant.map("where", image, r), *grown]

    cycle, r = run._replace(size=length, steps=run.steps.map("minimum", rows)), r * run.weights
    return cycle.loop(step, r, r, literal(0, INT64), literal(0, INT64))


METHODS = {method.__name__: method for method in (gmres, bicgstab, cg, qmr, minres)}
