"""All that the host works out for one list of names or points. A plan pickles, and needs no device."""

from collections.abc import Sequence

from sigmakin.api.parameter_results import Point
from sigmakin.compiler.resolution import Resolved
from sigmakin.model.inputs import is_auto
from sigmakin.parameters.expansion import ParameterExpansion
from sigmakin.parameters.scans import ScanPlan, plan_scan
from sigmakin.parameters.subject import Subject

ParameterPlan = ParameterExpansion | ScanPlan


def make_plan(
    bridge: Resolved | Subject, verb: str, names: Sequence[str], points: Sequence[Point]
) -> ParameterPlan:
    """For `polynomial`, `gradient` or `scan`. This checks the names or the points."""
    subject = bridge if isinstance(bridge, Subject) else Subject(bridge)
    if verb == "scan":
        return plan_scan(subject, points)
    return ParameterExpansion(subject, subject.free_names(names), first_order=verb == "gradient")


def computes_widths(resolved: Resolved, points: Sequence[Point]) -> bool:
    """Whether a plan may have to compute Auto widths, which a service leaves to a child process."""
    return bool(resolved.point.decay_tables) or any(any(map(is_auto, point.values())) for point in points)
