"""Groups the elementwise work of a graph of primitives into kernels."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from argand.engine.compiler.levels import LARGE, assign_levels
from argand.engine.ir.kernel import Apply, Const, IndexType, Kernel, Load, Store
from argand.engine.ir.layout import Layout
from argand.engine.ir.node import SUM, Literal, Map, Node, Strided
from argand.engine.ir.primitives.sparse import Gather, SegmentSum, is_scatter
from argand.engine.patterns.index import Index
from argand.engine.runtime.symbols import as_key
from argand.engine.runtime.traversal import in_order
from argand.engine.scalar import FUNCTIONS

KERNEL_COST = 160  # keeps compiling quick, and the arrays of one loop few
WAITING_COST = 16  # of each large result that is held until the loop runs
LAYOUT_COST = 2  # of each axis
INLINED_NODES = 4


class FusedLoop(NamedTuple):
    """A kernel with the size, indices, layouts and inputs that it is to run on."""

    kernel: Kernel
    size: int
    indices: list[Index]
    layouts: list[Layout]
    inputs: list[Node]


@dataclass(frozen=True, eq=False)
class Step:
    """A loop, or else the one primitive that it writes."""

    loop: FusedLoop | None
    writes: list[Node]
    reads: Sequence[Node]
    args: list["Step"]  # those that write what it reads


def schedule(outputs: Sequence[Node]) -> list[Step]:
    """The kernels and other primitives that compute a simplified graph, in order.

    The elementwise nodes of one level and size share a loop, be they of the forward or the
    backward pass.
    """
    order = in_order(outputs)
    inlined = _scalars_to_inline(order) | {node for node in order if _is_free(node)}

    def waits_for(node: Node) -> Iterator[tuple[Node, int]]:
        for arg in node.args:
            if arg in inlined and _reads_elements(node):
                yield from ((source, 1) for source in arg.args if source.args and arg.size > 1)
            elif arg.args:
                yield arg, 0 if _in_one_loop(arg, node) else 1

    levels, users, hurried = assign_levels(outputs, {x: list(waits_for(x)) for x in order})
    groups: defaultdict[tuple[int, Hashable], list[Node]] = defaultdict(list)
    for node in order:
        if node in levels:
            groups[levels[node], as_key(_loop_size(node))].append(node)
    steps: dict[Node, Step] = {}  # by what they compute
    results = set(outputs)
    for _, group in sorted(groups.items(), key=lambda item: item[0][0]):
        size = _loop_size(group[0])
        for members in _split(group, size) if size else ([node] for node in group):
            inside = set(members)
            stored = [n for n in members if n in results or not inside.issuperset(users[n])]
            loop = _LoopBuilder(size, inlined).build(members, stored) if size else None
            reads = loop.inputs if loop else members[0].args
            # The longest chains first, so that what is quick to make doesn't wait for them.
            computed = sorted((n for n in reads if n in steps), key=lambda n: -levels[n])
            earlier = [steps[node] for node in computed]
            steps |= dict.fromkeys(stored, Step(loop, stored, reads, earlier))
    # Depth first, so that a step runs just before its results are needed.
    ordered = in_order(steps[node] for node in outputs if node in steps)
    return _hurry(ordered, hurried) if hurried else ordered


def _hurry(steps: list[Step], hurried: set[Node]) -> list[Step]:
    """Moves the steps that write hurried nodes to just after the last step that they wait for."""
    places: dict[Step, tuple[int, int]] = {}
    for number, step in enumerate(steps):
        is_hurried = step.args and not hurried.isdisjoint(step.writes)
        places[step] = max(places[arg][0] for arg in step.args) if is_hurried else number, number
    return sorted(steps, key=places.__getitem__)


def _is_element(node: Node) -> bool:
    return node.op.fuses(node)


def _is_free(node: Node) -> bool:
    """Whether every loop that needs it may as well read it from its source."""
    op = node.op
    return (
        node.size > 1
        and isinstance(op, Strided)
        and op.fuses(node)
        and op.layout(node).looked_up is None
    )


def _is_store(node: Node) -> bool:
    return node.op is SUM or is_scatter(node.op)


def _reads_elements(node: Node) -> bool:
    return _is_store(node) or (_is_element(node) and not isinstance(node.op, Strided))


def _loop_size(node: Node) -> int:
    """0 if it can't be in a loop."""
    return node.size if _is_element(node) else node.args[0].size if _is_store(node) else 0


