"""Arnoldi steps on two vectors at once, as a loop on the tape.

Two cost little more than one, since the matrix, its factors and the basis are read once for both.
And they find both copies of a double eigenvalue, which shows when to look for more.
"""

from collections.abc import Callable

from argand.engine.ir.node import Node, literal
from argand.engine.ir.primitives.dense import window
from argand.engine.runtime.dtypes import FLOAT64, INT64
from argand.engine.transforms.krylov.basis import Basis
from argand.engine.transforms.krylov.vectors import ratio
from argand.engine.transforms.loops import scan
from argand.engine.transforms.spectra.pairing import ONE, Pair, Triangle
from argand.engine.transforms.spectra.problem import MOST_STEPS_AT_ONCE, WIDTH

PARALLEL = 1e-14  # the least share of a row's square that is taken to lie across the other


def expand(
    operator: Callable[[Pair], Node], basis: Basis, front: Pair, steps: Node, reach: Node
) -> list[Node]:
    """Adds the images of the last two rows, `front`, to the basis, and so on for some steps.

    The first image loses its parts along the rows from `basis.first`, and later ones along the last
    `reach` rows. For each step this gives those multiples, and the triangle of the new rows' own.
    The operator gets pairs that are laid out like the front, and gives rows.
    """

    def step(index: Node, carry: list[Node], _: list[Node]) -> tuple[list[Node], list[Node]]:
        end, images = carry[0], operator(front._replace(array=carry[1]))
        first = index.map("equal", 0).map("where", basis.first, (end - reach).map("maximum", 0))
        near = Basis(basis.array, end, first)
        multiples = near.dots(images)
        rest = near.remainder(images, multiples)
        triangle, inverse = _cholesky(Basis(rest, literal(WIDTH, INT64)).dots(rest))
        new, end = Pair(front.device, rest).mixed(inverse, front.is_columns, near)
        return [end, new.array], [multiples, triangle.array(rest.dtype)]

    carry, ys = scan(step, [basis.end, front.array], [], MOST_STEPS_AT_ONCE, count=steps)
    return [*ys, carry[0]]


def _cholesky(products: Node) -> tuple[Triangle, Triangle]:
    """The factor and its inverse. They undo each other even if the rows are all but parallel."""
    flat = products.reshape((WIDTH**2,))
    xx, _, xy, yy = (window(flat, (range(at, at + 1),)).reshape(()) for at in range(WIDTH**2))
    length, yy = xx.cast(FLOAT64).map("sqrt"), yy.cast(FLOAT64)
    along = xy * (first := ratio(ONE, length))
    across = (yy - along.map("squared_abs")).map("maximum", PARALLEL * yy).map("sqrt")
    second = ratio(ONE, across)
    return Triangle(length, along, across), Triangle(first, -along * first * second, second)
