"""The HiPPO systems h′ = A h + B u, in float64. For each, A + P Pᵀ is a normal matrix."""

import math

import torch
from torch import Tensor


def legs(n: int) -> tuple[Tensor, Tensor]:
    """Scaled Legendre, over the whole history: A (n, n) and B (n,)."""
    norms = _legendre_norms(n)
    A = -torch.outer(norms, norms).tril(-1) - torch.diag(torch.arange(1, n + 1, dtype=torch.float64))
    return A, norms


def legs_low_rank(n: int) -> Tensor:
    """P (n, 1), with A + P Pᵀ = −½ I + a skew-symmetric matrix."""
    return _legendre_norms(n)[:, None] / math.sqrt(2)


def legt(n: int) -> tuple[Tensor, Tensor]:
    """Translated Legendre, over a sliding window of length 2: A (n, n) and B (n,)."""
    norms = _legendre_norms(n)
    offset = torch.arange(n) - torch.arange(n)[:, None]
    signs = torch.where((offset > 0) & (offset % 2 == 1), -1, 1)
    return -signs * torch.outer(norms, norms) / 2, norms / 2


def legt_low_rank(n: int) -> Tensor:
    """P (n, 2), one column for each parity of degree, with A + P Pᵀ skew-symmetric."""
    return legs_low_rank(n) * (torch.arange(n)[:, None] % 2 == torch.arange(2))


def fout(n: int) -> tuple[Tensor, Tensor]:
    """Translated Fourier, over a sliding window of length 2: A (n, n) and B (n,)."""
    index = torch.arange(n - 1, dtype=torch.float64)
    frequencies = torch.diag(math.pi * index / 2 * (index % 2 == 0), -1)
    P = fout_low_rank(n)
    return frequencies - frequencies.T - P @ P.T, P[:, 0]


def fout_low_rank(n: int) -> Tensor:
    """P (n, 1), with A + P Pᵀ skew-symmetric."""
    P = torch.zeros(n, 1, dtype=torch.float64)
    P[::2] = math.sqrt(2)
    P[0] = 1
    return P


def _legendre_norms(n: int) -> Tensor:
    return torch.sqrt(2 * torch.arange(n, dtype=torch.float64) + 1)
