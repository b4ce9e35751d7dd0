"""Puts together the pipelines of `sequence` and `unweight`."""

import functools
from collections.abc import Collection, Mapping
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from sigmakin.api.columns import COLUMNS
from sigmakin.backends.library import load_module
from sigmakin.compiler.store import CHANNEL_LISTS
from sigmakin.errors import BatchError
from sigmakin.observables import OBSERVABLE_OF, OBSERVABLES, OUTPUTS
from sigmakin.observables.observable import CHANNELS
from sigmakin.observables.summed import WITH_SPIN_VECTOR
from sigmakin.runtime.code import LoadedCode
from sigmakin.runtime.kernels import unweighting
from sigmakin.runtime.kernels.control import Header
from sigmakin.runtime.kernels.selection import polarised_choice
from sigmakin.runtime.kernels.validation import RANGED_COLUMNS, TOLERANCES
from sigmakin.runtime.pipeline import Binding, IndexCount, Pipeline, Role, Stripe
from sigmakin.runtime.point import LoadedPoint
from sigmakin.runtime.screens import LoadedScreen, Screening

_SUMMED, _TERMS, _DIAGRAMS = (OBSERVABLE_OF[output] for output in ("me", "helicity_me", "amp2"))
_OPTIONAL_BUFFERS = ("accepted_rows", "channel_flow_lists", "evaluation_probability", "contribution")
Rows = list[tuple[IndexCount, Binding]]  # for each family, the number of its rows and their list
_ALL_ROWS: Rows = [(Header.ROWS, None)]


class Action(Enum):
    SEQUENCE = auto()
    UNWEIGHT = auto()
    UNWEIGHT_BY_LARGEST = auto()  # the bound is the largest weight of the launch itself
    UNWEIGHT_EVALUATED = auto()  # an earlier round has left `me` on the device


class Recipe(NamedTuple):
    """Batches of one recipe take the same pipeline, and so can share a launch."""

    job: Action
    columns: frozenset[str]
    outputs: frozenset[str] = frozenset()
    momentum_type: str = "float64"
    may_merge: bool = False  # it may share a launch, and so be followed by rows of padding
    screening: Screening | None = None  # only with Action.UNWEIGHT
    weighs_helicities: bool = False  # by the table `helicity_weights`, which the source shares

    @property
    def observables(self) -> set[str]:
        needed = {COLUMNS[name].needs for name in self.columns} | self.outputs
        observables = {OBSERVABLE_OF[output] for output in needed if output}
        if "spin_leg" in self.columns and not any(OBSERVABLES[name].gives_me for name in observables):
            observables.add(WITH_SPIN_VECTOR.name)
        return (
            observables
            if self.job is Action.SEQUENCE and not self.weighs_helicities
            else observables | {_TERMS}
        )

    @property
    def names_channels(self) -> bool:
        return any(COLUMNS[name].indexes == "channels" for name in self.columns)


def check_combination(columns: Collection[str], outputs: Collection[str]) -> None:
    """Refuse what would give a result that ignores one of the columns. All the names must be known."""
    if ("spin_leg" in columns) != ("spin_vector" in columns):
        raise BatchError("give spin_leg and spin_vector together, or neither")
    needs = {name: output for name in columns if (output := COLUMNS[name].needs)}
    for name, output in sorted((needs | {output: output for output in outputs}).items()):
        observable = OBSERVABLES[OBSERVABLE_OF[output]]
        if "spin_leg" in columns and not observable.takes_spin_vector:
            allowed = [
                own.name for each in OBSERVABLES.values() if each.takes_spin_vector for own in each.outputs
            ]
            raise BatchError(
                f"spin_leg cannot be combined with {name}; it applies to me, {', '.join(allowed)}"
            )
        if "helicity" in columns and observable.gives_me:
            raise BatchError(f"helicity cannot be combined with {name}, which is summed over helicities")


def needed_parts(recipe: Recipe) -> frozenset[str]:
    """What must be compiled and loaded before the recipe's pipeline can be built."""
    return _needed_parts(recipe.job, recipe.columns, recipe.outputs, recipe.weighs_helicities)


