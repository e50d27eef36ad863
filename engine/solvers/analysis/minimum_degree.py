"""An order that always takes a node that adds about the least fill.

The degrees are those of Amestoy, Davis and Duff, and the fill is estimated from them as Rothberg
and Eisenstat do.

An eliminated node becomes a clique of its neighbours. Each other node lists the cliques that it is
in, and then the neighbours that no clique covers. Nodes with equal lists are merged.
"""

from typing import Any, NamedTuple

import numpy as np

from argand.engine.cpu.assembler import I64
from argand.engine.cpu.routines import inlined, routine
from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.structure import Graph, integers
from argand.engine.solvers.sums import sorted_by

BUCKETS = 64 * 64


class _Quotient(NamedTuple):
    size: int
    room: int
    lists: HostArray
    start: HostArray  # of each list, or -1 once it is dead
    outside: HostArray  # of a clique: its weight outside the pivot's, plus a stamp; 0 once dead
    length: HostArray
    cliques: HostArray  # how many of a node's list are cliques
    weight: HostArray  # how many nodes it stands for; negative within the pivot's clique
    degree: HostArray  # of a clique: its weight
    key: HostArray  # the bucket that it is in
    covered: HostArray  # the weight of the others in its newest clique
    hashed: HostArray  # the heads of the buckets by a hash of the list
    next: HostArray
    previous: HostArray
    merged: HostArray  # a ring of the nodes that it stands for
    heads: HostArray  # of the buckets by fill


