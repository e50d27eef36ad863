"""NumPy's functions that are a few lines of ops, or whose defaults differ from an op's.

`np.NAME(tensor)` finds each by its name, and some are methods too.
"""

from argand.engine.ops.idioms import elementwise, joining, linalg, shapes, signals, statistics
from argand.engine.ops.idioms.table import IDIOMS

__all__ = ["IDIOMS", "elementwise", "joining", "linalg", "shapes", "signals", "statistics"]
