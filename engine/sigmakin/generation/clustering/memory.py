"""What the clustering kernels keep of an event, and the settings that they read.

A *line* is an external leg or a cluster of legs. The legs come first, and clustering step n makes the line
`legs + n`. There are `legs - 3` such steps. They leave two incoming lines and one outgoing, and the vertex at
which those meet counts as one more step, the last.
"""

from typing import Any, NamedTuple

from sigmakin.kernel.trace import Buffer, Integer, Real, Tracer, Value

NOTHING = -1  # in place of a leg or a step
_TILE = 32  # events whose words lie side by side, so that a warp reads them at once


class ClusteringSettings(NamedTuple):
    """Numbers on the host, and traced reals in a kernel. A switch is 0 or 1."""

    has_beam_axis: Any  # some beam has parton densities, so distances are those of a hadron collider
    first_has_density: Any
    second_has_density: Any
    first_is_fixed: Any  # its factorisation scale
    second_is_fixed: Any
    energy: Any  # of the collider
    scale_factor: Any
    jet_flavours: Any
    parton_flavours: Any  # whose emissions MLM reweights
    widths: Any  # within so many a resonance is on shell
    follows_channel: Any
    xqcut: Any
    emission_factor: Any
    reweights_densities: Any

    @classmethod
    def traced(cls, tracer: Tracer) -> "ClusteringSettings":
        return cls(*(tracer.buffer("clustering_settings")[n] for n in range(len(cls._fields))))


class Words:
    """An array of one event, within a buffer of `width` words for each row."""

    def __init__(self, buffer: Buffer, width: Integer, offset: int = 0) -> None:
        row = buffer.tracer.index
        self._buffer, self._start = buffer, (row // _TILE * width + offset) * _TILE + row % _TILE

    def __getitem__(self, word: Integer) -> Value:
        return self._buffer[self._start + word * _TILE]

    def __setitem__(self, word: Integer, value: Real) -> None:
        self._buffer[self._start + word * _TILE] = value


class Memory:
    """Each array has room for a word for each leg or step, or, where it says so, for each line."""

    INTEGER_WORDS, REAL_WORDS = 24, 12  # for each leg

    def __init__(self, tracer: Tracer, legs: int) -> None:
        self._tracer, self._legs, self._used = tracer, legs, {"i32": 0, "f64": 0}
        self.channel = self._integers()  # the diagram of the event's channel
        self.random_sign = self._integers()
        self.resonances = self._integers()  # for each propagator of the channel, its products if on shell
        self.diagram = self._integers()  # the diagram by which the event is clustered
        self.line_at = self._integers()  # of each leg that is the lowest of a line, that line
        self.outgoing_line = self._integers()  # the one that is left for the last step
        self.jet_codes = self._integers()  # of each leg; above 0 for a jet
        # Of each step: the two lines that it joins, with the one that has the lowest leg first.
        self.first, self.second = self._integers(), self._integers()
        self.scale_squared = self._reals()
        self.fraction = self._reals()  # z of an emission from a beam
        # Of each beam: its first step, and those at which it stops being a parton and being coloured.
        self.first_step, self.last_parton_step, self.central_step = (self._integers() for _ in range(3))
        # Of each line. The particle of one that holds a beam is incoming.
        self.legs, self.pdg, self.color = (self._integers(2) for _ in range(3))
        self.leading, self.partner = self._integers(2), self._integers(2)  # the legs that stand for it
        self.is_radiation = self._integers(2)  # whether only jets went into it
        self.momentum = [self._reals(2) for _ in range(4)]
        self.mass_squared = self._reals(2)

    def _integers(self, per_leg: int = 1) -> Words:
        buffer = self._tracer.buffer("clustering_integers", "i32", writable=True)
        return self._take(buffer, self.INTEGER_WORDS, per_leg)

    def _reals(self, per_leg: int = 1) -> Words:
        return self._take(self._tracer.buffer("clustering_reals", writable=True), self.REAL_WORDS, per_leg)

    def _take(self, buffer: Buffer, room: int, per_leg: int) -> Words:
        storage = buffer.parameter.storage
        offset, self._used[storage] = self._used[storage], self._used[storage] + per_leg
        assert self._used[storage] <= room
        return Words(buffer, room * self._legs, offset * self._legs)
