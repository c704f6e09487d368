"""What Lightning, loading and logging add to a bare loop over batches that are already in memory.

python benchmarks/loop_overhead.py task=smnist recipe=small model=diagonal
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch

from lra_bench.config.resolve import Resolver
from lra_bench.config.schema import RunConfig
from lra_bench.config.settings import parse_overrides
from lra_bench.config.task import load_task
from lra_bench.data import prepare
from lra_bench.data.sampling import TrainingOrder, evaluation_parts
from lra_bench.training.metrics import Scorer
from lra_bench.training.optimizer import build_optimizer
from lra_bench.training.run import run
from lra_bench.training.saved import model_for

STEPS, ROUNDS = 30, 5


def bare_seconds(config: RunConfig) -> float:
    task = load_task(config.task)
    data = prepare(task)
    split, train = data.split("train"), config.train
    order = TrainingOrder(len(split), train.batch_size, config.seed, split.lengths if train.bucket else None)
    batches = [
        [None if array is None else torch.from_numpy(array) for array in split.batch(indices)]
        for indices in order.rest_of_epoch(0, STEPS)
    ]
    model, scorer = model_for(config, data.info), Scorer(task, data.info.n_outputs)
    optimizer = build_optimizer(model.parameter_groups(), train, fused=False)
    start = time.monotonic()
    for inputs, lengths, targets in batches:
        optimizer.zero_grad()
        scorer.loss(model(inputs, lengths), targets).backward()
        optimizer.step()
    return (time.monotonic() - start) / len(batches)


def run_seconds(config: RunConfig) -> float:
    # Evaluation is not timed, so one batch of it will do.
    brief = mock.patch("lra_bench.training.datamodule.evaluation_parts", lambda *a: evaluation_parts(*a)[:1])
    with brief, tempfile.TemporaryDirectory() as out:
        return run(config, Path(out)).record.cost["train_seconds"] / STEPS


def main() -> None:
    fixed = [f"train.max_steps={STEPS}", "trainer.accelerator=cpu"]
    config = Resolver().resolve(parse_overrides([*sys.argv[1:], *fixed]))
    bare_seconds(config)  # Warms up.
    rounds = [(bare_seconds(config), run_seconds(config)) for _ in range(ROUNDS)]
    bare, whole = (statistics.median(column) for column in zip(*rounds, strict=True))
    added = sorted(whole / bare - 1 for bare, whole in rounds)
    print(f"A step: bare {bare * 1000:.1f} ms, lra-bench {whole * 1000:.1f} ms.")
    print(f"Added: median {statistics.median(added):.1%}, from {added[0]:.1%} to {added[-1]:.1%}.")


if __name__ == "__main__":
    main()
