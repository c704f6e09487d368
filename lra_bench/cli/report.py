"""`lra-bench report`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from typer.core import TyperCommand

from lra_bench.errors import UserError, require_choice
from lra_bench.files import write_output

if TYPE_CHECKING:
    from lra_bench.results.report import Report

app = typer.Typer()

_FORMATS = {".txt": "table", ".md": "md", ".csv": "csv", ".tex": "latex", ".json": "json", ".html": "html"}
_SECTIONS = ("model", "train", "trainer", "pretraining")


class _ReportCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """`--average` takes any number of words, as no option of Typer's can. It leaves any folders after it."""
        spelled: list[str] = []
        for word in args:
            is_task = spelled and spelled[-1].startswith("--average=") and not word.startswith("-")
            is_folder = Path(word).exists() and (args[0].startswith("-") or Path(word).name != word)
            spelled.append(
                "--average=" if word == "--average" else f"--average={word}" if is_task and not is_folder else word
            )
        return super().parse_args(ctx, spelled)


@app.command(cls=_ReportCommand)
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Folders of runs, at any depth.")],
    file_format: Annotated[
        str | None,
        typer.Option("--format", metavar="FORMAT", help="table, md, csv, latex, json or html."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY ...", help="The settings that name a row; model and model.init by default."),
    ] = None,
    choose: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY,...", help="Show only the value of this setting that is best on validation."),
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="KEY=VALUE", help="Compare each row with this one, seed by seed.")
    ] = None,
    average: Annotated[
        list[str] | None,
        typer.Option(metavar="[TASK ...]", help="Add a column with the mean over these tasks, or over all."),
    ] = None,
    published: Annotated[
        str, typer.Option(metavar="WHICH", help="Published figures to show: related, all or none.")
    ] = "related",
    timings: Annotated[
        bool, typer.Option(help="Show time, throughput and memory. Leave them out if the runs shared their machines.")
    ] = True,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write here. Its suffix gives the default format.")
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save each task's figures, as PNG and PDF.")
    ] = None,
    x: Annotated[
        str | None,
        typer.Option("--x", metavar="KEY", help="Plot the score against a setting, task.KEY, cost.KEY or length."),
    ] = None,
    y: Annotated[str | None, typer.Option("--y", metavar="KEY", help="With --x: a heat map over both.")] = None,
    name: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="Rename a row, a task, a value, a key or a metric. Can be repeated."),
    ] = None,
    highlight: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Make a model or a row stand out in figures and the page. Can be repeated."),
    ] = None,
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Of the report and its figures; '' leaves figures without.")
    ] = None,
    x_label: Annotated[str | None, typer.Option(metavar="TEXT", help="The name of the axis of --x.")] = None,
    y_label: Annotated[str | None, typer.Option(metavar="TEXT", help="The name of that figure's other axis.")] = None,
    label: Annotated[
        str | None,
        typer.Option("--label", metavar="LABEL", help="LaTeX's label for the first table, and the stem of the others."),
    ] = None,
) -> None:
    """Summarize runs: a row for each model, a column for each task."""

    from lra_bench.results.load.finding import load
    from lra_bench.results.report import Warnings, Wording, build_report
    from lra_bench.results.tables.terminal import print_report
    from lra_bench.sweeps.state.status import planned_runs

    suffix = output.suffix.lower() if output else ""
    if suffix and not file_format and suffix not in _FORMATS:
        raise UserError(f"A report cannot be saved as {suffix}. Use one of {', '.join(_FORMATS)}, or give --format.")
    file_format = file_format or _FORMATS.get(suffix, "table")
    require_choice("--format", file_format, _FORMATS.values())
    if output and output.is_dir():
        raise UserError(f"--output takes a file, and {output} is a folder.")
    if x and not figures and file_format != "html":
        raise UserError("--x draws a figure. Add --figures DIR to save it, or --output FILE.html for the page.")
    if not x and (x_label, y_label) != (None, None):
        raise UserError("--x-label and --y-label are for the figure of --x. To rename a metric anywhere, use --name.")
    if highlight and not figures and file_format != "html":
        raise UserError("--highlight is for figures. Add --figures DIR, or --output FILE.html for the page.")
    if label and file_format != "latex":
        raise UserError("--label is for LaTeX. Add --format latex, or --output FILE.tex.")
    if by:
        folders, by = _with_trailing_keys(folders, by)
    warnings = Warnings()
    wording = Wording(name or (), title, x_label, y_label, label, highlight or ())
    tasks = [task for listed in average for task in listed.split(",") if task] if average else None
    runs = [run if timings else run.without_timings() for run in load(folders, warnings.add, planned_runs)]
    built = build_report(runs, by or (), baseline, published, warnings, x, y, wording, choose or (), tasks)
    if output:
        write_output(output, _render(built, file_format).encode())
        print(f"Wrote {output}", file=sys.stderr)
    elif file_format == "table":
        print_report(built, Console())
    else:
        sys.stdout.buffer.write(_render(built, file_format).encode())
    if figures:
        from lra_bench.results.figures.drawing import save_figures

        for saved in save_figures(built, figures):
            print(f"Wrote {figures / saved}.png and .pdf", file=sys.stderr)  # Standard output may hold the report.


def _with_trailing_keys(arguments: list[Path], by: list[str]) -> tuple[list[Path], list[str]]:
    """In `--by model train.lr`, the second key arrives among the folders."""
    from lra_bench.config.settings import KEYS

    def is_key(path: Path) -> bool:
        return not path.exists() and (str(path) in KEYS or str(path).partition(".")[0] in _SECTIONS)

    folders = [path for path in arguments if not is_key(path)] or arguments[:1]
    return folders, by + [str(path) for path in arguments if path not in folders]


def _render(report: "Report", file_format: str) -> str:
    from lra_bench.results import export
    from lra_bench.results.tables.latex import latex
    from lra_bench.results.tables.markdown import markdown
    from lra_bench.results.tables.terminal import as_text

    if file_format == "html":
        from lra_bench.results.page.page import page

        return page(report)
    writers = {"table": as_text, "md": markdown, "latex": latex, "csv": export.as_csv, "json": export.as_json}
    return writers[file_format](report)
