"""Score a saved run."""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import pytorch_lightning as pl
from torch import Tensor

from lra_bench.config.task import Task
from lra_bench.training.lightning import SequenceModule
from lra_bench.training.runner.scoring import score
from lra_bench.training.saved import SavedRun


class ConfusionCounter(pl.Callback):
    """Counts the examples of each true and predicted class. One whose outputs are not finite has no prediction."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[int, int]] = Counter()

    def on_test_batch_end(self, _: pl.Trainer, __: pl.LightningModule, outputs: Any, batch: Any, *___: Any) -> None:
        if isinstance(outputs, Tensor):
            answered = outputs.isfinite().all(dim=1)
            self.counts.update(zip(batch.targets[answered].tolist(), outputs[answered].argmax(1).tolist(), strict=True))


def evaluate(
    saved: SavedRun, split: str, stride: int = 1, task: Task | None = None, callbacks: Sequence[pl.Callback] = ()
) -> dict[str, float]:
    """The scores on one split, keeping every `stride`-th step. Uses a GPU unless the run forbade it.

    With `task`, the split and the metrics are that task's, and its examples are read in the run's encoding.
    """
    task, data = (task, saved.encoding.prepare(task)) if task else (saved.task, saved.data)
    module = SequenceModule.of(saved.config, task, data, model=saved.model)
    with saved.model.sampled_at(1 / stride) if stride > 1 else nullcontext():
        return score(module, data, split, stride, callbacks)
