"""Tuples, named tuples, lists, dicts and None, taken apart into leaves and put together again."""

import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from argand.engine.errors import GraphError


class Structure(NamedTuple):
    """A nest without its leaves. It can be hashed and compared, and the order of keys counts."""

    kind: Any  # tuple, list, dict, a named tuple's class or NoneType; None for a leaf
    parts: tuple["Structure", ...] = ()
    keys: tuple[Hashable, ...] = ()

    def rebuild(self, leaves: Iterable[Any]) -> Any:
        """The nest with these leaves. It takes from an iterator only as many as it needs."""
        return self._fill(iter(leaves))

    def rebuilder(self) -> Callable[[list[Any]], Any]:
        """`rebuild` for a list of just the leaves, at its quickest."""
        if self.kind is tuple and all(part.kind is None for part in self.parts):
            return tuple
        return operator.itemgetter(0) if self.kind is None else self.rebuild

    def _fill(self, leaves: Iterator[Any]) -> Any:
        kind = self.kind
        if kind is None:
            return next(leaves)
        items = [next(leaves) if part is LEAF else part._fill(leaves) for part in self.parts]
        if kind is tuple or kind is list:
            return kind(items)
        if kind is dict:
            return dict(zip(self.keys, items, strict=True))
        return kind(*items)

    def leaves_of(self, nest: Any, name: str) -> list[Any]:
        """What `nest` has in the places of this structure's leaves, or an error about `name`.

        Keys may come in any order, and one kind of sequence may stand for another.
        """
        leaves: list[Any] = []
        if not self._match(nest, leaves):
            raise GraphError(f"{name} must be arranged as {self}, not as {unnest(nest)[1]}")
        return leaves

    def _match(self, nest: Any, leaves: list[Any]) -> bool:
        if self.kind is None:
            leaves.append(nest)
            return nest is not None and not isinstance(nest, dict)
        if self.kind is type(None):
            return nest is None
        if self.kind is dict:
            if not isinstance(nest, dict) or nest.keys() != set(self.keys):
                return False
            nest = [nest[key] for key in self.keys]
        elif not isinstance(nest, tuple | list) or len(nest) != len(self.parts):
            return False
        return all(part._match(item, leaves) for part, item in zip(self.parts, nest, strict=True))

    def with_tuples(self) -> "Structure":
        """The same, with a tuple in the place of each list."""
        if self.kind is None:
            return self
        parts = tuple([part.with_tuples() for part in self.parts])
        return Structure(tuple if self.kind is list else self.kind, parts, self.keys)

    def __repr__(self) -> str:
        return repr(self.rebuild(itertools.repeat(...))).replace("Ellipsis", "*")


LEAF = Structure(None)
_NONE = Structure(type(None))


def unnest(nest: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], Structure]:
    """The leaves, from left to right, and their structure. None is a nest with no leaves.

    `is_leaf` is asked of each tuple, list and dict, and may keep it whole.
    """
    leaves: list[Any] = []
    return leaves, _take_apart(nest, leaves, is_leaf)


def _take_apart(nest: Any, leaves: list[Any], is_leaf: Callable[[Any], bool] | None) -> Structure:
    if nest is None:
        return _NONE
    if not isinstance(nest, (tuple, list, dict)) or (is_leaf and is_leaf(nest)):
        leaves.append(nest)
        return LEAF
    if isinstance(nest, dict):
        parts = [_take_apart(item, leaves, is_leaf) for item in nest.values()]
        return Structure(dict, tuple(parts), tuple(nest))
    kind = list if isinstance(nest, list) else type(nest) if hasattr(nest, "_fields") else tuple
    return Structure(kind, tuple([_take_apart(item, leaves, is_leaf) for item in nest]))


def map_leaves(change: Callable[[Any], Any], nest: Any) -> Any:
    leaves, structure = unnest(nest)
    return structure.rebuild([change(leaf) for leaf in leaves])


def is_numbers(nest: Any) -> bool:
    """Whether it spells an array: a list of numbers, or of rows of them. An `is_leaf` for data."""
    return type(nest) is list and bool(nest) and _holds_numbers(nest)


def _holds_numbers(items: list[Any] | tuple[Any, ...]) -> bool:
    kinds = set(map(type, items))
    if kinds <= {list, tuple}:
        return len(set(map(len, items))) <= 1 and all(map(_holds_numbers, items))
    return all(issubclass(kind, (int, float, complex, np.number, np.bool_)) for kind in kinds)
