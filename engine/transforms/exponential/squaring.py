"""exp(A) b by dense scaling and squaring, whose work grows only with the logarithm of A's norm."""

import numpy as np

from argand.engine.ir.node import Constant, Node, literal, zeros
from argand.engine.ir.primitives.dense import reduce, transpose
from argand.engine.ir.primitives.matmul import matmul
from argand.engine.ir.primitives.sparse import gather, segment_sum
from argand.engine.patterns.identity import identity_pattern
from argand.engine.patterns.pattern import flat_positions
from argand.engine.runtime.dtypes import INT64
from argand.engine.transforms.krylov.matrices import Sparse
from argand.engine.transforms.loops import Nodes, scan

LARGEST_SCALED = 1 / 16  # the numerical radius at which the series below is exact
DEGREE = 12


def by_squaring(matrix: Sparse, b: Node, squarings: Node, most: int) -> Node:
    """For a matrix that has already been halved so many times.

    The diagonal is also carried less 1, so that slow rates beside fast ones keep their digits.
    """
    device, side = matrix.device, b.shape[0]
    shape, dtype = (1, side, side), matrix.values.dtype
    places = flat_positions(device, identity_pattern(device, side), (0, 1))

    def diagonal(x: Node) -> Node:
        return gather(x.reshape((x.size,)), places)

    def with_diagonal(x: Node, new: Node) -> Node:
        return is_diagonal.map("where", segment_sum(new, places).reshape(shape), x)

    def add_power(_: Node, carry: list[Node], row: list[Node]) -> tuple[Nodes, Nodes]:
        return [(scaled + matmul(scaled, carry[0])) * row[0]], []

    def square(_: Node, carry: list[Node], __: list[Node]) -> tuple[Nodes, Nodes]:
        whole, less_one = carry
        off = is_diagonal.map("where", zeros(shape, dtype), whole)
        round_trips = reduce(off * transpose(off, (0, 2, 1)), [2]).reshape((side,))
        whole, less_one = matmul(whole, whole), less_one * (less_one + 2) + round_trips
        is_near_one, own = abs(less_one).map("less", 0.5), diagonal(whole)
        whole = with_diagonal(whole, is_near_one.map("where", less_one + 1, own))
        return [whole, is_near_one.map("where", less_one, own - 1)], []

    ones = literal(1.0, squarings.dtype).fill((side,))
    is_diagonal = segment_sum(ones, places).reshape(shape).map("greater", 0)
    entries = flat_positions(device, matrix.pattern, (0, 1))
    scaled = segment_sum(matrix.values, entries).reshape(shape)
    shares = device.upload(1 / np.arange(DEGREE, 0, -1))
    powers = Node(Constant(shares), (), shares.shape, shares.dtype)
    [less_one], _ = scan(add_power, [zeros(shape, dtype)], [powers], DEGREE)
    start = [with_diagonal(less_one, diagonal(less_one) + 1), diagonal(less_one)]
    (whole, _), _ys = scan(square, start, [], most, count=squarings.cast(INT64))
    return matmul(whole.cast(b.dtype), b.reshape((1, *b.shape))).reshape(b.shape)
