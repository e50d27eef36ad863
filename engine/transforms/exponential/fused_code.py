"""IR of the series' recurrence, with each product, its update and its gradients in one pass.

The vectors are rows of one array, with a block of zeros between them, which a stretch may overhang.
Row 0 is b. Going forward, two more take turns. For the gradient every y is kept; then two rows
take turns as the adjoint, and a third adds those up.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from argand.engine.cpu.assembler import I8, I32, I64, Code, Pointer, Register, Variable, type_of
from argand.engine.cpu.streaming import clear_bytes, copy_bytes
from argand.engine.cpu.sums import combine, swapped
from argand.engine.runtime.dtypes import DType, is_complex
from argand.engine.transforms.exponential.series import HIGHEST_DEGREE

FORWARD_ROWS = 3
PASS_WORDS = 8  # each task counts its passes in a cache line of its own
SUM_LANES = 4


class TermKind(NamedTuple):
    is_complex: bool  # its values
    wants_factor: bool
    wants_values: bool


class _Matrix(NamedTuple):
    offsets: Pointer
    starts: Pointer
    values: Pointer
    alike: Pointer
    is_scattered: bool


def substep_code(
    dtype: DType, height: int, kinds: Sequence[TermKind], scattered: Sequence[bool]
) -> Code:
    """`scattered` has a flag for each term, and for the gradient, one more for each transpose.

    A lone task makes all the passes. Several make one each time, and say whether more remain.
    """
    return _Substep(dtype, height, kinds, scattered).code


class _Substep:
    def __init__(
        self, dtype: DType, height: int, kinds: Sequence[TermKind], scattered: Sequence[bool]
    ) -> None:
        code, real, parts = Code(), type_of(dtype), 1 + is_complex(dtype)
        self.code, self.kinds, self.height, self.parts = code, kinds, height, parts
        self.lanes, self.scalar_bytes = height * parts, real.bits // 8
        self.zero = code.constant(real.times(self.lanes), 0)

        self.size, self.stride = code.integer() * parts, code.integer() * parts
        boundaries, passes, goes_on = code.array(I64), code.array(I64), code.array(I8)
        self.rows, self.b = code.array(real).at(self.lanes), code.array(real)
        self.factors = [code.array(real) for _ in kinds]
        self.degree, row = code.array(I64).load(), code.array(I64).load()
        self.first, self.second = (code.array(real).at(row * HIGHEST_DEGREE) for _ in range(2))
        matrices = [
            _Matrix(code.array(I64), code.array(I32), code.array(real), code.array(I32), flag)
            for flag in scattered
        ]
        self.forward, self.adjoint = matrices[: len(kinds)], matrices[len(kinds) :]
        if goes_back := bool(self.adjoint):
            self.cotangent = code.array(real)
        self.out = code.array(real)
        self.dots = {at: code.array(real) for at, x in enumerate(kinds) if x.wants_factor}
        self.places = {at: code.array(real) for at, x in enumerate(kinds) if x.wants_values}

        is_alone = code.task_count.equals(1)
        products = self.degree - 1 if goes_back else self.degree
        last = products + self.degree if goes_back else products
        with code.tasks() as self.task:
            self.blocks = boundaries.position(self.task), boundaries.position(self.task + 1)
            own = passes.at(self.task * PASS_WORDS)
            begin = (~is_alone).choose(own.load(), 0)
            with code.loop(begin, is_alone.choose(last, begin) + 1) as number:
                with code.when(number.equals(0)):
                    self._begin(goes_back)
                with code.when((number > 0) & (number <= products)):
                    self._step(number, (lambda at: at) if goes_back else _in_turns)
                if goes_back:
                    with code.when(number > products):
                        self._step_back(number - self.degree)
                with code.when(number.equals(last)):
                    result = self.degree + 2 if goes_back else _in_turns(self.degree)
                    self._copy(self.out, self._row(result))
            own.store(begin + 1)
            with code.when(self.task.equals(0)):
                goes_on.store((begin < last).cast("zext", I8))

    def _row(self, number: Register | int) -> Pointer:
        return self.rows.at(self.stride * number)

    def _copy(self, target: Pointer, source: Pointer) -> None:
        """This task's part of a vector."""
        start, end = (block * self.lanes for block in self.blocks)
        nbytes = (end.at_most(self.size) - start) * self.scalar_bytes
        copy_bytes(target.at(start), source.at(start), nbytes)

    def _begin(self, goes_back: bool) -> None:
        code, given = self.code, [(self._row(0), self.b)]
        if goes_back:
            given += [(self._row(self.degree + at), self.cotangent) for at in (0, 2)]
        with code.when(self.task.equals(0)):
            count = self.degree if goes_back else self.degree.like(0)
            with code.loop(0, count + (FORWARD_ROWS + 1)) as number:
                self._row(number).at(-self.lanes).store(self.zero)
        for row, source in given:
            row.at((self.blocks[1] - 1) * self.lanes).store(self.zero)  # it may be only partly used
            self._copy(row, source)
        for dots in self.dots.values():
            dots.at(self.task * self.parts).store(self.zero.pick(range(self.parts)))
        for at, places in self.places.items():
            start, end = (self.adjoint[at].offsets.position(x) * self.lanes for x in self.blocks)
            clear_bytes(places.at(start), (end - start) * self.scalar_bytes)

    def _step(self, number: Register, row_of: Callable[[Register], Register]) -> None:
        """y = b + first z y' + second y'', from the two before it."""
        power = self.degree - number
        first, second = self.first.at(power).load(), self.second.at(power).load()
        second = (number > 1).choose(second, 0).splat(self.lanes)
        out, x, older = (self._row(row_of((number - at).at_least(0))) for at in range(3))
        factors = self._factors(first, False)
        with self.code.loop(*self.blocks) as block:
            at = block * self.lanes
            total = second.multiply_add(self._load(older, at), self._load(self.rows, at))
            for kind, matrix, factor in zip(self.kinds, self.forward, factors, strict=True):
                total = _multiply_add(factor, self._product(kind, matrix, block, x, False), total)
            out.at(at).store(total)

    def _step_back(self, power: Register) -> None:
        """w = first zᴴ w' + second w''. The gradient by z gains first w' yᴴ."""
        code, first = self.code, self.first.at(power).load()
        second = self.second.at((power - 1).at_least(0)).load()
        second = (power > 0).choose(second, 0).splat(self.lanes)
        turns = (power + 1, power, (power - 1).at_least(0))
        out, x, older = (self._row(self.degree + (turn & 1)) for turn in turns)
        added, partner = self._row(self.degree + 2), self._row(self.degree - 1 - power)
        factors, nothing = self._factors(first, True), self.zero.fold(SUM_LANES)
        sums = {at: [Variable(nothing) for _ in range(self.parts)] for at in self.dots}
        with code.loop(*self.blocks) as block:
            at = block * self.lanes
            total = second * self._load(older, at)
            for number, (kind, matrix) in enumerate(zip(self.kinds, self.adjoint, strict=True)):
                product = self._product(kind, matrix, block, x, True)
                total = _multiply_add(factors[number], product, total)
                y = self._load(partner, at)
                for part, sum in enumerate(sums.get(number, ())):
                    sum.set(_add_products(sum.get(), y, swapped(product) if part else product))
                if number in self.places:
                    self._sample(self.places[number], matrix, block, x, y * first.splat(self.lanes))
            out.at(at).store(total)
            added.at(at).store(self._load(added, at) + total)
        for number, parts in sums.items():
            straight, *crossed = (sum.get().fold(self.parts) for sum in parts)
            if crossed:  # conj(y) times the product, from (re re, im im) and (re im, im re)
                straight = straight.pick([0, 2], *crossed) + straight.pick([1, 3], -crossed[0])
            dot = self.dots[number].at(self.task * self.parts)
            dot.store(straight.multiply_add(first.splat(self.parts), dot.load(self.parts)))

    def _factors(self, coefficient: Register, conjugate: bool) -> list[list[Register]]:
        """Each term's, as what multiplies a vector and what multiplies it swapped."""
        signs = [1, -1] if conjugate else [-1, 1]

        def spread(factor: Pointer, part: int) -> Register:
            vector = (factor.at(part).load() * coefficient).splat(self.lanes)
            return vector * self.code.constant(vector.type, signs * self.height) if part else vector

        return [[spread(factor, part) for part in range(self.parts)] for factor in self.factors]

    def _load(self, vector: Pointer, at: Register) -> Register:
        return vector.at(at).load(self.lanes)

    def _across(self, matrix: _Matrix, stretch: Register, x: Pointer) -> Register:
        """The elements of x that a stretch multiplies."""
        x = x.at(-self.lanes)
        if not matrix.is_scattered:
            return self._load(x, matrix.starts.position(stretch) * self.parts)
        columns = matrix.starts.at(stretch * self.height)
        pieces = [
            x.at(columns.position(row) * self.parts).load(self.parts) for row in range(self.height)
        ]
        while len(pieces) > 1:
            pairs = zip(pieces[::2], pieces[1::2], strict=True)
            pieces = [left.pick(range(2 * left.type.lanes), right) for left, right in pairs]
        return pieces[0]

    def _product(
        self, kind: TermKind, matrix: _Matrix, block: Register, x: Pointer, conjugate: bool
    ) -> Register:
        height, half, count = self.height, self.height // 2, 1 + kind.is_complex
        rows = [lane // self.parts for lane in range(self.lanes)]
        if count < self.parts:  # in this order, no value has to leave its half of a vector
            rows = [row % half * 2 + row // half for row in rows]
        totals = [Variable(self.zero) for _ in range(count)]
        with self.code.loop(*_stretches(matrix, block)) as stretch:
            source = matrix.alike.position(stretch)
            values = matrix.values.at(source * (height * count)).load(height * count)
            vector = self._across(matrix, stretch, x)
            for part, total in enumerate(totals):
                factors = values.pick([row * count + part for row in rows])
                total.set(factors.multiply_add(vector, total.get()))
        return combine([total.get() for total in totals], (conjugate, False))

    def _sample(
        self, places: Pointer, matrix: _Matrix, block: Register, x: Pointer, y: Register
    ) -> None:
        """Adds x times conj(y) at each place of the block's stretches."""
        lanes = range(self.lanes)
        factor = [
            y.pick([at - at % self.parts + part for at in lanes]) for part in range(self.parts)
        ]
        factor[1:] = [im * self.code.constant(im.type, [1, -1] * self.height) for im in factor[1:]]
        with self.code.loop(*_stretches(matrix, block)) as stretch:
            place = places.at(stretch * self.lanes)
            vector = self._across(matrix, stretch, x)
            place.store(_multiply_add(factor, vector, place.load(self.lanes)))


def _in_turns(number: Register) -> Register:
    return (number > 0).choose(((number - 1) & 1) + 1, 0)


def _stretches(matrix: _Matrix, block: Register) -> tuple[Register, Register]:
    return matrix.offsets.position(block), matrix.offsets.position(block + 1)


def _multiply_add(factor: Sequence[Register], x: Register, total: Register) -> Register:
    for part, spread in enumerate(factor):
        total = spread.multiply_add(swapped(x) if part else x, total)
    return total


def _add_products(sum: Register, x: Register, y: Register) -> Register:
    """Into a vector that may be shorter than they are."""
    lanes = sum.type.lanes
    pieces = [range(start, start + lanes) for start in range(0, x.type.lanes, lanes)]
    return functools.reduce(lambda s, at: x.pick(at).multiply_add(y.pick(at), s), pieces, sum)
