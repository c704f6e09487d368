"""The eigenvalues, memory timescales and kernels of each layer, at initialization and after training."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray

from lra_bench.diagnostics import plotting
from lra_bench.errors import UserError
from lra_bench.models import SequenceModel
from lra_bench.ssm.layer import SSMLayer

_STAGE_COLOURS = {"initial": "#999999", "trained": plotting.COLOURS[0]}
_ROUNDING = 1e-4  # Float32 parameters leave an undamped mode this far to either side of zero.
_SMALLEST_TAP = 1e-6


@dataclass(frozen=True)
class LayerView:
    A: NDArray[np.float64]  # (d_model, N, N)
    eigenvalues: NDArray[np.complex128]  # (d_model, N)
    dt: NDArray[np.float64]  # (d_model,)
    kernel: NDArray[np.float64]  # (d_model, taps), the forward direction

    @classmethod
    @torch.no_grad()
    def of(cls, layer: SSMLayer, length: int) -> "LayerView":
        A, _, _, dt = layer.kernel.continuous()
        kernel = layer.kernel(min(length, layer.taps or length))[0].double()
        return cls(A.numpy(), torch.linalg.eigvals(A).numpy(), dt.numpy(), kernel.numpy())

    @property
    def timescales(self) -> NDArray[np.float64]:
        """For each decaying mode, the steps in which the continuous system falls by a factor of e."""
        rates = -self.eigenvalues.real * self.dt[:, None]
        return 1 / rates[rates > 0]

    @property
    def unstable_share(self) -> float:
        return float((self.eigenvalues.real > _ROUNDING).mean())

    @property
    def reach(self) -> float:
        """The median over channels of the taps that hold 95% of a kernel's energy. One that overflows has all."""
        energy = np.nan_to_num(self.kernel, nan=1e100, posinf=1e100, neginf=1e100) ** 2
        return float(np.median((energy.cumsum(1) < 0.95 * energy.sum(1, keepdims=True)).sum(1) + 1))

    def drift_from(self, start: "LayerView") -> float:
        """‖A − A₀‖ / ‖A₀‖"""
        return float(np.linalg.norm(self.A - start.A) / np.linalg.norm(start.A))


def view_layers(model: SequenceModel) -> list[LayerView]:
    if not model.kernels:
        raise UserError("Only a dense, dplr or diagonal model has eigenvalues to inspect.")
    return [LayerView.of(block.layer, model.shape.max_length) for block in model.blocks]


def summary_rows(stages: dict[str, list[LayerView]]) -> list[list[str]]:
    """A heading, then a row for each layer."""

    def across_stages(layer: int, describe: Any) -> str:
        return " → ".join(describe(views[layer]) for views in stages.values())

    def median_timescale(view: LayerView) -> str:
        return f"{np.median(view.timescales):,.1f}" if view.timescales.size else "none"

    first, last = stages["initial"], stages.get("trained", stages["initial"])
    rows = [["Layer", "Median timescale (steps)", "Kernel reach (steps)", "Unstable modes", "Drift of A"]]
    for layer, (start, end) in enumerate(zip(first, last, strict=True)):
        rows.append(
            [
                str(layer + 1),
                across_stages(layer, median_timescale),
                across_stages(layer, lambda view: f"{view.reach:,.0f}"),
                across_stages(layer, lambda view: f"{view.unstable_share:.0%}"),
                f"{end.drift_from(start):.2%}",
            ]
        )
    return rows


def figure(stages: dict[str, list[LayerView]], title: str) -> Figure:
    n_layers = len(stages["initial"])
    page, panels = plotting.grid(n_layers, 3, (3.9, 2.3), sharex="col", sharey="col")
    timescales = np.concatenate([[1, 10], *(view.timescales for views in stages.values() for view in views)])
    bins = np.geomspace(timescales.min(), min(timescales.max(), 1e8), 40)
    for stage, views in stages.items():
        colour = _STAGE_COLOURS[stage]
        for (eigenvalue_panel, timescale_panel, kernel_panel), view in zip(panels, views, strict=True):
            # Channels that start alike make few points, which would vanish under the trained ones.
            is_on_top = stage == "initial" and bool(np.allclose(view.A[0], view.A[-1]))
            _plot_eigenvalues(eigenvalue_panel, view, colour, is_on_top)
            timescale_panel.hist(view.timescales.clip(max=bins[-1]), bins, color=colour, alpha=0.55, label=stage)
            _plot_kernels(kernel_panel, view, colour)
    for layer, (eigenvalue_panel, timescale_panel, kernel_panel) in enumerate(panels, 1):
        eigenvalue_panel.set_ylabel(f"Layer {layer}\nIm λ")
        timescale_panel.set(xscale="log", ylabel="modes")
        kernel_panel.set(xscale="log", yscale="log", ylabel="|K|")
    eigenvalues = np.stack([view.eigenvalues for views in stages.values() for view in views])
    _fit_scale(panels[0, 0].set_xscale, panels[0, 0].xaxis, eigenvalues.real)
    _fit_scale(panels[0, 0].set_yscale, panels[0, 0].yaxis, eigenvalues.imag)
    titles = "Eigenvalues of A", "Memory timescales, 1 / (Δ |Re λ|)", "Kernels: median, 10% to 90%"
    for top, bottom, heading, unit in zip(panels[0], panels[-1], titles, ("Re λ", "steps", "lag + 1"), strict=True):
        top.set_title(heading, fontsize=11)
        bottom.set_xlabel(unit)
    panels[0, 1].legend()
    page.suptitle(plotting.as_text(title))
    return page


def _plot_eigenvalues(panel: Any, view: LayerView, colour: str, is_on_top: bool) -> None:
    panel.axvline(0, color=plotting.COLOURS[1], linewidth=0.8)
    style = {"s": 12, "zorder": 3} if is_on_top else {"s": 4}
    panel.scatter(view.eigenvalues.real, view.eigenvalues.imag, color=colour, linewidths=0, rasterized=True, **style)


def _fit_scale(set_scale: Any, axis: Any, values: NDArray[np.float64]) -> None:
    """Logarithmic to both sides of zero where the values span decades, and otherwise linear."""
    if np.abs(values).max() > 20:
        set_scale("symlog")
        axis.get_major_locator().set_params(numticks=7)


def _plot_kernels(panel: Any, view: LayerView, colour: str) -> None:
    largest = float(np.finfo(np.float32).max)
    sizes = np.abs(np.nan_to_num(view.kernel, nan=largest, posinf=largest, neginf=largest)).clip(_SMALLEST_TAP)
    low, median, high = np.quantile(sizes, [0.1, 0.5, 0.9], axis=0)
    lags = np.arange(1, len(median) + 1)
    panel.fill_between(lags, low, high, color=colour, alpha=0.25, linewidth=0)
    panel.plot(lags, median, color=colour, linewidth=1)
