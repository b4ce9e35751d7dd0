"""Adds the weights of a reweight card to a run's events as they are made."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sigmakin.api.protocol import BridgeLike
from sigmakin.compiler.resolution import Resolved
from sigmakin_service.events.rows import EventRows, Process
from sigmakin_service.lhe.banner import banner_of_run
from sigmakin_service.lhe.run import Run
from sigmakin_service.madgraph.reweight_card import ReweightCard, RunReweighting
from sigmakin_service.reweight.hypothesis import OLD_NAME, Hypothesis
from sigmakin_service.reweight.matching import EventGroup, Events, alike
from sigmakin_service.reweight.models import Models
from sigmakin_service.reweight.planner import Planner
from sigmakin_service.reweight.totals import WeightSums

_NO_CHANGE = ReweightCard("launch")


class RunWeights:
    """They equal those that `sigmakin reweight` would add to the run's file. Models are in `folders`."""

    def __init__(
        self,
        asked: RunReweighting,
        run: Run,
        processes: Sequence[Process],
        folders: Sequence[Path | None],
        open_resolved: Callable[[Resolved], BridgeLike],
        warn: Callable[[str], None],
    ) -> None:
        banner, models = banner_of_run(run, processes), Models(folders, run.width_scheme)
        old = Hypothesis(
            OLD_NAME,
            banner.own_processes,
            run.model,
            run.param_card,
            run.zero_tchannel_width,
            run.width_scheme,
        )
        earlier = [each.id for each in run.declarations]
        planner = Planner(banner, old, models, models.opener(open_resolved), warn, earlier)
        self._reweighter = planner.for_card(asked.card or _NO_CHANGE, old, asked.polynomial)
        self._totals, self._warn = WeightSums(len(self._reweighter.weights)), warn

    def declared_in(self, run: Run) -> Run:
        return replace(run, reweights=self._reweighter.weights, polynomial=self._reweighter.polynomial)

    def ratios(self, events: np.ndarray, rows: EventRows) -> np.ndarray:
        groups = []
        for members in alike(events["subprocess"]):
            subprocess = events["subprocess"][members[0]]
            legs = rows.legs[subprocess]
            momenta = events["momenta"][members, :legs]
            spins = rows.helicities.of(events[["subprocess", "helicity_index"]][members])[:, :legs]
            number, pdg_ids = int(rows.numbers[subprocess]), rows.pdg_ids[subprocess, :legs].tolist()
            groups.append(EventGroup.of(members, number, rows.incoming, pdg_ids, momenta, spins))
        numbers = self._totals.events + 1 + np.arange(len(events))
        ratios = self._reweighter.of(Events(numbers, events["weight"], events["alpha_s"], groups))
        self._totals.add(events["weight"], events["weight"][:, None] * ratios)
        return ratios

    def finish(self) -> None:
        for warning in self._reweighter.warnings(self._totals):
            self._warn(warning)
