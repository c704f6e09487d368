"""The name of a run: readable, and unique to its scientific settings."""

import re

from lra_bench.catalog import STATE_SPACE_BACKBONES
from lra_bench.config.schema import RunConfig
from lra_bench.config.structured import departures, digest
from lra_bench.config.task import Task
from lra_bench.errors import UserError


def run_name(config: RunConfig, task: Task) -> str:
    """For example `smnist-dplr-legs-seed0-3fa4c1d20b`. Paths, workers and devices play no part."""
    model = config.model
    run_id = digest({"task": [task.name, task.version, task.digest], "settings": departures(config)})[:10]
    init = [model.init] if model.backbone in STATE_SPACE_BACKBONES else []
    words = [task.name, model.backbone, *init, f"seed{config.seed}", run_id]
    return "-".join(re.sub(r"[^A-Za-z0-9+-]+", "_", word)[:40] for word in words)


def namesakes(first: str, second: str) -> UserError:
    return UserError(
        f"The tasks {first} and {second} would share their runs, because a run is named for its task's file "
        "and not for any path. Give one file another name."
    )
