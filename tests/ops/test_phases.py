"""exp of an imaginary number times real tensors takes a quicker way to the same results."""

import numpy as np
import pytest

import argand as ag

T = np.array([0, 0.3, -2, 1e9, np.inf, np.nan])
SPELLINGS = {
    "product": (lambda t: 1j * t, True),
    "longer": (lambda t: -(t * 2j * t) / 3, True),
    "damped": (lambda t: (1j - 0.5) * t, False),
    "twice": (lambda t: 1j * t * 1j, False),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_phases(name):
    (spell, is_phase), t = SPELLINGS[name], ag.tensor(T)
    z = spell(t)
    y = ag.exp(z)
    assert (y.call.op == "exp_imaginary") == is_phase
    found, argument, slope = ag.local("cpu").run(y, z, ag.grad(y, z, np.ones(T.size)))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found[:4], np.exp(argument[:4]), rtol=1e-14)
    assert np.isnan(found[4 if is_phase else 5 :]).all()
    np.testing.assert_allclose(slope[:3], found[:3].conj())
