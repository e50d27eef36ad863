"""`solve` by an iteration: for each member of a batch, and each column, one after the other."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.errors import SolveError
from argand.engine.ir.node import STOP_GRADIENT, Node, alias
from argand.engine.ir.primitives.dense import broadcast, reduce, transpose
from argand.engine.ir.primitives.sparse import segment_sum
from argand.engine.ir.primitives.taking import require
from argand.engine.patterns import plans
from argand.engine.patterns.index import Index
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import FLOAT64, Array, DType, working
from argand.engine.transforms.krylov.implicit import solution
from argand.engine.transforms.krylov.incomplete import incomplete_inverse
from argand.engine.transforms.krylov.matrices import Factoring, Sparse
from argand.engine.transforms.krylov.methods import Apply, Operator
from argand.engine.transforms.krylov.restarting import Settings, iterate
from argand.engine.transforms.krylov.scaling import jacobi
from argand.engine.transforms.loops import scan

SYMMETRY = 1e-14
PRECONDITIONER_ERROR = 1e-8  # backward
ADVICE = {
    "cg": "; cg needs a Hermitian definite matrix",
    "minres": "; minres needs a Hermitian matrix, and a definite preconditioner",
}


@dataclass(frozen=True, eq=False)
class Members:
    """Matrices on one pattern. Its arguments are their values, (members, entries), and those of
    any preconditioners. Vectors are (members, side, columns)."""

    device: Device
    pattern: Pattern
    settings: Settings
    preconditioner: str | Factoring
    errors: str
    returned: DType
    step: int | None

    def times(self, args: Sequence[Node], x: Node, adjoint: bool) -> Node:
        members, side, columns = x.shape
        whole = _block_diagonal(self.device, self.pattern, members) if members > 1 else self.pattern
        matrix = Sparse(self.device, whole, args[0].reshape((args[0].size,)))
        return matrix.times(x.reshape((members * side, columns)), adjoint).reshape(x.shape)

    def solve(self, args: Sequence[Node], b: Node, adjoint: bool) -> Node:
        x, failed = self.attempt(args, b, None, adjoint)
        return failed.map("where", math.nan, x)

    def attempt(
        self, args: Sequence[Node], b: Node, guess: Node | None, adjoint: bool
    ) -> tuple[Node, Node]:
        """x, and for each of its elements whether the member failed."""
        members, _, columns = b.shape
        given = [transpose(x, (0, 2, 1)) for x in (b, guess) if x]

        def member(*rows: Node) -> Sequence[Node]:
            values, *near = rows[: len(args)]
            matrix = Sparse(self.device, self.pattern, values)
            operator, sizes = self._operator(matrix, near, b.dtype, adjoint)
            lines = [matrix.row_sizes(), segment_sum(abs(values), self.pattern.coords[1])]
            is_faulty = (lines[0].map("log") + lines[1].map("log")).sum().map("isfinite").map("not")

            def column(b: Node, guess: Node | None = None) -> Sequence[Node]:
                b = is_faulty.map("where", math.nan, b)  # which ends the iteration at once
                return iterate(self.device, self.settings, operator, b, guess, sizes)

            return for_each(column, rows[len(args) :], columns)

        x, reached, steps = for_each(member, [*args, *given], members)
        largest = float(np.finfo(working(self.returned)).max)
        fits = reduce(abs(x).map("less_equal", largest).map("not"), [2]).map("not")
        goal = math.inf if self.errors == "ignore" else self.settings.tolerance
        missed = reached.map("less_equal", goal).map("and", fits.reshape(reached.shape)).map("not")
        x = transpose(x, (0, 2, 1))
        if self.errors != "nan":
            evidence = [missed, reached, steps, args[0], *given]
            x = require(x, missed.sum(), self._complaint(adjoint, members), *evidence)
        return x, broadcast(reduce(missed, [1]).reshape((members, 1, 1)), x.shape)

    def _operator(
        self, matrix: Sparse, near: Sequence[Node], dtype: DType, adjoint: bool
    ) -> tuple[Operator, Node]:
        """And the sizes of its rows."""
        own = matrix.adjoint() if adjoint else matrix
        inverse = self._inverse(matrix, own, near, dtype, adjoint)
        operator = Operator(own.times_often, lambda x: inverse(x, adjoint))
        if self.settings.method == "qmr":
            other = matrix if adjoint else matrix.adjoint()
            is_symmetric = matrix.is_symmetric(False, SYMMETRY)
            if isinstance(self.preconditioner, Factoring):
                given = Sparse(self.device, self.preconditioner.pattern, near[0])
                is_symmetric = is_symmetric.map("and", given.is_symmetric(False, SYMMETRY))
            inverted = _conjugated(lambda x: inverse(x, not adjoint))
            transposed = Operator(_conjugated(other.times_often), inverted)
            operator = operator._replace(transposed=transposed, is_symmetric=is_symmetric)
        return operator, own.row_sizes()

    def _inverse(
        self, matrix: Sparse, own: Sparse, near: Sequence[Node], dtype: DType, adjoint: bool
    ) -> Callable[[Node, bool], Node]:
        """The preconditioner of the matrix, or if told so its adjoint, as qmr needs both."""
        if isinstance(self.preconditioner, Factoring):
            factors = self.preconditioner(near[0])
            return lambda x, adjoint: factors.solve(
                x.reshape((x.size, 1)), adjoint, "ignore", PRECONDITIONER_ERROR
            ).reshape(x.shape)
        if self.preconditioner == "ilu":
            return incomplete_inverse(matrix.holding(matrix.values.cast(dtype)))
        if self.preconditioner == "none":
            return lambda x, _: x
        scales = jacobi(own, self.settings.method, self.preconditioner == "auto")
        return lambda x, told: (scales if told == adjoint else scales.conj()) * x

    def _complaint(self, adjoint: bool, members: int) -> Callable[..., None]:
        def complain(*evidence: Array) -> None:
            missed, reached, steps, values, *given = map(self.device.download, evidence)
            at = int(missed.argmax())
            member = at // (missed.size // members)
            name = f"matrix {member} of the batch" if members > 1 else "the matrix"
            sides = ["the gradient that reaches solve" if adjoint else "the right-hand side", "x0"]
            causes = [
                fault(self.pattern, values.reshape(members, -1)[member], name),
                _empty_line(self.pattern, values.reshape(members, -1)[member], name),
                *(
                    f"{side} holds NaN or infinity"
                    for side, x in zip(sides, given, strict=False)
                    if not np.isfinite(x).all()
                ),
            ]
            method, tolerance, *_ = self.settings
            if reached[at] <= tolerance:
                causes.append(f"the solution overflows {self.returned}")
            where = f" for {name}" if members > 1 else ""
            causes.append(
                f"{method} did not converge{' on the adjoint system' if adjoint else ''}{where}:"
                f" the relative residual reached is {reached[at]:.1e} after {steps[at]:,}"
                f" iterations, and the tolerance is {tolerance:.1e}{ADVICE.get(method, '')}"
            )
            error = SolveError(next(filter(None, causes)))
            error.step = self.step
            raise error

        return complain


def solve_iteratively(
    lowering: Lowering,
    A: Lowered,
    b: Node,
    guess: Node | None,
    preconditioner: str | Lowered,
    settings: Settings,
    errors: str,
    returned: DType,
) -> Node:
    """b and the guess are (members, side, columns), and the matrices are fully sparse."""
    device = lowering.device
    pattern, values = _on_one_pattern(device, A)
    args = [values]
    if isinstance(preconditioner, str):
        inverse: str | Factoring = preconditioner
    else:
        near_pattern, near = _on_one_pattern(device, preconditioner)
        args.append(alias(STOP_GRADIENT, near))
        inverse = Factoring.on(lowering, near_pattern, near.dtype)
    wide = np.result_type(b.dtype, *(x.dtype for x in args))
    matrices = Members(device, pattern, settings, inverse, errors, returned, lowering.step)
    x, failed = matrices.attempt(args, b.cast(wide), guess and guess.cast(wide), False)
    if errors != "nan":
        return solution(matrices, args, b.cast(wide), False, x).cast(b.dtype)
    x = solution(matrices, args, b.cast(wide), False, failed.map("where", 0, x))
    return failed.map("where", math.nan, x).cast(b.dtype)


def fault(pattern: Pattern, values: Array, name: str) -> str | None:
    """Where a matrix's values, on the host, are not finite."""
    if (finite := np.isfinite(values)).all():
        return None
    row, col = (axis[finite.argmin()] for axis in pattern.on(HOST))
    return f"{name} holds NaN or infinity at ({row}, {col})"


