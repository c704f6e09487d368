"""The loss and the metrics of a split, streamed through torchmetrics in float64."""

import copy
import math
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from lra_bench.errors import UserError
from lra_bench.imports import import_object, modules_in
from lra_bench.objectives.base import Objective

NUMBERS_IN_UPDATE = 2**21  # The most outputs to hand over at once: 16 MB in float64.
_FEWEST_MADE_UP_EXAMPLES = 8


class Scorer:
    """Keeps no outputs, unless a metric that needs the whole split, such as AUROC, keeps them itself."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._folders = list(map(Path, objective.task.folders))
        with modules_in(self._folders):
            own = {name: self._tried(name, **metric) for name, metric in objective.task.metrics.items()}
        self._templates = objective.standard_metrics() | own
        self.reset()

    @property
    def metric_names(self) -> list[str]:
        return list(self._templates)

    def reset(self) -> None:
        self._metrics = {name: _unused_copy(template) for name, template in self._templates.items()}
        self._loss_sum, self._loss_count, self._examples = 0.0, 0.0, 0
        self._is_finite = True

    def update(self, outputs: Tensor, targets: Tensor) -> None:
        """Add some examples. Both tensors are on the CPU."""
        outputs = outputs.double()
        loss = self._objective.loss(outputs, targets)
        self._loss_sum += loss.sum.item()
        self._loss_count += loss.count
        self._examples += len(targets)
        # Some metrics raise on NaN, and the rest would report a figure that means nothing.
        self._is_finite &= bool(outputs.isfinite().all())
        if self._is_finite:
            with modules_in(self._folders):
                for metric in self._metrics.values():
                    metric.update(*self._objective.metric_arguments(metric, outputs, targets))

    def compute(self) -> dict[str, float]:
        """Each metric, then `loss` and `examples`."""
        with modules_in(self._folders):
            values = {name: _value(each) if self._is_finite else math.nan for name, each in self._metrics.items()}
        return {**values, "loss": self._loss_sum / self._loss_count, "examples": self._examples}

    def _tried(self, name: str, path: str, args: dict[str, Any]) -> Metric:
        """Score made-up outputs, so that a wrong argument is refused at once and not after the first epoch."""
        build, width = import_object(path), self._objective.task.n_outputs
        examples = max(_FEWEST_MADE_UP_EXAMPLES, width)
        outputs = torch.rand(examples, width, dtype=torch.float64, generator=torch.Generator())
        try:
            with warnings.catch_warnings(action="ignore"):
                template = build(**args)
                metric = _unused_copy(template)
                targets = self._objective.made_up_targets(outputs)
                metric.update(*self._objective.metric_arguments(metric, outputs, targets))
                _value(metric)
        except Exception as error:  # torchmetrics reports bad arguments with many types.
            raise UserError(f"The task's metrics.{name} ({path}) cannot score {width} outputs: {error}") from error
        return template


def baseline_scores(objective: Objective, training_targets: Tensor, targets: Tensor) -> dict[str, float]:
    """What the objective's trivial answer, fitted to `training_targets`, scores on `targets`."""
    scorer, answer = Scorer(objective), objective.baseline_outputs(training_targets)
    for chunk in targets.split(max(1, NUMBERS_IN_UPDATE // objective.outputs_per_example)):
        scorer.update(answer.repeat(len(chunk), 1), chunk)
    return scorer.compute()


def _unused_copy(template: Metric) -> Metric:
    metric = copy.deepcopy(template).set_dtype(torch.float64)
    metric.distributed_available_fn = _is_never_distributed
    return metric


def _is_never_distributed() -> bool:
    """Every rank is given every example, so a metric need not know how to merge its state."""
    return False


def _value(metric: Metric) -> float:
    value = metric.compute()
    if not isinstance(value, Tensor) or value.numel() != 1:
        raise ValueError("it must give one number, so average over classes or outputs")
    return value.item()
