"""The rows of CSV, TSV, JSON Lines and Parquet files, through DuckDB.

DuckDB's own guess at a file's dialect drops every row above a ragged one, as if they were a title. So the
header is found by the names of the task's columns, and the rest is read strictly.
"""

import io
import json
import re
import shutil
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb

from lra_bench.config.task_sources import Table
from lra_bench.data.archives import MAX_LINE_BYTES, Member, intact
from lra_bench.data.sources.table_columns import Columns
from lra_bench.errors import UserError

_JSON = (".jsonl", ".ndjson", ".json")
_PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".tab", *_JSON, *_PARQUET)

_SEPARATORS = (",", "\t", ";", "|")
_HEADER_WITHIN = 50  # Rows.
_END = "\x03end"  # Our own last row: an open quote would swallow it.

Row = tuple[str, dict[str, Any]]  # Where it stands, and its cells under the names in `Columns`.


@dataclass
class TableFile:
    """A copy that DuckDB can open, whatever archive and encoding it came in."""

    name: str
    origin: str
    path: Path
    line_numbers: array = field(default_factory=lambda: array("q"))  # Of the lines that are not empty.


def copy(member: Member, path: Path, encoding: str) -> TableFile:
    file = TableFile(member.name.rpartition("/")[2].lower(), member.origin, path)
    with intact(member.origin):
        if file.name.endswith(_PARQUET):
            with path.open("wb") as target:
                shutil.copyfileobj(member.stream, target)
            return file
        try:
            _copy_text(io.TextIOWrapper(member.stream, encoding), file)
        except (UnicodeError, LookupError) as error:
            raise UserError(
                f"{member.origin} is not {encoding} text. Save it as UTF-8, or set source.encoding "
                "(cp1252 or utf-16, say)."
            ) from error
    return file


def _copy_text(text: io.TextIOWrapper, file: TableFile) -> None:
    with file.path.open("w", encoding="utf-8", newline="") as target:
        line = "\n"
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES), ""), 1):
            if len(line) == MAX_LINE_BYTES:
                raise UserError(f"{file.origin}, line {number} is over the limit of {MAX_LINE_BYTES >> 20} MiB.")
            if number == 1:
                line = line.removeprefix("\ufeff")
            target.write(line)
            if line.strip(None if file.name.endswith(_JSON) else "\n"):
                file.line_numbers.append(number)
        if not file.name.endswith(_JSON):
            target.write(f"{_END}\n" if line.endswith("\n") else f"\n{_END}\n")


def rows(file: TableFile, source: Table, columns: Columns) -> Iterator[Row]:
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as database:
        try:
            if file.name.endswith(_PARQUET):
                yield from _parquet_rows(database, file, columns)
            elif file.name.endswith(_JSON):
                yield from _json_rows(database, file, columns)
            else:
                yield from _csv_rows(database, file, source, columns)
        except duckdb.Error as error:
            raise UserError(_explained(str(error).replace(str(file.path), file.name), file)) from error


def _explained(message: str, file: TableFile) -> str:
    if not (line := re.search(r"CSV Error on Line: (\d+)", message)):
        return f"{file.origin} cannot be read. {message.splitlines()[0][:300]}"
    if "quote" in message.partition("Possible")[0].rstrip().rpartition("\n")[2]:
        return f"{file.origin}, row {line[1]}: {_OPEN_QUOTE}"
    return f"{file.origin}, row {line[1]} has more cells than the header. {_QUOTE_CELLS}"


_OPEN_QUOTE = (
    'a quote is not closed at the end of its cell. Write a quote inside a cell as "", or set '
    "source.quoted: false if quotes are ordinary characters."
)
_QUOTE_CELLS = "Give every row the same cells, and put quotes round any that holds the separator."


def _fetched(result: duckdb.DuckDBPyConnection) -> Iterator[tuple[Any, ...]]:
    while chunk := result.fetchmany(256):
        yield from chunk


def _parquet_rows(database: duckdb.DuckDBPyConnection, file: TableFile, columns: Columns) -> Iterator[Row]:
    described = database.execute("DESCRIBE FROM read_parquet(?)", [str(file.path)]).fetchall()
    places = columns.places([name for name, *_ in described], file.origin)
    wanted = ", ".join(f"#{place + 1}" for place in places.values())
    selected = database.execute(f"SELECT {wanted} FROM read_parquet(?)", [str(file.path)])
    for number, cells in enumerate(_fetched(selected), 1):
        yield f"{file.origin}, row {number}", dict(zip(places, cells, strict=True))


