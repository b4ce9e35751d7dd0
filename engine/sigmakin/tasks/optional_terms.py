"""One routine for many sums of vertices, which skips the terms that a task does not have.

A process with several quark lines has hundreds of different sums, all made of a few kinds of vertex. With a
routine for each sum, the code outgrows a GPU's instruction cache, and fetching it takes most of the time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sigmakin.fields.algebra import Field, Reals, pack, unpack
from sigmakin.kernel.trace import Integer
from sigmakin.tasks.graph import Formula, TracedEvent
from sigmakin.tasks.vertex_sum import VertexSum

BITS_PER_IMMEDIATE = 16


@dataclass(frozen=True)
class OptionalTerms(Formula):
    """Takes the inputs of `whole`, but does not read those of a term that is absent.

    The immediates are packed bits. For each term in turn there is one that says whether it is present, and
    then one for each of its signs.
    """

    whole: VertexSum

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        tracer, whole, remaining = event.tracer, self.whole, iter(inputs)
        words = [tracer.lift(word, "int") for word in immediates]
        bits = ((word >> n) & 1 for word in words for n in range(BITS_PER_IMMEDIATE))
        sparsity = whole.source_sparsity
        totals = [
            [tracer.variable(0.0, event.layout.real) for _ in range(sum(sparsity))]
            for _ in range(math.prod(whole.tile))
        ]

        def fields() -> list[Field]:
            return [unpack([part.value for part in total], sparsity) for total in totals]

        for term in whole.terms:
            with tracer.when(next(bits).equals(1)):
                sums = whole.with_term(event, fields(), term, remaining, bits)
                for total, field in zip(totals, sums, strict=True):
                    for part, real in zip(total, pack(field, sparsity), strict=True):
                        part.value = real
        return [pack(field, whole.sparsity) for field in whole.propagated(fields(), remaining)]
