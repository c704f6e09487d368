"""The seeds of one setting."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from lra_bench.results.runs import COSTS, PRETRAINING, Run, Trial, Value
from lra_bench.results.statistics import Estimate, estimate
from lra_bench.runs import State


@dataclass
class Group:
    """Runs that differ only in their seed."""

    runs: list[Run]

    @cached_property
    def settings(self) -> dict[str, Value]:
        return dict(sorted(self.runs[0].settings))

    @cached_property
    def completed(self) -> list[Run]:
        return [run for run in self.runs if run.state == State.COMPLETED]

    @cached_property
    def scores(self) -> dict[int, float]:
        """The test score of each completed seed."""
        return {run.seed: run.test for run in self.runs if run.test is not None}

    @cached_property
    def test(self) -> Estimate:
        found = estimate(list(self.scores.values()))
        return found.within(0, 1) if self.runs[0].column.metric == "accuracy" else found

    @cached_property
    def above_chance(self) -> Estimate:
        return estimate([run.test for run in self.runs if run.test is not None and not run.at_chance])

    @cached_property
    def val(self) -> float | None:
        values = [run.val for run in self.completed if run.val is not None]
        return statistics.fmean(values) if values else None

    @cached_property
    def cost(self) -> dict[str, float | None]:
        """Medians over the completed runs."""
        measured = {name: [run.cost[name] for run in self.completed if name in run.cost] for name in COSTS}
        return {name: statistics.median(values) if values else None for name, values in measured.items()}

    @property
    def at_chance(self) -> int:
        return sum(run.at_chance for run in self.runs)

    @cached_property
    def trial(self) -> Trial | None:
        return next((run.trial for run in self.runs if run.trial), None)

    def test_of(self, metric: str) -> Estimate:
        """Any metric on the test split."""
        return estimate([value for run in self.completed if (value := run.metrics.get(f"test/{metric}")) is not None])


def differing_keys(groups: Sequence[Group]) -> list[str]:
    """Without the settings of a pretraining that only repeat the run's own, or that a run from scratch cannot have."""
    settings = [group.runs[0].settings for group in groups]
    keys = {key for key, _ in frozenset.union(*settings) - frozenset.intersection(*settings)}

    def adds_nothing(key: str) -> bool:
        own_key = key.removeprefix(f"{PRETRAINING}.")
        having = [group.settings for group in groups if key in group.settings]
        if own_key == key:
            return False
        return len({each[key] for each in having}) == 1 or all(each[key] == each.get(own_key) for each in having)

    return sorted(key for key in keys if not adds_nothing(key))


def count_states(runs: Iterable[Run]) -> dict[str, int]:
    counts = Counter(run.state for run in runs)
    return {state.value: counts[state] for state in State}
