"""Diagonalise a real normal matrix, keeping one eigenvalue of each conjugate pair.

A mode with eigenvalue a + ib is the real block [[a, −b], [b, a]], acting on √2 (Re z, Im z).
"""

import math

import numpy as np
import scipy.linalg
import torch
from torch import Tensor

from lra_bench.errors import UserError

_TOLERANCE = 1e-9


def diagonalize(normal: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues (N/2,) in rising frequency, and an orthogonal Q (N, N) with Qᵀ normal Q = to_blocks(them)."""
    blocks, basis = scipy.linalg.schur(normal.numpy())
    starts = np.flatnonzero(np.diag(blocks, -1))
    singles = np.setdiff1d(np.arange(len(blocks)), [starts, starts + 1])
    # Real eigenvalues come one to a block; two equal ones make a mode of frequency zero.
    singles = singles[np.argsort(-np.diag(blocks)[singles], kind="stable")]
    first, second = np.r_[singles[::2], starts], np.r_[singles[1::2], starts + 1]

    frequencies = blocks[second, first]
    vectors = basis[:, first] + 1j * np.where(frequencies < 0, -1, 1) * basis[:, second]
    # Each eigenvector's phase is free. A real first entry is the choice that S4's clipping of B assumes.
    vectors *= np.exp(-1j * np.angle(vectors[0]))
    order = np.argsort(np.abs(frequencies), kind="stable")
    eigenvalues = torch.from_numpy((blocks[first, first] + 1j * np.abs(frequencies))[order])
    Q = torch.view_as_real(torch.from_numpy(vectors[:, order])).flatten(-2)

    if (Q @ to_blocks(eigenvalues) @ Q.T - normal).norm() > _TOLERANCE * (1 + normal.norm()):
        raise UserError("A + P Pᵀ is not a normal matrix whose eigenvalues come in conjugate or equal pairs")
    return eigenvalues, Q


def to_blocks(eigenvalues: Tensor) -> Tensor:
    """Complex (..., N/2) to a real block-diagonal matrix (..., N, N)."""
    real, imag = eigenvalues.real, eigenvalues.imag
    blocks = torch.stack([real, -imag, imag, real], -2).unflatten(-2, (2, 2))
    return torch.diag_embed(blocks, dim1=-4, dim2=-2).flatten(-2).flatten(-3, -2)


def to_modes(column: Tensor) -> Tensor:
    """A real column such as B, (..., N), to complex (..., N/2). For a row such as C, conjugate the result."""
    return torch.complex(column[..., ::2], column[..., 1::2]) / math.sqrt(2)


def from_modes(column: Tensor) -> Tensor:
    """The inverse of `to_modes`."""
    return torch.stack([column.real, column.imag], -1).flatten(-2) * math.sqrt(2)
