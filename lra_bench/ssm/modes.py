"""What a layer shows of its memory."""

from typing import NamedTuple

import torch
from torch import Tensor

_TRUSTED_ERROR = 0.01  # As a share of an eigenvalue's size, or of 1 for a smaller one.


class Modes(NamedTuple):
    eigenvalues: Tensor | None  # Complex and in continuous time, of any shape. None if they cannot be trusted.
    responses: Tensor  # To an impulse, (channels or modes, length).
    A: Tensor | None = None  # What drift is measured on, if not the eigenvalues.
    eigenvalues_of: str = "A"


def trusted_eigenvalues(A: Tensor, rounding: float) -> Tensor | None:
    """Those of A (channels, N, N), or None if a relative error of `rounding` in A could move one visibly.

    An eigenvalue moves by up to ‖error‖ ‖x‖ ‖y‖, for its right and left eigenvectors with y x = 1. For a matrix
    that is far from normal, as LegS is, ‖x‖ ‖y‖ grows exponentially with N.
    """
    eigenvalues, right = torch.linalg.eig(A)
    left = torch.linalg.inv_ex(right).inverse
    error = rounding * torch.linalg.matrix_norm(A, 2)[:, None]
    shifts = error * right.norm(dim=-2) * left.norm(dim=-1)
    return eigenvalues if (shifts <= _TRUSTED_ERROR * eigenvalues.abs().clamp(min=1)).all() else None
