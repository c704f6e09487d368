"""`list`."""

from collections.abc import Callable, Iterator
from typing import Annotated

import typer

from lra_bench import catalog, resources
from lra_bench.errors import UserError, require_choice

app = typer.Typer()

Rows = Iterator[list[str]]


@app.command("list")
def list_names(
    section: Annotated[
        str | None,
        typer.Argument(help="tasks, models, initializations, recipes, sweeps, profiles or settings."),
    ] = None,
) -> None:
    """Show the tasks, models, initializations, recipes, sweeps and cluster profiles at hand."""
    from lra_bench.cli.tables import print_rows

    sections: dict[str, Callable[[], Rows]] = {
        "tasks": _tasks,
        "models": _models,
        "initializations": _initializations,
        "recipes": _recipes,
        "sweeps": lambda: _files("sweep"),
        "profiles": lambda: _files("profile"),
    }
    if section:
        sections["settings"] = _settings
        require_choice("The section", section, sections)
    for name in [section] if section else sections:
        print_rows(name.capitalize(), list(sections[name]()))


def _tasks() -> Rows:
    from lra_bench.config.task import load_task

    yield ["task=", "What it is"]
    for name in resources.available("task"):
        try:
            yield [name, load_task(name).description]
        except UserError as error:
            yield [name, f"Invalid. {error}"]


def _models() -> Rows:
    known = catalog.STATE_SPACE_BACKBONES | catalog.BASELINES
    yield ["model=", "What it is", "Discretization", "Backend"]
    for name, path in resources.available("model").items():
        backbone = known.get(name, catalog.Backbone(str(path)))
        yield [name, backbone.summary, ", ".join(backbone.discretizations), ", ".join(backbone.backends)]


def _initializations() -> Rows:
    def support(backbone: str, init: str) -> str:
        if catalog.refusal(backbone, init):
            return "refused"
        rank = catalog.INITIALIZATIONS[init].rank
        return f"drops rank {rank}" if backbone == "diagonal" and rank else "exact"

    yield ["model.init=", *catalog.STATE_SPACE_BACKBONES, "What it is"]
    for name, init in catalog.INITIALIZATIONS.items():
        yield [name, *(support(backbone, name) for backbone in catalog.STATE_SPACE_BACKBONES), init.summary]
    yield ["legs+fout", "", "", "", "A mixture: the channels take the parts in turn"]
    yield ["module:name", "", "", "", "Your own function, by import path"]


def _recipes() -> Rows:
    from lra_bench.config.resolve import load_recipe

    yield ["recipe=", "Reproduced here", "Source"]
    for name in resources.available("recipe"):
        try:
            recipe = load_recipe(name)
            yield [name, "yes" if recipe.reproduced else "no", recipe.source]
        except UserError as error:
            yield [name, "", f"Invalid. {error}"]


def _files(kind: resources.Kind) -> Rows:
    from lra_bench.config.yaml_file import read_yaml

    yield ["Name", "What it is"]
    for name, path in resources.available(kind).items():
        try:
            yield [name, str(read_yaml(path).get("description", path))]
        except UserError as error:
            yield [name, f"Invalid. {error}"]


def _settings() -> Rows:
    import json

    from lra_bench.config.resolve import config_to_dict
    from lra_bench.config.schema import RunConfig
    from lra_bench.config.settings import FILE_KEYS, flatten

    yield ["Key", "Before any recipe"]
    for key, value in flatten(config_to_dict(RunConfig())).items():
        if key not in FILE_KEYS:
            yield [key, json.dumps(value).strip('"')]
