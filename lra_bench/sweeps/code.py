"""Tell whether a queued job would run the code that was there when it was submitted."""

import hashlib
import sys
from collections.abc import Iterable
from pathlib import Path

import lra_bench
from lra_bench.catalog import mixture_parts
from lra_bench.config.schema import ModelConfig
from lra_bench.errors import UserError
from lra_bench.imports import import_object, is_import_path

_PACKAGE = Path(lra_bench.__file__).resolve().parent


def import_paths(model: ModelConfig) -> list[str]:
    """The user's own layer and initializations."""
    return [name for name in (model.backbone, *mixture_parts(model.init)) if is_import_path(name)]


def code_digests(plugins: Iterable[str] = ()) -> dict[str, str]:
    """Digests of this package's files, by relative path, and of each plug-in's module, by absolute path."""
    files = [str(path.relative_to(_PACKAGE)) for path in sorted(_PACKAGE.rglob("*.py"))]
    modules = (sys.modules.get(getattr(import_object(path), "__module__", "")) for path in plugins)
    files += [file for module in modules if (file := getattr(module, "__file__", None))]
    return {file: _digest(file) for file in files}


def require_unchanged(submitted: dict[str, str]) -> None:
    if changed := [file for file, digest in submitted.items() if _digest(file) != digest]:
        more = f" and {len(changed) - 3} more" if len(changed) > 3 else ""
        raise mismatch(f"the code has changed ({', '.join(changed[:3])}{more})")


def mismatch(change: str) -> UserError:
    return UserError(f"Mismatch: {change} since this run was submitted. Run the sweep again.")


def _digest(file: str) -> str:
    path = _PACKAGE / file
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16] if path.is_file() else ""
