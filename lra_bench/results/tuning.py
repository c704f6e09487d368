"""Choose among the settings of one row: which may compete, which wins, and whether the search was wide enough."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lra_bench.results.groups import Group, differing_keys
from lra_bench.results.runs import PRETRAINING, Column, Value, is_number

# More of any of these nearly always wins, so choosing over them would hide an unfair comparison.
BUDGET_AND_SIZE = (
    "train.epochs",
    "train.max_steps",
    "model.parameters",
    "model.d_model",
    "model.n_layers",
    "model.d_state",
)


class Candidate(NamedTuple):
    group: Group
    seeds: frozenset[int] = frozenset()  # Those on which it lost to the ones before it. Empty if it shared none.


def keys_kept_apart(groups: Sequence[Group], column: Column) -> list[str]:
    """The keys in which these settings differ and over which nothing may be chosen."""
    if len(groups) == 1:
        return []
    keys = differing_keys(groups)
    if column.selected_on == "test":  # There is no validation score to choose by.
        return keys
    searches = defaultdict(list)
    for group in groups:
        if group.trial:
            searches[group.trial.search].append(group)
    if searches:  # A tuned study says what it searches. All else is a cell of its grid.
        searched = {key for candidates in searches.values() for key in differing_keys(candidates)}
        return [key for key in keys if key not in searched]
    return [key for key in keys if key.replace(f"{PRETRAINING}.", "") in BUDGET_AND_SIZE]


def ranked(groups: Sequence[Group], column: Column) -> list[Candidate]:
    """Best on validation first. A study's own winner leads, as it alone was given the other seeds."""
    if len(groups) == 1:
        return [Candidate(groups[0])]
    shortfalls = _shortfalls(groups, column)
    scored = _by_elimination([group for group in groups if shortfalls[id(group)]], shortfalls)
    unscored = sorted((group for group in groups if not shortfalls[id(group)]), key=lambda group: str(group.settings))
    candidates = scored + list(map(Candidate, unscored))
    return sorted(candidates, key=lambda each: not (each.group.trial and each.group.trial.has_won))


def edges(winner: Group, groups: Sequence[Group]) -> dict[str, str]:
    """The numeric keys at whose `lowest` or `highest` the winner lies. Nothing lies below zero to be tried."""
    if not winner.completed:
        return {}
    keys = differing_keys(groups)
    if winner.trial:
        return {key: side for key, side in winner.trial.edges.items() if key in keys}
    found = {}
    for key in keys:
        value: Value = winner.settings.get(key)
        tried = {each for group in groups if is_number(each := group.settings.get(key))}
        if is_number(value) and len(tried) > 1 and value != 0 and value in (min(tried), max(tried)):
            found[key] = "lowest" if value == min(tried) else "highest"
    return found


def shortfall(group: Group, column: Column) -> float:
    """A key that sorts the best mean on validation first."""
    return math.inf if group.val is None else -column.sign * group.val


def _shortfalls(groups: Sequence[Group], column: Column) -> dict[int, dict[int, float]]:
    """For each group's id, each completed seed's validation score, signed so that lower is better."""
    is_defined = any(group.val is not None for group in groups)
    name, sign = (f"val/{column.metric}", -column.sign) if is_defined else ("val/loss", 1)
    return {
        id(group): {run.seed: sign * value for run in group.completed if (value := run.metrics.get(name)) is not None}
        for group in groups
    }


def _by_elimination(groups: list[Group], shortfalls: Mapping[int, Mapping[int, float]]) -> list[Candidate]:
    """Drop the worst on the seeds that all the remaining settings share, until none is left.

    A mean over other seeds is no fair rival: a winner's falls back as seeds are added, while a loser keeps its luck.
    """

    def standing(group: Group, seeds: frozenset[int]) -> tuple[float, int, float, str]:
        own = shortfalls[id(group)]
        used = seeds or own.keys()
        loss = sum(run.metrics.get("val/loss") or 0 for run in group.completed if run.seed in used) / len(used)
        return statistics.fmean(own[seed] for seed in used), -len(own), loss, str(group.settings)

    remaining, shared = list(groups), None
    holders = Counter(seed for group in groups for seed in shortfalls[id(group)])
    dropped = []
    while remaining:
        if (seeds := frozenset(seed for seed, count in holders.items() if count == len(remaining))) != shared:
            shared = seeds
            remaining.sort(key=lambda group: standing(group, seeds))
        dropped.append(Candidate(remaining.pop(), seeds))
        holders.subtract(shortfalls[id(dropped[-1].group)].keys())
    return dropped[::-1]
