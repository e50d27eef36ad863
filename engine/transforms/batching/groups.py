"""The graph of primitives for a run of groups of members."""

from collections.abc import Sequence
from typing import NamedTuple

from argand.engine.ir.backend import Backend
from argand.engine.ir.node import Input, Node, zeros
from argand.engine.ir.primitives import dense
from argand.engine.ir.subgraph import Subgraph, parameter
from argand.engine.transforms.batching.dense import members_first, members_last
from argand.engine.transforms.batching.elementwise import in_rows
from argand.engine.transforms.batching.sizing import Sizes, measure
from argand.engine.transforms.batching.table import Batch, Unbatchable
from argand.engine.transforms.batching.totals import summed_early, totals
from argand.engine.transforms.loops import Nodes, scan


class Job(NamedTuple):
    """The first `sliced` inputs differ by member. The first `stacked` results are kept for each
    member, and the others are summed."""

    body: Subgraph
    members: int
    sliced: int
    stacked: int

    @property
    def sizes(self) -> Sizes:
        return measure(self.body, self.sliced, self.stacked)

    def group(self, backend: Backend) -> int:
        size = self.sizes.group(backend, self.members)
        try:
            self.stripe(backend, size, 1)
        except Unbatchable:
            return 1
        return size

    def stripe(self, backend: Backend, size: int, groups: int) -> list[Node]:
        """The results for some groups, from numbered inputs that hold just their slices."""
        args = [
            Node(Input(at), (), (groups, size * x.size) if at < self.sliced else x.shape, x.dtype)
            for at, x in enumerate(self.body.inputs)
        ]
        slices, shared = args[: self.sliced], args[self.sliced :]

        def step(index: Node, sums: Nodes, xs: Nodes) -> tuple[Nodes, Nodes]:
            ys, terms = self._group(backend, size, xs, shared)
            return [total + term for total, term in zip(sums, terms, strict=True)], ys

        if groups == 1:
            ys, sums = self._group(backend, size, slices, shared)
        else:
            rows = [parameter(x.shape[1:], x.dtype) for x in slices]
            start = [zeros(x.shape, x.dtype) for x in self._group(backend, size, rows, shared)[1]]
            sums, ys = scan(step, start, slices, groups)
        return [*ys, *(dense.reduce(total, [1]) for total in sums)]

    @property
    def _terms(self) -> Sequence[Node]:
        return self.body.results[self.stacked :]

    def _group(
        self, backend: Backend, size: int, xs: Nodes, shared: Nodes
    ) -> tuple[list[Node], list[Node]]:
        """The stacked results, and the others as matrices whose columns are yet to be added."""
        if size == 1:
            results = [y.reshape((y.size, 1)) for y in self.body.apply([*xs, *shared])]
            return results[: self.stacked], results[self.stacked :]
        if self.sizes.is_elementwise:
            results = in_rows(self.body, [*xs, *shared], size)
            sums = [dense.reduce(y, [0]).reshape((y.shape[1], 1)) for y in results[self.stacked :]]
            return results[: self.stacked], sums
        batch = Batch(backend, size)
        new = batch.nodes(self.body, [*(members_last(x, size) for x in xs), *shared])
        early = totals(batch, summed_early(self._terms), new)

        def columns(y: Node) -> Node:
            return batch.widened(new[y], y, (y.size,))

        ys = [members_first(columns(y), size) for y in self.body.results[: self.stacked]]
        return ys, [
            early[y].reshape((y.size, 1)) if y in early else columns(y) for y in self._terms
        ]
