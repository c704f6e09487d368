"""Initializations: pure functions from a state size and a generator to (A, B) or (A, B, P).

A user's own function has the same signature. A backbone's entry says which it can take.
"""

import math
from collections.abc import Callable

import torch
from torch import Generator, Tensor

from lra_bench.errors import UserError
from lra_bench.hippo import matrices
from lra_bench.hippo.normal_form import from_modes, to_blocks
from lra_bench.imports import import_object
from lra_bench.ssm.system import System

Matrices = tuple[Tensor, ...]


def legs(n: int, generator: Generator) -> Matrices:
    return *matrices.legs(n), matrices.legs_low_rank(n)


def legt(n: int, generator: Generator) -> Matrices:
    return *matrices.legt(n), matrices.legt_low_rank(n)


def fout(n: int, generator: Generator) -> Matrices:
    return *matrices.fout(n), matrices.fout_low_rank(n)


def lin(n: int, generator: Generator) -> Matrices:
    return _from_eigenvalues(-0.5 + 1j * math.pi * _mode_numbers(n))


def inv(n: int, generator: Generator) -> Matrices:
    return _from_eigenvalues(-0.5 + 1j * n / math.pi * (n / (2 * _mode_numbers(n) + 1) - 1))


def real(n: int, generator: Generator) -> Matrices:
    return _from_eigenvalues(-(_mode_numbers(n) + 1) + 0j)


def random(n: int, generator: Generator) -> Matrices:
    """LegS's form, −½ I + skew − P Pᵀ, with Gaussian parts: as stable, and with none of its structure."""
    G, B = gaussian(n, generator)
    P = torch.randn(n, 1, generator=generator, dtype=torch.float64) / math.sqrt(n)
    return (G - G.T) / math.sqrt(2) - torch.eye(n) / 2 - P @ P.T, B, P


def spectrum(n: int, generator: Generator) -> Matrices:
    """`random`, but with the eigenvalues of LegS's normal part: HiPPO's frequencies without its structure.

    B and P are Gaussian, so the basis of the normal part makes no difference.
    """
    A, _, P = legs(n, generator)
    _, B, random_P = random(n, generator)
    return A + P @ P.T - random_P @ random_P.T, B, random_P


def gaussian(n: int, generator: Generator) -> Matrices:
    """Entries of variance 1/n, so the eigenvalues fill the unit disc and about half are unstable."""
    A = torch.randn(n, n, generator=generator, dtype=torch.float64) / math.sqrt(n)
    return A, torch.randn(n, generator=generator, dtype=torch.float64)


BUILT_IN: dict[str, Callable[[int, Generator], Matrices]] = {
    function.__name__: function for function in (legs, legt, fout, lin, inv, real, random, spectrum, gaussian)
}


def draw_system(name: str, n: int, generator: Generator) -> System:
    """Call the initialization with this name or import path, and check what it returns."""
    function = BUILT_IN.get(name) or import_object(name)
    contract = f"take (n, generator) and return real, finite (A, B) or (A, B, P), here ({n}, {n}), ({n},), ({n}, rank)"
    try:
        A, B, *low_rank = (torch.as_tensor(part).detach() for part in function(n, generator))
        (P,) = low_rank or [torch.zeros(n, 0)]
    except Exception as error:
        raise UserError(f"model.init={name} must {contract}. It gave {type(error).__name__}: {error}") from error
    is_real = all(not part.is_complex() and part.isfinite().all() for part in (A, B, P))
    if not is_real or A.shape != (n, n) or B.shape != (n,) or P.ndim != 2 or len(P) != n:
        returned = ", ".join(f"{part.dtype} {tuple(part.shape)}" for part in (A, B, *low_rank))
        raise UserError(f"model.init={name} must {contract}. It returned {returned}.")
    return System(A.double(), B.double(), P.double())


def _mode_numbers(n: int) -> Tensor:
    return torch.arange(n // 2, dtype=torch.float64)


def _from_eigenvalues(eigenvalues: Tensor) -> Matrices:
    return to_blocks(eigenvalues), from_modes(torch.ones_like(eigenvalues))
