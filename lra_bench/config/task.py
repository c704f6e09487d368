"""A task: one YAML file that says where examples come from, how they are encoded and how they are scored."""

from dataclasses import dataclass

from lra_bench import resources
from lra_bench.config.structured import digest
from lra_bench.config.yaml_file import read_yaml


@dataclass(frozen=True)
class Task:
    name: str
    reference: str  # The name of a bundled task, or the absolute path of a user's file.
    lineage: tuple[str, ...]  # Its own name, then those of the tasks that it extends.
    version: int
    digest: str  # Of the definition, without paths, prose or values at their default.
    description: str


def load_task(reference: str) -> Task:
    path = resources.find("task", reference)
    content = read_yaml(path)
    bundled = path.parent == resources.bundled_folder("task")
    return Task(path.stem, path.stem if bundled else str(path), (path.stem,), 1, digest(content), "")
