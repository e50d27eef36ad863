"""Incomplete LU factors with no fill. Their rows follow one another, so they stay on the CPU."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from argand.engine.cpu.assembler import DOUBLE, I64, Code, Pointer, Register, Variable, type_of
from argand.engine.cpu.launch import Launcher, compiled
from argand.engine.cpu.sums import product
from argand.engine.cpu.tape import run_now
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Instructions, on_arrays
from argand.engine.ir.node import Node, Primitive, literal
from argand.engine.ir.primitives.sparse import segment_sum
from argand.engine.patterns import plans
from argand.engine.patterns.identity import identity_pattern
from argand.engine.patterns.index import Index, grouping
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import INT64, Array, DType, is_complex
from argand.engine.transforms.krylov.matrices import Sparse, diagonal_entries
from argand.engine.transforms.krylov.vectors import length, noise

ROWS_PER_TASK = 32
HEAVIER = 0.15  # of its row's size, that a diagonal entry may gain
UNSTABLE = 2  # times the error with that gain
SMALL_PIVOT = 1e-3  # of its row's size, which then takes its place


def incomplete_inverse(matrix: Sparse) -> Callable[[Node, bool], Node]:
    """For a vector of the matrix's type, and whether the adjoint is meant.

    The factors of an indefinite matrix may be unstable, and those with a heavier diagonal then do
    better. A random vector decides.
    """
    device, side = matrix.device, matrix.pattern.shape[0]
    both = (matrix.pattern, identity_pattern(device, side))
    matrix = matrix.on(plans.align(device, both, False).pattern)
    (rows, cols), diagonal = matrix.pattern.coords, diagonal_entries(device, matrix.pattern)
    indices, sizes = (grouping(device, rows).offsets, cols, diagonal), matrix.row_sizes()
    probe = (noise(device, side, literal(0, INT64)) * sizes).cast(matrix.values.dtype)

    def factored(values: Node) -> Node:
        return Node(ByRows(_factor_code, indices, True), (values, sizes), values.shape, probe.dtype)

    def solve(factors: Node, b: Node, adjoint: bool = False) -> Node:
        op = ByRows(_transposed_code if adjoint else _solve_code, indices, False)
        x = Node(op, (b.conj() if adjoint else b, factors), b.shape, b.dtype)
        return x.conj() if adjoint else x

    def error(factors: Node) -> Node:
        return length((matrix.times(solve(factors, probe)) - probe) / sizes)

    weight = segment_sum(matrix.diagonal().map("sign") * (sizes * HEAVIER), diagonal)
    plain, heavier = factored(matrix.values), factored(matrix.values + weight)
    is_stable = error(plain).map("less_equal", UNSTABLE * error(heavier))
    return functools.partial(solve, is_stable.map("where", plain, heavier))


@dataclass(frozen=True)
class ByRows(Primitive):
    """A kernel that changes a copy of its first argument."""

    write: Callable[..., Code]
    indices: tuple[Index, Index, Index]
    is_long: bool  # if so, it is cut into tasks, so that it can be stopped

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        device, (offsets, cols, _) = backend.device, self.indices
        side, types = offsets.size - 1, [index.dtype for index in self.indices]
        tasks = -(-side // ROWS_PER_TASK) if self.is_long else 1
        work = 32 * cols.size * (cols.size // side if self.is_long else 1)
        arrays = [index.on(HOST) for index in self.indices]
        launcher = Launcher(compiled(self.write, node.dtype, *types), tasks, work, side, *arrays)

        def on_host(out: Array, first: Array, second: Array) -> None:
            changed = device.download(first).copy()
            run_now(launcher(changed, device.download(second), np.zeros(1, np.int64)))
            out[...] = device.upload(changed)

        if device is not HOST:
            return on_arrays(on_host, *outputs, *inputs)
        done = Buffer(1, INT64)
        start = [backend.clear(done), backend.copy(outputs[0], inputs[0])]
        return [start, launcher(outputs[0], inputs[1], done)]


class _Rows:
    def __init__(self, dtype: DType, *types: DType) -> None:
        self.code, self.parts = Code(), 1 + is_complex(dtype)
        self.side = self.code.integer()
        self.offsets, self.cols, self.diagonal = (self.code.array(type_of(x)) for x in types)
        self.changed, self.given = self.code.array(DOUBLE), self.code.array(DOUBLE)

    def get(self, array: Pointer, at: Register) -> Register:
        return array.at(at * self.parts).load(self.parts)

    def put(self, at: Register, value: Register) -> None:
        self.changed.at(at * self.parts).store(value)


def _times(x: Register, y: Register) -> Register:
    return product(x, y, (False, False))


def _factor_code(*types: DType) -> Code:
    """Turns the values into L and U, with the pivots inverted, given the rows' sizes."""
    rows = _Rows(*types)
    code, values, done = rows.code, rows.changed, rows.code.array(I64)
    with code.tasks() as task:
        with code.repeat() as leave_unless:
            leave_unless(done.acquire() < task)
        first = task * ROWS_PER_TASK
        with code.loop(first, (first + ROWS_PER_TASK).at_most(rows.side)) as row:
            middle, end = rows.diagonal.position(row), rows.offsets.position(row + 1)
            with code.loop(rows.offsets.position(row), middle) as entry:
                _eliminate(rows, entry, end)
            size, pivot = rows.given.at(row).load().splat(rows.parts), rows.get(values, middle)
            pivot = pivot / size
            squared = (pivot * pivot).fold(1).lane(0)
            signs, one = (code.constant(pivot.type, x[: rows.parts]) for x in ([1, -1], [1, 0]))
            inverse = pivot * signs / squared.splat(rows.parts)
            rows.put(middle, (squared > SMALL_PIVOT**2).choose(inverse, one) / size)
        done.release(task + 1)
    return code


