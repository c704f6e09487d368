"""A module, a data module and callbacks that work under any Lightning Trainer."""

from lra_bench.objectives.batch import MicroBatch
from lra_bench.training.lightning.callbacks import SeedEachStep
from lra_bench.training.lightning.data import TaskDataModule
from lra_bench.training.lightning.dataset import Example, SplitDataset, collate
from lra_bench.training.lightning.module import SequenceModule

__all__ = ["Example", "MicroBatch", "SeedEachStep", "SequenceModule", "SplitDataset", "TaskDataModule", "collate"]
