"""What an import reports about each split."""

from itertools import combinations
from typing import Any

import numpy as np

from lra_bench.config.task_sources import SPLITS


def describe(lengths: np.ndarray, truncated: int, targets: np.ndarray, classes: list[str] | None) -> dict[str, Any]:
    return {
        "lengths": {"min": int(lengths.min()), "median": int(np.median(lengths)), "max": int(lengths.max())},
        "truncated": truncated,
        "class_counts": classes and np.bincount(targets, minlength=len(classes)).tolist(),
    }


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
