"""One continuous system h′ = A h + B u, in its dense and its modal form."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lra_bench.hippo.normal_form import diagonalize, from_modes, to_blocks, to_modes


@dataclass(frozen=True)
class System:
    """Real and float64: A (N, N), B (N,), and P (N, rank) such that A + P Pᵀ is normal, if it has that form."""

    A: Tensor
    B: Tensor
    P: Tensor

    def modal(self) -> "ModalSystem":
        eigenvalues, basis = diagonalize(self.A + self.P @ self.P.T)
        return ModalSystem(eigenvalues, to_modes(self.B @ basis), to_modes(self.P.T @ basis), basis)


@dataclass(frozen=True)
class ModalSystem:
    """A = Λ − p p*, over one mode of each conjugate pair: eigenvalues (N/2,), B (N/2,) and P (rank, N/2).

    The orthogonal `basis` (N, N) leads back to the coordinates of the dense form.
    """

    eigenvalues: Tensor
    B: Tensor
    P: Tensor
    basis: Tensor

    def dense(self) -> System:
        P = self.basis @ from_modes(self.P).T
        normal = self.basis @ to_blocks(self.eigenvalues) @ self.basis.T
        return System(normal - P @ P.T, self.basis @ from_modes(self.B), P)

    def adjusted(self, real_scale: float, imag_scale: float, clip_b: float | None) -> "ModalSystem":
        eigenvalues = torch.complex(self.eigenvalues.real * real_scale, self.eigenvalues.imag * imag_scale)
        B = self.B if clip_b is None else torch.complex(self.B.real, self.B.imag.clamp(-clip_b, clip_b))
        return replace(self, eigenvalues=eigenvalues, B=B)
