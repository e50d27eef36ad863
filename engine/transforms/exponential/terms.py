"""A matrix as a sum of numbers times matrices, such as H0 + u H1, found from how it was made."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from argand.engine.ir.node import RESHAPE, Map, Node, literal, total
from argand.engine.ir.primitives.dense import broadcast
from argand.engine.ir.primitives.sparse import Gather, gather
from argand.engine.ir.subgraph import Parameter
from argand.engine.patterns import plans
from argand.engine.patterns.identity import identity_pattern
from argand.engine.patterns.index import ABSENT, Index, compose, inverse, is_onto
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import DType, is_complex, is_inexact, real_of
from argand.engine.runtime.traversal import in_order

MOST_TERMS = 64
FEW_DIAGONALS = 3  # more diagonal terms are added up beforehand
LAUNCH_COST = 200  # of a term's product on a GPU, in entries
FORMED_COST = 2  # times its products', since a formed sum's gradient goes through every entry


class Term(NamedTuple):
    factor: Node  # one number
    values: Node  # real if they can be
    pattern: Pattern


def terms_of(device: Device, matrix: Term, in_loop: bool) -> list[Term]:
    """Terms that add up to the matrix. A sum is split if it changes in a loop, and that pays."""
    terms = _split(device, matrix, in_loop)
    diagonals = [term for term in terms if is_diagonal(device, term.pattern)]
    if len(diagonals) > FEW_DIAGONALS:
        others = [term for term in terms if term not in diagonals]
        terms = [*others, whole(*added(device, diagonals), matrix.factor.dtype)]
    is_cheap = cost_of(device, terms) <= FORMED_COST * cost_of(device, [matrix])
    return terms if is_cheap else _split(device, matrix, False)


def whole(values: Node, pattern: Pattern, dtype: DType) -> Term:
    return Term(literal(1, dtype), values, pattern)


def cost_of(device: Device, terms: Sequence[Term]) -> int:
    """Of a product with one vector, in real entries."""
    each = terms[0].pattern.shape[0] + (0 if device is HOST else LAUNCH_COST)
    return each + sum(each + x.pattern.nnz * (1 + is_complex(x.values.dtype)) for x in terms)


def added(device: Device, terms: Sequence[Term]) -> tuple[Node, Pattern]:
    """The values of the terms' sum, on a pattern that is in order and has the whole diagonal."""
    identity = identity_pattern(device, terms[0].pattern.shape[0])
    pattern, sources = plans.align(device, (*(term.pattern for term in terms), identity), False)
    pairs = zip(terms, sources, strict=False)
    return total([x.factor * gather(x.values, source) for x, source in pairs]), pattern


def shifted(device: Device, term: Term, shift: Node) -> Term:
    """With its values less `shift` along the diagonal: one number, or one for each row."""
    identity = identity_pattern(device, term.pattern.shape[0])
    pattern, (own, diagonal) = plans.align(device, (term.pattern, identity), False)
    values = gather(term.values, own) - gather(broadcast(shift, (identity.nnz,)), diagonal)
    return Term(term.factor, values, pattern)


def diagonal_of(device: Device, term: Term) -> Node:
    """Of its values."""
    return gather(term.values, _diagonal_entries(device, term.pattern))


def is_diagonal(device: Device, pattern: Pattern) -> bool:
    return count_on_diagonal(device, pattern) == pattern.nnz


@plan
def count_on_diagonal(device: Device, pattern: Pattern) -> int:
    rows, cols = pattern.on(device)
    return int((rows == cols).sum())


@plan
def _diagonal_entries(device: Device, pattern: Pattern) -> Index:
    """The entry on each row's diagonal, or ABSENT."""
    rows, cols = pattern.on(device)
    on_diagonal = rows.copy()
    on_diagonal[rows != cols] = ABSENT
    return inverse(device, Index(device, on_diagonal, pattern.shape[0], unique=True, partial=True))


def _split(device: Device, matrix: Term, in_loop: bool) -> list[Term]:
    varying = _varying(matrix.values) if in_loop else set()
    pending, terms = [matrix], list[Term]()
    while pending:
        term = pending.pop()
        may_split = term.values in varying and len(pending) + len(terms) + 2 <= MOST_TERMS
        if parts := list(_parts(device, term, may_split)):
            pending += parts
        else:
            values = term.values.reshape((term.pattern.nnz,))
            terms.append(term._replace(values=_in_precision(values, matrix.factor.dtype)))
    return terms


def _parts(device: Device, term: Term, may_split: bool) -> Iterator[Term]:
    """It stops at a tensor that is differentiated by, since that has an alias."""
    factor, node, pattern = term
    function = node.op.function if isinstance(node.op, Map) else ""
    if not node.args or not all(is_inexact(arg.dtype) for arg in node.args):
        return
    x, y = node.args[0], node.args[-1]
    if node.op is RESHAPE or (function.startswith("to_") and np.can_cast(x.dtype, node.dtype)):
        yield Term(factor, x, pattern)
    elif function == "neg":
        yield Term(-factor, x, pattern)
    elif function == "multiply" and 1 in (x.size, y.size):
        number, values = (x, y) if x.size == 1 else (y, x)
        yield Term(factor * number.cast(factor.dtype).reshape(()), values, pattern)
    elif function == "divide" and y.size == 1:
        yield Term(factor / y.cast(factor.dtype).reshape(()), x, pattern)
    elif function in ("add", "subtract") and may_split and x.size == y.size:
        yield Term(factor, x, pattern)
        yield Term(factor if function == "add" else -factor, y, pattern)
    elif isinstance(node.op, Gather) and _only_spreads(device, node.op):
        yield Term(factor, x, _before_gather(device, pattern, node.op.index))


def _only_spreads(device: Device, op: Gather) -> bool:
    return op.width == 1 and op.index.unique and is_onto(device, op.index)


@plan
def _before_gather(device: Device, pattern: Pattern, index: Index) -> Pattern:
    places = inverse(device, index)
    coords = [compose(device, axis, places) for axis in pattern.coords]
    order = places.on(device)
    return Pattern(coords, pattern.canonical and bool((order[1:] > order[:-1]).all()))


def _varying(values: Node) -> set[Node]:
    varying: set[Node] = set()
    for node in in_order([values]):
        if isinstance(node.op, Parameter) or not varying.isdisjoint(node.args):
            varying.add(node)
    return varying


def _in_precision(values: Node, dtype: DType) -> Node:
    return values.cast(dtype if is_complex(values.dtype) else real_of(dtype))
