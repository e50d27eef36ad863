"""Progress bars, shown only on a terminal and only for work that turns out to be slow."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DELAY = 0.5  # seconds before a bar appears


@contextmanager
def progress(label: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Gives a function to call with each amount done."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda amount: None
        return
    from tqdm import tqdm

    with tqdm(
        desc=label, total=total, unit=unit, unit_scale=unit == "B", delay=DELAY, leave=False
    ) as bar:
        yield bar.update
