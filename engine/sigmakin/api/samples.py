"""What the samples of several calls have in common, and what they add up to."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from sigmakin.api.results import Sample, Summary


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
        evaluated=sum(each.evaluated for each in summaries),
    )


def largest_weight(summaries: Iterable[Summary]) -> float | None:
    """The bound that one call without `max_weight` would use for these rows; None if all weights are 0."""
    return max(each.max_weight_seen for each in summaries) or None


def total_phases(parts: Iterable[Mapping[str, float]]) -> dict[str, float]:
    total: Counter[str] = Counter()
    for phases in parts:
        total.update(phases)
    return dict(total)


def concatenated(parts: Sequence[Sample]) -> Sample:
    """Samples on the host as one, whose `index` counts the rows of all calls, one call after the other."""
    summaries = [part.summary for part in parts]
    columns = {name: [part.columns()[name] for part in parts] for name in parts[0].columns()}
    starts = np.cumsum([0, *(summary.events for summary in summaries[:-1])])
    columns["index"] = [
        part.index.astype(np.int64) + start for part, start in zip(parts, starts, strict=True)
    ]
    joined = {name: np.concatenate(arrays) for name, arrays in columns.items()}
    return Sample.of(joined, merged(summaries), total_phases(part.phases for part in parts))
