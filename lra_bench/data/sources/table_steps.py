"""Join the rows of a table into series, in the order of their times."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from lra_bench.config.task_schema import MAX_STEPS
from lra_bench.config.task_sources import TableSource
from lra_bench.data.reading import Example, Origin, abridged
from lra_bench.errors import UserError

_GAP = 1.5  # Times the median interval, so that months and summer time are no gaps.


class Step(NamedTuple):
    values: list[float]
    target: Any
    split: str
    origin: Origin
    group: str | None
    time: float | None


@dataclass
class _Series:
    values: array = field(default_factory=lambda: array("d"))
    times: array = field(default_factory=lambda: array("d"))
    targets: list[Any] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)


def instant(cell: Any, source: TableSource) -> float:
    """A number as it is, and a date in seconds. The order of day and month is never guessed."""
    text = str(cell).strip()
    with suppress(ValueError):
        if not source.time_format and math.isfinite(value := float(text.replace(source.decimal, "."))):
            return value
    try:
        is_iso = not source.time_format or not isinstance(cell, str)
        time = datetime.fromisoformat(text) if is_iso else datetime.strptime(text, source.time_format or "")
    except ValueError:
        expected = source.time_format or "a number or a date such as 2024-01-31 12:00"
        raise UserError(
            f"the time '{text[:40]}' is not {expected}. Set source.time_format to its form, as in \"%d/%m/%Y %H:%M\"."
        ) from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def as_series(steps: Iterable[Step], keeps_each_target: bool, notes: list[str]) -> Iterator[Example]:
    """One for each split and group. Without times to join them by, files stay apart too."""
    found: dict[tuple[str, str | None, str], _Series] = defaultdict(_Series)
    for count, step in enumerate(steps, 1):
        if count > MAX_STEPS:
            raise UserError(f"{step.origin} is past the limit of {MAX_STEPS:,} rows for a table of steps.")
        series = found[step.split, step.group, step.origin.file if step.time is None else ""]
        series.values.extend(step.values)
        series.times.append(count if step.time is None else step.time)
        series.targets.append(step.target)
        series.origins.append(step.origin)
    after_gaps = []
    for (split, group, file), series in sorted(found.items()):
        order = np.argsort(series.times, kind="stable")
        intervals, later = np.diff(np.asarray(series.times)[order]), order[1:]
        if not intervals.all():
            first, second = (series.origins[rows[intervals.argmin()]] for rows in (order, later))
            raise UserError(
                f"{second} has the time of {first}. Remove one, or set source.group if the table holds several series."
            )
        if not file and len(intervals):
            after_gaps += [series.origins[row] for row in later[intervals > _GAP * np.median(intervals)]]
        values = np.asarray(series.values).reshape(len(order), -1)[order]
        target = [series.targets[row] for row in order] if keeps_each_target else series.targets[order[-1]]
        name = series.origins[0].file
        yield Example((values,), target, split, Origin(name if group is None else f"{name} ({group})"), group)
    if after_gaps:
        notes.append(f"Steps are taken as evenly spaced, but the times have gaps, before {abridged(after_gaps, 2)}.")
