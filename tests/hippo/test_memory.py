import tracemalloc

import numpy as np
import pytest
import scipy.integrate
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

from lra_bench.errors import UserError
from lra_bench.hippo import LegSMemory, legs


def signal(t):
    return np.sin(7 * t) + np.cos(19 * t) / 2


def remembered(n, values, times=None):
    memory = LegSMemory(n)
    memory.update(values, times)
    return memory


def projection(n, times, values):
    """Gauss quadrature between each two samples, exact for a signal that is linear there."""
    nodes, weights = scipy.special.roots_legendre(n // 2 + 2)
    widths = np.diff(times)[:, None]
    points = times[:-1, None] + widths * (nodes + 1) / 2
    weighted = np.interp(points, times, values) * widths * weights / 2 / np.ptp(times)
    scaled = 2 * (points - times[0]) / np.ptp(times) - 1
    return [np.sqrt(2 * k + 1) * (weighted * scipy.special.eval_legendre(k, scaled)).sum() for k in range(n)]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 24), st.integers(2, 60), st.integers(0, 2**32 - 1))
def test_it_equals_direct_projection_however_the_stream_is_cut(n, count, seed):
    random = np.random.default_rng(seed)
    times = 3 + (10 ** random.uniform(-9, 0, count)).cumsum()
    values, memory = random.normal(size=count), LegSMemory(n)
    for piece in np.array_split(np.arange(count), random.integers(1, count + 1)):
        memory.update(values[piece], times[piece])
        assert memory.coefficients.shape == (n,)
    np.testing.assert_allclose(memory.coefficients, projection(n, times, values), atol=1e-6)


def test_a_long_irregular_stream_equals_direct_projection():
    times = np.sort(np.random.default_rng(0).uniform(0, 1, 10_000))
    actual = remembered(24, signal(times), times).coefficients
    np.testing.assert_allclose(actual, projection(24, times, signal(times)), atol=1e-10)


def test_it_solves_the_time_varying_equation():
    A, B = (part.numpy() for part in legs(8))
    times = np.linspace(0, 2, 40_001)
    solution = scipy.integrate.solve_ivp(
        lambda t, c: (A @ c + B * signal(t)) / t, (1e-9, 2), np.eye(8)[0] * signal(0), rtol=1e-10, atol=1e-12
    )
    np.testing.assert_allclose(remembered(8, signal(times), times).coefficients, solution.y[:, -1], atol=1e-7)


def test_the_error_falls_as_n_grows():
    times = np.linspace(0, 1, 20_001)
    values = signal(times)
    errors = [np.abs(remembered(n, values, times).reconstruct(times) - values).max() for n in (8, 16, 24, 32)]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 1e-7


@pytest.mark.parametrize("stretch", [1e-6, 3.7, 1e9])
def test_stretching_time_changes_nothing(stretch):
    times = np.sort(np.random.default_rng(1).uniform(0, 1, 5000))
    plain, stretched = (remembered(32, signal(times), scale * times) for scale in (1, stretch))
    np.testing.assert_allclose(stretched.coefficients, plain.coefficients, atol=1e-10)


def test_it_reconstructs_at_any_moment():
    memory = LegSMemory(4)
    memory.update(5)
    assert memory.reconstruct(0) == 5
    memory.update([7, 9])
    np.testing.assert_allclose(memory.reconstruct([0, 0.5, 2]), [5, 6, 9])


def test_memory_use_does_not_grow_with_the_stream():
    def peak(chunks):
        tracemalloc.start()
        memory = LegSMemory(16)
        for _ in range(chunks):
            memory.update(np.ones(1000))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(100) < 1.2 * peak(10)


@pytest.mark.parametrize(
    ("values", "times", "message"),
    [([1, 2], [5, 5], "later"), ([1], [1], "later"), ([np.nan], [9], "finite"), ([1, 2], [9], "one time")],
)
def test_a_bad_update_is_refused_and_loses_nothing(values, times, message):
    memory = remembered(4, [0, 1])
    with pytest.raises(UserError, match=message):
        memory.update(values, times)
    np.testing.assert_allclose(memory.reconstruct([0, 1]), [0, 1], atol=1e-12)
