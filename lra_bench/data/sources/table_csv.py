"""The rows of a CSV or TSV file.

A guess at a file's dialect can drop every row above a ragged one, as if they were a title. So the header and the
separator are found by the names of the wanted columns, and the rest is read strictly.
"""

import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice, tee
from pathlib import Path
from typing import Any, NamedTuple

from lra_bench.config.task_sources import TableSource
from lra_bench.data.archives import MAX_LINE_BYTES
from lra_bench.data.reading import Origin
from lra_bench.data.sources.table_columns import Columns, Row
from lra_bench.errors import UserError

_SEPARATORS = (",", "\t", ";", "|")
_HEADER_WITHIN = 50  # Rows.
_STAND_IN = "\ud800"  # For a separator of several characters, which `csv` does not take. No text holds it.
_OPEN_QUOTE = (
    'a quote is not closed at the end of its cell. Write a quote inside a cell as "", or set '
    "source.quoted: false if quotes are ordinary characters."
)


class _Record(NamedTuple):
    row: int  # As a spreadsheet numbers it.
    line: int  # As an editor does.
    cells: list[str]
    is_well_quoted: bool


class _Header(NamedTuple):
    separator: str
    row: int  # 0 if the file has none.
    names: list[str]


def csv_rows(path: Path, name: str, source: TableSource, columns: Columns) -> Iterator[Row]:
    """`path` holds UTF-8 with plain line ends, and `name` is what users know it by."""
    header = _find_header(path, name, source, columns)
    places = columns.places(header.names, name)
    width = max(place for place, column in enumerate(header.names, 1) if column.strip())
    for row, line, cells, is_well_quoted in _records(path, header.separator, source.quoted):
        if row <= header.row:
            continue
        origin = Origin(name, row, "row {}" if row == line else f"row {{}} (line {line})")
        if not is_well_quoted:
            raise UserError(f"{origin}: {_OPEN_QUOTE}")
        if cells == header.names or not any(map(str.strip, cells)):
            continue
        if len(cells) < width or any(map(str.strip, cells[len(header.names) :])):
            raise UserError(
                f"{origin} has {len(cells)} cell(s), and the header has {width}. Give every row the same cells, "
                "and put quotes round any that holds the separator."
            )
        yield origin, {column: cells[place] for column, place in places.items()}


def _find_header(path: Path, name: str, source: TableSource, columns: Columns) -> _Header:
    separators = [source.separator.replace(r"\t", "\t")] if source.separator else _SEPARATORS
    candidates = [
        _Header(separator, record.row, record.cells)
        for separator in separators
        for record in islice(_records(path, separator, source.quoted), _HEADER_WITHIN)
    ]
    if not candidates:
        raise UserError(f"{name} has no rows.")
    best = max(candidates, key=lambda each: (columns.count_in(each.names), len(each.names) > 1, -each.row))
    if source.columns and not (columns.ignored and columns.are_all_in(best.names)):
        return _given_header(candidates, source.columns, columns)
    if len(best.names) == 1:  # With one column, a comma separates nothing.
        return best._replace(separator=_STAND_IN)
    return best


def _given_header(candidates: list[_Header], names: list[str], columns: Columns) -> _Header:
    """For a file with no header: the separator that gives the most rows a cell for each name."""
    fits = [each for each in candidates if len(each.names) == len(names)]
    if columns.ignored and not any(each.row == candidates[0].row for each in fits):
        names = columns.without_ignored(names)
        fits = [each for each in candidates if len(each.names) == len(names)]
    separators = [each.separator for each in fits or candidates[:1]]
    return _Header(max(separators, key=separators.count), 0, names)


def _records(path: Path, separator: str, quoted: bool) -> Iterator[_Record]:
    """Every row that is not an empty line."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    delimiter = separator if len(separator) == 1 else _STAND_IN
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    parse = partial(csv.reader, delimiter=delimiter, quoting=quoting, skipinitialspace=delimiter != " ")
    # `strict` refuses even spaces after a closing quote, so it checks a copy of the lines without them.
    padded_quote = re.compile(f'" +(?={re.escape(delimiter)}|$)')
    with path.open(encoding="utf-8") as file:
        lines, copies = tee(line.replace(separator, delimiter) for line in file)
        reader = parse(lines)
        checker = parse((padded_quote.sub('"', line) for line in copies), strict=True)
        row, line = 0, 1
        try:
            for row, cells in enumerate(reader, 1):
                is_well_quoted = _reads_a_row(checker)
                if delimiter != separator:
                    cells = [cell.replace(delimiter, separator) for cell in cells]
                if cells:
                    yield _Record(row, line, cells, is_well_quoted)
                line = reader.line_num + 1
        except csv.Error:  # An open quote has swallowed more than a cell can hold.
            yield _Record(row + 1, line, [], is_well_quoted=False)


def _reads_a_row(reader: Iterator[list[str]]) -> bool:
    try:
        next(reader, None)
    except csv.Error:
        return False
    return True