def _json_rows(database: duckdb.DuckDBPyConnection, file: TableFile, columns: Columns) -> Iterator[Row]:
    # As whole objects, since inferred column types would turn text that looks like a date into one.
    layout = "auto" if file.name.endswith(".json") else "newline_delimited"
    query = "FROM read_json_objects(?, format = ?, maximum_object_size = ?, ignore_errors = ?)"
    objects = database.execute(query, [str(file.path), layout, MAX_LINE_BYTES, layout != "auto"])
    for index, (text,) in enumerate(_fetched(objects)):
        origin = f"{file.origin}, row {index + 1 if layout == 'auto' else file.line_numbers[index]}"
        try:
            record = json.loads(text or "null")  # DuckDB gives NULL for a line that is not JSON.
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise UserError(f'{origin} is not a valid JSON object, such as {{"text": "...", "label": 1}}.')
        cells = list(record.values())
        yield origin, {name: cells[place] for name, place in columns.places(list(record), origin).items()}


def _csv_records(
    database: duckdb.DuckDBPyConnection, file: TableFile, separator: str, quoted: bool, strict: bool
) -> Iterator[list[str]]:
    """The cells that each row has, however many."""
    with file.path.open(encoding="utf-8") as text:
        width = 2 + max(line.count(separator) for line in islice(text, 4 * _HEADER_WITHIN))
    result = database.execute(
        """FROM read_csv($path, delim = $separator, quote = $quote, escape = $quote, columns = $columns,
            strict_mode = $strict, max_line_size = $longest, buffer_size = $longest, new_line = '\\n',
            nullstr = '\x02', null_padding = true, header = false, auto_detect = false, parallel = false)""",
        {
            "path": str(file.path),
            "separator": separator,
            "quote": '"' if quoted else "",
            "columns": {f"c{index}": "VARCHAR" for index in range(width)},
            "strict": strict,
            "longest": min(MAX_LINE_BYTES, file.path.stat().st_size + 4096),
        },
    )
    return ([cell for cell in cells if cell is not None] for cells in _fetched(result))


def _find_header(
    database: duckdb.DuckDBPyConnection, file: TableFile, source: Table, columns: Columns
) -> tuple[str, int, Sequence[str]]:
    """The separator, the number of rows up to and with the header, and the header."""
    candidates = [
        (separator, count, cells)
        for separator in ([source.separator] if source.separator else _SEPARATORS)
        for count, cells in enumerate(
            islice(_csv_records(database, file, separator, source.quoted, strict=False), _HEADER_WITHIN), 1
        )
        if cells != [_END]
    ]
    if not candidates:
        raise UserError(f"{file.origin} has no rows.")
    if names := source.columns:
        fits = [separator for separator, _, cells in candidates if len(cells) == len(names)]
        return max(fits or [candidates[0][0]], key=fits.count), 0, names
    return max(candidates, key=lambda found: (columns.count_in(found[2]), len(found[2]) > 1, -found[1]))


def _csv_rows(database: duckdb.DuckDBPyConnection, file: TableFile, source: Table, columns: Columns) -> Iterator[Row]:
    separator, skipped, header = _find_header(database, file, source, columns)
    places = columns.places(header, file.origin)
    width = max(place for place, name in enumerate(header, 1) if name.strip())
    lines = breaks = 0  # So far: lines that are not empty, and line breaks inside cells.
    for count, cells in enumerate(_csv_records(database, file, separator, source.quoted, strict=True), 1):
        if cells == [_END]:
            return
        origin = _origin(file, lines, breaks)
        inner = [cell.split("\n")[1:] for cell in cells if "\n" in cell]
        lines += 1 + sum(1 + sum(map(bool, parts[:-1])) for parts in inner)
        breaks += sum(map(len, inner))
        if count <= skipped or cells == header or not any(cell.strip() for cell in cells):
            continue
        if cells[-1].rstrip().endswith(_END):
            raise UserError(f"{origin}: {_OPEN_QUOTE}")
        if len(cells) < width or any(cell.strip() for cell in cells[len(header) :]):
            raise UserError(f"{origin} has {len(cells)} cell(s), and the header has {width}. {_QUOTE_CELLS}")
        yield origin, {name: cells[place] for name, place in places.items()}
    raise UserError(f"{_origin(file, lines, breaks)}: {_OPEN_QUOTE}")


def _origin(file: TableFile, lines: int, breaks: int) -> str:
    """The row as a spreadsheet numbers it, and the line if an editor would show another number."""
    line = file.line_numbers[min(lines, len(file.line_numbers) - 1)]
    return f"{file.origin}, row {line - breaks}" + (f" (line {line})" if breaks else "")
