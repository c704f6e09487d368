"""Which row leads on a task, and which rows the seeds can tell from it."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field

from lra_bench.results.statistics import LEVEL, SEEDS_TO_FIND, estimate, holm, p_value
from lra_bench.results.summary import Row


@dataclass
class Finding:
    """Each list has the best mean first. Rows without a score are in none."""

    leaders: list[Row] = field(default_factory=list)  # They share the best mean.
    close: list[Row] = field(default_factory=list)  # A paired test does not tell them from the first leader.
    untested: list[Row] = field(default_factory=list)  # They share too few seeds with it for a test.
    behind: list[Row] = field(default_factory=list)

    @property
    def has_rivals(self) -> bool:
        return len(self.leaders) + len(self.close) + len(self.untested) + len(self.behind) > 1

    def standing(self, row: Row) -> str:
        """`best`, `close`, `untested`, `behind`, or nothing for a row that has no score or no rival."""
        kinds = {"best": self.leaders, "close": self.close, "untested": self.untested, "behind": self.behind}
        return next((kind for kind, rows in kinds.items() if self.has_rivals and row in rows), "")


def find(scores: Mapping[Row, Mapping[int, float]], sign: int = 1) -> Finding:
    """`scores` has each row's by seed, and `sign` is -1 if lower is better. Holm's method corrects over the rows."""
    means = {row: sign * statistics.fmean(own.values()) for row, own in scores.items() if own}
    rows = sorted(means, key=lambda row: (-means[row], -len(scores[row])))
    if not rows:
        return Finding()
    best = scores[rows[0]]
    finding = Finding(leaders=[row for row in rows if means[row] == means[rows[0]]])
    leads = {}
    for row in rows[len(finding.leaders) :]:
        lead = estimate([sign * (best[seed] - score) for seed, score in scores[row].items() if seed in best])
        if lead.n >= SEEDS_TO_FIND:
            leads[row] = lead
        else:
            finding.untested.append(row)
    adjusted = holm([p_value(lead) or 0 for lead in leads.values()])
    for (row, lead), p in zip(leads.items(), adjusted, strict=True):
        (finding.behind if p < LEVEL and (lead.mean or 0) > 0 else finding.close).append(row)
    return finding
