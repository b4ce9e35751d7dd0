"""Puts the steps of clustering and merging into a generator's pipeline.

They read `momenta` in the partonic centre-of-mass frame, and skip the rows whose `weight` is 0. A cut sets
`weight` to 0. Of `mu_r` and `mu_f` they fill those that are 0.
"""

import functools
import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cachetools
import numpy as np

from sigmakin.backends.interface import Library
from sigmakin.backends.library import cache_key, cached, load_module
from sigmakin.beams.sets import Pdf
from sigmakin.compiler.resolution import Resolved
from sigmakin.compiler.store import CHANNEL_LISTS
from sigmakin.errors import InputError
from sigmakin.generation.clustering import mlm
from sigmakin.generation.clustering.channel import Shares, trace_channel
from sigmakin.generation.clustering.compton import compton_legs
from sigmakin.generation.clustering.density_matrices import MATRIX_WORDS
from sigmakin.generation.clustering.durham import durham_limits, durham_table, trace_durham
from sigmakin.generation.clustering.graph import SubprocessGraph, graph_tables, subprocess_graphs
from sigmakin.generation.clustering.memory import ClusteringSettings, Memory
from sigmakin.generation.clustering.merging import Merging
from sigmakin.generation.clustering.scales import trace_clustering
from sigmakin.generation.clustering.vertices import VertexKind, vertex_tables
from sigmakin.generation.local_bridge import LocalBridge
from sigmakin.generation.windows import DEFAULT_WIDTHS, chain_resonances
from sigmakin.model.model import VECTOR
from sigmakin.observables import OBSERVABLE_OF
from sigmakin.runtime.pipeline import Binding, Pipeline, Stripe, Table

# Kernels that square each diagram are the faster way for a few diagrams, but slow to compile for many. Beyond
# the second number they would take many minutes for each family.
MOST_LISTED_DIAGRAMS, MOST_SQUARED_DIAGRAMS = 120, 2000
_PHASE, _DIAGRAMS = "phase_space", OBSERVABLE_OF["amp2"]
# Rough costs for one event. They only set the sizes of launches.
_PER_JOIN, _PER_LEG, _MATRIX_FACTOR = 10, 500, 300


class ClusteringSetup(NamedTuple):
    """What clustering needs to know of a run."""

    merging: Merging
    energy: float  # of the collider
    is_clustered: bool = False  # whether some scale is left to the clustering
    scale_factor: float = 1.0
    is_fixed: tuple[bool, ...] = (False, False)  # each beam's factorisation scale
    jet_flavours: int = 4
    widths: float = DEFAULT_WIDTHS  # within so many a resonance is on shell
    cuts_decays: bool = False
    has_densities: tuple[bool, ...] = (False, False)
    pdfs: tuple[Pdf | None, ...] = (None, None)
    beam_ids: tuple[int, ...] = (0, 0)
    coupling: np.ndarray | None = None  # the table of α_s; without one, the pipeline has no scales

    def settings(self) -> ClusteringSettings:
        merging = self.merging
        return ClusteringSettings(
            has_beam_axis=any(self.has_densities),
            first_has_density=self.has_densities[0],
            second_has_density=self.has_densities[1],
            first_is_fixed=self.is_fixed[0],
            second_is_fixed=self.is_fixed[1],
            energy=self.energy,
            scale_factor=self.scale_factor,
            jet_flavours=self.jet_flavours,
            parton_flavours=max(self.jet_flavours, merging.asrwgtflavor),
            widths=self.widths,
            follows_channel=merging.chcluster,
            xqcut=merging.xqcut,
            emission_factor=merging.alpsfact,
            reweights_densities=merging.pdfwgt,
        )


@cachetools.cached(cachetools.LRUCache(8), key=lambda resolved: resolved.id, lock=threading.Lock())
def _graphs(resolved: Resolved) -> list[SubprocessGraph]:
    """Recent ones are kept, since workers need them for every call."""
    return cached(cache_key("graphs", resolved.id), lambda: subprocess_graphs(resolved))


