"""One class for each sequence. Outputs are logits (batch, classes), and targets are class numbers (batch,)."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.classification import MulticlassAccuracy

from lra_bench.config.schema import TrainConfig
from lra_bench.errors import UserError
from lra_bench.objectives.base import Loss, Objective
from lra_bench.objectives.task_spec import TaskSpec


class Classification(Objective):
    training_metrics = ("accuracy",)
    class_weights: Tensor | None

    def __init__(self, task: TaskSpec, config: TrainConfig) -> None:
        super().__init__(task, config)
        self.label_smoothing = config.label_smoothing
        self.register_buffer("class_weights", _class_weights(config.class_weights, task), persistent=False)

    def loss(self, outputs: Tensor, targets: Tensor) -> Loss:
        return Loss(F.cross_entropy(outputs, targets, reduction="sum"), len(targets))

    def training_loss(self, outputs: Tensor, targets: Tensor) -> Loss:
        # The count is of examples. Dividing by their weights, as torch does, would tie the loss to how a batch is cut.
        total = F.cross_entropy(
            outputs, targets, weight=self.class_weights, label_smoothing=self.label_smoothing, reduction="sum"
        )
        return Loss(total, len(targets))

    def training_means(self, outputs: Tensor, targets: Tensor) -> list[Tensor]:
        return [(outputs.argmax(dim=1) == targets).double().mean()]

    @staticmethod
    def predictions(outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=1)

    def standard_metrics(self) -> dict[str, Metric]:
        return {"accuracy": MulticlassAccuracy(self.task.n_outputs, average="micro")}

    def metric_arguments(self, metric: Metric, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = self.predictions(outputs)
        # torchmetrics' binary metrics share no class but their prefix.
        if type(metric).__name__.startswith("Binary") and self.task.n_outputs == 2:
            return probabilities[:, 1], targets
        return probabilities, targets

    def made_up_targets(self, outputs: Tensor) -> Tensor:
        return torch.arange(len(outputs)) % self.task.n_outputs

    def baseline_outputs(self, training_targets: Tensor) -> Tensor:
        """The classes' frequencies, so the commonest is named. One more of each keeps an unseen class possible."""
        return training_targets.bincount(minlength=self.task.n_outputs).double().log1p()


def _class_weights(setting: str | list[float] | None, task: TaskSpec) -> Tensor | None:
    if setting is None:
        return None
    if setting == "balanced":
        # Each class that occurs weighs the same in all, and the mean weight of an example is 1.
        counts = torch.tensor(task.class_counts, dtype=torch.float32)
        return torch.where(counts > 0, counts.sum() / (counts.count_nonzero() * counts), 0)
    if len(setting) != task.n_outputs:
        raise UserError(f"train.class_weights has {len(setting)} weights, and the task has {task.n_outputs} classes.")
    return torch.tensor(setting, dtype=torch.float32)
