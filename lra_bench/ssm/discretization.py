"""From a continuous system and a step Δ to hₖ = Ā hₖ₋₁ + B̄ uₖ. Callers pass ΔA and ΔB."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lra_bench.ops.solve import solve

_SQUARINGS = 16  # With eight Taylor terms, exact to rounding while ‖ΔA‖ is below about 5,000.
_TAYLOR_TERMS = 8


def discretize_dense(A: Tensor, B: Tensor, rule: str) -> tuple[Tensor, Tensor]:
    """ΔA (channels, N, N) and ΔB (channels, N) to the increment Ā − I and B̄."""
    augmented = torch.cat([A, B[..., None]], -1)
    if rule == "bilinear":
        identity = torch.eye(A.shape[-1], dtype=A.dtype, device=A.device)
        result = solve(torch.add(identity, A, alpha=-0.5), augmented)
    else:
        # The exponential of [[ΔA, ΔB], [0, 0]] holds B̄ even where A is singular.
        result = _matrix_expm1(F.pad(augmented.double(), (0, 0, 0, 1)))[:, :-1].to(A.dtype)
    increment, B = result.split(A.shape[-1], -1)
    return increment, B[..., 0]


def discretize_diagonal(A: Tensor, B: Tensor, rule: str) -> tuple[Tensor, Tensor]:
    """ΔΛ and ΔB, complex (channels, modes), to log Ā and B̄."""
    if rule == "zoh":
        return A, B * torch.expm1(A) / A
    # The offset keeps the logarithm finite where ΔΛ is exactly −2.
    return torch.log((2 + A) / (2 - A) + 1e-100), 2 * B / (2 - A)


def _matrix_expm1(matrix: Tensor) -> Tensor:
    """exp(matrix) − I in a fixed number of steps. `torch.matrix_exp` reads a norm back from the GPU."""
    small = matrix / 2**_SQUARINGS
    increment = small / _TAYLOR_TERMS
    for term in range(_TAYLOR_TERMS - 1, 0, -1):
        increment = torch.baddbmm(small, small, increment) / term
    for _ in range(_SQUARINGS):
        increment = torch.baddbmm(increment, increment, increment, beta=2)
    return increment
