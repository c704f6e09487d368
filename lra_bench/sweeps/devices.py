"""Share this machine's cores and GPUs among the runs of a local sweep."""

import os
import shutil
import subprocess
from collections.abc import Iterable


def threads_per_job(jobs: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores // jobs)


def visible_gpus() -> list[str]:
    """Names for `$CUDA_VISIBLE_DEVICES`, found without starting CUDA."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        names = os.environ["CUDA_VISIBLE_DEVICES"].replace(",", " ").split()
        return [name for name in names if name != "-1"]
    if not shutil.which("nvidia-smi"):
        return []
    query = subprocess.run(["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"], capture_output=True, text=True)
    return query.stdout.split() if query.returncode == 0 else []


def least_busy(gpus: list[str], in_use: Iterable[str], count: int) -> list[str]:
    """`in_use` names a GPU once for each run on it."""
    return sorted(gpus, key=list(in_use).count)[:count]
