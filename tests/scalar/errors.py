"""How far results are from their references."""

import numpy as np


def _parts(x):
    return np.stack([x.real, x.imag])


def ulps(got, expected, by_part=True):
    """The error in units of the last place. Infinities and NaN must be matched exactly."""
    got, expected = _parts(got), _parts(expected)
    limits = np.finfo(got.dtype)
    size = np.where(np.isfinite(expected), abs(expected), limits.max).astype(float)
    unit = np.maximum(size if by_part else size.max(axis=0), limits.tiny) * limits.eps
    error = np.nan_to_num(abs(got.astype(float) - expected) / unit, nan=np.inf, posinf=np.inf)
    return np.where((got == expected) | (np.isnan(got) & np.isnan(expected)), 0, error).max(axis=0)


def zeros_differ(got, expected):
    got, expected = _parts(got), _parts(expected)
    return ((got == 0) & (expected == 0) & (np.signbit(got) != np.signbit(expected))).any(axis=0)


def assert_nowhere(wrong, *columns):
    rows = [" ".join(str(column[at]) for column in columns) for at in np.flatnonzero(wrong)[:8]]
    assert not rows, f"{wrong.sum()} wrong; arguments, result, reference:\n" + "\n".join(rows)
