"""Float64 references that share nothing with the package."""

import numpy as np
import scipy.signal


def recurrence(A, B, C, dt, rule, length):
    """C Āˡ B̄ as (directions, channels, length), with SciPy's discretisation."""
    A, B, C, dt = (np.asarray(part.detach().cpu()) for part in (A, B, C, dt))
    systems = [
        scipy.signal.cont2discrete((a, b[:, None], b[None], 0), step, rule) for a, b, step in zip(A, B, dt, strict=True)
    ]
    transition, state = (np.stack([system[part] for system in systems]) for part in (0, 1))
    taps = []
    for _ in range(length):
        taps.append((C * state[..., 0]).sum(-1))
        state = transition @ state
    return np.stack(taps, -1)


def worst_error(actual, expected):
    """The largest relative L2 error of a channel."""
    difference = np.asarray(actual.detach().cpu()) - np.asarray(expected)
    return (np.linalg.norm(difference, axis=-1) / np.linalg.norm(expected, axis=-1)).max()


def kernel_error(kernel, length, rate=1.0):
    A, B, C, dt = kernel.continuous()
    return worst_error(kernel(length, rate), recurrence(A, B, C, dt / rate, kernel.discretization, length))
