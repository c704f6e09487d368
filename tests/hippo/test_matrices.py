import math

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import torch
from numpy.polynomial import legendre

from lra_bench.errors import UserError
from lra_bench.hippo import legs, matrices
from lra_bench.hippo.normal_form import diagonalize, from_modes, to_blocks, to_modes
from lra_bench.hippo.windows import remember_window


def signal(t):
    return np.sin(7 * t) + np.cos(19 * t) / 2


def tutorial_matrix(n):
    """A wrong form that circulates: positive below the diagonal, and −(2n + 1)/2 on it."""
    norms = np.sqrt(2 * np.arange(n) + 1)
    return np.tril(np.outer(norms, norms), -1) - np.diag(norms**2 / 2)


def reconstruction_error(A, B):
    """Integrate c′ = (A c + B f) / t in log time, up to t = 1."""
    start = np.eye(len(B))[0] * signal(0)
    solution = scipy.integrate.solve_ivp(
        lambda s, c: A @ c + B * signal(np.exp(s)), (-25, 0), start, "DOP853", rtol=1e-11, atol=1e-12
    )
    times = np.linspace(0, 1, 500)
    rebuilt = legendre.legval(2 * times - 1, solution.y[:, -1] * np.sqrt(2 * np.arange(len(B)) + 1))
    return np.linalg.norm(rebuilt - signal(times)) / np.linalg.norm(signal(times))


def largest_growth(A):
    return max(np.linalg.norm(scipy.linalg.expm(A * t), 2) for t in np.linspace(0, 5, 26))


def test_legs_has_the_published_entries():
    A, B = legs(3)
    r3, r5, r15 = math.sqrt(3), math.sqrt(5), math.sqrt(15)
    assert A.dtype == B.dtype == torch.float64
    np.testing.assert_allclose(A, [[-1, 0, 0], [-r3, -2, 0], [-r5, -r15, -3]])
    np.testing.assert_allclose(B, [1, r3, r5])


def test_legs_reconstructs_a_signal_and_the_tutorial_form_does_not():
    A, B = (part.numpy() for part in legs(32))
    assert reconstruction_error(A, B) < 1e-8
    assert reconstruction_error(tutorial_matrix(32), B) > 1e6


def test_legs_never_amplifies_and_the_tutorial_form_does():
    assert largest_growth(legs(16)[0].numpy()) <= 1 + 1e-12
    assert largest_growth(tutorial_matrix(16)) > 1e5


@pytest.mark.parametrize(("name", "rank", "shift"), [("legs", 1, -0.5), ("legt", 2, 0), ("fout", 1, 0)])
@pytest.mark.parametrize("n", [2, 16, 128])
def test_the_modal_form_rebuilds_the_dense_matrix(name, rank, shift, n):
    A, P = getattr(matrices, name)(n)[0], getattr(matrices, f"{name}_low_rank")(n)
    eigenvalues, Q = diagonalize(A + P @ P.T)
    assert P.shape == (n, rank)
    np.testing.assert_allclose(eigenvalues.real, shift, atol=1e-9)
    np.testing.assert_allclose(Q.T @ Q, np.eye(n), atol=1e-12)
    np.testing.assert_allclose(Q @ to_blocks(eigenvalues) @ Q.T - P @ P.T, A, atol=1e-9)


def test_a_matrix_that_is_not_normal_has_no_modal_form():
    with pytest.raises(UserError, match="not a normal matrix"):
        diagonalize(torch.tensor([[-1.0, 5], [0, -1]], dtype=torch.float64))


def test_blocks_act_on_real_states_as_eigenvalues_do_on_modes():
    torch.manual_seed(0)
    eigenvalues, state = torch.randn(5, dtype=torch.complex128), torch.randn(10, dtype=torch.float64)
    torch.testing.assert_close(from_modes(eigenvalues * to_modes(state)), to_blocks(eigenvalues) @ state)


@pytest.mark.parametrize(("measure", "final_error"), [("legt", 2e-3), ("fout", 5e-2)])
def test_a_window_is_remembered_better_as_n_grows(measure, final_error):
    values = signal(np.linspace(0, 1, 2001))
    errors = [np.linalg.norm(remember_window(measure, n, values) - values) for n in (4, 8, 16, 32, 64)]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] / np.linalg.norm(values) < final_error
