"""IR of sums onto rows of one element, with the entries read in the order that they have."""

from contextlib import nullcontext

from argand.engine.cpu.assembler import I64, Code, Pointer, Register, type_of
from argand.engine.cpu.sparse_code import TERMS_AHEAD, Dots
from argand.engine.cpu.streaming import LINE, clear_bytes, prefetch, stream
from argand.engine.cpu.sums import Conjugate, Times, multiplier, product
from argand.engine.runtime.dtypes import DType, is_complex

ENTRIES_AHEAD = 2 * TERMS_AHEAD


def stripes_code(
    dtype: DType,
    rows_type: DType,
    cols_type: DType | None,
    conjugate: Conjugate,
    scattered: tuple[bool, bool],
    dots: Dots | None,
    private: bool,
) -> Code:
    """A task owns a stripe of the output, and passes over the entries that go elsewhere; or it has
    a `private` copy of the whole. A task is its first and end row, and its first and end entry.
    """
    kernel = _Arguments(dtype, rows_type, cols_type, dots)
    code, count, rows, cols = kernel.code, kernel.count, kernel.rows, kernel.cols
    elsewhere = Pointer(code.stack(type_of(dtype), 16 * count), type_of(dtype))
    clear_bytes(elsewhere, code.constant(I64, 16 * dtype.itemsize))  # many, so none is waited for
    with code.tasks() as task:
        low, high, first, end = (kernel.tasks.position(task * 4 + at) for at in range(4))
        out = kernel.out.at(task * high * count) if private else kernel.out
        clear_bytes(out.at(low * count), (high - low) * kernel.clears * dtype.itemsize)

        def target(entry: Register, row: Register) -> Pointer:
            place = out.at(row * count)
            if private:
                return place
            spare = elsewhere.at((entry & 15) * count)
            return Pointer(row.within(low, high).choose(place.address, spare.address), out.type)

        with code.loop(first, end) as entry:
            row, later = rows.position(entry), (entry + ENTRIES_AHEAD).at_most(end - 1)
            term = element = kernel.read(kernel.x, cols.position(entry) if cols else entry)
            if kernel.values:
                term = product(element, kernel.read(kernel.values, entry), conjugate[::-1])
            kernel.add(target(entry, row), term)
            kernel.write_dot(entry, row, kernel.dotter(element))
            prefetch((kernel.values or kernel.x).at(entry * count))
            if scattered[0]:
                row = rows.position(later)
                kernel.fetch(target(later, row), row)
            if cols and scattered[1]:
                prefetch(kernel.x.at(cols.position(later) * count), ahead=0)
    return code


def runs_code(
    dtype: DType,
    rows_type: DType,
    offsets_type: DType,
    conjugate: Conjugate,
    scattered: bool,
    dots: Dots | None,
) -> Code:
    """The same by runs of equal cols, whose offsets stand in for those. A task is a stripe, the
    runs that reach it, and those of them that reach no other.
    """
    kernel = _Arguments(dtype, rows_type, offsets_type, dots)
    code, count, rows, out = kernel.code, kernel.count, kernel.rows, kernel.out
    offsets, values = kernel.cols, kernel.values
    assert offsets and values
    with code.tasks() as task:
        low, high, first, end, *own = (kernel.tasks.position(task * 6 + at) for at in range(6))
        clear_bytes(out.at(low * count), (high - low) * kernel.clears * dtype.itemsize)
        last = offsets.position(end) - 1
        for runs, is_shared in ((first, own[0]), True), (own, False), ((own[1], end), True):
            with code.loop(*runs) as run:
                start, element = offsets.position(run), kernel.read(kernel.x, run)
                times, dot = multiplier(element, conjugate[::-1]), kernel.dotter(element)
                prefetch(values.at(start * count), 2 * LINE)
                with code.loop(start, offsets.position(run + 1)) as entry:
                    row = rows.position(entry)
                    with code.when(row.within(low, high)) if is_shared else nullcontext():
                        kernel.add(out.at(row * count), times(kernel.read(values, entry)))
                        kernel.write_dot(entry, row, dot)
                    if scattered:
                        row = rows.position((entry + ENTRIES_AHEAD).at_most(last))
                        kernel.fetch(out.at(row * count), row)
    return code


class _Arguments:
    """Whether to clear, tasks, rows, [cols], out, [values], x, [dots, v]."""

    def __init__(
        self, dtype: DType, rows_type: DType, cols_type: DType | None, dots: Dots | None
    ) -> None:
        code, type = Code(), type_of(dtype)
        self.code, self.count, self.dots, self.dtype = code, 1 + is_complex(dtype), dots, dtype
        self.clears = code.integer()
        self.tasks, self.rows = code.array(I64), code.array(type_of(rows_type))
        self.cols = None if cols_type is None else code.array(type_of(cols_type))
        self.out = code.array(type)
        self.values, self.x = code.array(type) if self.cols else None, code.array(type)
        self.dotted = code.array(type) if dots else None
        self.v = code.array(type) if dots else None

    def read(self, array: Pointer, at: Register) -> Register:
        return array.at(at * self.count).load(self.count)

    def add(self, place: Pointer, term: Register) -> None:
        place.store(place.load(self.count) + term)

    def dotter(self, element: Register) -> Times | None:
        return self.dots and multiplier(element, self.dots.conjugate, fused=False)

    def write_dot(self, entry: Register, row: Register, dotter: Times | None) -> None:
        if self.dots and self.dotted and self.v and dotter:
            place, dot = self.dotted.at(entry * self.count), dotter(self.read(self.v, row))
            if self.dots.streamed:
                stream(place, dot, self.dtype.itemsize)
            else:
                place.store(dot)

    def fetch(self, place: Pointer, row: Register) -> None:
        prefetch(place, ahead=0)
        if self.v:
            prefetch(self.v.at(row * self.count), ahead=0)
