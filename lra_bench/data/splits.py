"""Which examples fall in which split. The training seed has no say."""

import numpy as np

from lra_bench.config.task_schema import Splits
from lra_bench.config.task_sources import SPLITS
from lra_bench.errors import UserError


def assign(given: list[str], usable: np.ndarray, shares: Splits) -> dict[str, np.ndarray]:
    """The rows of each split. Those that the source lacks are cut from train, as S4's `random_split` does.

    Rows that are not `usable` leave afterwards, so that one damaged file moves no other example.
    """
    names = np.array(given)
    rows = {split: np.flatnonzero(names == split) for split in SPLITS}
    if lacking := [split for split in ("val", "test") if not len(rows[split])]:
        pool = rows["train"][_permutation(len(rows["train"]), shares.seed)]
        sizes = [max(1, int(round(getattr(shares, split) * len(pool), 6))) for split in lacking]
        ends = np.cumsum([max(0, len(pool) - sum(sizes)), *sizes[:-1]])
        rows.update(zip(["train", *lacking], np.split(pool, ends), strict=True))
    rows = {split: members[usable[members]] for split, members in rows.items()}
    for split in SPLITS:
        if not len(rows[split]):
            raise UserError(f"The {usable.sum()} usable example(s) leave none for the {split} split. Supply more.")
    return rows


def _permutation(count: int, seed: int) -> np.ndarray:
    import torch

    return torch.randperm(count, generator=torch.Generator().manual_seed(seed)).numpy()
