"""Share this machine's cores and GPUs among the runs of a local sweep."""

import os
from collections.abc import Iterable


def threads_per_job(jobs: int) -> str:
    """Each run's OMP_NUM_THREADS: the user's own, or else an equal share of the cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return os.environ.get("OMP_NUM_THREADS", str(max(1, cores // jobs)))


def least_busy(gpus: list[str], in_use: Iterable[str], count: int) -> list[str]:
    """`in_use` names a GPU once for each run on it."""
    return sorted(gpus, key=list(in_use).count)[:count]