def _in_one_loop(arg: Node, user: Node) -> bool:
    return _is_element(arg) and _reads_elements(user) and arg.size == _loop_size(user)


def _scalars_to_inline(order: list[Node]) -> set[Node]:
    """Short sums on scalar inputs, such as casts. Each loop repeats them, to save a launch."""
    counts: dict[Node, int] = {}
    for node in order:
        if isinstance(node.op, Map) and node.size == 1:
            count = 1 + sum(counts.get(arg, INLINED_NODES) for arg in node.args if arg.args)
            if count <= INLINED_NODES:
                counts[node] = count
    return set(counts)


def _split(group: list[Node], size: int) -> list[list[Node]]:
    kernels: list[list[Node]] = [[]]
    total = 0
    for node in group:
        cost = FUNCTIONS[node.op.function].cost if isinstance(node.op, Map) else 4
        cost += LAYOUT_COST * sum(
            len(x.op.layout(x).shape)
            for x in (node, *node.args)
            if isinstance(x.op, Strided) and _is_free(x)
        )
        if size >= LARGE:
            cost += WAITING_COST * sum(
                not _is_element(x) and bool(x.args) and x.size >= size for x in node.args
            )
        if total + cost > KERNEL_COST:
            kernels.append([])
            total = 0
        kernels[-1].append(node)
        total += cost
    return kernels


class _LoopBuilder:
    def __init__(self, size: int, inlined: set[Node]) -> None:
        self.size, self.inlined = size, inlined
        self.values: list[Load | Const | Apply] = []
        self.numbers: dict[Node, int] = {}
        self.inputs: dict[Node, int] = {}
        self.indices: dict[Index, int] = {}
        self.layouts: list[Layout] = []

    def build(self, members: list[Node], stored: list[Node]) -> FusedLoop:
        for node in filter(_is_element, members):
            self.compute(node)
        stores = tuple([self.store(node) for node in stored])
        types = tuple(IndexType(index.dtype, index.partial) for index in self.indices)
        kernel = Kernel(
            tuple(self.values), stores, types, len(self.inputs), tuple(x.type for x in self.layouts)
        )
        return FusedLoop(kernel, self.size, list(self.indices), self.layouts, list(self.inputs))

    def compute(self, node: Node) -> None:
        if node in self.numbers:
            pass
        elif isinstance(node.op, Gather) and node.op.width == 1:
            self.add(
                node, Load(node.dtype, "gather", self.input(node.args[0]), self.via(node.op.index))
            )
        elif isinstance(node.op, Strided):
            via = self.via(node.op.index) if isinstance(node.op, Gather) else -1
            layout = self.layout(node.op.layout(node))
            source, *positions = map(self.input, node.args)
            self.add(node, Load(node.dtype, "strided", source, via, layout, *positions))
        elif isinstance(node.op, Map):
            self.add(node, Apply(node.dtype, node.op.function, tuple(map(self.read, node.args))))
        else:
            self.numbers[node] = self.read(node.args[0])

    def read(self, node: Node) -> int:
        if node in self.numbers:
            pass
        elif node in self.inlined:
            self.compute(node)
        elif isinstance(node.op, Literal):
            self.add(node, Const(node.dtype, node.op.spelling))
        else:
            self.add(
                node, Load(node.dtype, "uniform" if node.size == 1 else "each", self.input(node))
            )
        return self.numbers[node]

    def store(self, node: Node) -> Store:
        if isinstance(node.op, SegmentSum):
            return Store(node.dtype, "scatter", self.read(node.args[0]), self.via(node.op.index))
        if node.op is SUM:
            return Store(node.dtype, "sum", self.read(node.args[0]))
        return Store(node.dtype, "each", self.numbers[node])

    def add(self, node: Node, value: Load | Const | Apply) -> None:
        self.numbers[node] = len(self.values)
        self.values.append(value)

    def input(self, node: Node) -> int:
        return self.inputs.setdefault(node, len(self.inputs))

    def layout(self, layout: Layout) -> int:
        if layout not in self.layouts:
            self.layouts.append(layout)
        return self.layouts.index(layout)

    def via(self, index: Index) -> int:
        return self.indices.setdefault(index, len(self.indices))
