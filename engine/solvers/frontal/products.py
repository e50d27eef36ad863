"""The products of the elimination: a group of lines at a time, in registers.

Their first operands are a block's lines of L D, which a thread keeps in `held`.
"""

from argand.engine.cpu.routines import inlined
from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers.frontal import lines, schedule
from argand.engine.solvers.frontal.fronts import row_start
from argand.engine.solvers.frontal.lines import GROUP, Kind

HELD_LINES = schedule.MOST_PIVOTS  # for each triangle
TURNED = 2 * HELD_LINES + 8  # lines further on, a complex line is held times i as well


@inlined
def hold(kind: Kind, place: HostArray, line: HostArray) -> None:
    lines.store(place, line)
    if kind.is_complex:
        lines.store(place[TURNED * kind.height :], lines.turned(line, kind.is_hermitian))


@inlined
def take_off(
    kind: Kind,
    block: HostArray,
    left: int,
    right: int,
    held: HostArray,
    other: HostArray,
    pivots: int,
    depth: int,
    is_new: bool,
) -> None:
    """A block that is new counts as zeros."""
    for column in range(left, right, len(GROUP)):
        place, rows = block[column * kind.height :], other[row_start(column, pivots, kind.height) :]
        sums = [lines.zeros(place) for _ in GROUP]
        if not is_new:
            for step in GROUP:
                sums[step] = lines.load(place[step * kind.height :])
        _subtract(kind, sums, held, rows, depth, True)
        for step in GROUP:
            if column + step >= right:
                break
            lines.store(place[step * kind.height :], sums[step])


@inlined
def differences(
    kind: Kind, place: HostArray, held: HostArray, rows: HostArray, depth: int, is_held: bool
) -> list[HostArray]:
    """A group of lines, less the products of the held lines and a group of rows."""
    sums = [lines.load(place[step * kind.height :]) for step in GROUP]
    _subtract(kind, sums, held, rows, depth, is_held)
    return [sums[step] for step in GROUP]


@inlined
def _subtract(
    kind: Kind, sums: list[HostArray], held: HostArray, rows: HostArray, depth: int, is_held: bool
) -> None:
    height = kind.height
    for at in range(0, depth * height, height):
        operand = lines.operand(lines.load(held[at:]), kind.is_complex, kind.is_hermitian)
        if is_held and kind.is_complex:
            operand = operand[0], lines.load(held[at + TURNED * height :])
        for step in GROUP:
            sums[step] = lines.minus(sums[step], operand, rows[at + step :])