def _eliminate(rows: _Rows, entry: Register, end: Register) -> None:
    """Takes a multiple of an earlier row from the rest of this one, where both have entries."""
    code, values, earlier = rows.code, rows.changed, rows.cols.position(entry)
    pivot, last = rows.diagonal.position(earlier), rows.offsets.position(earlier + 1)
    multiple = _times(rows.get(values, entry), rows.get(values, pivot))
    rows.put(entry, multiple)
    own, other = Variable(entry + 1), Variable(pivot + 1)
    with code.repeat() as leave_unless:
        here, there = own.get(), other.get()
        leave_unless((here < end) & (there < last))
        col, other_col = rows.cols.position(here), rows.cols.position(there)
        with code.when(col.equals(other_col)):
            rows.put(here, rows.get(values, here) - _times(multiple, rows.get(values, there)))
        own.set((col <= other_col).choose(here + 1, here))
        other.set((other_col <= col).choose(there + 1, there))


def _solve_code(*types: DType) -> Code:
    """Turns b into the solution, given the factors."""
    rows = _Rows(*types)
    code, x, factors = rows.code, rows.changed, rows.given

    def reduced(row: Register, start: Register, stop: Register) -> Register:
        total = Variable(rows.get(x, row))
        with code.loop(start, stop) as entry:
            known = rows.get(x, rows.cols.position(entry))
            total.set(total.get() - _times(rows.get(factors, entry), known))
        return total.get()

    with code.tasks():
        with code.loop(0, rows.side) as row:
            rows.put(row, reduced(row, rows.offsets.position(row), rows.diagonal.position(row)))
        with code.loop(0, rows.side) as count:
            row = rows.side - count - 1
            middle = rows.diagonal.position(row)
            total = reduced(row, middle + 1, rows.offsets.position(row + 1))
            rows.put(row, _times(rows.get(factors, middle), total))
    return code


def _transposed_code(*types: DType) -> Code:
    """The same for the transpose, whose columns are the factors' rows."""
    rows = _Rows(*types)
    code, x, factors = rows.code, rows.changed, rows.given

    def spread(known: Register, start: Register, stop: Register) -> None:
        with code.loop(start, stop) as entry:
            col = rows.cols.position(entry)
            rows.put(col, rows.get(x, col) - _times(known, rows.get(factors, entry)))

    with code.tasks():
        with code.loop(0, rows.side) as row:
            middle = rows.diagonal.position(row)
            rows.put(row, known := _times(rows.get(factors, middle), rows.get(x, row)))
            spread(known, middle + 1, rows.offsets.position(row + 1))
        with code.loop(0, rows.side) as count:
            row = rows.side - count - 1
            spread(rows.get(x, row), rows.offsets.position(row), rows.diagonal.position(row))
    return code
