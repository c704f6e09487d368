"""A table with an example in each row."""

import json
import tempfile
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, cast

from lra_bench.config.task import Task
from lra_bench.config.task_schema import UNLABELLED, as_list
from lra_bench.config.task_sources import TEXT_INPUTS, TableSource
from lra_bench.data.archives import plain_name, walk
from lra_bench.data.reading import Example, Origin, Reading, at
from lra_bench.data.sources import table_files
from lra_bench.data.sources.given_splits import paths_by_split, split_in, split_named
from lra_bench.data.sources.table_columns import Columns
from lra_bench.errors import UserError


def read(reading: Reading) -> Iterator[Example]:
    source = cast(TableSource, reading.task.source)
    columns = Columns([*map(str, as_list(source.input)), *label_columns(source)])
    reading.columns = columns.expanded
    for given, paths in paths_by_split(reading):
        with tempfile.TemporaryDirectory(dir=reading.scratch) as scratch:
            files = _copies(paths, Path(scratch), source.encoding)
            for file in files:
                split = given or (len(files) > 1 and split_in(file.name)) or "train"
                for origin, cells, inputs in rows_with_inputs(file, source, columns, reading.task.input.kind):
                    with at(origin):
                        target = _target(cells, columns, reading.task)
                    own = source.split and split_named(cells[source.split], origin)
                    yield Example(inputs, target, own or split, origin)


def label_columns(source: TableSource) -> list[str]:
    """The columns that only training needs."""
    return [str(name) for name in (*as_list(source.target), source.split) if name is not None]


def rows_with_inputs(
    file: table_files.TableFile, source: TableSource, columns: Columns, input_kind: str
) -> Iterator[tuple[Origin, dict[str, Any], tuple[Any, ...]]]:
    """Each row's place, its cells, and the one or two inputs that they make."""
    origin = None
    for origin, cells in table_files.rows(file, source, columns):
        with at(origin):
            spans = (columns.expanded[str(name)] for name in as_list(source.input))
            inputs = tuple(_input(cells, names, input_kind, source.decimal) for names in spans)
        yield origin, cells, inputs
    if origin is None:
        raise UserError(f"{file.origin} has no rows of data.")


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _copies(paths: list[Path], scratch: Path, encoding: str) -> list[table_files.TableFile]:
    explicit = {plain_name(path.as_posix()) for path in paths}  # These may have any suffix.
    members = walk(paths, lambda name: name in explicit or name.lower().endswith(table_files.SUFFIXES))
    files = [table_files.copy(member, scratch / str(index), encoding) for index, member in enumerate(members)]
    if not files:
        raise UserError(f"Found no table in {', '.join(map(str, paths))}. Save it as CSV, TSV, JSON Lines or Parquet.")
    return sorted(files, key=lambda file: (file.name, file.origin))


def _target(cells: dict[str, Any], columns: Columns, task: Task) -> list[Any]:
    source = cast(TableSource, task.source)
    if task.objective in UNLABELLED:
        return []
    names = [column for name in as_list(source.target) for column in columns.expanded[str(name)]]
    if task.objective == "regression":
        return [_number(cells[name], name, source.decimal) for name in names]
    return [cells[name] for name in names]


def _input(cells: dict[str, Any], names: list[str], kind: str, decimal: str) -> Any:
    values = [_present(cells[name], name) for name in names]
    if kind not in TEXT_INPUTS:
        if len(names) == 1:
            return _sequence(values[0], names[0], decimal)
        return [_number(value, name, decimal) for name, value in zip(names, values, strict=True)]
    if len(values) == 1 and isinstance(values[0], list | dict | bytes):
        return values[0]
    return " ".join(tidy(str(value)) for value in values)


def _present(cell: Any, name: str) -> Any:
    if cell is None or cell != cell or (isinstance(cell, str) and not cell.strip()):
        raise UserError(f"'{name}' is empty or NaN. Fill it in or remove the row.")
    return cell


def _number(cell: Any, name: str, decimal: str) -> Any:
    if not isinstance(_present(cell, name), str):
        return float(cell) if isinstance(cell, Decimal) else cell
    try:
        return float(cell.translate({ord(","): ".", ord("."): ","}) if decimal == "," else cell)
    except ValueError:
        hint = ", or set source.decimal: ','" if "," in cell and decimal == "." else ""
        raise UserError(
            f"'{name}' has '{cell.strip()[:40]}', which is not a number. Write it as 1234{decimal}5{hint}."
        ) from None


def _sequence(cell: Any, name: str, decimal: str) -> Any:
    """A cell with all the steps: a list, or numbers between commas or spaces."""
    if not isinstance(cell, str):
        return [_number(value, name, decimal) for value in cell] if isinstance(cell, list | tuple) else [cell]
    if cell.lstrip().startswith("[["):
        try:
            return json.loads(cell)
        except (ValueError, RecursionError) as error:
            raise UserError(f"'{name}' is not a list of lists of numbers, as in [[1, 2], [3, 4]].") from error
    body = cell.strip().removeprefix("[").removesuffix("]")
    parts = body.split(",") if "," in body and decimal == "." else body.split()
    return [_number(part, name, decimal) for part in parts]
