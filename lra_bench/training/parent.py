"""`train.init_from`: start a model from the selected weights of a finished run."""

import re
from collections.abc import Iterable
from pathlib import Path

from lra_bench.config.identity import finished_run_name
from lra_bench.config.schema import TrainConfig
from lra_bench.errors import UserError
from lra_bench.models import SequenceModel
from lra_bench.runs import RunFolder
from lra_bench.training.checkpoint import read_checkpoint


def take_parent_weights(model: SequenceModel, config: TrainConfig, fingerprint: str) -> list[str]:
    """Copy each weight that has the same name and shape. Returns sentences that say what was not taken."""
    if config.init_from is None:
        return []
    checkpoint = _parent_checkpoint(RunFolder(Path(config.init_from)), config)
    own, offered = model.state_dict(), checkpoint["model"]
    taken = {name: offered[name] for name in own if name in offered and offered[name].shape == own[name].shape}
    if not any(name.startswith("blocks.") for name in taken):
        raise UserError(
            f"No block of the run in {config.init_from} fits this model. Give it the parent's model.d_model and "
            "backbone, which the parent's config.yaml shows."
        )
    model.load_state_dict(taken, strict=False)

    notes = []
    if fresh := [name for name in own if name not in taken]:
        notes.append(f"The parent has no weights of this name and shape, so they start afresh: {_listed(fresh)}.")
    if unused := [name for name in offered if name not in own]:
        notes.append(f"The model has no place for these weights of the parent: {_listed(unused)}.")
    if checkpoint["fingerprint"] != fingerprint:
        notes.append("The parent was trained on other data, in which a token or a class may have had another number.")
    return notes


def _parent_checkpoint(folder: RunFolder, config: TrainConfig) -> dict:
    if (found := finished_run_name(folder.path)) != config.parent:
        raise UserError(
            f"This run starts from {config.parent}, but {folder.path} holds {found}. Set train.init_from to the "
            "right folder, or add train.parent=null to start another run from this one."
        )
    if not folder.best_checkpoint.is_file():
        raise UserError(f"train.init_from needs {folder.best_checkpoint}, which is missing.")
    return read_checkpoint(folder.best_checkpoint)


def _listed(names: Iterable[str]) -> str:
    """With `blocks.0,1.norm.bias` for the same weight in several blocks."""
    blocks: dict[str, list[str]] = {}
    for name in names:
        if match := re.fullmatch(r"blocks\.(\d+)\.(.*)", name):
            blocks.setdefault(f"blocks.{{}}.{match[2]}", []).append(match[1])
        else:
            blocks[name] = []
    return ", ".join(pattern.replace("{}", ",".join(numbers)) for pattern, numbers in blocks.items())
