"""exp(A) b for a large norm. The host weighs the routes, and compiles only the one that it takes.

All work in double precision.
"""

import contextvars
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from argand.engine.compiler.lowering import Lowering
from argand.engine.compiler.program import compile_nodes
from argand.engine.errors import LimitError, SolveError
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Checkpoint
from argand.engine.ir.node import STOP_GRADIENT, Input, Node, alias, literal
from argand.engine.ir.primitives.sparse import gather, segment_sum
from argand.engine.ir.tape import Tape
from argand.engine.patterns import plans
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.dtypes import FLOAT64, Array, is_complex
from argand.engine.solvers import aside
from argand.engine.solvers.determinants import is_definite
from argand.engine.solvers.matrix import Matrix
from argand.engine.solvers.system import system_of
from argand.engine.transforms.exponential import rational, squaring
from argand.engine.transforms.exponential.bounds import Bounds, bounds_of
from argand.engine.transforms.exponential.problem import Question
from argand.engine.transforms.exponential.substeps import Table
from argand.engine.transforms.exponential.terms import Term, added, cost_of, shifted, whole
from argand.engine.transforms.krylov.matrices import Sparse

ROUNDING = 4 * float(np.finfo(float).eps)  # of each entry
VANISHED = -1500  # exp of this times any number underflows
DOUBTFUL = 1e12  # from this norm on, the result is checked for meaning
MOST_CHANGE = 0.1  # that rounding may make in it
MOST_DECAY = 3  # in a substep by solves, as a logarithm
GUESSES = (0, 10, 100, 710)  # at the right end of the numerical range
DENSE_SIDE, DENSE_COPIES = 4096, 64  # the most rows, and the arrays that a gradient holds
MOST_SECONDS, FEW_PRODUCTS = 3600, 1e6  # a route that is past both is refused

# Rough times on one core, in seconds.
ENTRY, DENSE_TERM, LAUNCH, SOLVER_START = 4e-10, 5e-11, 3e-8, 0.02


class Route(NamedTuple):
    name: str
    seconds: float
    steps: int  # substeps or squarings


class Extent(NamedTuple):
    """Of the numerical range of A less `turn` times i, and the substeps of A's series."""

    turn: float
    right: float
    height: float
    radius: float
    substeps: int
    degree: int


def answer(
    backend: Backend, question: Question, given: Sequence[Array], checkpoint: Checkpoint
) -> list[Array]:
    """Given an array for each of the question's nodes."""
    return _Run(backend, question, given, checkpoint).results()


