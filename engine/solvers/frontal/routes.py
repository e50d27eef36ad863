"""Where a substitution finds each front's rows in its one vector.

The vector has a row for each pivot, and then a border for each front whose parent is in another
unit. A unit adds only to its own pivots and borders, so threads share no sum.
"""

from typing import NamedTuple

import numpy as np

from argand.engine.cpu.routines import inlined, routine
from argand.engine.errors import LimitError
from argand.engine.runtime.dtypes import INT32, INT64, HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.structure import integers
from argand.engine.solvers.frontal.fronts import Fronts, padded


class Routes(NamedTuple):
    slots: HostArray  # in the vector, of each row below; listed as the fronts' `places` are
    borders: HostArray  # where each front's starts in the vector; most are empty
    givers: HostArray  # the fronts that have one, by their parents
    takes: HostArray  # where each front's children start among those


def routes_of(fronts: Fronts, unit_of: HostArray, height: int) -> Routes:
    count, parent = unit_of.size, fronts.parent
    gives = (parent >= 0) & (unit_of[parent] != unit_of)
    borders = np.append(fronts.starts[-1], fronts.below * gives).cumsum(dtype=INT64)
    if borders[-1] >= 2**31:
        raise LimitError("a substitution would need a vector of over 2**31 rows")
    givers = np.flatnonzero(gives)
    givers = givers[np.argsort(parent[givers], kind="stable")]
    takes = np.searchsorted(parent[givers], np.arange(count + 1))
    routes = Routes(
        integers(fronts.places.size), *(x.astype(INT32) for x in (borders, givers, takes))
    )
    aside.call_quick(fronts.places.size, _find_slots, count, fronts, routes, height)
    return routes


@inlined
def slot_of(fronts: Fronts, routes: Routes, front: int, place: int, height: int) -> int:
    """Of a place among a front's padded rows."""
    first = fronts.starts[front]
    below = place - padded(fronts.starts[front + 1] - first, height)
    if below < 0:
        return int(first + place)
    return int(routes.slots[fronts.links[front] + below])


@routine
def _find_slots(count: int, fronts: Fronts, routes: Routes, height: int) -> None:
    for front in range(count - 1, -1, -1):
        link, border = fronts.links[front], routes.borders[front]
        for at in range(fronts.below[front]):
            if routes.borders[front + 1] > border:
                routes.slots[link + at] = border + at
            else:
                place = fronts.places[link + at]
                routes.slots[link + at] = slot_of(
                    fronts, routes, fronts.parent[front], place, height
                )