def _shares(graphs: Sequence[SubprocessGraph], merging: Merging) -> Shares:
    most = max(graph.diagram_count for graph in graphs)
    if merging.sde_strategy == 2 or most == 1:
        return Shares.PROPAGATORS
    is_plain = not any(
        graph.has_polarised_resonance or any(row.spin > VECTOR for row in graph.rows) for graph in graphs
    )
    if is_plain and most > MOST_LISTED_DIAGRAMS:
        return Shares.SUMMED_SQUARES
    if most > MOST_SQUARED_DIAGRAMS:
        raise InputError(
            "with sde_strategy = 1, the clustered scale, merging and '$' need each diagram squared if there "
            f"is a polarised resonance or a spin above 1; a subprocess has {most}, and the limit is "
            f"{MOST_SQUARED_DIAGRAMS}. Set sde_strategy = 2, or use another scale, such as "
            "dynamical_scale_choice = 3"
        )
    return Shares.LISTED_SQUARES


class Clustering:
    """Adds no step unless the run has a clustered scale, merging or a `$`."""

    def __init__(self, bridge: LocalBridge, setup: ClusteringSetup) -> None:
        self._bridge, self._merging = bridge, setup.merging
        structure, merging = bridge.evaluator.code.structure, setup.merging
        self._legs, self._incoming = structure.legs, structure.incoming
        self._sets_scales = setup.is_clustered or merging.is_mlm
        self._clusters = self._sets_scales or merging.xqcut > 0
        self._has_veto = has_veto = bridge.resolved.source.definition.vetoes_resonances
        self._needs_channel, self._shares = self._clusters or has_veto, Shares.PROPAGATORS
        self._kinds: tuple[VertexKind, ...] = ()
        self._check(setup)
        self.outputs = ("clustering_scales", "clustering_steps")[: merging.is_mlm * (1 + merging.clusinfo)]
        self._tables: dict[str, Binding] = {}
        if self._needs_channel or merging.ktdurham:
            self._upload({"clustering_settings": np.array(setup.settings(), np.float64)})
        if merging.ktdurham:
            self._upload({"durham": durham_table(merging), "durham_legs": self._durham_legs(setup)})
        if self._needs_channel:
            self._graphs = graphs = _graphs(bridge.resolved)
            self._upload(graph_tables(graphs))
            self._shares = _shares(graphs, merging)
        if self._shares is Shares.SUMMED_SQUARES:
            self._kinds, tables = vertex_tables(bridge.resolved, graphs)
            self._upload(tables)
        if self._shares is Shares.LISTED_SQUARES:
            bridge.evaluator.load({_DIAGRAMS, CHANNEL_LISTS})
            self._upload({"channel_diagrams": self._channel_diagrams()})
            self._upload({"compton_legs": np.array([compton_legs(graph) for graph in self._graphs])})
        if merging.is_mlm:
            self._upload(_density_tables(setup))

    def add_to(self, pipeline: Pipeline) -> None:
        backend, legs = self._bridge.backend, (self._incoming, self._legs - self._incoming)
        own = self._tables | {"subprocess": "subprocess" if "subprocess" in pipeline.buffers else None}
        if self._merging.ktdurham:
            pipeline.add(_PHASE, load_module(backend, trace_durham, *legs).kernel("durham_cut"), own=own)
        if not self._needs_channel:
            return
        currents = max(len(graph.rows) for graph in self._graphs)
        pipeline.declare("current_sums", (np.float64, (currents,)))
        pipeline.declare("current_is_used", (np.int32, (currents,)))
        pipeline.declare("clustering_integers", (np.int32, (Memory.INTEGER_WORDS * self._legs,)))
        pipeline.declare("clustering_reals", (np.float64, (Memory.REAL_WORDS * self._legs,)))
        one_pass = _PER_JOIN * max(len(graph.joins) for graph in self._graphs) + _PER_LEG * self._legs
        library = load_module(backend, trace_channel, *legs, self._shares, self._kinds, self._has_veto)
        steps = [(library, "draw_channel", one_pass)]
        if self._shares is Shares.LISTED_SQUARES:
            own |= self._square_diagrams(pipeline, library, own)
        elif self._shares is Shares.SUMMED_SQUARES:
            pipeline.declare("density_matrices", (np.float64, (currents * MATRIX_WORDS,)))
            steps = [(library, "draw_channel", one_pass * _MATRIX_FACTOR)]
        if self._clusters:
            library = load_module(backend, trace_clustering, self._legs)
            steps.append((library, "cluster", one_pass * self._legs))
            steps += [(library, "set_clustered_scales", _PER_LEG)] * self._sets_scales
        if self._merging.is_mlm:
            pipeline.declare("emissions", (np.float64, (mlm.emission_words(legs[1]),)))
            pipeline.declare("clustering_scales", (np.float64, (legs[1],)))
            pipeline.declare("clustering_steps", (np.float64, (legs[1], mlm.STEP_COLUMNS)))
            steps.append((load_module(backend, mlm.trace_mlm, self._legs), "reweight_for_mlm", one_pass))
        for library, name, operations in steps:
            pipeline.add(_PHASE, library.kernel(name, operations), own=own)
            pipeline.operations += operations

    def _check(self, setup: ClusteringSetup) -> None:
        if self._incoming == 1 and self._clusters:
            raise InputError("a decay cannot be clustered; use a fixed scale, and neither ickkw nor xqcut")
        if self._merging.is_mlm and setup.coupling is None:
            raise InputError("merging: ickkw = 1 reweights α_s, so it needs the option beams or scales")
        if self._merging.is_mlm and setup.jet_flavours > 5:
            raise InputError("merging: ickkw = 1 needs maxjetflavor to be at most 5")

    def _square_diagrams(
        self, pipeline: Pipeline, library: Library, own: Mapping[str, Binding]
    ) -> dict[str, Binding]:
        """Run the bridge's kernels for `amp2`, on buffers that leave its own to the matrix element."""
        code, point = self._bridge.evaluator.code, self._bridge.evaluator.point
        programs = code.programs[_DIAGRAMS]
        pipeline.declare("channel_rows", (np.int32, (len(programs),)))
        pipeline.declare("channel_strong_squared", np.float64)
        pipeline.declare("channel_terms", (np.float64, (max(1, *(own.program.slots for own in programs)),)))
        tallies = pipeline.new_tallies(len(programs))
        shared = {**own, **code.subprocess_tables, "strong_squared": "channel_strong_squared"}
        pipeline.add(_PHASE, library.kernel("sort_for_diagrams"), own=shared | {"counts": tallies[0]})
        for family, (loaded, constants) in enumerate(zip(programs, point.constants(_DIAGRAMS), strict=True)):
            rows = Stripe("channel_rows", family)
            bindings: dict[str, Binding] = {"constants": constants, "numbers": loaded.numbers, "rows": rows}
            pipeline.add(_PHASE, loaded.kernel, tallies[family], shared | bindings | {"out": "channel_terms"})
        pipeline.operations += max(own.program.operations for own in programs)
        return {"terms": "channel_terms", "channel_slots": code.entry_slots("amp2")}

    def _channel_diagrams(self) -> np.ndarray:
        """Starts with the place of each subprocess's first diagram."""
        numberings = self._bridge.evaluator.code.numberings
        pairs = zip(self._graphs, numberings, strict=True)
        blocks = [np.ravel(graph.diagrams(numbering.channels)) for graph, numbering in pairs]
        return np.concatenate([np.cumsum([len(blocks), *map(len, blocks[:-1])]), *blocks], dtype=np.int32)

    def _durham_legs(self, setup: ClusteringSetup) -> np.ndarray:
        chains = [] if setup.cuts_decays else chain_resonances(self._bridge.resolved.source)
        legs = np.zeros(len(self._bridge.subprocesses), np.int32)
        for index, own in enumerate(self._bridge.subprocesses):
            exempt = functools.reduce(int.__or__, (each.legs for each in chains[index]), 0) if chains else 0
            final = own.pdg_ids[self._incoming :]
            legs[index] = durham_limits(self._merging, final, exempt, any(setup.has_densities)).legs
        return legs

    def _upload(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            self._tables[name] = Table.upload(array, self._bridge.backend, self._bridge.counters)


def _density_tables(setup: ClusteringSetup) -> dict[str, np.ndarray]:
    grids, starts = [np.zeros(1)], {}
    columns = np.full((2, 1 + len(mlm.PARTONS)), -1, np.int32)
    for row, pdf, beam in zip(columns, setup.pdfs, setup.beam_ids, strict=True):
        if pdf:
            if pdf.label not in starts:
                starts[pdf.label] = sum(map(len, grids))
                grids.append(pdf.table)
            row[:] = starts[pdf.label], *(pdf.column(pdg, beam) for pdg in mlm.PARTONS)
    assert setup.coupling is not None
    return {"densities": np.concatenate(grids), "density_columns": columns, "coupling": setup.coupling}
