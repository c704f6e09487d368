"""The sliding-window memories, LegT and FouT, whose window has length 2."""

import numpy as np
import scipy.signal
from numpy.polynomial import legendre
from numpy.typing import NDArray

from lra_bench.hippo import matrices

WINDOW = 2.0


def remember_window(measure: str, n: int, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Feed one window of evenly spaced `values` to "legt" or "fout", and rebuild them from its `n` coefficients."""
    A, B = (part.numpy() for part in {"legt": matrices.legt, "fout": matrices.fout}[measure](n))
    times = np.linspace(0, WINDOW, len(values))
    # The memory starts as if the first value had always held. For both, a constant is the first coefficient.
    start = np.eye(n)[0] * values[0]
    _, _, states = scipy.signal.lsim((A, B[:, None], np.zeros((1, n)), 0), values, times, start)
    state, ages = np.atleast_1d(states[-1]), WINDOW - times
    if measure == "legt":
        return legendre.legval(1 - ages, state * np.sqrt(2 * np.arange(n) + 1))
    angles = np.pi * np.outer(ages, np.arange(n) // 2)
    basis = np.where(np.arange(n) % 2, np.sin(angles), np.cos(angles)) * np.where(np.arange(n), np.sqrt(2), 1)
    return basis @ state