@functools.lru_cache(maxsize=256)
def _needed_parts(
    job: Action, columns: frozenset[str], outputs: frozenset[str], weighs: bool
) -> frozenset[str]:
    recipe = Recipe(job, columns, outputs, weighs_helicities=weighs)
    axes = [OUTPUTS[output].axis for output in OUTPUTS if OBSERVABLE_OF[output] in recipe.observables]
    return frozenset({*recipe.observables, *[CHANNEL_LISTS] * (CHANNELS in axes or recipe.names_channels)})


def build_pipeline(
    code: LoadedCode, point: LoadedPoint, recipe: Recipe, source: Pipeline | None = None
) -> Pipeline:
    """A `source` has steps that make the momenta and the recipe's columns. The new steps are added to it."""
    role = Role.RESULT if recipe.job is Action.SEQUENCE else Role.WORK
    builder = _Builder(code, point, recipe, source or Pipeline(), role)
    if source is None:
        builder.take_inputs()
    rows = builder.validate()
    builder.declare_terms()
    if recipe.job is Action.SEQUENCE:
        builder.sequence(rows)
    else:
        builder.unweight(rows, returns_momenta=source is not None)
    return builder.pipeline


def validated(code: LoadedCode, point: LoadedPoint, recipe: Recipe) -> tuple[Pipeline, Rows]:
    """The start of a pipeline that computes something else: it takes, checks and sorts the recipe's rows."""
    builder = _Builder(code, point, recipe, Pipeline(), Role.WORK)
    builder.take_inputs()
    return builder.pipeline, builder.validate()


