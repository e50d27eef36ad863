"""The pattern of a whole diagonal."""

from argand.engine.patterns.index import Index
from argand.engine.patterns.pattern import Pattern
from argand.engine.runtime.device import Device, plan


@plan
def identity_pattern(device: Device, side: int) -> Pattern:
    device.budget.require(8 * side, "a diagonal")
    along = Index(device, device.xp.arange(side), side, unique=True)
    return Pattern([along, along], canonical=True)
