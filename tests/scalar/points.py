"""Where the functions are tried."""

import numpy as np

DTYPES = ["float32", "float64", "complex64", "complex128"]


def join(re, im):
    """re + i im, which arithmetic would get wrong for zeros and infinities."""
    re, im = np.broadcast_arrays(re, im)
    z = np.empty(re.shape, np.result_type(re, np.complex64))
    z.real, z.imag = re, im
    return z.ravel()


def special(dtype, few=False):
    """Zeros, infinities, NaN and the edges of each range; for a complex type, every pair."""
    real = np.finfo(dtype)
    top, extreme = np.log(real.max), 1e300 if real.bits == 64 else 1e30
    sizes = [0, real.smallest_subnormal, 1, 3, real.max, np.inf]
    if not few:
        sizes += [real.tiny, 1 / extreme, real.tiny**0.5, real.eps, 0.5, 1 - real.epsneg]
        sizes += [1 + real.eps, np.pi / 2, top / 3, top + 0.25, top * 2.03, real.max**0.5, extreme]
    sizes = np.array(sizes, real.dtype)
    line = np.concatenate([sizes, -sizes, np.array([np.nan], real.dtype)])
    return join(line[:, None], line) if np.dtype(dtype).kind == "c" else line


def scattered(dtype, count, seed=0):
    """Finite points, `count` of each kind: ordinary, of any size, and near each hard spot."""
    rng, real = np.random.default_rng(seed), np.finfo(dtype)

    def sized(low, high):
        return rng.choice([-1, 1], count) * 2 ** rng.uniform(low, high, count)

    def anywhere():
        return sized(real.minexp - real.nmant, real.maxexp - 0.01)

    def small():
        return sized(-real.nmant - 8, 0)

    def ordinary():
        return rng.normal(size=count) * 2

    def wide():  # to past where exp overflows
        return rng.uniform(-1.1, 1.1, count) * np.log(real.max)

    def near_one():
        return rng.choice([-1, 1], count) + small()

    def near_right_angles():
        return rng.integers(-4, 5, count) * np.pi / 2 + small()

    kinds = [ordinary, anywhere, small, wide, near_one, near_right_angles]
    if np.dtype(dtype).kind == "f":
        return np.concatenate([kind() for kind in kinds]).astype(dtype)
    pairs = [(kind, kind) for kind in (ordinary, anywhere, small)]
    for pair in [(wide, ordinary), (near_one, small), (near_one, anywhere)]:
        pairs += [pair, pair[::-1]]
    pairs += [(near_right_angles, small), (small, near_right_angles)]
    circle = np.exp(1j * ordinary()) * (1 + small())
    points = [join(re(), im()) for re, im in pairs]
    return np.concatenate([*points, circle, circle - 1]).astype(dtype)
