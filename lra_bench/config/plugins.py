"""The user's own layer and initializations. A run's name holds their import paths, so edits need watching."""

import hashlib
import sys
from collections.abc import Mapping
from pathlib import Path

from lra_bench.catalog import mixture_parts
from lra_bench.config.schema import ModelConfig
from lra_bench.imports import import_object, is_import_path


def import_paths(model: ModelConfig) -> list[str]:
    return [name for name in (model.backbone, *mixture_parts(model.init)) if is_import_path(name)]


def module_file(import_path: str) -> Path | None:
    module = sys.modules.get(getattr(import_object(import_path), "__module__", ""))
    return Path(file) if (file := getattr(module, "__file__", None)) else None


def file_digest(path: Path | None) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16] if path and path.is_file() else ""


def plugin_digests(model: ModelConfig) -> dict[str, str]:
    """Of each plug-in's module, by import path."""
    return {path: file_digest(module_file(path)) for path in import_paths(model)}


def edited_plugins(model: ModelConfig, recorded: Mapping[str, str]) -> list[str]:
    return [path for path, digest in plugin_digests(model).items() if recorded.get(path, digest) != digest]


def warn_of_edits(edited: list[str], runs: str) -> None:
    """Only a warning: the edit may be to a comment, or to another class in the module."""
    if edited:
        print(
            f"Warning: the module of {', '.join(edited)} has been edited since {runs}. To train the new code, "
            "give it another name or use another --out.",
            file=sys.stderr,
        )
