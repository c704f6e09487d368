"""Refuse values and combinations that cannot run, before any run starts."""

import math
from operator import attrgetter

from lra_bench import catalog
from lra_bench.config.schema import ModelConfig, RunConfig, TrainConfig
from lra_bench.config.task import Task
from lra_bench.errors import UserError, require_choice
from lra_bench.imports import is_import_path

STATE_SPACE_KEYS = frozenset(
    f"model.{name}"
    for name in (
        *("d_state", "init", "real_scale", "imag_scale", "clip_b", "n_ssm", "discretization", "backend"),
        *("dt_min", "dt_max", "train_a", "train_b", "train_dt"),
    )
)
_CHOICES = {
    "model.norm": ("batch", "layer", "rms"),
    "model.pool": ("mean", "last"),
    "train.select_on": ("val", "test"),
    "train.optimizer": ("adamw", "adam", "sgd"),
    "train.weight_decay_on": ("matrices", "matrices+skip", "all"),
    "train.schedule": ("cosine", "linear", "constant"),
    "trainer.precision": ("32", "bf16", "16"),
    "trainer.accelerator": ("auto", "cpu", "cuda"),
    "trainer.ops": ("auto", "torch", "chunked", "fused"),
    "trainer.logger": ("csv", "tensorboard", "wandb"),
}
_POSITIVE = (
    *("model.d_model", "model.n_layers", "model.taps", "model.n_ssm", "model.dt_min"),
    *("model.real_scale", "model.clip_b"),
    *("train.epochs", "train.max_steps", "train.batch_size", "train.lr", "train.schedule_steps", "train.clip_norm"),
    *("train.validate_every", "train.patience"),
    *("trainer.accumulate", "trainer.devices", "trainer.nodes", "trainer.log_every", "trainer.max_parameters"),
)
_NOT_NEGATIVE = (
    *("seed", "model.imag_scale"),
    *("train.ssm_lr", "train.dt_lr", "train.weight_decay", "train.warmup_steps"),
    *("train.ssm_weight_decay", "train.min_lr"),
    *("trainer.workers", "trainer.checkpoint_minutes"),
)
_FRACTIONS = ("model.dropout", "train.beta1", "train.beta2", "train.label_smoothing")


def check(config: RunConfig) -> None:
    for key, choices in _CHOICES.items():
        require_choice(key, attrgetter(key)(config), choices)
    for key in _POSITIVE:
        if (value := attrgetter(key)(config)) is not None and value <= 0:
            raise UserError(f"{key} must be above zero; it is {value}.")
    for key in (*_NOT_NEGATIVE, *_FRACTIONS):
        if (value := attrgetter(key)(config)) is not None and value < 0:
            raise UserError(f"{key} cannot be negative; it is {value}.")
    for key in _FRACTIONS:
        if (value := attrgetter(key)(config)) >= 1:
            raise UserError(f"{key} must be below 1; it is {value}.")
    _check_model(config.model)
    _check_train(config.train)
    _check_trainer(config)


def check_for_task(config: RunConfig, task: Task) -> None:
    """Refuse settings that the task's objective would have to ignore."""
    if task.objective != "classification" and (config.train.label_smoothing or config.train.class_weights):
        raise UserError(
            f"train.label_smoothing and train.class_weights need classes, and '{task.name}' is a {task.objective} "
            "task. Leave them unset."
        )


def _check_model(model: ModelConfig) -> None:
    if model.backbone in catalog.STATE_SPACE_BACKBONES:
        _check_state_space(model)
        return
    if not is_import_path(model.backbone):
        require_choice("model.backbone", model.backbone, [*catalog.STATE_SPACE_BACKBONES, *catalog.BASELINES])
    if model.taps is not None and model.backbone != "longconv":
        raise UserError(f"model.taps cuts a convolution kernel, and {model.backbone} has none. Leave it unset.")
    if model.backbone == "longconv":
        _require_layer_args(model, ())
    if model.backbone == "transformer":
        _require_layer_args(model, ("n_heads",))
        heads = model.layer_args.get("n_heads", 4)
        if not isinstance(heads, int) or heads < 1 or model.d_model % heads:
            raise UserError(f"model.layer_args.n_heads={heads} must divide model.d_model={model.d_model}.")


def _check_state_space(model: ModelConfig) -> None:
    catalog.check_kernel(model.backbone, model.init, model.d_state, str(model.discretization), model.backend)
    _require_layer_args(model, ())
    parts, systems = catalog.mixture_parts(model.init), model.n_ssm or model.d_model
    if model.d_model % systems:
        raise UserError(f"model.n_ssm={systems} must divide model.d_model={model.d_model}.")
    if systems < len(parts):
        raise UserError(f"model.init={model.init} mixes {len(parts)} systems, so model.n_ssm cannot be {systems}.")
    if model.dt_min > model.dt_max:
        raise UserError(f"model.dt_min={model.dt_min} cannot exceed model.dt_max={model.dt_max}.")
    if "gaussian" in parts and (model.real_scale, model.imag_scale, model.clip_b) != (1, 1, None):
        raise UserError(
            "model.real_scale, model.imag_scale and model.clip_b act on the modes of a normal matrix, and "
            "model.init=gaussian has none. Set the scales to 1 and model.clip_b=null."
        )


def _require_layer_args(model: ModelConfig, accepted: tuple[str, ...]) -> None:
    for name in model.layer_args.keys() - accepted:
        takes = ", ".join(accepted) or "none"
        raise UserError(f"The {model.backbone} backbone has no model.layer_args.{name}; it takes {takes}.")


def _check_train(train: TrainConfig) -> None:
    if train.min_lr > train.lr:
        raise UserError(f"train.min_lr={train.min_lr} cannot exceed train.lr={train.lr}.")
    if train.class_weights not in (None, "balanced") and not _is_list_of_weights(train.class_weights):
        raise UserError(
            "train.class_weights takes balanced, or a list with a weight for each class, as in [1, 5]: none "
            f"negative, and not all zero. It is {train.class_weights!r}."
        )


def _is_list_of_weights(weights: object) -> bool:
    return (
        isinstance(weights, list)
        and all(type(weight) in (int, float) and 0 <= weight < math.inf for weight in weights)
        and any(weights)
    )


def _check_trainer(config: RunConfig) -> None:
    trainer = config.trainer
    parts = trainer.devices * trainer.nodes * trainer.accumulate
    if config.train.batch_size < parts:
        raise UserError(
            f"train.batch_size={config.train.batch_size} is the global batch, too small to share among "
            f"trainer.devices × trainer.nodes × trainer.accumulate = {parts} parts."
        )
    if trainer.precision == "16" and trainer.accelerator == "cpu":
        raise UserError("trainer.precision=16 needs a GPU. On a CPU, use trainer.precision=bf16.")
