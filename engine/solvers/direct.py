"""Direct solving, in two primitives: one factors a matrix, and all its solves share the result."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from argand.engine.errors import SolveError
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Checkpoint, HostCall, Instructions, When
from argand.engine.ir.node import Bundle, Node, Primitive, literal
from argand.engine.ir.primitives import dense
from argand.engine.ir.primitives.sparse import gather, sddmm
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import BOOL, INT64, Array, DType, HostArray, is_complex
from argand.engine.solvers import aside, choice, reuse
from argand.engine.solvers.attempts import on_host
from argand.engine.solvers.demands import Demands
from argand.engine.solvers.kept import Factoring, Kept
from argand.engine.solvers.ladder import Ladder
from argand.engine.solvers.lanes.batch import Batch
from argand.engine.solvers.lanes.schedule import Schedule
from argand.engine.solvers.matrix import Factors, Matrix, NativeFactors
from argand.engine.solvers.members import Members, in_lanes
from argand.engine.solvers.pivoting.columns import order_for
from argand.engine.solvers.pivoting.sparse import pivoting_for
from argand.engine.solvers.system import System

WORTH_KEEPING = 1 << 22  # work; less is done again sooner than Python finds its result


@dataclass(frozen=True)
class Factor(Primitive):
    """It gives factors that are made on the tape, or else a Lease of a Ladder.

    Its arguments are the sorted values, and if they come from a sparse input, that input's array,
    which may be resident.
    """

    system: System
    schedule: Schedule | None
    members: int
    is_input: bool
    peers: set[int] = field(compare=False)  # has an item for each of the graph's matrices on it
    backend: Backend = field(compare=False)
    is_reused: bool = False  # whether the factors will serve many solves, as in an iteration

    def __call__(self, values: Node, source: Node) -> Node | None:
        """None for a batch whose factors would be too large to hold at once."""
        args = (values, source) if self.is_input else (values,)
        if not (factoring := self.factoring(values.dtype)):
            return Node(self, args, (), BOOL) if self.members == 1 else None
        kept = factoring.kept
        return Node(self, args, (kept,), INT64) if kept else None  # integers pass no gradient

    def factoring(self, dtype: DType) -> Factoring | None:
        """How the tape factors, unless it leaves that to Python."""
        structure, members = self.system.structure, self.members
        if self.schedule:
            settings = self.schedule, is_complex(dtype), members
            return self.backend.own_lanes(*settings) or Batch(*settings)
        if members == 1 and self.backend.device is HOST and choice.pivots_first(structure):
            return pivoting_for(HOST, order_for(HOST, structure, None), dtype, 0)
        return None

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        device, values = backend.device, inputs[0]
        if not (factoring := self.factoring(values.dtype)):

            def lease(checkpoint: Checkpoint, values: Array, *source: Array) -> list[object]:
                return [self.lease(backend, values, 0, checkpoint, *source)]

            return HostCall(lease, inputs, outputs, [self.system])

        if not self.is_input or factoring.work < WORTH_KEEPING:
            return factoring.factor(outputs[0], values)
        made, given = Buffer(node.size, node.dtype), Buffer(values.size, values.dtype)
        tape, key = (
            backend.tape(factoring.factor(made, given), [given], [made]),
            (self, values.dtype),
        )

        def find(checkpoint: Checkpoint, values: Array, source: Array) -> list[object]:
            found = reuse.while_alive(
                device, key, source, lambda: tape.run([values], checkpoint)[0]
            )
            return [found.held]

        return HostCall(find, inputs, outputs, [tape])

    def lease(
        self,
        backend: Backend,
        values: Array,
        member: int,
        checkpoint: Checkpoint,
        source: Array = None,
    ) -> reuse.Lease[Ladder]:
        device, key = backend.device, (self.system, values.dtype, member, self.is_reused)

        def attempts(matrix: Matrix, checkpoint: Checkpoint) -> Iterator[Factors]:
            if factors := backend.factor(matrix):
                yield factors
                del factors  # before the next are made
            yield from on_host(matrix, checkpoint, self.is_reused)

        def make(values: HostArray) -> Ladder:
            with (
                HOST.budget.reserving(values.nbytes, "copying the matrix"),
                aside.watching(checkpoint),
            ):
                own = HOST.empty(values.size, values.dtype)
                aside.copy_into(own, values)
                return Ladder(Matrix(self.system.structure, own, device), attempts, checkpoint)

        if source is not None:
            return reuse.while_alive(device, key, source, lambda: make(device.download(values)))
        given, is_alone = device.download(values), self.members == 1
        return reuse.among_recent(
            device, key, given, len(self.peers), lambda: make(given), is_alone
        )


@dataclass(frozen=True)
class Solve(Primitive):
    """Gives x and which members failed, from the values, b, and the Factor's result.

    The solves of a gradient also take the failures of the first, so that they wait for its test.
    """

    factor: Factor
    demands: Demands
    raises: bool
    step: int | None = field(compare=False)

    def __call__(self, values: Node, b: Node, *rest: Node) -> list[Node]:
        failures = (self.factor.system.batch * self.factor.members,)
        return Bundle(self, (values, b, *rest), [(b.shape, b.dtype), (failures, BOOL)]).results()

    def gradients(
        self, node: Node, cotangents: Sequence[Node | None], wanted: Sequence[bool]
    ) -> Sequence[Node | None]:
        assert isinstance(node, Bundle) and cotangents[0] is not None
        (values, _, factors, *first), (x, failed) = node.args, node.results()
        system, cotangent, adjoint = self.factor.system, cotangents[0], self.demands.adjoint
        backward = replace(self, demands=self.demands._replace(adjoint=not adjoint, is_known=True))
        if self.raises:
            back, _ = backward(values, cotangent, factors, *(first or [failed]))
        else:
            back, lost = backward(values, where_failed(system, failed, 0, cotangent), factors)
            back = where_failed(system, lost, math.nan, back)
        left, right = (x, back) if adjoint else (back, x)
        share = _sampled(system, -left, right.conj()) if wanted[0] else None
        return [share, back, *[None] * (len(node.args) - 2)]

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Iterator[Instructions]:
        factor, (x, failed), (values, b, factors, *_) = self.factor, outputs, inputs
        if not (factoring := factor.factoring(values.dtype)):
            held = factors if factor.members == 1 else values
            solve = functools.partial(self._on_host, backend, None)
            yield HostCall(solve, [x, failed, b, held], (), [factor.system])
            return
        marks = Buffer(factor.members + 1, BOOL)
        yield backend.clear(failed), backend.clear(marks)
        kept = factors if factoring.kept else None
        yield factoring.solve(x, marks, b, values, kept, self.demands)
        own = [factors] if factor.members == 1 and backend.device is HOST else []
        solve = functools.partial(self._on_host, backend, factoring)
        holds = [factor.system, factor.schedule, factoring]
        rescue = HostCall(solve, [x, failed, b, values, marks, *own], holds=holds)
        yield When(marks.part(factor.members, 1), rescue)

    def _on_host(
        self,
        backend: Backend,
        factoring: Factoring | None,
        checkpoint: Checkpoint,
        x: Array,
        failed: Array,
        b: Array,
        held: Array,
        marks: Array = None,
        kept: HostArray | None = None,
    ) -> None:
        """`held` is a Lease, or else the values. It solves what any `factoring` has marked."""
        factor, device, count = self.factor, backend.device, self.factor.members
        shape = (factor.system.size, -1, count)
        found = device.download(x)
        failures = np.zeros((factor.system.batch, count), BOOL)
        arrays = found.reshape(shape), failures, device.download(b).reshape(shape)
        members = Members(factor.system, self.demands, self.raises, *arrays, checkpoint)

        def lease(member: int) -> reuse.Lease[Ladder]:
            if isinstance(held, reuse.Lease):
                return held
            return factor.lease(backend, held.reshape(-1, count)[:, member], member, checkpoint)

        def factors_of(values: HostArray, checkpoint: Checkpoint) -> NativeFactors:
            if factoring and kept is not None:
                return NativeFactors(Kept(factoring), (kept,))
            assert factor.schedule
            return in_lanes(HOST, factor.schedule, values.dtype, 1).factor(values, checkpoint)

        try:
            with aside.watching(checkpoint):
                if factoring:
                    values = device.download(held).reshape(-1, count)
                    marked = device.download(marks)[:-1].view(np.uint8)
                    left = members.left_by(marked, values, factors_of)
                else:  # the factors that were made last are the likeliest to be kept still
                    left = list(range(count)[:: -1 if self.demands.is_known else 1])
                members.solve_each(left, lease)
        except SolveError as error:
            error.step = self.step
            raise
        failed[...] = device.upload(failures.reshape(-1))
        if found is not x:
            x[...] = device.upload(found)


def schedule_for(backend: Backend, system: System, members: int) -> Schedule | None:
    """If so many matrices are to be factored in lanes."""
    schedule = choice.by_pattern(system.structure, members)
    return schedule if schedule and backend.suits_lanes(schedule, members) else None


def where_failed(system: System, failed: Node, number: float, x: Node) -> Node:
    """x, with this number throughout each member that failed."""
    members = failed.size // system.batch
    shape = (system.batch, x.size // failed.size, members)
    mask = dense.broadcast(failed.reshape((system.batch, 1, members)), shape)
    return mask.map("where", literal(number, x.dtype), x.reshape(shape)).reshape(x.shape)


def _sampled(system: System, u: Node, v: Node) -> Node:
    """For each member, the entries of u vᵀ on the pattern."""
    rows, columns, members = u.shape
    if members == 1:
        return sddmm(
            u.reshape((rows, columns)), v.reshape((rows, columns)), system.rows, system.cols
        )
    return dense.reduce(gather(u, system.rows) * gather(v, system.cols), [1])
