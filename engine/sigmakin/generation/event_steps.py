"""The steps between phase space and the matrix element, and those that finish an accepted event."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sigmakin.backends.interface import Library
from sigmakin.backends.library import load_module
from sigmakin.beams.coupling import madevent_coupling
from sigmakin.beams.strong_series import StrongSeries
from sigmakin.beams.variation_step import VariationStep
from sigmakin.beams.variations import VariationPlan
from sigmakin.errors import InputError
from sigmakin.generation.clustering.steps import Clustering, ClusteringSetup
from sigmakin.generation.collider.beams import Beam, Content
from sigmakin.generation.collider.densities import density_tables, trace_densities
from sigmakin.generation.collider.frames import Output, trace_frames
from sigmakin.generation.collider.scales import Scales, trace_scales
from sigmakin.generation.integral import Integral
from sigmakin.generation.local_bridge import LocalBridge
from sigmakin.kernel.ir import Module, storage_of
from sigmakin.runtime.kernels.control import Header
from sigmakin.runtime.pipeline import Binding, Pipeline, Role, Table

_DENSITY_OPERATIONS = 1500
_PAIR = np.dtype((np.float64, (2,)))
_SCALE_BUFFERS: dict[str, DTypeLike] = {"mu_r": float, "mu_f": _PAIR, "scale": float, "alpha_s": float}
_VARIATION_BUFFERS: dict[str, DTypeLike] = {"partons": (np.int32, (2,)), "strong_power": np.int32}


def trace_scales_and_densities(incoming: int, outgoing: int, contents: tuple[Content, ...]) -> Module:
    return Module([trace_scales(incoming, outgoing), trace_densities(contents)])


class EventSteps:
    """Scales, clustering, densities and frames. It holds their tables, so one serves many samplers."""

    def __init__(self, bridge: LocalBridge, integral: Integral, variations: Any = None) -> None:
        conditions, collider = integral.conditions, integral.conditions.collider
        self._backend, self._conditions = bridge.backend, conditions
        self._legs = integral.incoming, integral.outgoing
        self._beams = beams = collider.beams if collider else (Beam(conditions.energy / 2),) * 2
        initial, pdf = integral.initial_states[0], collider.pdf if collider else None
        beam_ids = beams[0].particle or initial[0], beams[1].particle or initial[-1]
        tables, coupling = {"frame_legs": np.array([conditions.frame], np.int32)}, None
        if conditions.scales:
            coupling = pdf.coupling if pdf else madevent_coupling(bridge.resolved.point.alpha_s)
            tables |= _subprocess_tables(bridge, integral, beams)
            tables |= {"coupling": coupling, "scales": conditions.scales.table()}
        self.weighs_helicities = bool(collider and collider.is_polarized)
        if self.weighs_helicities:
            tables["helicity_weights"] = _helicity_weights(bridge, beams)
        self._tables: dict[str, Binding] = {
            name: Table.upload(table, bridge.backend, bridge.counters) for name, table in tables.items()
        }
        self._clustering = Clustering(bridge, _clustering_setup(integral, beams, beam_ids, coupling))
        self._variations = self._series = None
        if variations is not None:
            if coupling is None:
                raise InputError("variations need scales that can be varied; give beams or scales as well")
            plan = VariationPlan(variations, pdf)
            powers = [integral.strong_powers[index] for index in integral.subprocesses]
            if any(len(own) > 1 for own in powers):
                if self.weighs_helicities:
                    raise InputError(
                        f"the diagrams of {bridge.process} have different powers of α_s, which cannot be "
                        "varied with polarised beams; leave variations out (use_syst = False)"
                    )
                self._series = StrongSeries(bridge.evaluator, powers)
            self._variations = VariationStep(plan, bridge.backend, bridge.counters, beam_ids, coupling)

    @property
    def columns(self) -> list[str]:
        """Those that these steps fill for the matrix element."""
        return ["alpha_s"] if self._conditions.scales else []

    def add_before_phase_space(self, pipeline: Pipeline) -> None:
        if not self._conditions.scales:
            pipeline.share({"rapidity": None})
            return
        pipeline.declare("rapidity", np.float64)
        pipeline.declare("fractions", _PAIR)
        if not self._conditions.varies:
            pipeline.add("phase_space", self._frames().kernel("at_fixed_energy"), own=self._tables)

    def add_after_cuts(self, pipeline: Pipeline) -> None:
        own = self._tables | ({} if "subprocess" in pipeline.buffers else {"subprocess": None})
        if self._conditions.scales:
            for name, dtype in (_SCALE_BUFFERS | _VARIATION_BUFFERS).items():
                pipeline.declare(name, dtype)
            contents = tuple(sorted({beam.content for beam in self._beams if beam.content}))
            library = load_module(self._backend, trace_scales_and_densities, *self._legs, contents)
            pipeline.add("phase_space", library.kernel("scales"), own=own)
        self._clustering.add_to(pipeline)
        if self._conditions.scales:
            pipeline.add("phase_space", library.kernel("densities", _DENSITY_OPERATIONS), own=own)
            pipeline.operations += _DENSITY_OPERATIONS
        if self.weighs_helicities:
            pipeline.share({"helicity_weights": own["helicity_weights"]})
        if self._conditions.frame:
            pipeline.declare("frame", (np.float64, (4,)))
            pipeline.add("phase_space", self._frames().kernel("to_frame"), own=own)

    def add_for_accepted(self, pipeline: Pipeline, is_for_screen: bool) -> None:
        """A screen learns from events as the matrix element saw them, so those stay in its frame."""
        conditions = self._conditions
        names = [*(["fractions", *_SCALE_BUFFERS] if conditions.scales else []), *self._clustering.outputs]
        if not names and not conditions.frame:
            return
        outputs = []
        for name in names:
            dtype = pipeline.buffers[name].dtype
            outputs.append((name, storage_of(dtype), math.prod(dtype.shape)))
            for column in ("x1", "x2") if name == "fractions" else (name,):
                pipeline.declare(
                    f"sample_{column}", dtype if column == name else dtype.base, Role.ACCEPTED, column
                )
        if self._series and not is_for_screen:
            self._series.add_to(pipeline)
        absent = ["frame", "rapidity"] if is_for_screen else [] if conditions.frame else ["frame"]
        pipeline.add(
            "copy_out", self._frames(*outputs).kernel("to_laboratory"), Header.ACCEPTED, dict.fromkeys(absent)
        )
        if self._variations and not is_for_screen:
            self._variations.add_to(pipeline, *self._legs)

    def _frames(self, *outputs: Output) -> Library:
        return load_module(self._backend, trace_frames, sum(self._legs), outputs)


def _subprocess_tables(
    bridge: LocalBridge, integral: Integral, beams: Sequence[Beam]
) -> dict[str, np.ndarray]:
    """For the scales and the densities, which know a subprocess by its number in the bridge."""
    initial, collider = (
        [each.pdg_ids[: integral.incoming] for each in bridge.subprocesses],
        integral.conditions.collider,
    )
    rows = [
        [own[0], own[-1], max(powers)] for own, powers in zip(initial, integral.strong_powers, strict=True)
    ]
    return density_tables(beams, initial) | {
        "partons_and_powers": np.array(rows, np.int32),
        "beam_rapidity": np.array([collider.rapidity(integral.collision.masses) if collider else 0.0]),
    }


def _clustering_setup(
    integral: Integral, beams: Sequence[Beam], beam_ids: tuple[int, int], coupling: np.ndarray | None
) -> ClusteringSetup:
    conditions = integral.conditions
    scales, card = conditions.scales or Scales(), conditions.card
    return ClusteringSetup(
        conditions.merging,
        conditions.energy,
        is_clustered=scales.is_clustered and integral.incoming == 2,
        scale_factor=scales.factor,
        is_fixed=tuple(map(bool, scales.fixed[1:])),
        jet_flavours=card["maxjetflavor"],
        widths=card["bwcutoff"],
        cuts_decays=card["cut_decays"],
        has_densities=tuple(bool(beam.content) for beam in beams),
        pdfs=tuple(beam.pdf for beam in beams),
        beam_ids=beam_ids,
        coupling=coupling,
    )


def _helicity_weights(bridge: LocalBridge, beams: Sequence[Beam]) -> np.ndarray:
    """1 ± P for each beam, which turns the average over its helicities into that of a polarised one."""
    weights = np.ones((len(bridge.subprocesses), bridge.evaluator.code.width("helicity_me")))
    for own, subprocess in zip(weights, bridge.subprocesses, strict=True):
        for beam, helicities in zip(beams, np.transpose(subprocess.helicities), strict=False):
            if beam.polarization and (abs(helicities) != 1).any():
                raise InputError("a polarised beam needs a particle with the helicities ±1 only")
            own[: len(helicities)] *= 1 + beam.polarization * helicities
    return weights
