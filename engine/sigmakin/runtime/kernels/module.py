"""The kernels around the matrix element, as one module."""

from sigmakin.kernel.ir import Module
from sigmakin.runtime.kernels import selection, unweighting, validation


def batch_kernels(legs: int, incoming: int) -> Module:
    checking = validation.widen(), validation.prepare(legs, incoming)
    accepting = unweighting.accept(), unweighting.summarize(), unweighting.compact()
    delivering = unweighting.deliver(), unweighting.deliver_momenta(legs)
    selecting = selection.sort_by_family(), selection.weigh_channels(), selection.gather()
    choosing = selection.choose(), selection.choose_none()
    return Module([*checking, *accepting, *delivering, *selecting, *choosing])
