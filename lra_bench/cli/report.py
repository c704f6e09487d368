import statistics
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def report(folders: Annotated[list[Path], typer.Argument(metavar="DIR...")]) -> None:
    """Summarize the runs under these folders."""
    print_table(folders)


def print_table(folders: Sequence[Path], by: Sequence[str] = (), only: Collection[str] | None = None) -> None:
    """Print the terminal table, of the runs named in `only` if it is given."""
    from rich.console import Console
    from rich.table import Table

    from lra_bench.config.settings import flatten
    from lra_bench.results.record import RunFolder

    keys = ["model.backbone" if key == "model" else key for key in by or ("model", "model.init")]
    scores = defaultdict(list)
    for path in sorted(path for folder in folders for path in Path(folder).rglob("result.json")):
        record = RunFolder(path.parent).read_record()
        if record and record.status == "completed" and (only is None or record.name in only):
            settings = flatten(record.config)
            row = (record.task["name"], *(str(settings.get(key)) for key in keys))
            scores[row].append(record.metrics["test"][record.selection.get("metric", "accuracy")])
    table = Table("task", *keys, "test", "n")
    for row, values in scores.items():
        table.add_row(*row, f"{statistics.fmean(values):.4f}", str(len(values)))
    Console(markup=False).print(table)
