"""Derivatives through products, of which a linear graph holds one factor constant."""

import numpy as np

from argand.engine.ir.node import Node
from argand.engine.ir.primitives.matmul import Matmul
from argand.engine.ir.primitives.sparse import Conjugate, Sddmm, Spgemm, Spmm
from argand.engine.patterns.index import Index
from argand.engine.patterns.terms import count_terms, terms_of
from argand.engine.runtime.device import HOST
from argand.engine.runtime.dtypes import INT64, HostArray
from argand.engine.transforms.derivatives.composing import Given, columns_of, composes
from argand.engine.transforms.derivatives.entries import Derivative, Picked


@composes(Spmm)
def _spmm(op: Spmm, node: Node, given: Given) -> Derivative:
    rows, entries, cols = _sampled(given, op.rows, op.cols, node.shape[1])
    return _of_terms(node, given, op.conjugate, rows, entries, cols)


@composes(Sddmm)
def _sddmm(op: Sddmm, node: Node, given: Given) -> Derivative:
    rows, entries, cols = _sampled(given, op.rows, op.cols, op.width)
    return _of_terms(node, given, op.conjugate, entries, rows, cols)


@composes(Spgemm)
def _spgemm(op: Spgemm, node: Node, given: Given) -> Derivative:
    columns_of(given).admit(count_terms(op.product))
    terms = [x.on(HOST).astype(INT64) for x in terms_of(HOST, op.product, op.target)]
    return _of_terms(node, given, op.conjugate, *terms)


@composes(Matmul)
def _matmul(op: Matmul, node: Node, given: Given) -> Derivative:
    (count, rows, cols), inner = node.shape, op.inner
    columns_of(given).admit(node.size * inner)
    at, i, j, k = np.indices((count, rows, cols, inner)).reshape(4, -1)
    left = at * rows * inner + (k * rows + i if op.flipped[0] else i * inner + k)
    right = at * inner * cols + (j * inner + k if op.flipped[1] else k * cols + j)
    return _of_terms(node, given, (False, False), (at * rows + i) * cols + j, left, right)


def _of_terms(
    node: Node, given: Given, conjugate: Conjugate, targets: HostArray, *operands: HostArray
) -> Derivative:
    """For each term, the element that it is added to, and the element of each factor."""
    own = 0 if given[0] else 1
    derivative, other = given[own], node.args[1 - own]
    assert derivative
    factors = Picked(other.conj() if conjugate[1 - own] else other, operands[1 - own])
    derivative = derivative.conj() if conjugate[own] else derivative
    return derivative.mixed(targets, operands[own], factors)


def _sampled(given: Given, rows: Index, cols: Index, width: int) -> list[HostArray]:
    """For each entry and column of a row, its element by `rows`, the entry, and that by `cols`."""
    columns_of(given).admit(rows.size * width)
    entries, within = np.divmod(np.arange(rows.size * width), width)
    by_row, by_col = (x.on(HOST).astype(INT64)[entries] * width + within for x in (rows, cols))
    return [by_row, entries, by_col]
