"""What `cuda/solve.cu` is given, so that it judges solutions by the rules of the host's checks."""

import numpy as np

from argand.engine.runtime.device import HOST, Device, plan
from argand.engine.runtime.dtypes import INT32, Array
from argand.engine.solvers.analysis.structure import Structure
from argand.engine.solvers.checks import residuals
from argand.engine.solvers.checks.lines import lines_of
from argand.engine.solvers.checks.moves import LEAST_NOISE
from argand.engine.solvers.checks.refinement import limits_for
from argand.engine.solvers.demands import Demands

SETTINGS = {
    "REFINEMENTS": residuals.REFINEMENTS,
    "LONG_LINE": residuals.LONG_LINE,
    "MEASURES": len(residuals.Measure),
    **{measure.name: measure.value for measure in residuals.Measure},
    **{name.upper(): at for at, name in enumerate(residuals.Limits._fields)},
}


def arguments(device: Device, structure: Structure, demands: Demands, parts: int) -> list[Array]:
    """The lines, the probe's noise and the limits. A number has so many `parts`."""
    if demands.tolerance is None:
        return [None] * 6
    longest = lines_of(HOST, structure, demands.adjoint).longest
    limits = device.upload(np.array(limits_for(demands, parts == 2, longest)))
    return [*_lines_and_noise(device, structure, demands.adjoint, parts), limits]


@plan
def _lines_and_noise(
    device: Device, structure: Structure, adjoint: bool, parts: int
) -> list[Array]:
    device.budget.require(8 * structure.nnz + 24 * structure.side, "planning the checks")
    lines = lines_of(HOST, structure, adjoint)
    entries = lines.entries if adjoint else np.arange(structure.nnz, dtype=INT32)
    uniform = np.random.default_rng(0).uniform(-1, 1, structure.side * parts)
    noise = uniform + np.copysign(LEAST_NOISE, uniform)
    return [device.upload(x) for x in (lines.order, lines.offsets, lines.others, entries, noise)]
