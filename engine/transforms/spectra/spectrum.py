"""The pairs that were found, as nodes, and the dense algebra that gradients do with them."""

from collections.abc import Sequence
from typing import NamedTuple

from argand.engine.ir.node import Alias, Node
from argand.engine.ir.primitives.dense import broadcast, concat, transpose
from argand.engine.ir.primitives.matmul import matmul
from argand.engine.ir.primitives.sparse import sddmm
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.traversal import in_order

# Marks an eigenproblem's matrices, and their gradients. These don't depend on any choice of basis,
# so the tests of one problem's coinciding values take them as given, and never multiply.
BORDER = Alias("border")


class Spectrum(NamedTuple):
    """Vectors are columns, with Wᴴ M V = I. After them it goes on as `finding.Found`."""

    a: Node
    m: Node
    values: Node
    V: Node
    W: Node
    groups: Node
    following: Node
    others: Node
    outside: Node
    closeness: Node
    unit: Node
    factored: Node

    def sides(self, adjoint: bool) -> tuple[Node, Node, Node]:
        """The values, right and left vectors of the pencil or of its adjoint."""
        return (self.values.conj(), self.W, self.V) if adjoint else (self.values, self.V, self.W)


def upstream_of(x: Node, pairs: Node) -> tuple[list[Node], list[Node]]:
    """What it is computed from, back to these eigenpairs, and the later borders that end that."""
    nodes = in_order([x], lambda node: node.serial <= pairs.serial or node.op is BORDER)
    return nodes, [node for node in nodes if node.op is BORDER and node.serial > pairs.serial]


def times(x: Node, y: Node) -> Node:
    return matmul(x.reshape((1, *x.shape)), y.reshape((1, *y.shape))).reshape(
        (x.shape[0], y.shape[1])
    )


def adjoint_of(x: Node) -> Node:
    return transpose(x.conj(), (1, 0))


def scaled(columns: Node, factors: Node) -> Node:
    return columns * broadcast(factors, columns.shape)


def differences(values: Node) -> Node:
    """Entry (i, j) is λⱼ - λᵢ."""
    shape = (values.size, values.size)
    return broadcast(values, shape) - broadcast(values.reshape((values.size, 1)), shape)


def sampled(terms: Sequence[tuple[Node, Node]], pattern: Pattern) -> Node:
    """The entries of a sum of terms U Vᴴ."""
    u, v = (concat(side, 1) for side in zip(*terms, strict=True))
    return sddmm(u, v.conj(), *pattern.coords)
