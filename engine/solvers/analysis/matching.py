"""A row of its own for each column to pivot on, or -1 where the matrix has none to spare."""

from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import inlined, routine
from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import INT32, HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.structure import Structure, integers

FAR = 1e300
LARGEST_EXPONENT = 690  # of a scale, which must stay finite


class Matching(NamedTuple):
    """With these scales the chosen entries have modulus 1, and no entry is larger."""

    rows: HostArray
    row_scale: HostArray
    col_scale: HostArray


class _Assignment(NamedTuple):
    side: int
    offsets: HostArray
    cols: HostArray
    row_of: HostArray
    col_of: HostArray


class _Search(NamedTuple):
    """For the cheapest path from one row to a free column."""

    distance: HostArray
    reached_from: HostArray
    touched: HostArray
    heap: HostArray
    place: HostArray  # in the heap; -1 before and -2 after


@plan
def pivot_rows(device: Device, structure: Structure) -> HostArray:
    """Those that the pattern alone gives."""
    return by_pattern(structure)


def by_pattern(structure: Structure) -> HostArray:
    """It keeps as much of the diagonal as it easily can."""
    side = structure.side
    rows = np.where(structure.diagonal < 0, -1, np.arange(side)).astype(INT32)
    if (rows < 0).any():
        assignment = _Assignment(side, structure.offsets, structure.cols, rows, rows.copy())
        scratch = [integers(side) for _ in range(3)]
        while aside.call(structure.nnz, _augment_by_layers, assignment, *scratch):
            pass
    return rows


def by_weight(structure: Structure, moduli: HostArray) -> Matching:
    """The one with the largest product. Zeros count as absent."""
    side = structure.side
    with np.errstate(divide="ignore"):
        costs = np.minimum(-np.log(moduli, dtype=float), FAR)
    rows, prices = integers(side, -1), np.zeros((2, side))
    assignment = _Assignment(side, structure.offsets, structure.cols, rows, rows.copy())
    search = _Search(np.full(side, FAR), *(integers(side, -1) for _ in range(4)))
    aside.call(structure.nnz, _cheapest, assignment, costs, prices[0], prices[1], search)
    return Matching(rows, *np.exp(prices.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)))


@routine
def _augment_by_layers(a: _Assignment, layer: HostArray, path: HostArray, cursor: HostArray) -> int:
    """A round of Hopcroft and Karp's method. Gives the number of rows newly matched."""
    queued = 0
    for row in range(a.side):
        cursor[row], layer[row] = a.offsets[row], -1
        if a.col_of[row] < 0:
            layer[row], path[queued] = 0, row
            queued += 1
    head = 0
    while head < queued:
        row = path[head]
        head += 1
        for entry in range(a.offsets[row], a.offsets[row + 1]):
            other = a.row_of[a.cols[entry]]
            if other >= 0 and layer[other] < 0:
                layer[other], path[queued] = layer[row] + 1, other
                queued += 1
    found = 0
    for root in range(a.side):
        depth = 0 if a.col_of[root] < 0 else -1
        path[0] = root
        while depth >= 0:
            row = path[depth]
            if cursor[row] == a.offsets[row + 1]:
                depth -= 1
                continue
            other = a.row_of[a.cols[cursor[row]]]
            cursor[row] += 1
            if other < 0:
                for step in range(depth + 1):
                    row = path[step]
                    col = a.cols[cursor[row] - 1]
                    a.row_of[col], a.col_of[row], layer[row] = row, col, -1
                found += 1
                break
            if layer[other] == depth + 1:
                depth += 1
                path[depth] = other
    return found


@routine
def _cheapest(
    a: _Assignment, costs: HostArray, row_price: HostArray, col_price: HostArray, search: _Search
) -> None:
    """No entry costs less than the prices of its row and column, and a chosen one costs that."""
    for col in range(a.side):
        col_price[col] = FAR
    for entry in range(a.offsets[a.side]):
        col_price[a.cols[entry]] = min(col_price[a.cols[entry]], costs[entry])
    for row in range(a.side):
        least, best = FAR, -1
        for entry in range(a.offsets[row], a.offsets[row + 1]):
            col = a.cols[entry]
            cost = costs[entry] - col_price[col]
            is_preferred = cost == least and (col == row or a.row_of[max(best, 0)] >= 0)
            if costs[entry] < FAR and (cost < least or is_preferred):
                least, best = cost, col
        row_price[row] = least
        if best >= 0 and a.row_of[best] < 0:
            a.row_of[best], a.col_of[row] = row, best
    for row in range(a.side):
        if a.col_of[row] < 0 and not _augment(a, costs, row_price, col_price, search, row):
            return


@routine
def _augment(
    a: _Assignment,
    costs: HostArray,
    row_price: HostArray,
    col_price: HostArray,
    s: _Search,
    root: int,
) -> bool:
    """Dijkstra's search. Gives whether it reached a free column."""
    row, so_far, size, touched, free, shortest = root, 0.0, 0, 0, -1, FAR
    while True:
        for entry in range(a.offsets[row], a.offsets[row + 1]):
            col = a.cols[entry]
            distance = so_far + max(costs[entry] - row_price[row] - col_price[col], 0.0)
            if costs[entry] < FAR and distance < min(s.distance[col], shortest):
                if s.distance[col] == FAR:
                    s.touched[touched] = col
                    touched += 1
                s.distance[col], s.reached_from[col] = distance, row
                if a.row_of[col] < 0:
                    free, shortest = col, distance
                elif s.place[col] < 0:
                    _rise(s, col, size)
                    size += 1
                else:
                    _rise(s, col, s.place[col])
        if size == 0 or s.distance[s.heap[0]] >= shortest:
            break
        col = s.heap[0]
        size -= 1
        _sink(s, s.heap[size], size)
        s.place[col] = -2
        row, so_far = a.row_of[col], s.distance[col]
    if free < 0:
        return False
    row_price[root] += shortest
    for at in range(touched):
        col = s.touched[at]
        if s.place[col] == -2:
            col_price[col] -= shortest - s.distance[col]
            row_price[a.row_of[col]] += shortest - s.distance[col]
        s.distance[col], s.place[col] = FAR, -1
    while free >= 0:
        row = s.reached_from[free]
        a.row_of[free] = row
        a.col_of[row], free = free, a.col_of[row]
    return True


@inlined
def _rise(s: _Search, col: int, at: int) -> None:
    while at > 0 and s.distance[s.heap[(at - 1) >> 1]] > s.distance[col]:
        above = s.heap[(at - 1) >> 1]
        s.heap[at], s.place[above] = above, at
        at = (at - 1) >> 1
    s.heap[at], s.place[col] = col, at


@inlined
def _sink(s: _Search, col: int, size: int) -> None:
    at = 0
    while 2 * at + 1 < size:
        below = 2 * at + 1
        if below + 1 < size and s.distance[s.heap[below + 1]] < s.distance[s.heap[below]]:
            below += 1
        if s.distance[s.heap[below]] >= s.distance[col]:
            break
        s.heap[at], s.place[s.heap[below]] = s.heap[below], at
        at = below
    s.heap[at], s.place[col] = col, at
