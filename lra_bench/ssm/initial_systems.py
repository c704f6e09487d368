"""A layer's systems, output vectors and step sizes at initialization, drawn the same way for every backbone."""

import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from lra_bench import catalog
from lra_bench.catalog.initializations import require_pairs_of_modes
from lra_bench.errors import UserError
from lra_bench.hippo.normal_form import to_modes
from lra_bench.ssm.initializations import draw_system
from lra_bench.ssm.system import ModalSystem, System

_ROUNDING = 1e-9  # Diagonalizing in float64 leaves a zero this far to either side.


@dataclass(frozen=True)
class KernelOptions:
    """What a kernel takes by keyword, besides `init`, `discretization` and `backend`."""

    directions: int = 1
    n_ssm: int | None = None  # Distinct (A, B). Channel h uses number h mod n_ssm.
    dt_min: float = 0.001
    dt_max: float = 0.1
    real_scale: float = 1.0
    imag_scale: float = 1.0
    clip_b: float | None = None
    train_a: bool = True
    train_b: bool = True
    train_dt: bool = True
    generator: Generator | None = None


class InitialSystems:
    """Draws `C` (directions, d_model, N), `log_dt` (d_model,), and `n_ssm` systems in either form, in float64.

    Further keywords are the fields of `KernelOptions`.
    """

    def __init__(self, d_model: int, d_state: int, init: str, **keywords: Any) -> None:
        require_pairs_of_modes(d_state)
        options = KernelOptions(**keywords)
        self._init, self._n_ssm = init, options.n_ssm or d_model
        self._adjustments = options.real_scale, options.imag_scale, options.clip_b
        self.notes: list[str] = []
        # These come first, so that runs with one seed share them whatever their initialization draws.
        generator = options.generator or torch.default_generator
        self.C = torch.randn(options.directions, d_model, d_state, generator=generator, dtype=torch.float64)
        uniform = torch.rand(d_model, generator=generator, dtype=torch.float64)
        self.log_dt = math.log(options.dt_min) + uniform * math.log(options.dt_max / options.dt_min)

        names = catalog.mixture_parts(init)
        if d_model % self._n_ssm or self._n_ssm < len(names):
            raise UserError(f"n_ssm={self._n_ssm} must divide d_model={d_model} and cover each part of {init}.")
        is_fixed = all(
            name in catalog.INITIALIZATIONS and not catalog.INITIALIZATIONS[name].is_random for name in names
        )
        distinct = len(names) if is_fixed else self._n_ssm
        self._systems = [draw_system(names[index % len(names)], d_state, generator) for index in range(distinct)]

    def dense(self) -> tuple[Tensor, Tensor]:
        """A (n_ssm, N, N) and B (n_ssm, N)."""
        systems = self._systems
        if self._adjustments != (1, 1, None):
            systems = [system.dense() for system in self._modal_systems()]
        return self._stacked([system.A for system in systems]), self._stacked([system.B for system in systems])

    def modal(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Complex: eigenvalues and B (n_ssm, N/2), P (n_ssm, rank, N/2) and C (directions, d_model, N/2)."""
        systems = self._stable_systems()
        eigenvalues = self._stacked([system.eigenvalues for system in systems])
        rank = max(len(system.P) for system in systems)
        P = self._stacked([F.pad(system.P, (0, 0, 0, rank - len(system.P))) for system in systems])
        bases = self._stacked([system.basis for system in systems])
        C = torch.einsum("dcsn,snm->dcsm", self.C.unflatten(1, (-1, self._n_ssm)), bases).flatten(1, 2)
        return eigenvalues, self._stacked([system.B for system in systems]), P, to_modes(C).conj()

    def diagonal_systems(self) -> list[ModalSystem]:
        """Each of the `n_ssm` systems, for a layer that takes their modes and eigenvectors but no low-rank term."""
        systems = self._stable_systems()
        if rank := max(len(system.P) for system in systems):
            self.notes.append(f"The diagonal form drops the rank-{rank} term of {self._init}.")
        return [systems[index % len(systems)] for index in range(self._n_ssm)]

    def _stable_systems(self) -> list[ModalSystem]:
        systems = self._modal_systems()
        if any(system.eigenvalues.real.max() > _ROUNDING for system in systems):
            raise UserError(f"model.init={self._init} has unstable modes, which only model=dense can hold.")
        return systems

    def _modal_systems(self) -> list[ModalSystem]:
        systems = [self._modal(system) for system in self._systems]
        for part, scale in zip(("real", "imag"), self._adjustments, strict=False):
            if scale != 1 and all(getattr(each.eigenvalues, part).abs().max() < _ROUNDING for each in systems):
                self.notes.append(f"model.{part}_scale has no effect on {self._init}, where those parts are zero.")
        return [system.adjusted(*self._adjustments) for system in systems]

    def _modal(self, system: System) -> ModalSystem:
        try:
            return system.modal()
        except UserError as error:
            raise UserError(
                f"model.init={self._init} has no modal form: {error}. Return its low-rank factor P as well, or "
                "use model=dense with no scaling or clipping."
            ) from error

    def _stacked(self, tensors: list[Tensor]) -> Tensor:
        return torch.stack([tensors[index % len(tensors)] for index in range(self._n_ssm)])