def minimum_degree(graph: Graph, stages: HostArray | None = None) -> HostArray:
    """The nodes, first to last. If they are given `stages`, those are taken in turn."""
    size, edges = graph.size, graph.ends.size
    stages = np.zeros(size, np.int8) if stages is None else stages
    lists, longs = integers(edges + edges // 4 + 3 * size), np.empty((2, size), np.int64)
    shorts = (integers(size) for _ in range(10))
    quotient = _Quotient._make((size, lists.size, lists, *longs, *shorts, integers(BUCKETS, -1)))
    order, by_stage = integers(size), sorted_by(stages, 128)[0]
    aside.call(edges + size, _eliminate_all, quotient, graph, stages, by_stage, order)
    return order


@routine
def _eliminate_all(
    q: _Quotient, graph: Graph, stages: HostArray, by_stage: HostArray, order: HostArray
) -> None:
    offsets = graph.offsets
    for edge in range(offsets[q.size]):
        q.lists[edge] = graph.ends[edge]
    for node in range(q.size):
        q.start[node], q.length[node] = offsets[node], offsets[node + 1] - offsets[node]
        q.degree[node], q.cliques[node], q.weight[node], q.merged[node] = q.length[node], 0, 1, node
        q.outside[node], q.covered[node], q.key[node], q.hashed[node] = 1, 0, -1, -1
    done, admitted, stage, least, end, stamp = 0, 0, 0, 0, offsets[q.size], 2
    while done < q.size:
        if done == admitted:
            stage, least = stages[by_stage[admitted]], BUCKETS
            while admitted < q.size and stages[by_stage[admitted]] == stage:
                node = by_stage[admitted]
                admitted += 1
                if q.weight[node] > 0:
                    least = min(least, _enlist(q, node))
        while q.heads[least] < 0:
            least += 1
        pivot = q.heads[least]
        _delist(q, pivot)
        if end + q.size - done > q.room:
            end = _compact(q, end)
        _form_clique(q, pivot, end)
        _weigh_cliques(q, pivot, stamp)
        _update_lists(q, pivot, stamp, stages)
        stamp = _merge_twins(q, pivot, stamp + q.size + 1, stages)
        node = pivot
        while True:
            order[done], done, node = node, done + 1, q.merged[node]
            if node == pivot:
                break
        kept = end
        for at in range(end, end + q.length[pivot]):
            node = q.lists[at]
            weight = -q.weight[node]
            if weight > 0:
                q.weight[node], q.lists[kept] = weight, node
                kept += 1
                q.degree[node] = min(q.degree[node] + q.degree[pivot], q.size - done) - weight
                q.covered[node] = q.degree[pivot] - weight
                if stages[node] == stage:
                    least = min(least, _enlist(q, node))
        q.weight[pivot], q.length[pivot], q.outside[pivot] = 0, kept - end, 1
        end = kept


@inlined
def _enlist(q: _Quotient, node: int) -> int:
    """Gives its bucket."""
    degree, covered = 1.0 * q.degree[node], 1.0 * q.covered[node]
    fill = max(degree * (degree - 1) - covered * (covered - 1), 0.0)
    key = int(_bucket(fill, 1.0 * q.weight[node]))
    first = q.heads[key]
    q.key[node], q.next[node], q.previous[node], q.heads[key] = key, first, -1, node
    if first >= 0:
        q.previous[first] = node
    return key


def _bucket(fill: Any, weight: Any) -> Any:
    """Writes IR. A float's first bits count in ones up to 64, and then in ever longer steps."""
    score = fill / weight.code.call("llvm.sqrt.f64", weight.type, weight)
    return ((score + 64.0).cast("bitcast", I64) >> 46) - (1023 + 6) * 64


@inlined
def _delist(q: _Quotient, node: int) -> None:
    if q.key[node] >= 0:
        before, after = q.previous[node], q.next[node]
        if after >= 0:
            q.previous[after] = before
        if before >= 0:
            q.next[before] = after
        else:
            q.heads[q.key[node]] = after
        q.key[node] = -1


@inlined
def _form_clique(q: _Quotient, pivot: int, start: int) -> None:
    """From the pivot's neighbours and its cliques, which it absorbs."""
    q.weight[pivot] = -q.weight[pivot]
    end, total, own, count = start, 0, q.start[pivot], q.cliques[pivot]
    for at in range(count + 1):
        first, last = own + count, own + q.length[pivot]
        if at < count:
            clique = q.lists[own + at]
            first, last = q.start[clique], q.start[clique] + q.length[clique]
            q.start[clique], q.outside[clique], q.length[clique] = -1, 0, 0
        for member in range(first, last):
            node = q.lists[member]
            if q.weight[node] > 0:
                total += q.weight[node]
                q.weight[node], q.lists[end] = -q.weight[node], node
                end += 1
                _delist(q, node)
    q.start[pivot], q.length[pivot], q.degree[pivot] = start, end - start, total


@inlined
def _weigh_cliques(q: _Quotient, pivot: int, stamp: int) -> None:
    for member in range(q.start[pivot], q.start[pivot] + q.length[pivot]):
        node = q.lists[member]
        for at in range(q.start[node], q.start[node] + q.cliques[node]):
            clique = q.lists[at]
            known = q.outside[clique]
            known = known if known >= stamp else q.degree[clique] + stamp
            q.outside[clique] = known + q.weight[node] if q.outside[clique] else 0


@inlined
def _update_lists(q: _Quotient, pivot: int, stamp: int, stages: HostArray) -> None:
    """Drop what the new clique covers, and leave each member's degree outside it."""
    for member in range(q.start[pivot], q.start[pivot] + q.length[pivot]):
        node = q.lists[member]
        start = q.start[node]
        kept, degree, digest = start, 0, 0
        for at in range(start, start + q.cliques[node]):
            clique = q.lists[at]
            if q.outside[clique] > stamp:
                q.lists[kept] = clique
                kept, degree, digest = kept + 1, degree + q.outside[clique] - stamp, digest + clique
            else:
                q.outside[clique], q.start[clique], q.length[clique] = 0, -1, 0
        neighbours = kept
        for at in range(start + q.cliques[node], start + q.length[node]):
            other = q.lists[at]
            if q.weight[other] > 0:
                q.lists[kept] = other
                kept, degree, digest = kept + 1, degree + q.weight[other], digest + other
        if kept == start and stages[node] == stages[pivot]:
            q.degree[pivot] += q.weight[node]
            _merge(q, pivot, node)
            continue
        q.lists[kept] = q.lists[neighbours]
        q.lists[neighbours] = pivot
        q.cliques[node], q.length[node] = neighbours - start + 1, kept - start + 1
        q.degree[node], bucket = min(q.degree[node], degree), digest % q.size
        q.next[node], q.previous[node], q.hashed[bucket] = q.hashed[bucket], bucket, node


@inlined
def _merge_twins(q: _Quotient, pivot: int, stamp: int, stages: HostArray) -> int:
    """Gives a stamp that is newer than all those in use."""
    for member in range(q.start[pivot], q.start[pivot] + q.length[pivot]):
        if q.weight[q.lists[member]] == 0:
            continue
        bucket = q.previous[q.lists[member]]
        node = q.hashed[bucket]
        q.hashed[bucket] = -1
        while node >= 0 and q.next[node] >= 0:
            for at in range(q.start[node], q.start[node] + q.length[node]):
                q.outside[q.lists[at]] = stamp
            before, other = node, q.next[node]
            while other >= 0:
                is_twin = q.length[other] == q.length[node] and stages[other] == stages[node]
                at = q.start[other]
                while is_twin and at < q.start[other] + q.length[other]:
                    is_twin, at = q.outside[q.lists[at]] == stamp, at + 1
                if is_twin:
                    _merge(q, node, other)
                    q.next[before] = q.next[other]
                else:
                    before = other
                other = q.next[other]
            node, stamp = q.next[node], stamp + 1
    return stamp


@inlined
def _merge(q: _Quotient, node: int, other: int) -> None:
    q.weight[node] += q.weight[other]
    q.weight[other], q.start[other] = 0, -1
    q.merged[node], q.merged[other] = q.merged[other], q.merged[node]


@routine
def _compact(q: _Quotient, end: int) -> int:
    """Move the living lists to the front. Each is found by its owner's name, put at its start."""
    for node in range(q.size):
        start = q.start[node]
        if start >= 0 and q.length[node] > 0:
            q.start[node], q.lists[start] = q.lists[start], ~node
    kept, at = 0, 0
    while at < end:
        if q.lists[at] >= 0:
            at += 1
            continue
        node = ~q.lists[at]
        q.lists[at], q.start[node] = q.start[node], kept
        for step in range(q.length[node]):
            item = q.lists[at + step]
            q.lists[at + step] = 0
            q.lists[kept + step] = item
        kept, at = kept + q.length[node], at + q.length[node]
    return kept
