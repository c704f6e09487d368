"""Every setting of a run.

A run's id hashes the settings that differ from these defaults, so a default never changes once released.
Tuned values belong in `configs/recipe/`.
"""

from dataclasses import dataclass, field
from typing import Any

from lra_bench.config.structured import operational


@dataclass
class ModelConfig:
    backbone: str = "dplr"  # A name in the catalog, or the import path of a layer.
    layer_args: dict[str, Any] = field(default_factory=dict)  # The backbone's own arguments.
    d_model: int = 128
    parameters: int | None = None  # If set, `d_model` is the width whose count of trainable parameters is nearest.
    n_layers: int = 4
    block: str | None = None  # None takes the backbone's own.
    norm: str = "batch"
    prenorm: bool = False
    dropout: float = 0.0
    bidirectional: bool = True
    pool: str = "mean"
    taps: int | None = None  # Cut each direction's kernel to this many steps.

    d_state: int = 64
    init: str = "legs"
    real_scale: float = 1.0
    imag_scale: float = 1.0
    clip_b: float | None = None
    n_ssm: int | None = None  # Distinct (A, B) among the channels; None gives each its own.
    discretization: str | None = None  # None takes the backbone's default.
    backend: str = "auto"
    dt_min: float = 0.001
    dt_max: float = 0.1
    train_a: bool = True
    train_b: bool = True
    train_dt: bool = True

    label: str | None = operational(None)  # Names its rows in a report, in place of `backbone`.
    reads: Any = None  # Filled in for a user's layer: the list of keys that it declares.
    is_sized: bool = operational(False)  # Filled in once the model has been counted: until then `d_model` is a guess.


@dataclass
class TrainConfig:
    epochs: int = 1
    max_steps: int | None = None  # If set, the run takes exactly this many steps, whatever `epochs` says.
    batch_size: int = 32  # Examples in an optimizer step, over all ranks and accumulated batches.
    lr: float = 0.01
    ssm_lr: float = 0.001
    dt_lr: float | None = None  # None takes `ssm_lr`.
    weight_decay: float = 0.05
    warmup_steps: int | None = None  # None takes a tenth of the schedule.
    schedule_steps: int | None = None  # Where the rate has fallen to `min_lr`; None takes the run's length.
    clip_norm: float | None = None
    bucket: bool = False
    select_on: str = "val"

    optimizer: str = "adamw"
    beta1: float = 0.9  # SGD's momentum too.
    beta2: float = 0.999
    weight_decay_on: str = "matrices"  # Which parameters outside A, B and Δ decay.
    ssm_weight_decay: float = 0.0  # Of A and B.
    schedule: str = "cosine"
    min_lr: float = 0.0  # Where the warm-up begins and the schedule ends.

    objective: str | None = None  # "masked" or "next_step" pretrains on the task's inputs; None takes its own.
    mask_rate: float | None = None  # The share of steps that `masked` hides; None goes by the kind of input.
    standardize_targets: bool | None = None  # Of real targets; None goes by the objective and the data.
    label_smoothing: float = 0.0
    class_weights: Any = None  # None, "balanced", or a list with a number for each class.

    validate_every: int | None = None  # In steps; None validates after each epoch.
    patience: int | None = None  # Stop after this many validations in a row without a new best.

    init_from: str | None = operational(None)  # The folder of a finished run, whose selected weights start this one.
    parent: str | None = None  # That run's name, which stands for it in this run's id.
    parent_objective: str | None = None  # Filled in if that run was pretrained.


@dataclass
class TrainerConfig:
    precision: str = "32"
    tf32: bool = False
    accumulate: int = 1  # Batch norm sees one micro-batch at a time, so this can change a result.

    accelerator: str = operational("auto")
    devices: int = operational(1)  # On each node.
    nodes: int = operational(1)
    workers: int = operational(0)
    ops: str = operational("auto")  # Which implementations of the operations run.
    compile: bool = operational(False)
    recompute: bool = operational(False)  # Activation checkpointing, a block at a time.
    max_parameters: int = operational(10**9)  # A larger model is taken for a typing error.
    checkpoint_minutes: float = operational(10.0)
    logger: str = operational("csv")
    log_every: int = operational(50)
    progress: bool = operational(True)


@dataclass
class RunConfig:
    # The id takes the task's name and definition, not its path; and the recipe's values, not its name.
    task: str = operational("")
    recipe: str = operational("small")
    seed: int = 0
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
