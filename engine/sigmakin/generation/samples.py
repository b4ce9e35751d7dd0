"""What the samples of several calls have in common, and what they add up to."""

import dataclasses
from collections.abc import Sequence

from sigmakin.results import Sample, Summary

SAMPLE_COLUMNS = tuple(
    field.name for field in dataclasses.fields(Sample) if field.name not in ("summary", "phases")
)


def merged(summaries: Sequence[Summary]) -> Summary:
    """With the first one's seed, and the largest bound."""
    return Summary(
        events=sum(each.events for each in summaries),
        accepted=sum(each.accepted for each in summaries),
        overweight=sum(each.overweight for each in summaries),
        abnormal=sum(each.abnormal for each in summaries),
        sum_weights=sum(each.sum_weights for each in summaries),
        sum_weights_squared=sum(each.sum_weights_squared for each in summaries),
        max_weight=max(each.max_weight for each in summaries),
        max_weight_seen=max(each.max_weight_seen for each in summaries),
        seed=summaries[0].seed,
    )
