"""Two vectors, as rows for the basis or as columns for solves, and small mixtures of them.

On the CPU one kernel does all that a step needs of this, and cuts its work as the basis does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from argand.engine.compiler.program import compute
from argand.engine.cpu.assembler import I64, Code, Pointer, Register, type_of
from argand.engine.cpu.launch import compiled
from argand.engine.cpu.sums import ProductSum
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Instructions
from argand.engine.ir.node import Bundle, Input, Node, Primitive, literal
from argand.engine.ir.primitives.dense import concat, transpose, window
from argand.engine.runtime.device import HOST, Device
from argand.engine.runtime.dtypes import FLOAT64, INT64, DType, is_complex
from argand.engine.transforms.krylov.basis import Basis, by_chunks
from argand.engine.transforms.krylov.basis_code import each_chunk, stretches
from argand.engine.transforms.spectra.problem import WIDTH

ZERO, ONE = literal(0, FLOAT64), literal(1, FLOAT64)


class Triangle(NamedTuple):
    """The matrix [[first, 0], [below, second]]."""

    first: Node
    below: Node
    second: Node

    def array(self, dtype: DType) -> Node:
        entries = (self.first, ZERO, self.below, self.second)
        return concat([x.cast(dtype).reshape((1,)) for x in entries], 0)


class Pair(NamedTuple):
    device: Device
    array: Node
    is_columns: bool = False

    def laid_out(self, as_columns: bool, scale: Node = ONE) -> "Pair":
        if as_columns == self.is_columns:
            return self._replace(array=self.array * scale) if scale is not ONE else self
        return self.mixed(Triangle(scale, ZERO, scale), as_columns)[0]

    def mixed(
        self, weights: Triangle, as_columns: bool, basis: Basis | None = None
    ) -> tuple["Pair", Node]:
        """The weights times the vectors. They are added to any basis, whose new end it gives."""
        x, size = self.array, self.array.size // WIDTH
        if self.device is HOST:
            args = (weights.array(x.dtype), x, *(basis[:2] if basis else ()))
            shape = (size, WIDTH) if as_columns else (WIDTH, size)
            op = Mix(self.is_columns, as_columns)
            out, end = Bundle(op, args, [(shape, x.dtype), ((), INT64)]).results()
        else:
            rows = transpose(x, (1, 0)) if self.is_columns else x
            u, v = (window(rows, (range(at, at + 1), range(size))) for at in range(WIDTH))
            rows = concat([weights.first * u, weights.below * u + weights.second * v], 0)
            out = transpose(rows, (1, 0)) if as_columns else rows
            end = basis.extended(rows).end if basis else literal(0, INT64)
        return Pair(self.device, out, as_columns), end


@dataclass(frozen=True)
class Mix(Primitive):
    from_columns: bool
    to_columns: bool

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Iterator[Instructions]:
        (out, end), has_basis = outputs, len(inputs) > 2
        kernel = compiled(_code, out.dtype, self.from_columns, self.to_columns, has_basis)
        yield by_chunks(kernel, out.size // WIDTH, out.dtype)(out, *inputs)
        if has_basis:
            yield compute(backend, [Node(Input(0), (), (), INT64) + WIDTH], [end], inputs[3:])


def _code(dtype: DType, from_columns: bool, to_columns: bool, has_basis: bool) -> Code:
    """Arguments: the scalars in a vector, out, the weights, the pair, and any basis and its end."""
    code, type, parts = Code(), type_of(dtype), 1 + is_complex(dtype)
    scalars, out, weights, pair = code.integer(), *(code.array(type) for _ in range(3))
    basis = code.array(type).at(code.array(I64).load() * scalars) if has_basis else None
    numbers = Pointer(code.stack(type, WIDTH**2 * parts), type)  # which no store can change
    numbers.store(weights.load(WIDTH**2 * parts))

    def store_rows(target: Pointer, rows: Sequence[Register]) -> None:
        for at, row in enumerate(rows):
            target.at(scalars * at).store(row)

    with each_chunk(code, scalars) as chunk:
        for start, stop, lanes in stretches(chunk, scalars, dtype):
            # Where each scalar of the two rows lies among the columns.
            places = [at + (at // parts + row) * parts for row in (0, 1) for at in range(lanes)]
            with code.loop(start, stop, lanes) as at:
                if from_columns:
                    both = pair.at(at * WIDTH).load(WIDTH * lanes)
                    given = [both.pick(places[:lanes]), both.pick(places[lanes:])]
                else:
                    given = [pair.at(scalars * row + at).load(lanes) for row in range(WIDTH)]
                rows = []
                for row in range(WIDTH):
                    total = ProductSum(given[0].like(0), parts)
                    for column in range(row + 1):
                        total.add(numbers.at((row * WIDTH + column) * parts), given[column])
                    rows.append(total.result((False, False)))
                if to_columns:
                    order = [places.index(place) for place in range(WIDTH * lanes)]
                    out.at(at * WIDTH).store(rows[0].pick(order, rows[1]))
                else:
                    store_rows(out.at(at), rows)
                if basis:
                    store_rows(basis.at(at), rows)
    return code
