"""Bounds on a matrix's numerical range, which holds its eigenvalues."""

from collections.abc import Sequence
from typing import NamedTuple

from argand.engine.ir.node import STOP_GRADIENT, Node, alias, literal, total, zeros
from argand.engine.ir.primitives.extremes import peak_along
from argand.engine.ir.primitives.sparse import gather, segment_sum
from argand.engine.ir.primitives.taking import take
from argand.engine.patterns import plans
from argand.engine.patterns.index import ABSENT, Index, inverse
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import INT64, is_complex
from argand.engine.transforms.exponential.terms import Term, diagonal_of, is_diagonal


class Bounds(NamedTuple):
    """The range of a sum of terms lies in a rectangle about the sum of factor times centre."""

    centres: Sequence[Node]
    width: Node  # half of it
    height: Node


def bounds_of(device: Device, terms: Sequence[Term]) -> Bounds:
    centres, widths, heights = [], [], []
    for term in terms:
        centre, width, height = _rectangle(device, term)
        factor = alias(STOP_GRADIENT, term.factor)
        along, across = abs(_real(factor)), abs(_imag(factor))
        centres.append(centre)
        widths.append(along * width + across * height)
        heights.append(along * height + across * width)
    return Bounds(centres, total(widths), total(heights))


def _rectangle(device: Device, term: Term) -> tuple[Node, Node, Node]:
    """Without the factor. From Gershgorin's discs of the Hermitian and the skew-Hermitian part."""
    values = alias(STOP_GRADIENT, term.values)
    flipped, slots = plans.project(device, term.pattern, (1, 0))
    both, sources = plans.align(device, (term.pattern, flipped), False)
    a = gather(values, sources[0])
    b = gather(gather(values, slots and inverse(device, slots)), sources[1]).conj()
    diagonal = diagonal_of(device, term._replace(values=values))

    def interval(twice: Node, middles: Node) -> tuple[Node, Node]:
        radii = zeros(middles.shape, middles.dtype)
        if not is_diagonal(device, both):
            radii = segment_sum(abs(twice) * 0.5, _rows_off_diagonal(device, both))
        origin = take(middles, literal(0, INT64), 0)  # so that a huge shift hides no radius
        high = peak_along(device, middles - origin + radii, range(1), "maximum").reshape(())
        low = peak_along(device, middles - origin - radii, range(1), "minimum").reshape(())
        centre = origin + (high * 0.5 + low * 0.5)
        return centre, (high - (centre - origin)).map("maximum", centre - origin - low)

    x, width = interval(a + b, _real(diagonal))
    y, height = interval(a - b, _imag(diagonal))
    return x.map("complex", y) if is_complex(values.dtype) else x, width, height


def _real(z: Node) -> Node:
    return z.map("real") if is_complex(z.dtype) else z


def _imag(z: Node) -> Node:
    return z.map("imag") if is_complex(z.dtype) else zeros(z.shape, z.dtype)


@plan
def _rows_off_diagonal(device: Device, pattern: Pattern) -> Index:
    rows, cols = pattern.on(device)
    if not (rows == cols).any():
        return pattern.coords[0]
    others = rows.copy()
    others[rows == cols] = ABSENT
    return Index(device, others, pattern.shape[0], partial=True)
