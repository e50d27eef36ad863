"""How many members make a group, and how many groups a stripe."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from argand.engine.ir.backend import Backend
from argand.engine.ir.node import SUM, Alias, Fill, Map, Node, Sum
from argand.engine.ir.primitives.dense import Broadcast, Place, Reduce, Reinterpret, Window
from argand.engine.ir.primitives.matmul import Matmul
from argand.engine.ir.subgraph import Subgraph
from argand.engine.transforms.batching.elementwise import is_elementwise
from argand.engine.transforms.batching.table import dependents
from argand.engine.transforms.batching.totals import summed_early
from argand.engine.transforms.loops import Scan

# Of a group's largest array: what fits the cache beside the others, or what fills a card.
GROUP_BYTES = {"cpu": 1 << 18, "gpu": 1 << 27}
MOST_BYTES = 1 << 29  # of a loop's history or stack, much of which may never be touched
BUDGET_SHARE = 16  # nor more than this part of the memory budget
FEWEST = 4  # members that fill a vector
LARGE_MEMBER = 1 << 21  # bytes in one array; such a member fills vectors and cores by itself
LONG_MEMBER = 1 << 12  # and this many repay a kernel's call
GROUPS_WITH_LOOPS = 8  # at least, if they are long enough, so that cores share the steps
STRIPE_BYTES = 1 << 22  # of all the arrays that it makes; less is too little for a thread
FEW_STRIPES, MOST_STRIPES = 8, 64  # more than so few are each as many times larger
ONE_LOOP = 48  # elementwise nodes, which are fused with hardly an array between them
CONTIGUOUS = (Alias, Broadcast, Fill, Map, Place, Reduce, Reinterpret, Sum, Window)


class Sizes(NamedTuple):
    """What one member needs, in bytes."""

    largest: int  # of its own arrays
    busiest: int  # of those in its innermost loops, if it has any
    own: int  # in all
    shared: int
    has_loops: bool
    is_contiguous: bool  # whether its work is in vectors even without other members
    is_elementwise: bool  # or that and its sums, which need no transposes
    is_one_pass: bool  # whether it holds nothing but its results, so that groups gain nothing

    def group(self, backend: Backend, members: int) -> int:
        """Small enough for the cache, but large enough to repay reading what the members share."""
        on_cpu, room = backend.name == "cpu", max(GROUP_BYTES[backend.name], self.shared)
        if self.is_one_pass:
            return members
        if on_cpu and self.is_contiguous and self.busiest >= LONG_MEMBER:
            return 1
        size = max(room // self.busiest, FEWEST if self.busiest <= LARGE_MEMBER else 1)
        if on_cpu and self.has_loops:
            size = min(size, max(members // GROUPS_WITH_LOOPS, LONG_MEMBER // self.busiest, FEWEST))
        most = min(max(MOST_BYTES, room), backend.device.budget.limit // BUDGET_SHARE)
        size = max(1, min(size, most // self.largest))
        return members if size >= members else 1 << (size.bit_length() - 1)

    def stripe(self, size: int, groups: int) -> int:
        """Stripes are as many as a power of two, or nearly, so that cores get equal shares."""
        if self.has_loops:  # whose steps differ in number anyway
            return -(-groups // MOST_STRIPES)
        count = self.own * size * groups // STRIPE_BYTES
        count = max(min(count, FEW_STRIPES), count // FEW_STRIPES)
        return -(-groups // min(1 << (max(count, 1).bit_length() - 1), MOST_STRIPES))


def measure(body: Subgraph, sliced: int, stacked: int) -> Sizes:
    own = dependents(body, body.inputs[:sliced])
    kept = own.difference(summed_early(body.results[stacked:]))
    loops = list(_loops(own))
    innermost = [node for nodes, is_innermost in loops if is_innermost for node in nodes]

    def is_contiguous(node: Node) -> bool:
        is_own_product = isinstance(node.op, Matmul) and own.issuperset(node.args)
        return not node.args or is_own_product or isinstance(node.op, CONTIGUOUS)

    elementwise = is_elementwise(own) and all(x.size for x in (*own, *body.results))
    has_sums = stacked < len(body.results) or any(x.op is SUM for x in own)
    return Sizes(
        _largest(kept.union(body.results[:stacked], *(nodes for nodes, _ in loops))),
        _largest(innermost or kept),
        sum(node.nbytes for node in kept),
        sum(x.nbytes for x in body.inputs[sliced:]),
        bool(loops),
        all(map(is_contiguous, own)),
        elementwise,
        elementwise and len(own) <= ONE_LOOP and not has_sums,
    )


def _loops(own: set[Node]) -> Iterator[tuple[set[Node], bool]]:
    """A member's own nodes in each loop at any depth, and whether that is an innermost one."""
    for node in own:
        if isinstance(loop := node.op, Scan):
            pairs = zip(loop.body.inputs, node.args, strict=True)
            inputs = [x for x, arg in pairs if arg in own] + loop.split(loop.body.inputs).carry
            inner = dependents(loop.body, inputs)
            deeper = list(_loops(inner))
            yield from [(inner, not deeper), *deeper]


def _largest(nodes: Iterable[Node]) -> int:
    return max([1, *(node.nbytes for node in nodes)])
