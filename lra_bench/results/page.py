"""A report as one HTML page that needs nothing else."""

import base64
from pathlib import Path

import jinja2

from lra_bench.results import figures, remarks, words
from lra_bench.results.loading import Warn
from lra_bench.results.report import Report
from lra_bench.results.tables import ReportTable, tables

_DESCRIPTIONS = {
    "seeds": "The test score of each seed",
    "curves": "Learning curves",
    "cost": "Test score against parameters and training time",
}


def page(report: Report, warn: Warn) -> str:
    def pictures(table: ReportTable) -> dict[str, str]:
        drawn = figures.draw(report.summary, table.column, warn) if table.column else {}
        return {
            _DESCRIPTIONS[kind]: base64.b64encode(figures.encode(figure, "svg")).decode()
            for kind, figure in drawn.items()
        }

    sections = [(table, pictures(table)) for table in tables(report)]
    source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, keep_trailing_newline=True)
    return template.render(
        sections=sections, total=remarks.on_all_runs(report.runs), warnings=map(words.plain, report.warnings)
    )