class _Builder:
    def __init__(
        self, code: LoadedCode, point: LoadedPoint, recipe: Recipe, pipeline: Pipeline, role_of_me: Role
    ) -> None:
        self.pipeline, self._code, self._point, self._recipe = pipeline, code, point, recipe
        self._families, self._subprocesses = len(code.structure.families), len(code.structure.subprocesses)
        pipeline.components = 4 * code.structure.legs
        pipeline.operations += (recipe.screening or code).operations
        pipeline.header |= {
            Header.SUBPROCESSES: self._subprocesses,
            Header.TOLERANCE: TOLERANCES[recipe.momentum_type],
            Header.STRONG_SQUARED: point.strong_squared,
        }
        absent = dict.fromkeys([*(COLUMNS.keys() - recipe.columns), *_OPTIONAL_BUFFERS])
        pipeline.share({**absent, **code.subprocess_tables, **point.mass_tables})
        pipeline.declare("me", np.float64, role_of_me)
        pipeline.declare("strong_squared", np.float64)
        pipeline.declare("family", np.int32)
        pipeline.declare("family_rows", (np.int32, (self._families,)))
        for name, column in COLUMNS.items():
            if column.fills:
                is_returned = recipe.job is Action.SEQUENCE and name in recipe.columns
                pipeline.declare(column.fills, np.int32, Role.RESULT if is_returned else Role.WORK)

    def declare_terms(self) -> None:
        observables = self._recipe.observables - {_SUMMED}
        if slots := [own.program.slots for name in observables for own in self._code.programs[name]]:
            self.pipeline.declare("terms", (np.float64, (max(1, *slots),)))

    def take_inputs(self) -> None:
        pipeline, shape = self.pipeline, (self._code.structure.legs, 4)
        for name in sorted(self._recipe.columns):
            pipeline.declare(name, (COLUMNS[name].dtype, COLUMNS[name].shape), Role.INPUT)
        if self._recipe.momentum_type == "float64":
            pipeline.declare("momenta", (np.float64, shape), Role.INPUT)
        else:
            pipeline.declare("float32_momenta", (np.float32, shape), Role.INPUT, column="momenta")
            pipeline.declare("momenta", (np.float64, shape))
            self._add("layout", "widen", Header.COMPONENTS)

    def validate(self) -> Rows:
        """Check the rows, and sort those that are to be evaluated by family."""
        ranges = {
            f"{name}_range": self._code.valid_indices(table) if name in self._recipe.columns else None
            for name, table in RANGED_COLUMNS.items()
        }
        self._add("layout", "prepare", Header.PADDED_ROWS, ranges)
        recipe = self._recipe
        skips_rows = self._subprocesses > 1 or recipe.may_merge or "weight" in recipe.columns
        if recipe.screening:
            recipe.screening.loaded.add_steps(self.pipeline, "channel" in recipe.columns)
            return self._sort("screen", Header.ROWS)
        if skips_rows and recipe.job is not Action.UNWEIGHT_EVALUATED:
            return self._sort("layout", Header.ROWS)
        return _ALL_ROWS

    def sequence(self, rows: Rows) -> None:
        observables = self._recipe.observables
        with_me = (name for name in sorted(observables) if OBSERVABLES[name].gives_me)
        first = _TERMS if _TERMS in observables else next(with_me, _SUMMED)
        if first == _TERMS:
            self._evaluate_and_choose(rows)
        else:
            self._evaluate("sigma_kin", first, rows)
        if first not in (_SUMMED, _TERMS):
            slots = self._code.entry_slots("me", first)
            self._add("sigma_kin", "gather", Header.ROWS, {"slots": slots, "output": "me"})
        for observable in sorted(observables - {_SUMMED, first}):
            self._evaluate("sigma_kin", observable, rows)
        self.pipeline.phases["copy_out"] = []

    def _evaluate_and_choose(self, rows: Rows) -> None:
        """The kernels of a small process choose by themselves, if nothing else needs their terms."""
        recipe = self._recipe
        needs_terms = any(OBSERVABLE_OF[name] == _TERMS for name in recipe.outputs)
        is_plain = not (recipe.names_channels or recipe.weighs_helicities or "helicity" in recipe.columns)
        if needs_terms or not (is_plain and all(self._chooses(_TERMS))):
            self._evaluate("sigma_kin", _TERMS, rows)
            self._choose("sigma_kin", Header.ROWS, total="me")
            return
        self._evaluate("sigma_kin", _TERMS, rows, {"out": None, "total": "me"})
        if rows != _ALL_ROWS:
            self._add("sigma_kin", "choose_none")

    def _chooses(self, observable: str) -> list[bool]:
        """For each family, whether its kernel can choose among its own terms; see `tasks.choice`."""
        return ["total" in own.kernel.parameters for own in self._code.programs[observable]]

    def unweight(self, rows: Rows, returns_momenta: bool) -> None:
        pipeline, job, screening = self.pipeline, self._recipe.job, self._recipe.screening
        chooses_first = screening is not None and self._once_is_enough(screening.loaded)
        if screening and chooses_first:
            self._evaluate_once(screening.loaded, rows)
        elif job is not Action.UNWEIGHT_EVALUATED:
            if self._recipe.weighs_helicities:
                self._evaluate("sigma_kin", _TERMS, rows)
                self._choose("sigma_kin", Header.ROWS, total="me")
            else:
                self._evaluate("sigma_kin", _SUMMED, rows)
            for observable in self._recipe.observables - {_TERMS}:
                self._evaluate("sigma_kin", observable, rows)
        pipeline.declare("rank", np.int32)
        pipeline.declare("accepted_rows", np.int32)
        for name, dtype in unweighting.GROUP_BUFFERS.items():
            pipeline.declare(name, dtype, Role.GROUP_WORK)
        for _ in range(2 if job is Action.UNWEIGHT_BY_LARGEST else 1):  # the first round finds the bound
            self._add("unweight", "accept", Header.PADDED_ROWS)
            self._add("unweight", "summarize", Header.SEGMENT_INDICES)
        self._add("unweight", "compact")

        if not chooses_first:
            accepted: Rows = [(Header.ACCEPTED, "accepted_rows")]
            if self._families > 1:
                accepted = self._sort("select", Header.ACCEPTED)
            self._evaluate("select", _TERMS, accepted)
            self._choose("select", Header.ACCEPTED, total=None)
        for name, dtype in unweighting.SAMPLE_BUFFERS.items():
            pipeline.declare(f"sample_{name}", dtype, Role.ACCEPTED, column=name)
        self._add("copy_out", "deliver", Header.ACCEPTED)
        if returns_momenta:
            pipeline.declare("sample_momenta", pipeline.buffers["momenta"].dtype, Role.ACCEPTED, "momenta")
            self._add("copy_out", "deliver_momenta", Header.ACCEPTED)

    def _once_is_enough(self, screen: LoadedScreen) -> bool:
        """Whether so many of the rows that pass the screen are accepted that all should get their terms.

        In single precision the sum of the terms would differ visibly from the `me` of plain unweighting.
        """
        programs = self._code.programs
        summed, terms = (sum(own.program.operations for own in programs[name]) for name in (_SUMMED, _TERMS))
        is_cheaper = screen.margin * terms < screen.margin * summed + terms
        is_plain = self._recipe.observables == {_TERMS} and not self._recipe.weighs_helicities
        return is_cheaper and is_plain and screen.is_double

    def _evaluate_once(self, screen: LoadedScreen, rows: Rows) -> None:
        """Takes `me` from the terms. Where its last digits matter, the summed program decides."""
        self._evaluate("sigma_kin", _TERMS, rows)
        self._choose("sigma_kin", Header.ROWS, total="me")
        self.pipeline.declare("doubtful", np.int32)
        self.pipeline.add("sigma_kin", screen.kernels["doubt"])
        self._evaluate("sigma_kin", _SUMMED, self._sort("sigma_kin", Header.ROWS, by="doubtful"))

    def _sort(self, phase: str, count: Header, by: str = "family") -> Rows:
        tallies = self.pipeline.new_tallies(self._families)
        self._add(phase, "sort_by_family", count, {"counts": tallies[0], "family": by})
        return [(tally, Stripe("family_rows", family)) for family, tally in enumerate(tallies)]

    def _evaluate(
        self, phase: str, observable: str, rows: Rows, bindings: Mapping[str, Binding] | None = None
    ) -> None:
        """Run each family's kernel. Then use its terms, since the next observable overwrites them."""
        programs = zip(self._code.programs[observable], self._point.constants(observable), rows, strict=True)
        common: dict[str, Binding] = {"out": "me" if observable == _SUMMED else "terms", "total": None}
        if any(self._chooses(observable)):
            common["helicity_ranks"] = self._code.entry_ranks("helicity_me")
            common["color_ranks"] = self._code.entry_ranks("flow_me")
        for (_, kernel, numbers), constants, (count, own_rows) in programs:
            own = {"constants": constants, "numbers": numbers, "rows": own_rows}
            self.pipeline.add(phase, kernel, count, {**common, **own, **(bindings or {})})
        for name in sorted(self._recipe.outputs):
            if OBSERVABLE_OF[name] == observable:
                self._gather(phase, name)
        if observable == _DIAGRAMS and any(COLUMNS[name].needs == "amp2" for name in self._recipe.columns):
            tables = {"lists": self._code.entry_lists("amp2"), "slots": self._code.entry_slots("amp2")}
            self._add(phase, "weigh_channels", Header.ROWS, tables)

    def _gather(self, phase: str, output: str) -> None:
        axis = OUTPUTS[output].axis
        shape: tuple[int, ...] = (self._code.width(output),) if axis else ()
        if axis and axis.shape:
            shape = axis.shape(self._code.numberings[0])
        self.pipeline.declare(buffer := f"output_{output}", (np.float64, shape), Role.RESULT, column=output)
        self._add(phase, "gather", Header.ROWS, {"slots": self._code.entry_slots(output), "output": buffer})

    def _choose(self, phase: str, count: Header, total: Binding) -> None:
        code = self._code
        own = {"helicity_lists": code.entry_lists("helicity_me"), "flow_lists": code.entry_lists("flow_me")}
        if self._recipe.names_channels:
            own["channel_flow_lists"] = code.channel_flow_lists()
            self.pipeline.header[Header.CHANNELS] = code.width("amp2")
        kernel = code.batch_kernels["choose"]
        if self._recipe.weighs_helicities:
            kernel = load_module(code.backend, polarised_choice).kernel("choose")
            self.pipeline.header[Header.HELICITIES] = code.width("helicity_me")
        self.pipeline.add(phase, kernel, count, {**own, "total": total})

    def _add(
        self, phase: str, kernel: str, count: Header = Header.ROWS, own: Mapping[str, Binding] | None = None
    ) -> None:
        self.pipeline.add(phase, self._code.batch_kernels[kernel], count, own or {})
