"""Merge settings into one complete, validated config.

Later layers win: the schema's defaults, the recipe, the recipe's entry for the task, the model file, overrides.
"""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lra_bench import resources
from lra_bench.catalog import STATE_SPACE_BACKBONES
from lra_bench.config.checks import STATE_SPACE_KEYS, check, check_for_task
from lra_bench.config.identity import finished_run_name
from lra_bench.config.schema import RunConfig, TrainConfig
from lra_bench.config.settings import FILE_KEYS, Settings, checked, to_config
from lra_bench.config.size import check_size
from lra_bench.config.structured import build
from lra_bench.config.task import Task, load_task
from lra_bench.config.yaml_file import read_yaml
from lra_bench.errors import UserError


@dataclass
class Recipe:
    source: str = ""  # Where the values come from.
    reproduced: bool = False  # Whether this project has reached the source's figures with them.
    listed_tasks_only: bool = False
    model: dict[str, Any] = field(default_factory=dict)
    train: dict[str, Any] = field(default_factory=dict)
    trainer: dict[str, Any] = field(default_factory=dict)
    tasks: dict[str, Any] = field(default_factory=dict)
    stand_ins: dict[str, str] = field(default_factory=dict)  # Tasks that borrow another task's entry.


def load_recipe(reference: str) -> Recipe:
    path = resources.find("recipe", reference)
    return build(Recipe, read_yaml(path), str(path))


class Resolver:
    """Resolves many runs while reading each task, recipe and model file once."""

    def __init__(self) -> None:
        self._tasks: dict[str, Task] = {}
        self._bases: dict[tuple[str | None, ...], Settings] = {}

    def task(self, reference: str) -> Task:
        if reference not in self._tasks:
            self._tasks[reference] = load_task(reference)
        return self._tasks[reference]

    def resolve(self, overrides: Settings) -> RunConfig:
        """`overrides` come from `parse_overrides` or `checked`."""
        files = tuple(overrides.get(key) for key in FILE_KEYS)
        if files not in self._bases:
            self._bases[files] = self._base(*files)
        settings = self._bases[files] | {key: value for key, value in overrides.items() if key not in FILE_KEYS}
        if settings["model.backbone"] not in STATE_SPACE_BACKBONES:
            # Dropping these lets a baseline share a sweep with state-space models, as one run for all of them.
            settings = {key: value for key, value in settings.items() if key not in STATE_SPACE_KEYS}
        config = _completed(to_config(settings))
        check_for_task(config, self.task(overrides["task"]))
        check_size(config)
        return config

    def _base(self, task_reference: str | None, model: str | None, recipe: str | None) -> Settings:
        if task_reference is None:
            raise UserError(f"Name a task with task=NAME. Choose from: {', '.join(resources.available('task'))}.")
        task = self.task(task_reference)
        recipe = recipe or ("published" if task.name in load_recipe("published").tasks else "small")
        model_file = resources.find("model", model or "dplr")
        return {
            "model.backbone": "dplr",
            **_recipe_settings(recipe, task),
            **_section_settings(read_yaml(model_file), str(model_file)),
            "task": task.reference,
            "recipe": str(Path(recipe).expanduser().resolve()) if resources.is_path(recipe) else recipe,
        }


def resolve(overrides: Mapping[str, Any]) -> RunConfig:
    """The config for these settings, given with dotted keys or nested: `{"task": "delay", "model.init": "lin"}`."""
    return Resolver().resolve(checked(overrides, "The settings"))


def config_to_dict(config: RunConfig) -> dict[str, Any]:
    return dataclasses.asdict(config)


def config_from_dict(content: Mapping[str, Any], origin: str) -> RunConfig:
    """Rebuild a stored config. It is complete, so no recipe or model file is read."""
    return _completed(to_config(checked(content, origin)))


def _completed(config: RunConfig) -> RunConfig:
    """Give each setting one spelling, so that equal runs have equal ids, and check the whole."""
    model = config.model
    if model.discretization is None and model.backbone in STATE_SPACE_BACKBONES:
        model.discretization = STATE_SPACE_BACKBONES[model.backbone].discretizations[0]
    if model.n_ssm == model.d_model:
        model.n_ssm = None
    config.trainer.precision = {"32-true": "32", "bf16-mixed": "bf16", "16-mixed": "16"}.get(
        config.trainer.precision, config.trainer.precision
    )
    check(config)
    _complete_train(config.train)
    return config


def _complete_train(train: TrainConfig) -> None:
    if isinstance(train.class_weights, list):
        train.class_weights = list(map(float, train.class_weights))
    if train.init_from is None:
        train.parent = None
    else:
        train.init_from = os.path.realpath(os.path.expanduser(train.init_from))  # noqa: PTH111
        train.parent = train.parent or finished_run_name(Path(train.init_from))


def _recipe_settings(reference: str, task: Task) -> Settings:
    recipe, origin = load_recipe(reference), f"The recipe {reference}"
    names = (recipe.stand_ins.get(name, name) for name in task.lineage)
    entry = next((recipe.tasks[name] for name in names if name in recipe.tasks), None)
    if entry is None and recipe.listed_tasks_only:
        raise UserError(f"recipe={reference} has no settings for the task '{task.name}'. Use recipe=small.")
    shared = {"model": recipe.model, "train": recipe.train, "trainer": recipe.trainer}
    return _section_settings(shared, origin) | _section_settings(entry or {}, origin)


def _section_settings(content: Any, origin: str) -> Settings:
    if not isinstance(content, Mapping) or any(not isinstance(content.get(key, {}), Mapping) for key in FILE_KEYS):
        raise UserError(f"{origin}: write settings under model, train or trainer, as in 'model: {{d_model: 64}}'.")
    return checked(content, origin)
