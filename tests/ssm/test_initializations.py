import numpy as np
import pytest
import torch

from lra_bench import catalog
from lra_bench.errors import UserError
from lra_bench.hippo import legs, legt
from lra_bench.ssm import DenseKernel, DiagonalKernel, DPLRKernel, initializations

MODES = np.arange(8)
HERE = "tests.ssm.test_initializations"
every_kernel = pytest.mark.parametrize("kernel_class", [DenseKernel, DPLRKernel, DiagonalKernel])


def eigenvalues(kernel):
    return torch.linalg.eigvals(kernel.continuous().A.detach()).numpy()


def assert_has_modes(kernel, expected, channel=0):
    actual, expected = eigenvalues(kernel)[channel], np.r_[expected, np.conj(expected)]
    for part in (np.real, np.imag):
        np.testing.assert_allclose(np.sort(part(actual)), np.sort(part(expected)), rtol=1e-5, atol=1e-5)


def test_the_catalog_describes_the_functions():
    assert list(initializations.BUILT_IN) == list(catalog.INITIALIZATIONS)
    for name, entry in catalog.INITIALIZATIONS.items():
        first, again, other = (
            initializations.draw_system(name, 8, torch.Generator().manual_seed(seed)) for seed in (0, 0, 1)
        )
        assert first.P.shape[1] == (entry.rank or 0)
        assert torch.equal(first.A, again.A)
        assert torch.equal(first.A, other.A) != entry.is_random


@pytest.mark.parametrize("kernel_class", [DenseKernel, DiagonalKernel])
@pytest.mark.parametrize(
    ("init", "expected"),
    [
        ("lin", -0.5 + 1j * np.pi * MODES),
        ("inv", -0.5 + 16j / np.pi * (16 / (2 * MODES + 1) - 1)),
        ("real", -(MODES + 1.0)),
    ],
)
def test_s4d_starts_have_their_published_eigenvalues(kernel_class, init, expected):
    assert_has_modes(kernel_class(1, 16, 4, init=init), expected)


def test_diagonal_legs_keeps_the_normal_part_and_says_what_it_drops():
    A, B = legs(16)
    normal = np.linalg.eigvals(A + torch.outer(B, B) / 2)
    kernel = DiagonalKernel(1, 16, 4, init="legs")
    assert_has_modes(kernel, normal[normal.imag > 0])
    assert kernel.notes == ["The diagonal form drops the rank-1 term of legs."]


@every_kernel
def test_random_is_stable_and_differs_between_channels(kernel_class):
    spectra = eigenvalues(kernel_class(6, 32, 4, init="random"))
    assert spectra.real.max() < -0.49
    assert len(set(spectra.imag.max(1))) == 6


def test_spectrum_has_the_frequencies_of_legs_and_all_else_of_random():
    spectrum, random = (
        initializations.draw_system(name, 32, torch.Generator().manual_seed(0)) for name in ("spectrum", "random")
    )
    A, B = legs(32)
    ours, theirs = (
        np.linalg.eigvals(spectrum.A + spectrum.P @ spectrum.P.T),
        np.linalg.eigvals(A + torch.outer(B, B) / 2),
    )
    np.testing.assert_allclose(np.sort(ours.imag), np.sort(theirs.imag), rtol=1e-9)
    np.testing.assert_allclose(ours.real, -0.5, rtol=1e-9)
    assert torch.equal(spectrum.B, random.B)
    assert torch.equal(spectrum.P, random.P)


def test_gaussian_is_about_half_unstable():
    torch.manual_seed(0)
    assert 0.45 < (eigenvalues(DenseKernel(16, 64, 4, init="gaussian")).real > 0).mean() < 0.55


def test_channels_take_the_parts_of_a_mixture_in_turn():
    A = DenseKernel(4, 8, 4, init="legs+legt").continuous().A
    torch.testing.assert_close(A, torch.stack([legs(8)[0], legt(8)[0]] * 2), atol=1e-5, rtol=0)


@pytest.mark.parametrize("kernel_class", [DenseKernel, DiagonalKernel])
def test_real_and_imaginary_parts_scale(kernel_class):
    kernel = kernel_class(1, 16, 4, init="lin", real_scale=3, imag_scale=0.1)
    assert_has_modes(kernel, -1.5 + 0.1j * np.pi * MODES)


def test_a_scale_that_changes_nothing_is_noted():
    notes = [DiagonalKernel(1, 16, 4, init=init, imag_scale=2).notes for init in ("lin", "real")]
    assert notes == [[], ["model.imag_scale has no effect on real, where those parts are zero."]]


def test_clipping_bounds_the_imaginary_part_of_b_alone():
    plain, clipped = (DPLRKernel(1, 64, 4, clip_b=bound).B for bound in (None, 2))
    assert plain[..., 1].abs().max() > 2 == clipped[..., 1].abs().max()
    assert torch.equal(plain[..., 0], clipped[..., 0])


@every_kernel
def test_channels_share_systems_but_not_steps(kernel_class):
    A, B, _, dt = kernel_class(6, 8, 4, init="random", n_ssm=2, dt_min=0.01, dt_max=0.02).continuous()
    assert len(A.unique(dim=0)) == len(B.unique(dim=0)) == 2
    assert len(dt.unique()) == 6
    assert 0.01 <= dt.min() < dt.max() <= 0.02


@every_kernel
@pytest.mark.parametrize("frozen", ["A", "B", "dt"])
def test_what_is_frozen_stays_and_the_rest_trains(kernel_class, frozen):
    kernel = kernel_class(2, 8, 16, **{f"train_{frozen.lower()}": False})
    before = kernel.continuous()._asdict()
    kernel(16).square().sum().backward()
    torch.optim.Adam(kernel.parameters()).step()
    assert [name for name, now in kernel.continuous()._asdict().items() if torch.equal(now, before[name])] == [frozen]


def rotations(n, generator):
    return np.kron(np.eye(n // 2), [[-1, -3], [3, -1]]), np.ones(n)


def with_low_rank(n, generator):
    A, B = rotations(n, generator)
    return A - 1, B, np.ones((n, 1))


def triangular(n, generator):
    return legs(n)


def unstable(n, generator):
    return np.eye(n), np.ones(n)


def misshapen(n, generator):
    return np.eye(n), np.ones(n + 1)


def test_a_users_function_starts_any_backbone_that_can_hold_it():
    assert_has_modes(DiagonalKernel(1, 4, 4, init=f"{HERE}:rotations"), [-1 + 3j] * 2)
    kernels = []
    for kernel_class in (DenseKernel, DPLRKernel):
        torch.manual_seed(0)
        kernels.append(kernel_class(2, 4, 9, init=f"{HERE}:with_low_rank")(9))
    torch.testing.assert_close(*kernels)


@pytest.mark.parametrize(
    ("kernel_class", "name", "message"),
    [
        (DPLRKernel, "rotations", "no low-rank term"),
        (DiagonalKernel, "triangular", "no modal form"),
        (DiagonalKernel, "unstable", "unstable modes"),
        (DenseKernel, "misshapen", r"It returned .*\(5,\)"),
        (DenseKernel, "absent", "Cannot import"),
    ],
)
def test_a_users_function_is_refused_with_the_reason(kernel_class, name, message):
    with pytest.raises(UserError, match=message):
        kernel_class(1, 4, 4, init=f"{HERE}:{name}")
