"""Finds whether values are symmetric or Hermitian, or become symmetric when rows are scaled."""

from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import routine
from argand.engine.cpu.tape import CpuTape
from argand.engine.cpu.translation import tasks
from argand.engine.ir.instructions import Buffer
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import BOOL, DType, HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.structure import Structure, integers
from argand.engine.solvers.analysis.transposes import images_of
from argand.engine.solvers.frontal import lines

TOLERANCE = 1e-13  # of the entry, or of the diagonal; the checks of a solution allow for it
WIDEST_SCALE = 1e8
AHEAD = 40  # entries that are asked for before they are needed
ENTRIES_AT_ONCE = 1 << 14


class Symmetry(NamedTuple):
    is_hermitian: bool
    scales: HostArray | None


class _Mirror(NamedTuple):
    side: int
    offsets: HostArray
    cols: HostArray
    diagonal: HostArray
    images: HostArray  # each entry's


def symmetry_of(structure: Structure, values: HostArray) -> Symmetry | None:
    mirror = _mirror(structure)
    if not mirror.images.size:
        return None

    def holds(is_hermitian: bool, scales: HostArray | None) -> bool:
        differs = np.zeros(1, bool)
        tape = _comparing(HOST, structure, values.dtype, is_hermitian, scales is not None)
        tape.run([values, values if scales is None else scales, differs], aside.check)
        return not differs[0]

    if holds(False, None):
        return Symmetry(False, None)
    if values.dtype.kind == "c" and holds(True, None):
        return Symmetry(True, None)
    scales, branches = HOST.empty(structure.side, values.dtype), _forest(HOST, structure)
    args = mirror, branches.size, branches, values, scales
    is_moderate = aside.call_quick(structure.side, _propagate, *args)
    return Symmetry(False, scales) if is_moderate and holds(False, scales) else None


def _mirror(structure: Structure) -> _Mirror:
    arrays = structure.offsets, structure.cols, structure.diagonal
    return _Mirror(structure.side, *arrays, images_of(HOST, structure))


@plan
def _comparing(
    device: Device, structure: Structure, dtype: DType, is_hermitian: bool, is_scaled: bool
) -> CpuTape:
    values, scales = Buffer(structure.nnz, dtype), Buffer(structure.side, dtype)
    count, differs = structure.nnz // ENTRIES_AT_ONCE + 1, Buffer(1, BOOL)
    args = _mirror(structure), count, values, is_hermitian, scales, is_scaled, differs
    return CpuTape(_compare.call(count, 2 * values.nbytes, *args), [values, scales, differs])


@plan
def _forest(device: Device, structure: Structure) -> HostArray:
    """The entries of a spanning forest, each in a row that is reached before its column."""
    side, branches = structure.side, integers(structure.side)
    scratch = np.zeros(side, bool), integers(side)
    return branches[
        : aside.call_quick(structure.nnz, _span, _mirror(structure), branches, *scratch)
    ]


@routine
def _span(m: _Mirror, branches: HostArray, is_reached: HostArray, queue: HostArray) -> int:
    """Breadth first, since rounding errors add up along each path."""
    count, head, tail = 0, 0, 0
    for root in range(m.side):
        if not is_reached[root]:
            is_reached[root], queue[tail], tail = 1, root, tail + 1
        while head < tail:
            row, head = queue[head], head + 1
            for entry in range(m.offsets[row], m.offsets[row + 1]):
                col = m.cols[entry]
                if not is_reached[col]:
                    is_reached[col], queue[tail], branches[count] = 1, col, entry
                    tail, count = tail + 1, count + 1
    return count


@routine
def _propagate(
    m: _Mirror, count: int, branches: HostArray, values: HostArray, scales: HostArray
) -> bool:
    """The only scales that can make the matrix symmetric. Gives whether they are moderate."""
    for row in range(m.side):
        scales[row] = lines.one(scales)
    for at in range(count):
        entry = branches[at]
        image = m.images[entry]
        scale = scales[m.cols[image]]
        if lines.magnitude(values[entry] - values[image]) > 0:
            scale = lines.product(
                scale, lines.product(values[entry], lines.reciprocal(values[image]))
            )
            if not 1 / WIDEST_SCALE < lines.magnitude(scale) < WIDEST_SCALE:
                return False
        scales[m.cols[entry]] = scale
    return True


@routine
def _compare(
    m: _Mirror,
    count: int,
    values: HostArray,
    is_hermitian: bool,
    scales: HostArray,
    is_scaled: bool,
    differs: HostArray,
) -> None:
    for task in tasks():
        for row in range(m.side * task // count, 0 if differs[0] else m.side * (task + 1) // count):
            for entry in range(max(m.offsets[row], m.diagonal[row]), m.offsets[row + 1]):
                lines.fetch(values[m.images[min(entry + AHEAD, m.offsets[m.side] - 1)] :])
                value, image = values[entry], values[m.images[entry]]
                if is_scaled:
                    value = lines.product(value, scales[row])
                    image = lines.product(image, scales[m.cols[entry]])
                gap = lines.magnitude(value - (lines.conjugate(image) if is_hermitian else image))
                if gap > TOLERANCE * lines.magnitude(value):
                    own, other = m.diagonal[row], m.diagonal[m.cols[entry]]
                    sizes = [lines.magnitude(values[max(at, 0)]) for at in (own, other)]
                    if is_scaled or min(own, other) < 0 or gap > TOLERANCE / 100 * min(*sizes):
                        differs[0] = 1
                        return
