"""IR for arrays that are written through a layout, or added up at indices."""

from collections.abc import Callable

from argand.engine.cpu.assembler import I8, I64, Code, Register, Variable, type_of
from argand.engine.cpu.jit import VECTOR_BITS
from argand.engine.cpu.streaming import clear_bytes
from argand.engine.cpu.strided import Rows, Walk
from argand.engine.cpu.sums import add_compensated
from argand.engine.ir.layout import LayoutType
from argand.engine.runtime.dtypes import DType, is_complex

PLACED_PER_TASK = 1 << 14


def place_code(dtype: DType, type: LayoutType, add: bool) -> Code:
    """Stores or adds an array through a layout. Arguments: size, the layout, out, the array."""
    code = Code()
    scalar, count = (type_of(dtype), 1 + is_complex(dtype)) if add else (I8, dtype.itemsize)
    size, walk = code.integer(), Walk(code, type, Rows())
    out, given = code.array(scalar), code.array(scalar)
    with code.tasks() as task:
        first = task * PLACED_PER_TASK
        end = (first + PLACED_PER_TASK).at_most(size)
        done = Variable(first)
        walk.seek(first)
        with code.repeat() as leave_unless:
            start = done.get()
            leave_unless(start < end)
            walk.advance(start)
            column = start - walk.first.get()
            position = walk.origin()[0] + column * walk.strides[-1]
            length = (walk.length - column).at_most(end - start)
            target, source = out.at(position * count), given.at(start * count)
            done.set(start + length)

            def move(at: Register, elements: int) -> None:
                place = target.at(at * walk.strides[-1] * count)
                vector = source.at(at * count).load(elements * count)
                place.store(place.load(elements * count) + vector if add else vector)

            _in_vectors(length, _per_vector(dtype) if type.step == "next" else 1, move)
    return code


def add_at_code(dtype: DType, compensated: bool) -> Code:
    """Each task owns some rows of the output, and adds up their slices in order.

    Arguments: outer, length, inner, slices along the axis, out, slices, indices, [errors].
    """
    code, type, count = Code(), type_of(dtype), 1 + is_complex(dtype)
    outer, length, inner, slices = (code.integer() for _ in range(4))
    out, given, indices = code.array(type), code.array(type), code.array(I64)
    errors = code.array(type) if compensated else None
    stride = inner * count
    with code.tasks() as task:
        low, high = (outer * length * (task + at) // code.task_count for at in (0, 1))
        for array in filter(None, (out, errors)):
            clear_bytes(array.at(low * stride), (high - low) * inner * dtype.itemsize)
        with (
            code.loop(low // length, (high + length - 1) // length) as sheet,
            code.loop(0, slices) as number,
        ):
            row, source = (
                sheet * length + indices.position(number),
                (sheet * slices + number) * stride,
            )

            def add(at: Register, elements: int) -> None:
                term = given.at(source + at * count).load(elements * count)
                place = out.at(offset := row * stride + at * count)
                if errors:
                    add_compensated(place, errors.at(offset), term)
                else:
                    place.store(place.load(elements * count) + term)

            with code.when(row.within(low, high)):
                _in_vectors(inner, _per_vector(dtype), add)
    return code


def _per_vector(dtype: DType) -> int:
    return VECTOR_BITS // 8 // dtype.itemsize


def _in_vectors(length: Register, width: int, do: Callable[[Register, int], None]) -> None:
    """`do(start, elements)` on whole vectors, and then on each element that is left."""
    whole = length & -width
    with length.code.loop(0, whole, width) as at:
        do(at, width)
    if width > 1:
        with length.code.loop(whole, length) as at:
            do(at, 1)
