"""The sparse derivative of one node: its pattern on the host, and its values as a node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from argand.engine.ir.node import Node, literal, total, zeros
from argand.engine.ir.primitives.dense import concat
from argand.engine.ir.primitives.sparse import gather, segment_sum
from argand.engine.patterns.index import ABSENT, Index, offsets_of
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import INT64, DType, HostArray, complex_of, is_complex, real_of
from argand.engine.transforms.derivatives.known import Known

TERM_BYTES = 80  # on the host, while entries are listed and sorted
FEW_PARTS = 3  # of a sum that one fused loop reads in place


class Crowded(Exception):
    """A derivative has more terms than were allowed."""


class Columns(NamedTuple):
    """What derivatives are taken by: `size` numbers.

    Complex ones are `paired`. Then column 2j is ∂/∂z of number j, and column 2j + 1 is ∂/∂z̄.
    """

    known: Known
    size: int
    paired: bool
    most_terms: float

    @property
    def width(self) -> int:
        return 2 * self.size if self.paired else self.size

    def admit(self, terms: int) -> None:
        """Before so many terms are listed."""
        if terms > self.most_terms:
            raise Crowded
        self.known.lowering.checkpoint()
        HOST.budget.require(TERM_BYTES * terms, f"a Jacobian with {terms:,} terms")

    def identity(self, node: Node, start: int = 0) -> Derivative:
        """Of a node whose elements are the numbers from `start` on."""
        rows = np.arange(node.size)
        ones = Picked(literal(1, node.dtype).fill((node.size,)))
        return Derivative(self, rows, (start + rows) << self.paired, ones).typed(node.dtype)

    def nothing(self, dtype: DType) -> Derivative:
        none = np.zeros(0, INT64)
        return Derivative(self, none, none, Picked(zeros((0,), dtype))).typed(dtype)


class Picked(NamedTuple):
    """Elements of a node, or zero where a position is ABSENT. Picking again makes no more nodes."""

    source: Node
    positions: HostArray | None = None

    def at(self, positions: HostArray) -> Picked:
        if self.positions is None:
            return Picked(self.source, positions)
        return Picked(self.source, np.append(self.positions, ABSENT)[positions])

    @property
    def picks(self) -> Index | None:
        """None if it picks all, in order."""
        positions, size = self.positions, self.source.size
        if positions is None or np.array_equal(positions, np.arange(size)):
            return None
        return Index(HOST, positions, size, partial=bool((positions == ABSENT).any()))

    def node(self) -> Node:
        flat, index = self.source.reshape((self.source.size,)), self.picks
        if index and flat.size == 1 and not index.partial:
            return flat.fill((index.size,))
        return gather(flat, index)


class Derivative(NamedTuple):
    """Rows are the node's flat elements. They are in order, and no entry repeats."""

    columns: Columns
    rows: HostArray
    cols: HostArray
    values: Picked

    @property
    def keys(self) -> HostArray:
        return np.asarray(self.rows * self.columns.width + self.cols)

    def map(self, change: Callable[[Node], Node]) -> Derivative:
        return self._replace(values=Picked(change(self.values.node())))

    def typed(self, dtype: DType) -> Derivative:
        """For a node of this type. If that is real, the derivative must be of real numbers."""
        dtype = complex_of(dtype) if self.columns.paired else dtype
        return self if self.values.source.dtype == dtype else self.map(lambda x: x.cast(dtype))

    def conj(self) -> Derivative:
        conjugated = self.map(Node.conj) if is_complex(self.values.source.dtype) else self
        return conjugated._replace(cols=self.cols ^ self.columns.paired)

    def real(self) -> Derivative:
        if self.columns.paired:
            return added([self, self.conj()]).map(lambda x: x * 0.5)
        return self.typed(real_of(self.values.source.dtype))

    def imag(self) -> Derivative:
        if self.columns.paired:
            return self.map(lambda x: -x.map("times_i")).real()
        return self.map(lambda x: x.map("imag"))

    def kept(self, entries: HostArray) -> Derivative:
        return Derivative(
            self.columns, self.rows[entries], self.cols[entries], self.values.at(entries)
        )

    def moved(self, targets: HostArray) -> Derivative:
        """With each entry in the row given for it, or dropped where that is ABSENT."""
        placed = self._replace(rows=targets)
        return added([placed.kept(np.flatnonzero(targets != ABSENT))])

    def mixed(
        self, targets: HostArray, sources: HostArray, factors: Picked | None = None
    ) -> Derivative:
        """Of a node to whose element targets[t] is added factors[t] times element sources[t]."""
        offsets = offsets_of(HOST, np.bincount(self.rows, minlength=sources.max(initial=0) + 1))
        counts = np.where(sources == ABSENT, 0, offsets[sources + 1] - offsets[sources])
        self.columns.admit(int(counts.sum()))
        terms = np.repeat(np.arange(sources.size), counts)
        entries = np.arange(terms.size) + (offsets[sources] - offsets_of(HOST, counts)[:-1])[terms]
        spread = self.kept(entries)._replace(rows=targets[terms].astype(INT64))
        if factors:  # sorted first, so that the products are made where they are needed
            order = np.argsort(spread.keys, kind="stable")
            scale = factors.at(terms[order]).node()
            spread = spread.kept(order).map(lambda x: _in_precision(x, scale.dtype) * scale)
        return added([spread])


def added(parts: Sequence[Derivative]) -> Derivative:
    """The sum of derivatives of one type, whose entries may be in any order, and repeat."""
    columns = parts[0].columns
    parts = [part for part in parts if part.rows.size] or parts[:1]
    columns.admit(sum(part.rows.size for part in parts))
    keys = np.concatenate([part.keys for part in parts])
    distinct, slots = np.unique(keys, return_inverse=True)
    rows, cols = np.divmod(distinct, max(columns.width, 1))
    by_part = np.split(slots, np.cumsum([part.rows.size for part in parts[:-1]], dtype=INT64))

    def in_place(part: Derivative, slots: HostArray) -> Picked:
        if np.bincount(slots).max(initial=0) > 1:
            return Picked(segment_sum(part.values.node(), Index(HOST, slots, distinct.size)))
        entries = np.full(distinct.size, ABSENT)
        entries[slots] = np.arange(slots.size)
        return part.values.at(entries)

    if len(parts) > FEW_PARTS or (len(parts) > 1 and distinct.size == keys.size):
        joined = _joined([part.values for part in parts])
        parts, by_part = [parts[0]._replace(values=joined)], [slots]
    terms = list(map(in_place, parts, by_part))
    values = terms[0] if len(terms) == 1 else Picked(total([term.node() for term in terms]))
    return Derivative(columns, rows, cols, values)


def _joined(parts: Sequence[Picked]) -> Picked:
    """One after the other. Those that are most of their sources stay where they are in them."""
    pieces, positions, end = [], [], 0
    for part in parts:
        if part.positions is None or 2 * part.positions.size < part.source.size:
            part = Picked(node := part.node(), np.arange(node.size))
        assert part.positions is not None
        pieces.append(part.source.reshape((part.source.size,)))
        positions.append(np.where(part.positions == ABSENT, ABSENT, part.positions + end))
        end += part.source.size
    return Picked(concat(pieces, 0), np.concatenate(positions))


def _in_precision(x: Node, like: DType) -> Node:
    return x.cast(complex_of(like) if is_complex(x.dtype) else real_of(like))
