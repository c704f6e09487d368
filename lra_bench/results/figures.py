"""Three figures for each task: every seed as a point, learning curves, and score against cost."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from lra_bench.files import atomic_write
from lra_bench.results import words
from lra_bench.results.curves import Band, read_bands
from lra_bench.results.loading import Warn
from lra_bench.results.runs import Column
from lra_bench.results.summary import Group, Summary, shortfall

_MOST_ROWS = 12
_WIDTH = 7.5
# Okabe and Ito's colours, which stay apart for colour-blind readers. With the markers, 56 rows differ.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888")
_MARKERS = "os^Dv<>"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "lines.linewidth": 1.2,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
    "figure.constrained_layout.use": True,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "svg.hashsalt": "lra-bench",
}
_NO_DATE: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


@dataclass
class _Series:
    name: str
    group: Group
    colour: str
    marker: str


class _TaskFigures:
    def __init__(self, summary: Summary, column: Column) -> None:
        self.column, self.title = column, words.column_name(column, summary.columns)
        self.scale = 100 if column.metric == "accuracy" else 1
        self.metric = "accuracy (%)" if column.metric == "accuracy" else words.plain(column.metric or "score")
        cells = summary.cells_in(column)
        if len(cells) > _MOST_ROWS:
            self.title += f": the best {_MOST_ROWS} of {len(cells):,} rows on {column.selected_on}"
            cells = sorted(cells, key=lambda cell: shortfall(cell.chosen, column))[:_MOST_ROWS]
        # A row looks the same on every task, as far as there are styles to go round.
        rows = summary.rows if len(summary.rows) <= len(_COLOURS) * len(_MARKERS) else [cell.row for cell in cells]
        self.series = [
            _Series(
                textwrap.fill(words.row_name(cell.row, summary.by), 32, max_lines=3, placeholder="…"),
                cell.chosen,
                _COLOURS[rows.index(cell.row) % len(_COLOURS)],
                _MARKERS[rows.index(cell.row) % len(_MARKERS)],
            )
            for cell in cells
        ]
        self.scored = [series for series in self.series if series.group.scores]

    def seeds(self) -> Figure | None:
        if not self.scored:
            return None
        figure, [axes] = self._figure(1, 1.2 + 0.34 * len(self.series))
        for height, series in enumerate(self.series):
            scores, test = self.scale * np.array(list(series.group.scores.values())), series.group.test
            spread = np.linspace(-0.16, 0.16, len(scores)) if len(scores) > 1 else np.zeros(len(scores))
            axes.scatter(scores, height + spread, s=20, color=series.colour, marker=series.marker, zorder=3)
            if test.mean is not None and test.low is not None and test.high is not None:
                axes.barh(
                    height,
                    self.scale * (test.high - test.low),
                    0.6,
                    self.scale * test.low,
                    color=series.colour,
                    alpha=0.15,
                )
                axes.vlines(self.scale * test.mean, height - 0.3, height + 0.3, color=series.colour)
            if setbacks := words.setbacks(series.group.runs):
                axes.text(
                    1.01,
                    height,
                    "\n".join(setbacks),
                    va="center",
                    size=7,
                    transform=axes.get_yaxis_transform(),
                )
        axes.use_sticky_edges = False
        axes.autoscale_view()
        if self.scale == 100:
            self._mark_chance(axes)
            axes.set_xlim(*np.clip(axes.get_xlim(), -1, 101))
        axes.set_yticks(range(len(self.series)), [series.name for series in self.series])
        axes.set(ylim=(len(self.series) - 0.4, -0.6), xlabel=f"test {self.metric}: seeds, mean and 95% interval")
        axes.grid(False, axis="y")
        return figure

    def curves(self, warn: Warn) -> Figure | None:
        names = ("train/loss", f"val/{self.column.metric or 'loss'}")
        bands = [(series, read_bands(series.group.runs, names, warn)) for series in self.series]
        if not (drawn := [series for series, found in bands if found]):
            return None
        figure, panels = self._figure(2, 3.2, legend=drawn)
        labels = (
            "training loss",
            f"{'test' if self.column.selected_on == 'test' else 'validation'} {self.metric}",
        )
        for axes, name, label, scale in zip(panels, names, labels, (1, self.scale), strict=True):
            shown = [(series, found[name]) for series, found in bands if name in found]
            for series, band in shown:
                _draw_band(axes, band, scale, series)
            axes.set(xlabel="step (mean and range over seeds)", ylabel=label)
            axes.set_xlim(left=0)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            _use_log_if_wide(axes, [scale * band.mean for _, band in shown])
        return figure

    def cost(self) -> Figure | None:
        costs = {"parameters": "parameters", "train_seconds": "training time (s)"}
        if not (drawn := [series for series in self.scored if any(series.group.cost[name] for name in costs)]):
            return None
        figure, panels = self._figure(2, 3.2, legend=drawn)
        panels[1].sharey(panels[0])
        panels[0].set_ylabel(f"test {self.metric}, mean ± deviation")
        for axes, (name, label) in zip(panels, costs.items(), strict=True):
            for series in drawn:
                if cost := series.group.cost[name]:
                    mean, std = (self.scale * (value or 0) for value in (series.group.test.mean, series.group.test.std))
                    axes.errorbar(cost, mean, std, color=series.colour, marker=series.marker, elinewidth=1)
            axes.set_xlabel(label)
            axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: words.quantity(value)))
        return figure

    def _figure(self, panels: int, height: float, legend: list[_Series] | None = None) -> tuple[Figure, list[Axes]]:
        figure = Figure(figsize=(_WIDTH, height + 0.2 * (len(legend or ()) // 3)))
        figure.suptitle(textwrap.fill(self.title, 90, max_lines=2, placeholder="…"), weight="bold")
        if legend:
            handles = [Line2D([], [], color=series.colour, marker=series.marker, markersize=5) for series in legend]
            columns = 4 if max(len(series.name) for series in legend) <= 20 else 3
            figure.legend(
                handles,
                [series.name for series in legend],
                loc="outside lower center",
                ncols=columns,
                frameon=False,
            )
        return figure, list(figure.subplots(1, panels, squeeze=False)[0])

    def _mark_chance(self, axes: Axes) -> None:
        runs = [run for series in self.series for run in series.group.runs]
        if chance := next((run.chance for run in runs if run.at_chance), None):
            axes.axvline(100 * chance, color="#666666", linestyle=":", linewidth=1)
            axes.text(
                100 * chance,
                1,
                "chance",
                ha="center",
                va="bottom",
                size=7,
                transform=axes.get_xaxis_transform(),
            )


def _draw_band(axes: Axes, band: Band, scale: float, series: _Series) -> None:
    steps, colour = band.steps, series.colour
    axes.plot(steps, scale * band.mean, color=colour, marker=series.marker, ms=4, markevery=1 + len(steps) // 8)
    shade, width = (axes.fill_between, 0) if len(steps) > 1 else (axes.vlines, 5)
    shade(steps, scale * band.lowest, scale * band.highest, color=colour, alpha=0.2, lw=width)


def _use_log_if_wide(axes: Axes, curves: list[np.ndarray]) -> None:
    """So that a run that blew up does not flatten the others."""
    if curves and 0 < 100 * min(map(np.min, curves)) < max(map(np.max, curves)):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


@contextmanager
def _styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def draw(summary: Summary, column: Column, warn: Warn) -> dict[str, Figure]:
    """Those of `seeds`, `curves` and `cost` that have anything to show."""
    with _styled():
        task = _TaskFigures(summary, column)
        figures = {"seeds": task.seeds(), "curves": task.curves(warn), "cost": task.cost()}
    return {name: figure for name, figure in figures.items() if figure}


def encode(figure: Figure, file_format: str) -> bytes:
    content = io.BytesIO()
    with _styled():
        figure.savefig(content, format=file_format, dpi=200, metadata=_NO_DATE[file_format])
    return content.getvalue()


def save_figures(summary: Summary, folder: Path, warn: Warn) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    taken: set[str] = set()
    for column in summary.columns:
        name = words.column_name(column, summary.columns).replace(", unofficial", "")
        stem = base = re.sub(r"[^a-z0-9_]+", "-", name.lower())[:80].strip("-") or "task"
        if stem in taken:
            stem = f"{base}.{len(taken)}"
        taken.add(stem)
        for kind, figure in draw(summary, column, warn).items():
            for file_format in ("png", "pdf"):
                with atomic_write(folder / f"{stem}-{kind}.{file_format}") as file:
                    file.write(encode(figure, file_format))
