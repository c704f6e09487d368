"""Merge settings into one complete, validated config.

Later layers win: the schema's defaults, the recipe, the recipe's entry for the task, the model file, overrides.
"""

import dataclasses
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lra_bench import resources
from lra_bench.config.backbones import completed, declared, entry_of, unread_keys
from lra_bench.config.checks import check, check_for_task
from lra_bench.config.identity import finished_run_name
from lra_bench.config.schema import ModelConfig, RunConfig, TrainConfig
from lra_bench.config.settings import FILE_KEYS, Settings, checked, to_config
from lra_bench.config.size import check_size
from lra_bench.config.structured import build
from lra_bench.config.task import Task, load_task
from lra_bench.config.yaml_file import read_yaml
from lra_bench.errors import UserError
from lra_bench.files import expand_home
from lra_bench.imports import is_import_path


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
        self._model_files: dict[str | None, Settings] = {}
        self._reads: dict[str, list[str] | None] = {}
        self._named: set[tuple[str, str]] = set()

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
        model_file, backbone = self._model_file(overrides.get("model")), settings["model.backbone"]
        settings["model.reads"] = self._declared_keys(backbone)
        if backbone != model_file.get("model.backbone", backbone):
            settings["model.label"] = overrides.get("model.label")  # The file's is another layer's.
        # Dropping these lets a baseline share a sweep with state-space models, as one run for all of them.
        unread = unread_keys(backbone, settings["model.reads"])
        config = _completed(to_config({key: value for key, value in settings.items() if key not in unread}))
        self._name_unread(unread & {*model_file, *overrides}, config.model)
        check_for_task(config, self.task(overrides["task"]))
        check_size(config)
        return config

    def _base(self, task_reference: str | None, model: str | None, recipe: str | None) -> Settings:
        if task_reference is None:
            raise UserError(f"Name a task with task=NAME. Choose from: {', '.join(resources.available('task'))}.")
        task = self.task(task_reference)
        recipe = recipe or ("published" if task.name in load_recipe("published").tasks else "small")
        return {
            "model.backbone": ModelConfig.backbone,
            **_recipe_settings(recipe, task),
            **self._model_file(model),
            "task": task.reference,
            "recipe": str(expand_home(recipe).resolve()) if resources.is_path(recipe) else recipe,
        }

    def _model_file(self, reference: str | None) -> Settings:
        if reference not in self._model_files:
            self._model_files[reference] = model_settings(reference or ModelConfig.backbone)
        return self._model_files[reference]

    def _declared_keys(self, backbone: str) -> list[str] | None:
        if is_import_path(backbone) and backbone not in self._reads:
            self._reads[backbone] = None
            with suppress(UserError):  # `check_plugins` refuses a layer that cannot be imported, before any run.
                entry = declared(backbone)
                self._reads[backbone] = sorted(entry.keys) if entry else None
        return self._reads.get(backbone)

    def _name_unread(self, keys: set[str], model: ModelConfig) -> None:
        """Once for each, and only those that the user set: a recipe serves every backbone."""
        if new := sorted(key for key in keys if (model.backbone, key) not in self._named):
            self._named.update((model.backbone, key) for key in new)
            remedy = " To get a key, the layer declares it in its Backbone." if is_import_path(model.backbone) else ""
            print(
                f"Note: {model.label or model.backbone} does not read {', '.join(new)}. Runs that differ only "
                f"there are one run.{remedy}",
                file=sys.stderr,
            )


def model_settings(reference: str) -> Settings:
    """What the model file with this name or path sets. One that names a user's layer also labels it."""
    path = resources.find("model", reference)
    settings = _section_settings(read_yaml(path), str(path))
    is_users_layer = is_import_path(settings.get("model.backbone", ""))
    return {"model.label": path.stem} | settings if is_users_layer else settings


def resolve(overrides: Mapping[str, Any]) -> RunConfig:
    """The config for these settings, given with dotted keys or nested: `{"task": "delay", "model.init": "lin"}`."""
    return Resolver().resolve(checked(overrides, "The settings"))


def config_to_dict(config: RunConfig) -> dict[str, Any]:
    return dataclasses.asdict(config)


def recorded_config(config: RunConfig) -> dict[str, Any]:
    """`config_to_dict` without the settings that the backbone does not read."""
    content, unread = config_to_dict(config), unread_keys(config.model.backbone, config.model.reads)
    content["model"] = {name: value for name, value in content["model"].items() if f"model.{name}" not in unread}
    return content


def config_from_dict(content: Mapping[str, Any], origin: str) -> RunConfig:
    """Rebuild a stored config. It is complete, so no recipe or model file is read."""
    return _completed(to_config(checked(content, origin)))


def _completed(config: RunConfig) -> RunConfig:
    """Give each setting one spelling, so that equal runs have equal ids, and check the whole."""
    config.model = completed(config.model, entry_of(config.model))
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