class _Run:
    def __init__(
        self, backend: Backend, asked: Question, given: Sequence[Array], checkpoint: Checkpoint
    ) -> None:
        self.backend, self.device, self.asked = backend, backend.device, asked
        self.given, self.checkpoint = given, checkpoint
        self.b = abs(self.device.download(given[0])).reshape(self.asked.operands[0].shape)
        self.plain_results: dict[tuple[Route, int], list[Array]] = {}
        self.extent = self._survey()

    def results(self) -> list[Array]:
        extent, (problem, operands, _, cotangent, wanted) = self.extent, self.asked
        if extent.right < VANISHED:
            like = [operands[at] for at in wanted or [0]]
            return [self.device.zeros(x.size, x.dtype) for x in like]
        route = self._choose()
        if extent.radius > DOUBTFUL:
            self._check_digits(route)
        if problem.blocks == 1 and not cotangent:
            return self._plain(route)
        return self._follow(route, False, 0)

    def _survey(self) -> Extent:
        def measure(question: Question) -> list[Node]:
            formed = whole(*self._formed(question), FLOAT64)
            [centre], width, height = bounds_of(self.device, [formed])
            substeps, polynomial = Table.on(self.device, FLOAT64).choose(question.bounds)
            return [centre, width, height, substeps, polynomial.degree]

        found = [self.device.download(x).item() for x in self._play(("survey",), measure, [])]
        if not np.isfinite(found).all():
            raise SolveError("expm_multiply: A holds NaN or infinity, or its norm overflows")
        centre, width, height, substeps, degree = found
        turn = centre.imag if abs(centre.imag) > 2 * height else 0.0
        height += abs(centre.imag - turn)
        radius = math.hypot(abs(centre.real) + width, height)
        right = centre.real + width + ROUNDING * radius
        return Extent(turn, right, height, radius, int(substeps), degree)

    def _choose(self) -> Route:
        """The quickest."""
        extent, best = self.extent, min(self._sure_routes(), key=lambda route: route.seconds)
        is_allowed = best.seconds < MOST_SECONDS or extent.substeps * extent.degree < FEW_PRODUCTS
        limit = best.seconds if is_allowed else MOST_SECONDS
        if limit > SOLVER_START and (route := self._solves_within(limit)):
            return route
        if not is_allowed:
            raise LimitError(
                f"expm_multiply: A has a norm of about {extent.radius:.1e} and"
                f" {len(self.b):,} rows, which would take over an hour; split the time into shorter"
                " steps, or take implicit steps with solve"
            )
        return best

    def _solves_within(self, seconds: float) -> Route | None:
        """They need more substeps the more b decays, which only trying shows."""
        substeps = max(1, self.extent.height / rational.HIGHEST)
        if self._by_solves(substeps).seconds >= seconds:
            return None
        self.extent = self.extent._replace(right=self._tighter_right())
        substeps = max(substeps, self.extent.right / MOST_DECAY)
        while (route := self._by_solves(substeps)).seconds < seconds:
            if (needed := self._decay(self._plain(route)[0]) / MOST_DECAY) <= route.steps:
                return route
            substeps = 1.5 * needed
        return None

    def _tighter_right(self) -> float:
        """Discs reach far past the range unless the diagonal dominates. Factoring shows more."""

        def gap(question: Question, guess: Node) -> tuple[Node, Pattern]:
            """The guess less the Hermitian part, which is definite if the range ends before it."""
            values, pattern = self._formed(question)
            flipped, half = plans.project(self.device, pattern, (1, 0)), literal(-0.5, FLOAT64)
            mirrored = Term(half, segment_sum(values.conj(), flipped[1]), flipped[0])
            negated = whole(*added(self.device, [Term(half, values, pattern), mirrored]), FLOAT64)
            return shifted(self.device, negated, -guess.cast(values.dtype))[1:]

        right, margin = self.extent.right, ROUNDING * self.extent.radius
        for guess in (x + margin for x in GUESSES if 2 * (x + margin) + 10 < right):
            [values] = self._play(("gap",), lambda *args: [gap(*args)[0]], [guess])
            system = system_of(self.device, gap(self.asked, literal(0, FLOAT64))[1])
            with aside.watching(self.checkpoint):
                matrix = Matrix(system.structure, self.device.download(values))
                if is_definite(matrix, self.checkpoint):
                    return guess
        return right

    def _formed(self, question: Question) -> tuple[Node, Pattern]:
        plain = question.plain()
        return added(self.device, plain.problem.split(plain.operands)[1])

    def _sure_routes(self) -> Iterator[Route]:
        extent, problem = self.extent, self.asked.problem
        product = ENTRY * self._entries() + LAUNCH
        yield Route("series", product * extent.substeps * extent.degree, extent.substeps)
        side = problem.blocks * len(self.b)
        if side <= DENSE_SIDE and DENSE_COPIES * 8 * side**2 < self.device.budget.limit:
            count = math.ceil(math.log2(extent.radius + 1) - math.log2(squaring.LARGEST_SCALED))
            product = DENSE_TERM * self._parts() ** 2 * (side + 100) * side**2 + 30 * LAUNCH
            yield Route("squaring", product * (count + squaring.DEGREE), count)

    def _by_solves(self, substeps: float) -> Route:
        width = rational.front_width(self.device, self._formed(self.asked)[1])
        width *= self.asked.problem.blocks
        factoring = SOLVER_START + 20 * DENSE_TERM * self._parts() ** 2 * width**3
        solve = ENTRY * (20 * self._entries() + 10 * self.b.shape[1] * width**2) + 30 * LAUNCH
        return Route("solves", factoring + solve * substeps * rational.DEGREE, math.ceil(substeps))

    def _entries(self) -> int:
        """The cost of a product."""
        problem = self.asked.problem
        terms = problem.split(self.asked.operands)[1]
        return cost_of(self.device, terms) * problem.blocks * self.b.shape[1]

    def _parts(self) -> int:
        return 1 + is_complex(self.asked.operands[0].dtype)

    def _decay(self, result: Array) -> float:
        """The logarithm of how far a column has fallen below what the numerical range allows."""
        after = abs(self.device.download(result)).reshape(self.b.shape).max(0).astype(float)
        after = np.maximum(after, np.finfo(float).tiny)
        decays = self.extent.right + np.log(self.b.max(0)) - np.log(after)
        return float(decays.max(initial=0, where=np.isfinite(decays)))

    def _check_digits(self, route: Route) -> None:
        low, high = (self.device.download(self._plain(route, sign)[0]) for sign in (-1, 1))
        change = abs(high - low).max()
        if np.isfinite(low).all() and not change <= MOST_CHANGE * abs(high).max():
            raise SolveError(
                f"expm_multiply: A has a norm of about {self.extent.radius:.1e}, and rounding its"
                " entries would change every digit of the result"
            )

    def _plain(self, route: Route, nudge: int = 0) -> list[Array]:
        if (route, nudge) not in self.plain_results:
            self.plain_results[route, nudge] = self._follow(route, True, nudge)
        return self.plain_results[route, nudge]

    def _follow(self, route: Route, is_plain: bool, nudge: int) -> list[Array]:
        device, most = self.device, 1 << (route.steps.bit_length() + 3) // 4 * 4

        def build(question: Question, *numbers: Node) -> list[Node]:
            count, halved, turn, right, nudge = numbers

            def on_formed(terms: list[Term], _: Bounds, b: Node) -> Node:
                values, pattern = added(device, terms)
                term = whole(values, pattern, values.dtype)
                shift = nudge * _unsure(Sparse(device, pattern, values))
                if is_complex(values.dtype):
                    shift = shift.map("complex", turn)
                    b = b * literal(0, FLOAT64).map("complex", turn).map("exp")
                matrix = Sparse(device, pattern, shifted(device, term, shift).values)
                if route.name == "squaring":
                    scaled = matrix.holding(matrix.values * halved)
                    return squaring.by_squaring(scaled, b, count, most)
                lowering = Lowering(self.backend, [], [], self.checkpoint)
                return rational.by_solves(lowering, matrix, b, count, right, most)

            question = question.plain() if is_plain else question
            if route.name == "series":
                return question.by_series(Table.on(device, FLOAT64), most)
            return question.answer(device, on_formed)

        numbers = [route.steps, 0.5**route.steps, self.extent.turn, self.extent.right, -nudge]
        return self._play((route.name, is_plain, most), build, numbers)

    def _play(
        self, key: tuple[object, ...], build: Callable[..., list[Node]], numbers: Sequence[float]
    ) -> list[Array]:
        """Runs a function of the question and of some numbers. The key must name it."""

        def compiled() -> Tape:
            types = [(x.shape, x.dtype) for x in self.asked.nodes] + [((), FLOAT64)] * len(numbers)
            inputs = [Node(Input(at), (), *type) for at, type in enumerate(types)]
            wide = [x.cast(np.promote_types(x.dtype, FLOAT64)) for x in inputs]
            nodes = build(self.asked.about(wide), *wide[len(self.given) :])
            buffers = [Buffer(x.size, x.dtype) for x in inputs]
            return compile_nodes(self.backend, nodes, buffers, self.checkpoint)

        tape = self.device.cache.get((answer, self.asked.bounds.width, *key), compiled)
        arrays = [*self.given, *(self.device.upload(np.array([x], float)) for x in numbers)]
        return contextvars.Context().run(tape.run, arrays, self.checkpoint)  # it shows no progress


def _unsure(matrix: Sparse) -> Node:
    """For each row, about how far rounding could move its eigenvalue. A triangle adds nothing."""
    roots = abs(alias(STOP_GRADIENT, matrix.values)).map("sqrt")
    swapped = Pattern(matrix.pattern.coords[::-1], canonical=False)
    mirrored = gather(roots, plans.lookup(matrix.device, matrix.pattern, swapped))
    return ROUNDING * matrix.holding(roots * mirrored).row_sizes()
