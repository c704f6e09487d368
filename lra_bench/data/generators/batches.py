"""Draw batches side by side, with an output that depends on the seed alone."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

Drawn = TypeVar("Drawn")

_MOST_WORKERS = 8  # By default; beyond this, threads mostly wait for the interpreter.


def seeded_batches(draw: Callable[[np.random.Generator], Drawn], seed: int, workers: int | None) -> Iterator[Drawn]:
    """Call `draw` for ever, each time with a random stream of its own, and yield the results in order.

    Threads suffice, as NumPy and Pillow release the interpreter, and they need no `__main__` guard.
    """
    workers = workers or min(_MOST_WORKERS, _usable_cores())
    with ThreadPoolExecutor(workers) as pool:
        jobs = (pool.submit(draw, np.random.default_rng([seed, index])) for index in itertools.count())
        running = deque(itertools.islice(jobs, workers))
        while True:
            yield running.popleft().result()
            running.append(next(jobs))


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