def _empty_line(pattern: Pattern, values: Array, name: str) -> str | None:
    for line, axis in zip(["row", "column"], pattern.on(HOST), strict=True):
        if not (sums := np.bincount(axis, abs(values), pattern.shape[0])).all():
            return f"{name} is singular: {line} {sums.argmin()} is all zeros"
    return None


def _conjugated(apply: Apply) -> Apply:
    return lambda x: apply(x.conj()).conj()


def for_each(
    function: Callable[..., Sequence[Node]], stacks: Sequence[Node], count: int
) -> list[Node]:
    """Stacks the function's results for each row. A stack of one row serves every time."""
    fixed = {at: x.reshape(x.shape[1:]) for at, x in enumerate(stacks) if x.shape[0] == 1}
    if count == 1:
        return [y.reshape((1, *y.shape)) for y in function(*fixed.values())]

    def step(_: Node, carry: list[Node], rows: list[Node]) -> tuple[list[Node], Sequence[Node]]:
        remaining = iter(rows)
        return carry, function(*(fixed.get(at) or next(remaining) for at in range(len(stacks))))

    return scan(step, [], [x for x in stacks if x.shape[0] > 1], count)[1]


def _on_one_pattern(device: Device, x: Lowered) -> tuple[Pattern, Node]:
    """The union of a batch's patterns, in order, and (members, entries) in double precision."""
    values, members = x.values.cast(np.promote_types(x.values.dtype, FLOAT64)), (1, *x.shape)[-3]
    if len(x.shape) == 2:
        matrix = Sparse.of(device, x.of(values))
        return matrix.pattern, matrix.values.reshape((1, values.size))
    pattern, places = _shared(device, x.stored)
    return pattern, segment_sum(values, places).reshape((members, pattern.nnz))


@plan
def _shared(device: Device, batch: Pattern) -> tuple[Pattern, Index]:
    pattern, slots = plans.sort_entries(device, Pattern(batch.coords[1:], canonical=False))
    places = batch.coords[0].on(device).astype(np.int64) * pattern.nnz
    places += slots.on(device) if slots else device.xp.arange(batch.nnz)
    return pattern, Index(device, places, batch.shape[0] * pattern.nnz, unique=True)


@plan
def _block_diagonal(device: Device, pattern: Pattern, members: int) -> Pattern:
    device.budget.require(24 * members * pattern.nnz, "a batch of matrices")
    starts = device.xp.arange(members)[:, None] * pattern.shape[0]
    bound = members * pattern.shape[0]
    return Pattern([Index(device, (starts + x).ravel(), bound) for x in pattern.on(device)], True)
