"""Each event's matrix element at new parameter points, over that at the file's own."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sigmakin.errors import ParameterError
from sigmakin_service.lhe.banner import Banner
from sigmakin_service.lhe.reader import Block, EventFileError
from sigmakin_service.reweight import kinematics
from sigmakin_service.reweight.matching import Matcher, flavour_groups

_SAME_MASS = 1e-7  # relative; well inside what a bridge accepts as on shell


@dataclass(frozen=True)
class Point:
    name: str
    param_card: str | None = None  # the file's own by default
    parameters: Mapping[str, float] = field(default_factory=dict)


class Ratios:
    """`open_bridge` is `sigmakin.Bridge` or a client's `bridge`."""

    def __init__(self, banner: Banner, points: Sequence[Point], open_bridge: Callable[..., Any]) -> None:
        self._points = [Point("the file's own parameters"), *points]
        self._bridges = [_open_bridges(banner, point, open_bridge) for point in self._points]
        for point, bridges in zip(points, self._bridges[1:], strict=True):
            _check_masses(point, self._bridges[0], bridges)
        self._matcher = Matcher(banner.processes, self._bridges[0])

    def warnings(self) -> list[str]:
        return [
            f"{point.name}: {warning}"
            for point, bridges in zip(self._points, self._bridges, strict=True)
            for warning in bridges[0].warnings
        ]

    def of(self, block: Block) -> np.ndarray:
        """Has shape (events, points). Events of weight zero get zeros."""
        densities = np.zeros((len(self._points), len(block.events)))
        for (process, incoming), parts in self._batches(block).items():
            rows, subprocess, repeats, momenta = map(np.concatenate, zip(*parts, strict=True))
            masses = np.abs([each.masses for each in self._bridges[0][process].subprocesses])[subprocess]
            self._check_momenta(momenta, masses, incoming, block.first + rows, process, subprocess)
            momenta = kinematics.restore(momenta, masses, incoming)
            columns = {"subprocess": subprocess, **_alpha_s(block, rows)}
            for density, bridges in zip(densities, self._bridges, strict=True):
                me = bridges[process].sequence(momenta, **columns).me
                density += np.bincount(rows, me * repeats, len(density))
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.where(block.events["weight"] == 0, 0, densities[1:] / densities[0]).T
        for row, point in np.argwhere(~np.isfinite(ratios))[:1]:
            raise EventFileError(
                f"event {block.first + row} has the matrix element {densities[0, row]:g} with the file's own "
                f"parameters and {densities[point + 1, row]:g} with {self._points[point + 1].name}, so no "
                "finite weight; check the process and the widths"
            )
        return ratios

    def _batches(self, block: Block) -> dict[tuple[int, int], list[tuple[np.ndarray, ...]]]:
        batches: dict[tuple[int, int], list[tuple[np.ndarray, ...]]] = defaultdict(list)
        for group in sorted(flavour_groups(block), key=lambda group: group.rows[0]):
            size = len(group.rows)
            for term in self._matcher.terms(group, block.first + group.rows[0]):
                columns = np.full(size, term.subprocess), np.full(size, float(term.repeats))
                part = group.rows, *columns, group.momenta[:, term.order]
                batches[term.process, len(group.incoming)].append(part)
        return batches

    def _check_momenta(
        self,
        momenta: np.ndarray,
        masses: np.ndarray,
        incoming: int,
        numbers: np.ndarray,
        process: int,
        subprocess: np.ndarray,
    ) -> None:
        limit = kinematics.TOLERANCE * momenta[:, :incoming, 0].sum(axis=1)
        off_shell = ~(kinematics.shell_distance(momenta, masses) < limit[:, None])
        off_shell |= (masses == 0) & ~momenta[..., 1:].any(axis=2)
        if off_shell.any():
            row = min(np.flatnonzero(off_shell.any(axis=1)), key=numbers.__getitem__)
            leg = off_shell[row].argmax()
            energy, *p = momenta[row, leg]
            pdg = self._bridges[0][process].subprocesses[subprocess[row]].pdg_ids[leg]
            raise EventFileError(
                f"in event {numbers[row]}, particle {pdg} has E = {energy:.7g} "
                f"and |p| = {math.hypot(*p):.7g} GeV, which is off shell for the mass {masses[row, leg]:.7g} "
                "of the file's own parameters; if those are not the ones that made it, give --old-card"
            )
        excess = kinematics.imbalance(momenta, incoming)
        if (excess > limit).any():
            row = min(np.flatnonzero(excess > limit), key=numbers.__getitem__)
            raise EventFileError(
                f"event {numbers[row]} misses momentum conservation by {excess[row]:.3g} GeV; "
                f"rounding explains at most {limit[row]:.3g} GeV"
            )


def _open_bridges(banner: Banner, point: Point, open_bridge: Callable[..., Any]) -> list[Any]:
    try:
        return [
            open_bridge(
                line.text,
                model=banner.model,
                param_card=banner.param_card if point.param_card is None else point.param_card,
                parameters=dict(point.parameters),
                labels=line.labels,
                zero_tchannel_width=banner.zero_tchannel_width,
            )
            for line in banner.processes
        ]
    except ParameterError as error:
        raise ParameterError(f"{point.name}: {error}") from error


def _check_masses(point: Point, old_bridges: Sequence[Any], new_bridges: Sequence[Any]) -> None:
    for old_bridge, new_bridge in zip(old_bridges, new_bridges, strict=True):
        for old, new in zip(old_bridge.subprocesses, new_bridge.subprocesses, strict=True):
            for pdg, before, after in zip(old.pdg_ids, old.masses, new.masses, strict=True):
                if not math.isclose(abs(before), abs(after), rel_tol=_SAME_MASS):
                    raise ParameterError(
                        f"{point.name} changes the mass of the external particle {pdg} from {before:.8g} to "
                        f"{after:.8g} GeV, which would put it off shell; only masses in propagators can "
                        "change, so generate new events or ones in which this particle decays"
                    )


def _alpha_s(block: Block, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Generators that do not record it write 0 or -1."""
    alpha_s = block.events["alpha_s"][rows]
    if (missing := alpha_s <= 0).all():
        return {}
    if missing.any():
        raise EventFileError(f"event {block.first + rows[missing].min()} has no α_s, although others have")
    return {"alpha_s": alpha_s}
