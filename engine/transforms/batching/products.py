"""A sparse product in which each member has its own values, as one kernel for the CPU."""

from collections.abc import Sequence
from dataclasses import dataclass

from argand.engine.cpu.assembler import I64, Code, Pointer, Register, Variable, type_of
from argand.engine.cpu.launch import by_rows, compiled
from argand.engine.cpu.sparse_code import Tiling, rows_of_tasks
from argand.engine.cpu.streaming import prefetch
from argand.engine.cpu.sums import Conjugate, combine
from argand.engine.ir.backend import Backend
from argand.engine.ir.instructions import Buffer, Instructions
from argand.engine.ir.node import Node, Primitive
from argand.engine.patterns.index import Index, compose, grouping
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import DType, is_complex


@dataclass(frozen=True)
class MemberSpmm(Primitive):
    """Of values (entries, members) and x (rows, width, members). No row may be long."""

    rows: Index
    cols: Index
    conjugate: Conjugate

    def launches(
        self, backend: Backend, node: Node, outputs: Sequence[Buffer], inputs: Sequence[Buffer]
    ) -> Instructions:
        (_, width, members), dtype = node.shape, node.dtype
        offsets, order = grouping(HOST, self.rows)
        cols = compose(HOST, self.cols, order) if order else self.cols
        types = (index and index.dtype for index in (offsets, order, cols))
        tiling = Tiling.of(members, dtype)
        kernel = compiled(_code, dtype, inputs[0].dtype, tiling, *types, self.conjugate)
        nbytes, scalars = 2 * width * members * dtype.itemsize, members * (1 + is_complex(dtype))
        launcher = by_rows(kernel, offsets.on(HOST), nbytes, scalars, offsets, order, cols)
        return launcher(width, *outputs, *inputs)


def _code(
    dtype: DType,
    values_type: DType,
    tiling: Tiling,
    offsets_type: DType,
    order_type: DType | None,
    cols_type: DType,
    conjugate: Conjugate,
) -> Code:
    """Arguments: scalars of all members, boundaries, offsets, [order], cols, width, out, a, x."""
    code, type = Code(), type_of(dtype)
    stride, boundaries = tiling.stride(code.integer()), code.array(I64)
    offsets = code.array(type_of(offsets_type))
    order = None if order_type is None else code.array(type_of(order_type))
    cols, width = code.array(type_of(cols_type)), code.integer()
    out, values, x = (code.array(type) for _ in range(3))

    def factors(at: Register, lanes: int) -> list[Register]:
        """The values' real parts and any imaginary parts, each in all the lanes of its member."""
        if values_type != dtype:
            return [values.at(at >> 1).load(lanes // 2).pick([lane // 2 for lane in range(lanes)])]
        loaded = values.at(at).load(lanes)
        if not is_complex(dtype):
            return [loaded]
        return [loaded.pick([lane - lane % 2 + part for lane in range(lanes)]) for part in (0, 1)]

    def add_up(row: Register, source: Pointer, target: Pointer) -> None:
        for start, vectors in tiling.pieces(stride):
            sums = [
                [
                    Variable(code.constant(type.times(n), 0))
                    for _ in range(1 + is_complex(values_type))
                ]
                for _, n in vectors
            ]
            with code.loop(offsets.position(row), offsets.position(row + 1)) as term:
                entry = order.position(term) if order else term
                prefetch(values.at(entry * stride))
                numbers = source.at(cols.position(term) * width * stride + start)
                for totals, (offset, lanes) in zip(sums, vectors, strict=True):
                    vector = numbers.at(offset).load(lanes)
                    parts = factors(entry * stride + start + offset, lanes)
                    for total, part in zip(totals, parts, strict=True):
                        total.set(part.multiply_add(vector, total.get()))
            for totals, (offset, _) in zip(sums, vectors, strict=True):
                target.at(start + offset).store(combine([x.get() for x in totals], conjugate))

    with rows_of_tasks(code, boundaries) as row, code.loop(0, width) as column:
        add_up(row, x.at(column * stride), out.at((row * width + column) * stride))
    return code
