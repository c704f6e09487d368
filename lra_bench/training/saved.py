"""Load a run back from its folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lra_bench import resources
from lra_bench.config.plugins import edited_plugins, warn_of_edits
from lra_bench.config.schema import RunConfig
from lra_bench.config.task import Task, load_task
from lra_bench.data import prepare
from lra_bench.data.prepared import DataInfo, PreparedData
from lra_bench.errors import UserError
from lra_bench.models import SequenceModel, TaskShape, build_model
from lra_bench.runs import RunFolder
from lra_bench.training.checkpoint import read_checkpoint
from lra_bench.training.saved_config import read_config

__all__ = ["SavedRun", "load_run"]


@dataclass(frozen=True)
class SavedRun:
    config: RunConfig
    task: Task
    data: PreparedData
    model: SequenceModel  # On the CPU, in evaluation mode.


def load_run(folder: Path | str, trained: bool = True) -> SavedRun:
    """The run with its selected weights or, if not `trained`, with those that it started from."""
    files = RunFolder(Path(folder))
    config = read_config(files.config_file)
    if resources.is_path(config.task) and not Path(config.task).is_file():
        raise UserError(
            f"The task file {config.task} is gone. Write its new path after 'task:' in {files.config_file}."
        )
    if record := files.read_record():
        warn_of_edits(edited_plugins(config.model, record.code), f"{folder} was trained")
    task = load_task(config.task)
    data = prepare(task, download=False)
    model = model_for(config, data.info)
    if trained:
        if not files.best_checkpoint.exists():
            raise UserError(
                f"{folder} has no {files.best_checkpoint.name}: the run has not yet passed a validation, "
                "or it diverged before its first."
            )
        checkpoint = read_checkpoint(files.best_checkpoint)
        if checkpoint["fingerprint"] != data.info.fingerprint:
            raise UserError(
                f"{folder} was trained on other data than the task '{task.name}' gives now. Restore the task "
                f"and its files, or train again: lra-bench train --config {files.config_file}"
            )
        load_weights(model, checkpoint)
    return SavedRun(config, task, data, model.eval())


def load_weights(model: SequenceModel, checkpoint: dict[str, Any]) -> None:
    try:
        model.load_state_dict(checkpoint["model"])
    except RuntimeError as error:
        first_mismatch = " ".join(str(error).splitlines()[1:2]).strip()
        raise UserError(
            f"The saved weights do not fit the model: {first_mismatch}\nIf its layer was edited, restore the code "
            "that trained it, or train the new code under another name or --out."
        ) from error


def model_for(config: RunConfig, info: DataInfo) -> SequenceModel:
    shape = TaskShape(
        max_length=info.max_length,
        n_outputs=info.n_outputs,
        vocab_size=info.vocab_size,
        channels=info.channels,
        paired=info.paired,
    )
    return build_model(config.model, shape, seed=config.seed)
