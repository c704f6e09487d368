"""A task's loss and its torchmetrics."""

import copy
import warnings

import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics import MeanSquaredError, Metric
from torchmetrics.classification import MulticlassAccuracy

from lra_bench.config.task import Task
from lra_bench.config.task_schema import Metric as MetricSpec
from lra_bench.errors import UserError
from lra_bench.imports import import_object, modules_in


class Scorer:
    """Outputs are `(examples, n_outputs)`. Targets are classes `(examples,)`, or shaped like outputs."""

    def __init__(self, task: Task, n_outputs: int) -> None:
        self.classifies = task.objective == "classification"
        self.metrics: dict[str, Metric] = {}
        if self.classifies:
            self.metrics["accuracy"] = MulticlassAccuracy(n_outputs, average="micro")
        else:
            self.metrics["mse"] = MeanSquaredError()
        self._folders = task.folders
        with modules_in(self._folders):
            self.metrics |= {name: self._tried(name, spec, n_outputs) for name, spec in task.metrics.items()}

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs, targets) if self.classifies else F.mse_loss(outputs, targets)

    def scores(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        """A whole split in one update, so that no metric depends on the batch size or the rank count."""
        outputs = outputs.double()
        targets = targets if self.classifies else targets.double()
        # Some metrics raise on NaN, and the rest would report a figure that means nothing.
        is_finite = bool(outputs.isfinite().all())
        with modules_in(self._folders):
            values = {
                name: self._value(metric, outputs, targets) if is_finite else torch.nan
                for name, metric in self.metrics.items()
            }
        return {**values, "loss": self.loss(outputs, targets).item(), "examples": len(targets)}

    def _value(self, template: Metric, outputs: Tensor, targets: Tensor) -> float:
        if self.classifies:
            outputs = outputs.softmax(dim=1)
            if type(template).__name__.startswith("Binary") and outputs.shape[1] == 2:
                outputs = outputs[:, 1]
        else:
            outputs, targets = outputs.squeeze(1), targets.squeeze(1)
        metric = copy.deepcopy(template).set_dtype(torch.float64)
        metric.distributed_available_fn = lambda: False  # Each rank already holds the whole split.
        metric.update(outputs, targets)
        value = metric.compute()
        if not isinstance(value, Tensor) or value.numel() != 1:
            raise ValueError("it must give one number, so average over classes or outputs")
        return value.item()

    def _tried(self, name: str, spec: MetricSpec, n_outputs: int) -> Metric:
        """Score made-up outputs, so that a wrong argument is refused now and not after the first epoch."""
        build = import_object(spec.path)
        examples = max(8, n_outputs)
        outputs = torch.rand(examples, n_outputs, dtype=torch.float64, generator=torch.Generator())
        targets = torch.arange(examples) % n_outputs if self.classifies else outputs.flip(0)
        try:
            with warnings.catch_warnings(action="ignore"):
                metric = build(**spec.args)
                self._value(metric, outputs, targets)
        except Exception as error:  # torchmetrics reports bad arguments with many types.
            raise UserError(
                f"The task's metrics.{name} ({spec.path}) cannot score {n_outputs} outputs: {error}"
            ) from error
        return metric
