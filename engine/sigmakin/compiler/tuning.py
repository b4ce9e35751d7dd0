"""Tries a target's other settings on a staged program, and keeps those with the shortest estimated time."""

from sigmakin.backends.interface import Target
from sigmakin.kernel.schedule import Machine
from sigmakin.lowering.assembly import Routines
from sigmakin.lowering.planning import Plan
from sigmakin.tasks.graph import Layout

_CLEAR_GAIN = 0.93  # another setting must beat this fraction of the usual time, since estimates are rough
# Each setting costs a whole lowering, so the search stops once the plans add up to this many operations.
_SEARCH_BUDGET = 500_000


class Tuner:
    """Chooses the settings for each plan of one module, within one budget of compile time for all."""

    def __init__(self, target: Target, layout: Layout, routines: Routines) -> None:
        self._target, self._layout, self._routines = target, layout, routines
        self._budget = _SEARCH_BUDGET

    def best_machine(self, plan: Plan) -> Machine:
        """The target's usual settings, unless one of its variations is clearly faster for this plan."""
        self._budget -= plan.amplitudes.operations
        usual = self._target.machine(self._layout.real)
        others = self._target.variations(usual) if self._budget > 0 else []
        # Settings that differ only in the preferred scratch, and lead to the same passes, are tried once.
        distinct: dict[object, Machine] = {}
        for each in (usual, *others) if others else ():
            distinct.setdefault((each._replace(preferred_reals=0), next(plan.fitting(each), None)), each)
        if not (others := list(distinct.values())[1:]):
            return usual
        durations = {other: self._duration(plan, other) for other in others}
        durations[usual] = self._duration(plan, usual) * _CLEAR_GAIN
        return min(durations, key=durations.__getitem__)

    def _duration(self, plan: Plan, machine: Machine) -> float:
        known = len(self._routines.routines)
        lowered, _ = next(plan.staged(self._layout, machine))
        schedule, _ = self._routines.schedule(lowered.graph)
        self._routines.forget(known)
        return self._target.duration(schedule, self._layout.real)
