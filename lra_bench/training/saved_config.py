"""The `config.yaml` in a run's folder: complete, so it replays the run without any recipe."""

from pathlib import Path

import yaml

from lra_bench.config.resolve import config_from_dict, config_to_dict
from lra_bench.config.schema import RunConfig
from lra_bench.config.settings import Settings, flatten
from lra_bench.config.yaml_file import read_yaml
from lra_bench.errors import UserError
from lra_bench.files import write_text
from lra_bench.runs import RunFolder

FORMAT_VERSION = 1


def write_config(path: Path, config: RunConfig) -> None:
    content = {"format_version": FORMAT_VERSION, **config_to_dict(config)}
    write_text(path, yaml.safe_dump(content, sort_keys=False, allow_unicode=True))


def read_config(path: Path, overrides: Settings | None = None) -> RunConfig:
    """`path` is the file, or the run's folder."""
    overrides = overrides or {}
    for key in overrides.keys() & {"model", "recipe"}:
        raise UserError(
            f"A saved config is complete, so {key}= has nothing to fill in. Change single keys, such as "
            "model.d_model=64, or leave out --config."
        )
    file = RunFolder(path).config_file if path.is_dir() else path
    if not file.is_file():
        raise UserError(f"{file} does not exist. Name the folder of one run, as `lra-bench train` prints it.")
    content = read_yaml(file)
    version = content.pop("format_version", None)
    if not isinstance(version, int):
        raise UserError(f"{file} has no format_version, so it is not the config.yaml of a run.")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{file} has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade lra-bench."
        )
    return config_from_dict(flatten(content) | overrides, str(file))
