"""Batching rules for the primitives that follow indices. The members widen each row."""

from dataclasses import replace

import numpy as np

from argand.engine.ir.node import Node, make
from argand.engine.ir.primitives import dense
from argand.engine.ir.primitives.extremes import Peak
from argand.engine.ir.primitives.sparse import (
    Conjugate,
    Gather,
    Sddmm,
    SegmentSum,
    Spgemm,
    Spmm,
    gather,
    segment_sum,
)
from argand.engine.patterns.index import Index, grouping
from argand.engine.patterns.terms import count_terms, terms_of
from argand.engine.runtime.device import HOST
from argand.engine.transforms.batching.table import Batch, Unbatchable, batches, varies

LONGEST_SUM = 256  # terms that may be added one after the other
TERMS_FOR_EACH_ENTRY, MOST_TERMS = 16, 1 << 18  # of a sparse product whose terms are listed


@batches(Gather)
def _gather(op: Gather, batch: Batch, node: Node, x: Node) -> Node:
    return gather(x.reshape((op.index.bound, op.width * batch.members)), op.index)


@batches(SegmentSum)
def _segment_sum(op: SegmentSum, batch: Batch, node: Node, x: Node) -> Node:
    return segment_sum(x.reshape((op.index.size, op.width * batch.members)), op.index)


@batches(Peak)
def _peak(op: Peak, batch: Batch, node: Node, x: Node) -> Node:
    width = op.width * batch.members
    return make(replace(op, width=width), (x,), (op.index.bound, width), node.dtype)


@batches(Spmm)
def _spmm(op: Spmm, batch: Batch, node: Node, a: Node, x: Node) -> Node:
    (rows, width), members = node.shape, batch.members
    if not varies(a, node.args[0]):
        return make(op, (a, x), (rows, width * members), node.dtype)
    if batch.backend.name == "cpu" and _has_short_rows(op.rows):
        from argand.engine.transforms.batching.products import MemberSpmm

        args = a, batch.widened(x, node.args[1])
        return make(
            MemberSpmm(op.rows, op.cols, op.conjugate), args, (rows, width, members), x.dtype
        )
    terms = (op.rows.size, width, members)
    a = dense.broadcast(a.reshape((op.rows.size, 1, members)), terms)
    x = dense.broadcast(_rows(x, op.cols, width), terms)
    return segment_sum(_product(a, x, op.conjugate), op.rows)


@batches(Sddmm)
def _sddmm(op: Sddmm, batch: Batch, node: Node, u: Node, v: Node) -> Node:
    terms = (op.rows.size, op.width, batch.members)
    u, v = (
        dense.broadcast(_rows(x, at, op.width), terms) for x, at in ((u, op.rows), (v, op.cols))
    )
    return dense.reduce(_product(u, v, op.conjugate), [1])


@batches(Spgemm)
def _spgemm(op: Spgemm, batch: Batch, node: Node, *args: Node) -> Node:
    """As a matrix that has one factor's value for each term, times the other's."""
    most = TERMS_FOR_EACH_ENTRY * max(x.size for x in (node, *node.args))
    if count_terms(op.product) > min(most, MOST_TERMS):
        raise Unbatchable
    targets, *entries = terms_of(HOST, op.product, op.target)
    first, second = (1, 0) if varies(args[0], node.args[0]) else (0, 1)
    product = Spmm(targets, entries[second], (op.conjugate[first], op.conjugate[second]))
    operands = (
        gather(node.args[first].reshape((entries[first].bound,)), entries[first]),
        node.args[second],
    )
    one = Node(product, operands, (node.size, 1), node.dtype)
    return _spmm(product, batch, one, _rows(args[first], entries[first], 1), args[second])


def _has_short_rows(rows: Index) -> bool:
    return bool(np.diff(grouping(HOST, rows).offsets.on(HOST)).max() <= LONGEST_SUM)


def _rows(x: Node, index: Index, width: int) -> Node:
    """Whether or not x varies."""
    return gather(x.reshape((index.bound, width, x.size // (index.bound * width))), index)


def _product(x: Node, y: Node, conjugate: Conjugate) -> Node:
    return (x.conj() if conjugate[0] else x) * (y.conj() if conjugate[1] else y)
