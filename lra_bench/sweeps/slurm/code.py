"""Tell whether a queued job would run the code that was there when it was submitted."""

from collections.abc import Iterable
from pathlib import Path

from lra_bench.config.plugins import file_digest, module_file
from lra_bench.errors import UserError

_PACKAGE = Path(__file__).resolve().parents[2]
SOURCE_SUFFIXES = (".py", ".cpp", ".hpp")  # The C++ is compiled inside the job.


def code_digests(plugins: Iterable[str] = ()) -> dict[str, str]:
    """Digests of this package's files, by relative path, and of each plug-in's module, by absolute path."""
    sources = sorted(path for suffix in SOURCE_SUFFIXES for path in _PACKAGE.rglob(f"[!.]*{suffix}"))
    files = [str(path.relative_to(_PACKAGE)) for path in sources]
    files += [str(file) for file in map(module_file, plugins) if file]
    return {file: file_digest(_PACKAGE / file) for file in files}


def require_unchanged(submitted: dict[str, str]) -> None:
    if changed := [file for file, digest in submitted.items() if file_digest(_PACKAGE / file) != digest]:
        more = f" and {len(changed) - 3} more" if len(changed) > 3 else ""
        raise mismatch(f"the code has changed ({', '.join(changed[:3])}{more})")


def mismatch(change: str) -> UserError:
    return UserError(f"Mismatch: {change} since this run was submitted. Run the sweep again.")
