"""A pattern by columns. One that is symmetric lends its own arrays."""

from typing import NamedTuple

from argand.engine.cpu.routines import routine
from argand.engine.runtime.device import Device, plan
from argand.engine.runtime.dtypes import HostArray
from argand.engine.solvers import aside
from argand.engine.solvers.analysis.structure import Structure, integers

PURPOSE = "transposing the pattern"


class Transpose(NamedTuple):
    offsets: HostArray
    rows: HostArray
    entries: HostArray  # their places among the values


@plan
def images_of(device: Device, structure: Structure) -> HostArray:
    """The mirror image of each entry. It is empty unless the pattern is symmetric."""
    device.budget.require(4 * (structure.nnz + structure.side), PURPOSE)
    images, arrays = integers(structure.nnz), (structure.offsets, structure.cols)
    args = structure.side, *arrays, structure.offsets.copy(), images
    return images if aside.call_quick(structure.nnz, _find_images, *args) else integers(0)


@plan
def transposed(device: Device, structure: Structure) -> Transpose:
    if (images := images_of(device, structure)).size:
        return Transpose(structure.offsets, structure.cols, images)
    side, nnz = structure.side, structure.nnz
    device.budget.require(8 * nnz + 4 * side, PURPOSE)
    found = Transpose(integers(side + 2, 0), integers(nnz), integers(nnz))
    aside.call_quick(nnz, _transpose, side, structure.offsets, structure.cols, found)
    return found._replace(offsets=found.offsets[:-1])


@routine
def _find_images(
    side: int, offsets: HostArray, cols: HostArray, cursor: HostArray, images: HostArray
) -> bool:
    for row in range(side):
        for entry in range(offsets[row], offsets[row + 1]):
            image = cursor[cols[entry]]
            if image == offsets[cols[entry] + 1] or cols[image] != row:
                return False
            images[entry], cursor[cols[entry]] = image, image + 1
    return True


@routine
def _transpose(side: int, offsets: HostArray, cols: HostArray, t: Transpose) -> None:
    for entry in range(offsets[side]):
        t.offsets[cols[entry] + 2] += 1
    for col in range(side):
        t.offsets[col + 2] += t.offsets[col + 1]
    for row in range(side):
        for entry in range(offsets[row], offsets[row + 1]):
            slot = t.offsets[cols[entry] + 1]
            t.rows[slot], t.entries[slot], t.offsets[cols[entry] + 1] = row, entry, slot + 1
