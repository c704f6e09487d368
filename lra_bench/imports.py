"""Users' own functions and classes, named by import path."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from lra_bench.errors import UserError


def is_import_path(name: str) -> bool:
    return ":" in name or "." in name


def import_object(path: str) -> Any:
    """Resolve `package.module:name`, looking among installed packages and then in the working folder."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise UserError(
            f"Cannot import '{path}': {error}. Write it as package.module:name, with the module "
            "installed, on PYTHONPATH or in the working folder."
        ) from error
