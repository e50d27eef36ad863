"""exp(A) b in as many substeps, of as high a degree, as A's values call for at run time."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from argand.engine.ir.node import Constant, Node, literal, total, zeros
from argand.engine.ir.primitives.dense import broadcast
from argand.engine.ir.primitives.extremes import standing_for
from argand.engine.ir.primitives.sparse import spmm
from argand.engine.ir.primitives.taking import take
from argand.engine.runtime.device import HOST, Device
from argand.engine.runtime.dtypes import FLOAT64, INT64, DType, HostArray, is_complex
from argand.engine.transforms.exponential.bounds import Bounds
from argand.engine.transforms.exponential.fused import fused
from argand.engine.transforms.exponential.series import HIGHEST_DEGREE, Kind, Polynomial, series
from argand.engine.transforms.exponential.terms import (
    Term,
    count_on_diagonal,
    diagonal_of,
    is_diagonal,
    shifted,
)
from argand.engine.transforms.loops import Nodes, scan

Use: TypeAlias = Literal["value", "gradient", "batch"]  # what will be made of the nodes

THIN = 1e-5  # a numerical range this near an axis, for its length, is as good as on it


class Table(NamedTuple):
    """A Series on a device. The last three have a row for each kind and degree."""

    device: Device
    reach: Sequence[float]
    radius: Node
    scale: Node
    first: Node
    second: Node

    @classmethod
    def on(cls, device: Device, real: DType) -> "Table":
        def constant(x: HostArray) -> Node:
            return Node(Constant(device.upload(x.ravel())), (), x.shape, x.dtype)

        table = series(float(np.finfo(real).eps))
        rows = [constant(x.reshape(-1, *x.shape[2:]).astype(real)) for x in table[1:]]
        return cls(device, table.reach.tolist(), constant(table.radius), *rows)

    def choose(self, bounds: Bounds) -> tuple[Node, Polynomial]:
        """The number of substeps, as a float, and the polynomial for each."""
        width, height = bounds.width.cast(FLOAT64), bounds.height.cast(FLOAT64)
        radius = abs(width.map("complex", height))
        kind, reach = literal(Kind.ANYWHERE, INT64), literal(self.reach[Kind.ANYWHERE], FLOAT64)
        for other, across in [(Kind.REAL, height), (Kind.IMAGINARY, width)]:
            is_thin = across.map("less", radius * THIN)
            kind = is_thin.map("where", literal(other, INT64), kind)
            reach = is_thin.map("where", literal(self.reach[other], FLOAT64), reach)
        substeps = (radius / reach).map("ceil").map("maximum", 1)
        each = (radius / substeps).map("minimum", reach)
        degree = take(self.radius, kind, 0).map("less", each).cast(INT64).sum()
        row = kind * (HIGHEST_DEGREE + 1) + degree
        return substeps, Polynomial(degree, row, self.first, self.second)


def by_series(
    table: Table, terms: Sequence[Term], bounds: Bounds, b: Node, most: int, use: Use
) -> Node:
    """In at most so many substeps. The first terms have centres, and their bounds serve for all."""
    device, real, terms = table.device, table.scale.dtype, list(terms)
    substeps, polynomial = table.choose(bounds)
    step, centre = (1 / substeps).cast(real), literal(0, real)
    for at, (term, own) in enumerate(zip(terms, bounds.centres, strict=False)):
        if count_on_diagonal(device, term.pattern):
            terms[at], centre = shifted(device, term, own), centre + term.factor * own
    if is_complex(centre.dtype) and most > 1:  # a huge phase is exact only if it isn't divided
        b, centre = (centre - centre.map("real")).map("exp") * b, centre.map("real")
    scale = (centre * step).map("exp") * take(table.scale, polynomial.row, 0)
    terms = [term._replace(factor=term.factor * step) for term in terms]
    may_fuse = device is HOST and use != "batch"

    def substep(y: Node) -> Node:
        y = scale * y
        found = may_fuse and fused(terms, polynomial, y, use == "gradient")
        return found or _recurrence(_product(device, terms), polynomial, y)

    if most == 1:
        return substep(b)
    count = substeps.cast(INT64)
    return scan(lambda _, y, __: ([substep(*y)], []), [b], [], most, count=count)[0][0]


def _recurrence(product: Callable[[Node], Node], polynomial: Polynomial, b: Node) -> Node:
    def recur(_: Node, carry: list[Node], row: list[Node]) -> tuple[Nodes, Nodes]:
        return [b + row[0] * product(carry[0]) + row[1] * carry[1], carry[0]], []

    degree, row, *tables = polynomial
    coefficients = [take(table, row, 0) for table in tables]
    carry = [b, zeros(b.shape, b.dtype)]
    return scan(recur, carry, coefficients, HIGHEST_DEGREE, True, degree)[0][0]


def _product(device: Device, terms: Sequence[Term]) -> Callable[[Node], Node]:
    others = [term for term in terms if not is_diagonal(device, term.pattern)]
    diagonals = [term.factor * diagonal_of(device, term) for term in terms if term not in others]
    diagonals = diagonals and [total(diagonals).reshape((diagonals[0].size, 1))]

    def product(y: Node) -> Node:
        # A factor costs least after its product, and its gradient costs least before.
        products = [
            standing_for(
                factor * spmm(values, y, *pattern.coords), spmm(values, factor * y, *pattern.coords)
            )
            for factor, values, pattern in others
        ]
        return total([*(broadcast(diagonal, y.shape) * y for diagonal in diagonals), *products])

    return product
