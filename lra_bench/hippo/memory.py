"""The online HiPPO-LegS memory: c′(t) = (A c + B f(t)) / t."""

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike, NDArray

from lra_bench.errors import UserError

_CHUNK = 4096
_NARROW = 1e-7  # Below this width, a difference quotient loses more to rounding than the trapezoid rule does.


class LegSMemory:
    """Holds the `n` Legendre coefficients of a stream's whole history, in constant memory.

    The signal is linear between its samples, and its history starts at the first. For such a signal the
    equation has a closed solution over any stretch of time, so samples are absorbed a chunk at a time, with no
    step size and no error of discretisation.
    """

    def __init__(self, n: int) -> None:
        if n < 1:
            raise UserError(f"A memory needs at least one coefficient, not {n}.")
        self._norms = np.sqrt(2 * np.arange(n) + 1)
        self._nodes, weights = legendre.leggauss(n)
        self._weighted_basis = weights[:, None] * self._basis(self._nodes)
        self._antiderivatives = legendre.legint(np.diag(self._norms)).T
        self._second_antiderivatives = legendre.legint(np.diag(self._norms), 2).T
        self._coefficients = np.zeros(n)
        self._start = 0.0
        # The last sample absorbed, then those that wait for a full chunk.
        self._times: list[float] = []
        self._values: list[float] = []

    def update(self, values: ArrayLike, times: ArrayLike | None = None) -> None:
        """Take one sample or several. Times must rise; by default each is one after the last."""
        values = np.atleast_1d(np.asarray(values, dtype=float))
        if times is None:
            times = (self._times[-1] + 1 if self._times else 0) + np.arange(values.size)
        times = np.atleast_1d(np.asarray(times, dtype=float))
        if values.ndim != 1 or times.shape != values.shape:
            raise UserError(f"Give one time for each value: the shapes are {times.shape} and {values.shape}.")
        if not (np.isfinite(values).all() and np.isfinite(times).all()):
            raise UserError("Every time and value must be a finite number.")
        if (np.diff(times, prepend=self._times[-1] if self._times else -np.inf) <= 0).any():
            raise UserError("Each time must be later than the one before it.")
        if not self._times and values.size:
            self._start, self._coefficients[0] = times[0], values[0]
        for first in range(0, values.size, _CHUNK):
            self._times += times[first : first + _CHUNK].tolist()
            self._values += values[first : first + _CHUNK].tolist()
            if len(self._times) >= _CHUNK:
                self._absorb()

    @property
    def coefficients(self) -> NDArray[np.float64]:
        """(n,), for everything seen so far."""
        self._absorb()
        return self._coefficients.copy()

    def reconstruct(self, times: ArrayLike, n: int | None = None) -> NDArray[np.float64]:
        """The remembered signal at `times`, which lie between the first sample and the latest.

        With `n`, from the first `n` coefficients: A is triangular, so they are all that a smaller memory holds.
        """
        times = np.asarray(times, dtype=float)
        if not self._times or ((times < self._start) | (times > self._times[-1])).any():
            raise UserError("A memory reconstructs only times between its first sample and its latest.")
        span = self._times[-1] - self._start or 1.0
        return legendre.legval(2 * (times - self._start) / span - 1, (self.coefficients * self._norms)[:n])

    def _absorb(self) -> None:
        if len(self._times) < 2:
            return
        elapsed = np.array(self._times) - self._start
        fractions = elapsed / elapsed[-1]
        self._coefficients = self._squeezed(fractions[0]) + self._projection(2 * fractions - 1, self._values)
        del self._times[:-1], self._values[:-1]

    def _squeezed(self, fraction: float) -> NDArray[np.float64]:
        """The old history in the first `fraction` of the interval: fraction⁻ᴬ c, by exact Gauss quadrature."""
        squeezed_basis = self._basis(fraction * (self._nodes + 1) - 1)
        return fraction / 2 * (self._weighted_basis @ self._coefficients) @ squeezed_basis

    def _projection(self, points: NDArray[np.float64], values: list[float]) -> NDArray[np.float64]:
        """½ ∫ f · basis between the first and last of `points`, integrating by parts twice."""
        widths, rises = np.diff(points), np.diff(values)
        is_narrow = widths < _NARROW
        slopes = np.divide(rises, widths, out=np.zeros_like(rises), where=~is_narrow)
        first_weights = -np.convolve(rises * is_narrow, [0.5, 0.5])
        first_weights[[0, -1]] += [-values[0], values[-1]]
        second_weights = np.diff(slopes, prepend=0, append=0)
        first, second = [first_weights, second_weights] @ legendre.legvander(points, len(self._norms) + 1)
        return (self._antiderivatives @ first[:-1] + self._second_antiderivatives @ second) / 2

    def _basis(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(legendre.legvander(points, len(self._norms) - 1) * self._norms, dtype=np.float64)
