"""Whether a regression learns standardized targets.

A run's name must show that, and a regression on targets near unit scale must keep the name and the numbers that it
has always had. So the setting is filled in from the data, before the run is named.
"""

import dataclasses

from lra_bench.config.objectives import objective_of
from lra_bench.config.schema import RunConfig
from lra_bench.config.task import Task
from lra_bench.data.prepared import PreparedData

# A head's outputs start near 0 with a deviation near 1, and it soon reaches targets within these.
_LARGEST_MEAN = 3.0
_DEVIATIONS = (0.1, 3.0)


def depends_on_data(config: RunConfig, task: Task) -> bool:
    return objective_of(config.train, task) == "regression"


def settled(config: RunConfig, task: Task, data: PreparedData | None) -> RunConfig:
    """`config` with `train.standardize_targets` true, or else unset. Without `data`, only the settings decide."""
    if not depends_on_data(config, task):
        return config
    standardizes = config.train.standardize_targets
    if standardizes is None:
        standardizes = getattr(task.input, "standardize", False) or (data is not None and _is_far_from_unit_scale(data))
    return dataclasses.replace(
        config, train=dataclasses.replace(config.train, standardize_targets=standardizes or None)
    )


def _is_far_from_unit_scale(data: PreparedData) -> bool:
    low, high = _DEVIATIONS
    statistics = zip(data.target_mean or (), data.target_std or (), strict=True)
    return any(abs(mean) > _LARGEST_MEAN or not low <= std <= high for mean, std in statistics)
