"""The op table. The SDK, the service and the reference docs all read it."""

from argand.engine.graph import OPS
from argand.engine.ops import (
    autodiff,
    binary,
    formats,
    linalg,
    lists,
    reductions,
    shapes,
    solve,
    unary,
)
from argand.engine.ops.table import Op

__all__ = [
    "OPS",
    "Op",
    "autodiff",
    "binary",
    "formats",
    "linalg",
    "lists",
    "reductions",
    "shapes",
    "solve",
    "unary",
]
