"""Everything that a report says, before it takes a format."""

from collections.abc import Sequence
from dataclasses import dataclass

from lra_bench.config.settings import KEYS
from lra_bench.errors import UserError, suggest
from lra_bench.results.comparison import Comparisons, compare
from lra_bench.results.published import Published, published_figures
from lra_bench.results.runs import Run
from lra_bench.results.summary import Summary, summarize

_DEFAULT_BY = ("model.backbone", "model.init")


@dataclass
class Report:
    runs: list[Run]
    summary: Summary
    comparisons: Comparisons | None
    published: list[Published]
    warnings: Sequence[str]


def build_report(
    runs: list[Run],
    by: Sequence[str] = (),
    baseline: str | None = None,
    published: str = "related",
    warnings: Sequence[str] = (),
) -> Report:
    known = set(KEYS).union(*(run.config for run in runs)) - {"model.layer_args"}
    # Tasks are always the columns.
    keys = [_checked(key.strip(), known, "--by") for text in by for key in text.split(",") if key.strip() != "task"]
    keys = keys or list(_DEFAULT_BY)
    if baseline is None:
        summary, comparisons = summarize(runs, list(dict.fromkeys(keys))), None
    else:
        key, _, value = baseline.partition("=")
        if not value or key in ("task", "seed", "train.select_on"):
            raise UserError(
                f"--baseline cannot be '{baseline}'. Write KEY=VALUE, such as model.init=legs. "
                "Runs are paired within one task, seed and selection rule."
            )
        key = _checked(key, known, "--baseline")
        summary = summarize(runs, list(dict.fromkeys([*keys, key])))
        comparisons = compare(summary, key, value)
    backbones = {run.config["model.backbone"] for run in runs}
    return Report(runs, summary, comparisons, published_figures(published, backbones, summary.columns), warnings)


def _checked(key: str, known: set[str], option: str) -> str:
    if key not in known:
        same_name = sorted(valid for valid in known if valid.endswith(f".{key}"))
        hint = f"Did you mean '{same_name[0]}'?" if same_name else suggest(key, sorted(known))
        raise UserError(f"{option}: no run has the key '{key}'. {hint}")
    return "model.backbone" if key == "model" else key
