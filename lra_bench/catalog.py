"""What can be built with what. Free of torch, so that a config is checked at once on a login node."""

from dataclasses import dataclass

from lra_bench.errors import UserError, require_choice
from lra_bench.imports import is_import_path


@dataclass(frozen=True)
class Backbone:
    summary: str
    discretizations: tuple[str, ...] = ()  # The first is the default.
    backends: tuple[str, ...] = ()


@dataclass(frozen=True)
class Initialization:
    summary: str
    rank: int | None  # A is a normal matrix minus a term of this rank; None if it has no such form.
    is_random: bool = False


STATE_SPACE_BACKBONES = {
    "dense": Backbone("A full N × N state matrix (LSSL)", ("bilinear", "zoh"), ("torch",)),
    "dplr": Backbone("Diagonal plus low rank (S4)", ("bilinear",), ("blocked", "keops", "torch")),
    "diagonal": Backbone("A diagonal state matrix (S4D)", ("zoh", "bilinear"), ("torch",)),
}
BASELINES = {
    "transformer": Backbone("Multi-head attention with sinusoidal positions"),
    "longconv": Backbone("A long convolution with free taps"),
}
INITIALIZATIONS = {
    "legs": Initialization("HiPPO-LegS: Legendre polynomials over the whole history", rank=1),
    "legt": Initialization("HiPPO-LegT: Legendre polynomials over a sliding window", rank=2),
    "fout": Initialization("HiPPO-FouT: a Fourier basis over a sliding window", rank=1),
    "lin": Initialization("S4D-Lin: evenly spaced frequencies", rank=0),
    "inv": Initialization("S4D-Inv: frequencies that fall as 1/n", rank=0),
    "real": Initialization("S4D-Real: decay without oscillation", rank=0),
    "random": Initialization("Random but stable", rank=1, is_random=True),
    "gaussian": Initialization("Gaussian entries, unshifted and so unstable", rank=None, is_random=True),
}


def mixture_parts(init: str) -> list[str]:
    """The names in `legs+fout`, which the channels take in turn."""
    return [part.strip() for part in init.split("+")]


def refusal(backbone: str, init: str) -> str | None:
    """Why this backbone cannot start from this built-in initialization, or None if it can."""
    rank = INITIALIZATIONS[init].rank
    if rank is None and backbone != "dense":
        return "its matrix is neither normal plus low rank nor stable. Use model=dense"
    if rank == 0 and backbone == "dplr":
        return "it has no low-rank term, and one that starts at zero gets no gradient. Use model=diagonal"
    return None


def check_kernel(backbone: str, init: str, d_state: int, discretization: str, backend: str) -> None:
    """Refuse a state-space kernel that cannot be built. A user's function is checked when it is called."""
    offered = STATE_SPACE_BACKBONES[backbone]
    for part in mixture_parts(init):
        if not is_import_path(part):
            require_choice("model.init", part, INITIALIZATIONS)
            if reason := refusal(backbone, part):
                raise UserError(f"The {backbone} backbone cannot start from model.init={part}: {reason}.")
    if d_state < 2 or d_state % 2:
        raise UserError(f"model.d_state must be even and positive, as modes come in pairs; it is {d_state}.")
    require_choice("model.discretization", discretization, ("bilinear", "zoh"))
    if discretization not in offered.discretizations:
        raise UserError(
            f"The {backbone} backbone cannot use model.discretization={discretization}: its Cauchy form "
            "holds under the bilinear rule only. Use model.discretization=bilinear, or another backbone."
        )
    require_choice(f"model.backend of the {backbone} backbone", backend, ("auto", *offered.backends))
