"""The Cauchy reduction in KeOps, which compiles it for the CPU or the GPU on first use."""

import atexit
import functools
import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lra_bench.ops.keops_cache import cache_folder, exclusive_use

_RECIPROCAL = "(Inv(SqNorm2(z - w)) * Conj(z - w))"
_FIRST_POWER = f"ComplexMult({_RECIPROCAL}, v)"
_SECOND_POWER = f"ComplexMult(ComplexMult({_RECIPROCAL}, {_RECIPROCAL}), v)"
_FORMULAS = {1: _FIRST_POWER, 2: f"Concat({_FIRST_POWER}, {_SECOND_POWER})"}
_NO_TOOLKIT = (
    "KeOps finds no CUDA toolkit; put the folder of its libnvrtc.so on LD_LIBRARY_PATH, and set CUDA_PATH for its "
    "headers (`module load cuda` usually does both)"
)


def power_sums(numerators: Tensor, nodes: Tensor, poles: Tensor, powers: int) -> Tensor:
    """numerators (batch, K, N), nodes (batch, J), poles (batch, N) to (batch, powers · K, J), all complex."""
    reduce = _compiled(numerators.shape[1], powers, nodes.dtype.to_real(), nodes.device)
    sums = reduce(_as_real(numerators.mT).flatten(-2), _as_real(nodes), _as_real(poles))
    return torch.view_as_complex(sums.unflatten(-1, (-1, 2))).mT.contiguous()


def _as_real(values: Tensor) -> Tensor:
    return torch.view_as_real(values.resolve_conj().contiguous())


@functools.cache
def _compiled(count: int, powers: int, dtype: torch.dtype, device: torch.device) -> Callable[..., Tensor]:
    variables = [f"v = Vj({2 * count})", "z = Vi(2)", "w = Vj(2)"]
    with exclusive_use(cache_folder()):
        pykeops = _import_keops()
        if device.type == "cuda" and not pykeops.config.gpu_available:
            raise RuntimeError(_NO_TOOLKIT)
        routine = pykeops.torch.Genred(_FORMULAS[powers], variables, axis=1, use_fast_math=False)
        reduce = functools.partial(routine, backend="GPU_1D" if device.type == "cuda" else "CPU")
        # The first call compiles, so it is made under the lock.
        reduce(*(torch.ones(2, 2, width, dtype=dtype, device=device) for width in (2 * count, 2, 2)))
    return reduce


@functools.cache
def _import_keops() -> Any:
    os.environ["KEOPS_CACHE_FOLDER"] = str(cache_folder())
    os.environ.setdefault("PYKEOPS_VERBOSE", "0")
    os.environ.setdefault("KEOPS_VERBOSE", "0")
    import pykeops.torch
    from keopscore.get_keops_dll import get_keops_dll
    from pykeops.common.keops_io import keops_binder

    # KeOps pickles its indexes at exit, outside any lock, where a starting job would read half of one.
    # Without them it finds its binaries by name.
    for index in (get_keops_dll, *keops_binder.values()):
        atexit.unregister(index.save_cache)
    return pykeops
