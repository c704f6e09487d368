"""Real values for each row. Outputs and targets are (rows, width), in the targets' own units."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics import MeanAbsoluteError, MeanSquaredError, Metric

from lra_bench.objectives.criterion import Criterion


class Values(Criterion):
    """The loss of a row is its mean squared error.

    `mean` and `std` are each target's over the training split. With `standardizes`, training counts errors in units
    of `std`, so that no target outweighs another by its units.
    """

    constant_name = "the mean"
    mean: Tensor
    std: Tensor

    def __init__(
        self, width: int, mean: list[float] | None = None, std: list[float] | None = None, standardizes: bool = False
    ) -> None:
        super().__init__(width)
        self.standardizes = standardizes
        self.training_metrics = ("mse",) if standardizes else ()
        self.register_buffer("mean", torch.tensor(mean or [0.0] * width), persistent=False)
        self.register_buffer("std", torch.tensor(std or [1.0] * width), persistent=False)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.mse_loss(outputs, targets.to(outputs.dtype), reduction="sum") / self.width

    def training_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.standardizes:
            return ((outputs - targets) / self.std).square().sum() / self.width
        # torch rounds the gradient of its sum differently, which would move the last bits of every stored run.
        return F.mse_loss(outputs, targets).double() * len(targets)

    def training_means(self, outputs: Tensor, targets: Tensor) -> list[Tensor]:
        return [(outputs - targets).double().square().mean()] if self.standardizes else []

    def predictions(self, outputs: Tensor) -> Tensor:
        return outputs

    def standard_metrics(self) -> dict[str, Metric]:
        return {"mse": MeanSquaredError()}

    def metric_arguments(self, metric: Metric, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return outputs.squeeze(1), targets.to(outputs.dtype).squeeze(1)

    def made_up_targets(self, outputs: Tensor) -> Tensor:
        return outputs.flip(0)

    def right_outputs(self, targets: Tensor) -> Tensor:
        return targets.double()

    def totals(self, targets: Tensor) -> Tensor:
        return targets.double().sum(dim=0)

    def constant_outputs(self, totals: Tensor, rows: int) -> Tensor:
        return totals / rows


class InputValues(Values):
    """The inputs' own values, as the model sees them. The loss of a row is its mean absolute error."""

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.l1_loss(outputs, targets.to(outputs.dtype), reduction="sum") / self.width

    def training_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self.loss(outputs, targets)


class ForecastValues(Values):
    """Adds the errors that papers on forecasting print, which are in units of each target's deviation."""

    def standard_metrics(self) -> dict[str, Metric]:
        return {
            "mse": MeanSquaredError(),
            "mae": MeanAbsoluteError(),
            "standardized_mse": _StandardizedSquaredError(self.std.tolist()),
            "standardized_mae": _StandardizedAbsoluteError(self.std.tolist()),
        }


class _Standardized(Metric):
    def __init__(self, std: list[float]) -> None:
        super().__init__()
        self._std = std

    def update(self, preds: Tensor, target: Tensor) -> Any:
        std = preds.new_tensor(self._std)
        return super().update(preds / std, target / std)  # type: ignore[safe-super]


class _StandardizedSquaredError(_Standardized, MeanSquaredError): ...


class _StandardizedAbsoluteError(_Standardized, MeanAbsoluteError): ...
