"""One square sparse matrix as nodes, with the few things that iterations ask of it."""

from collections.abc import Callable
from typing import NamedTuple

from argand.engine.compiler.lowering import Lowered, Lowering
from argand.engine.ir.node import Node, literal
from argand.engine.ir.primitives.dense import transpose
from argand.engine.ir.primitives.sparse import gather, segment_sum, spmm
from argand.engine.ir.subgraph import parameter
from argand.engine.patterns import plans
from argand.engine.patterns.identity import identity_pattern
from argand.engine.patterns.index import Index, inverse
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import BOOL, DType
from argand.engine.solvers.factors import Factors, factor
from argand.engine.transforms.krylov import diagonals


class Sparse(NamedTuple):
    device: Device
    pattern: Pattern
    values: Node

    @classmethod
    def of(cls, device: Device, x: Lowered) -> "Sparse":
        """With its entries in order."""
        pattern, slots = plans.coalesce(device, x.stored)
        return cls(device, pattern, gather(x.values, slots and inverse(device, slots)))

    def holding(self, values: Node) -> "Sparse":
        return self._replace(values=values)

    def times(self, x: Node, adjoint: bool = False) -> Node:
        """For a vector or columns."""
        rows, cols = self.pattern.coords[:: -1 if adjoint else 1]
        columns = x.reshape((rows.bound, x.size // rows.bound))
        values = self.values.conj() if adjoint else self.values
        return spmm(values, columns, rows, cols).reshape(x.shape)

    def times_often(self, x: Node, *blend: Node) -> Node:
        """As `diagonals.product`, for a loop, in double precision and with no gradient."""
        if self.device is HOST and (y := diagonals.product(self.pattern, self.values, x, *blend)):
            return y
        y = on_columns(self.times, x)
        return blend[0] * y + blend[1] * x - blend[2] if blend else y

    def prefers_rows(self, dtype: DType) -> bool:
        """Whether `times_often` is quicker than `times`, which takes columns."""
        return self.device is HOST and bool(diagonals.suited(self.pattern, dtype))

    def transposed(self) -> "Sparse":
        """With its entries in order, which repays the copy within a few products."""
        pattern, sources, _ = _flipped(self.device, self.pattern)
        return Sparse(self.device, pattern, gather(self.values, sources))

    def adjoint(self) -> "Sparse":
        flipped = self.transposed()
        return flipped.holding(flipped.values.conj())

    def row_sizes(self) -> Node:
        return segment_sum(abs(self.values), self.pattern.coords[0])

    def diagonal(self) -> Node:
        return gather(self.values, diagonal_entries(self.device, self.pattern))

    def is_symmetric(self, conjugate: bool, tolerance: float) -> Node:
        """Whether each entry is its mirror image, but for this share of its row's size."""
        mirrored = gather(self.values, _flipped(self.device, self.pattern)[2])
        gaps = self.holding(self.values - (mirrored.conj() if conjugate else mirrored)).row_sizes()
        return gaps.map("less_equal", tolerance * self.row_sizes()).map("not").sum().map("not")

    def on(self, pattern: Pattern) -> "Sparse":
        """On a pattern that has all of its entries."""
        if pattern is self.pattern:
            return self
        places = plans.lookup(self.device, self.pattern, pattern)
        return Sparse(self.device, pattern, gather(self.values, places))


class Factoring(NamedTuple):
    """Factors values on one pattern, in order and in double precision, at any later time."""

    pattern: Pattern
    model: Factors

    @classmethod
    def on(cls, lowering: Lowering, pattern: Pattern, dtype: DType) -> "Factoring":
        return cls(
            pattern, factor(lowering, pattern, parameter((pattern.nnz,), dtype), is_reused=True)
        )

    def __call__(self, values: Node) -> Factors:
        node = self.model.op(values, values) or literal(0, BOOL)
        return self.model._replace(values=values, node=node)


def on_columns(function: Callable[[Node], Node], x: Node) -> Node:
    """A function of columns, for a vector or rows."""
    columns = transpose(x.reshape((x.size // x.shape[-1], x.shape[-1])), (1, 0))
    return transpose(function(columns), (1, 0)).reshape(x.shape)


def diagonal_entries(device: Device, pattern: Pattern) -> Index:
    return plans.lookup(device, pattern, identity_pattern(device, pattern.shape[0]))


@plan
def _flipped(device: Device, pattern: Pattern) -> tuple[Pattern, Index | None, Index | None]:
    """The transposed pattern, the source of its entries, and the mirror of each given one."""
    swapped = Pattern(pattern.coords[::-1], canonical=False)
    flipped, slots = plans.sort_entries(device, swapped)
    sources = slots and inverse(device, slots)
    if plans.same(device, pattern, flipped):
        return pattern, sources, sources
    return flipped, sources, plans.lookup(device, pattern, swapped)
