"""Real values for each sequence. Outputs and targets are (batch, n_outputs)."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor
from torchmetrics import MeanSquaredError, Metric

from lra_bench.data.prepared import Split
from lra_bench.objectives.base import Loss, Objective


class Regression(Objective):
    def loss(self, outputs: Tensor, targets: Tensor) -> Loss:
        return Loss(F.mse_loss(outputs, targets.to(outputs.dtype), reduction="sum"), targets.numel())

    def training_loss(self, outputs: Tensor, targets: Tensor) -> Loss:
        # torch rounds the gradient of its sum differently, which would move the last bits of every stored run.
        return Loss(F.mse_loss(outputs, targets).double() * targets.numel(), targets.numel())

    def count(self, split: Split, indices: np.ndarray) -> float:
        return len(indices) * self.task.n_outputs

    @staticmethod
    def predictions(outputs: Tensor) -> Tensor:
        return outputs

    def standard_metrics(self) -> dict[str, Metric]:
        return {"mse": MeanSquaredError()}

    def metric_arguments(self, metric: Metric, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return outputs.squeeze(1), targets.to(outputs.dtype).squeeze(1)

    def made_up_targets(self, outputs: Tensor) -> Tensor:
        return outputs.flip(0)

    def baseline_outputs(self, training_targets: Tensor) -> Tensor:
        return training_targets.double().mean(dim=0)
