"""`polynomial`, `gradient` and `scan` for one bridge. What follows from their names or points is kept."""

import functools
import itertools
import threading
from collections.abc import Callable, Collection, Hashable
from numbers import Real
from typing import cast

from cachetools import LRUCache

from sigmakin.api.parameter_results import Gradient, Polynomial, Scan
from sigmakin.api.results import Request
from sigmakin.compiler.resolution import Resolved
from sigmakin.parameters.plans import ParameterPlan, make_plan
from sigmakin.parameters.subject import Subject
from sigmakin.runtime.batch import Batch
from sigmakin.runtime.code import LoadedCode
from sigmakin.runtime.parameter_verbs import ParameterVerb, verb_for
from sigmakin.runtime.pipeline import Pipeline
from sigmakin.runtime.point import LoadedPoint
from sigmakin.runtime.recipes import Recipe

_MOST_KEPT = 8  # lists of names or of points


class ParameterCalls:
    """Any number of threads may share one."""

    def __init__(self, resolved: Resolved, code: LoadedCode, point: LoadedPoint) -> None:
        self._resolved, self._code, self._point = resolved, code, point
        self._kept: LRUCache[Hashable, ParameterVerb] = LRUCache(_MOST_KEPT)
        self._lock = threading.Lock()

    def needed_parts(self, request: Request) -> frozenset[str]:
        """This checks the names or the points, and compiles nothing."""
        return self._verb(request).parts("helicity" in request.columns)

    def result_width(self, request: Request) -> int:
        """The numbers that come back for one event. The parts should be loaded."""
        return self._verb(request).width("helicity" in request.columns)

    def run(
        self,
        request: Request,
        evaluate: Callable[[Request, Callable[[Recipe], Pipeline]], Batch],
        load: Callable[[Collection[str]], None],
    ) -> Scan | Polynomial | Gradient:
        verb = self._verb(request)
        load(verb.parts("helicity" in request.columns))
        return verb.result(request, evaluate(request, verb.pipeline))

    @functools.cached_property
    def _subject(self) -> Subject:
        return Subject(self._resolved)

    def _verb(self, request: Request) -> ParameterVerb:
        key = _key(request)
        with self._lock:
            verb = self._kept.get(key)
        if verb is None:
            plan = request.plan or make_plan(self._subject, request.verb, request.names, request.points)
            verb = verb_for(cast(ParameterPlan, plan), self._code, self._point)
            with self._lock:
                verb = self._kept.setdefault(key, verb)
        verb.check_columns(request.columns)
        return verb


def _key(request: Request) -> Hashable:
    if request.plan:
        return id(request.plan)  # what is kept under this key keeps the plan alive
    values = tuple(itertools.chain.from_iterable(point.values() for point in request.points))
    types = frozenset(map(type, values))  # since True equals 1, and is no valid value
    if not all(
        issubclass(kind, Real | str) for kind in types
    ):  # others may have no hash; the plan refuses them
        return object()
    return request.verb, tuple(request.names), tuple(map(tuple, request.points)), values, types
