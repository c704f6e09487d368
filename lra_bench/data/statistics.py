"""What an import measures and reports."""

import math
from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np

from lra_bench.config.task_sources import SPLITS

_DIGITS = 7  # Of a deviation. Later ones may depend on the processor, and a fingerprint must not.


def mean_and_deviation(
    blocks: Iterable[np.ndarray], sample: bool = False, if_constant: float = 1.0
) -> tuple[list[float], list[float]]:
    """Of each column, over the rows of all the blocks. The variance of a `sample` divides by one row fewer."""
    origin, count, total, squares = None, 0, 0.0, 0.0
    for block in blocks:
        # Measured from the first row, so that a large offset cannot swamp the spread.
        origin = block[0].astype(np.float64) if origin is None else origin
        shifted = block - origin
        count, total, squares = count + len(block), total + shifted.sum(axis=0), squares + (shifted**2).sum(axis=0)
    shift = np.asarray(total) / count
    variances = np.maximum(squares - count * shift**2, 0) / max(1, count - 1 if sample else count)
    deviations = [each or if_constant for each in np.sqrt(variances).tolist()]
    places = [_DIGITS - 1 - math.floor(math.log10(each or 1)) for each in deviations]
    return list(map(round, (origin + shift).tolist(), places)), list(map(round, deviations, places))


def describe(lengths: np.ndarray, truncated: int, targets: np.ndarray, classes: list[str] | None) -> dict[str, Any]:
    return {
        "lengths": {"min": int(lengths.min()), "median": int(np.median(lengths)), "max": int(lengths.max())},
        "truncated": truncated,
        "class_counts": classes and _class_counts(targets, len(classes)).tolist(),
    }


def _class_counts(targets: np.ndarray, count: int) -> np.ndarray:
    if targets.ndim == 2:  # A column for each label.
        return np.count_nonzero(targets, axis=0)
    return np.bincount(targets[targets >= 0], minlength=count)


def overlap(hashes: dict[str, list[tuple[bytes, ...]]]) -> list[dict[str, Any]]:
    """For each two splits, how many examples of the later one the earlier one also has.

    `hashes` has one hash for each sequence of each example. A pair counts in either order, and `documents`
    counts the examples of which either sequence occurs.
    """
    found = []
    for earlier, later in combinations(SPLITS, 2):
        examples = {frozenset(example) for example in hashes[earlier]}
        documents = {document for example in hashes[earlier] for document in example}
        found.append(
            {
                "split": later,
                "with": earlier,
                "examples": sum(frozenset(example) in examples for example in hashes[later]),
                "documents": sum(not documents.isdisjoint(example) for example in hashes[later]),
            }
        )
    return found
