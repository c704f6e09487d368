"""Plain rows as a terminal table."""

from collections.abc import Collection, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_rows(title: str, rows: Sequence[Sequence[str]], right_aligned: Collection[int] = ()) -> None:
    """The first row is the heading. Every cell is text, never Rich's markup."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(rows[0]):
        table.add_column(Text(heading), justify="right" if index in right_aligned else "left", overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    Console().print(Text(title, "bold"), table, "")
