"""A report for the terminal. A table that is too wide continues below, and no figure is ever cut."""

import sys
import textwrap
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from lra_bench.results import remarks
from lra_bench.results.loading import Plans, load
from lra_bench.results.report import Report, build_report
from lra_bench.results.tables import ReportTable, tables
from lra_bench.results.words import plain

Line = list[str]


class Warnings(list[str]):
    """Each is printed once, as it comes."""

    def add(self, message: str) -> None:
        if message not in self:
            self.append(message)
            print(f"Warning: {plain(message)}", file=sys.stderr)


def print_table(folders: Sequence[Path], plans: Plans, only: Collection[str]) -> None:
    """Print the report on the runs named in `only`."""
    print_report(build_report(load(folders, Warnings().add, plans, only), ()), Console())


def print_report(report: Report, console: Console) -> None:
    def show(text: str, style: str = "") -> None:
        console.print(Text(text, style), soft_wrap=True)

    def say(text: str, style: str = "") -> None:
        show(textwrap.fill(text, max(console.width, 20), subsequent_indent="  ", break_on_hyphens=False), style)

    for table in tables(report):
        say(table.title, "bold")
        for text, style in _parts(table, console.width) if table.rows else ():
            show(text, style)
        for note in table.notes:
            say(note)
        console.print()
    say(remarks.on_all_runs(report.runs))


def _parts(table: ReportTable, width: int) -> Iterator[tuple[str, str]]:
    """Blocks of lines, each with its style."""
    stacks = [heading.split("\n") for heading in table.headings]
    headings = [[stack[line] if line < len(stack) else "" for stack in stacks] for line in range(max(map(len, stacks)))]
    rows, published = ([[entry.text for entry in row] for row in block] for block in (table.rows, table.published))
    published = [["Published", *[""] * (len(stacks) - 1)], *published] if published else []
    widths = [max(map(cell_len, column)) for column in zip(*headings, *rows, *published, strict=True)]
    for part, columns in enumerate(_fitting(widths, width)):
        if part:
            yield "", ""
        used = sum(widths[column] for column in columns)
        gap = " " * (2 if used + 2 * (len(columns) - 1) <= width else 1)
        rule = "─" * min(width, used + len(gap) * (len(columns) - 1))
        yield _aligned(headings, columns, widths, gap), "bold"
        yield rule, "dim"
        yield _aligned(rows, columns, widths, gap), ""
        if published:
            yield rule, "dim"
            yield _aligned(published, columns, widths, gap), "italic"
        yield rule, "dim"


def _fitting(widths: list[int], width: int) -> list[list[int]]:
    """The columns of each part. The names of the rows are in all."""
    parts = [[0, 1]]
    for column in range(2, len(widths)):
        if sum(widths[each] + 1 for each in parts[-1]) + widths[column] > width:
            parts.append([0])
        parts[-1].append(column)
    return parts


def _aligned(lines: list[Line], columns: list[int], widths: list[int], gap: str) -> str:
    def padded(line: Line, column: int) -> str:
        padding = " " * (widths[column] - cell_len(line[column]))
        return padding + line[column] if column else line[column] + padding

    texts = (gap.join(padded(line, column) for column in columns).rstrip() for line in lines)
    return "\n".join(filter(None, texts))
