import pytest
import torch

from lra_bench.ops import cauchy
from tests.ops.comparing import assert_matches_reference

# Always six numerators: KeOps compiles a formula for each count.
LAYOUTS = {
    "plain": lambda draw: (draw(3, 6, 8), draw(3, 11), draw(3, 8)),
    "one node and one pole": lambda draw: (draw(1, 6, 1), draw(1, 1), draw(1, 1)),
    "no batch": lambda draw: (draw(6, 8), draw(11), draw(8)),
    "broadcast": lambda draw: (draw(2, 1, 6, 8), draw(11), draw(3, 8)),
    "not contiguous": lambda draw: (draw(8, 6, 3).permute(2, 1, 0), draw(3, 22)[:, ::2], draw(8, 3).T),
    "conjugated": lambda draw: (draw(3, 6, 8).conj(), draw(3, 11).conj(), draw(3, 8).conj()),
}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("backend", ["torch", "keops"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.complex64, 1e-5), (torch.complex128, 1e-12)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_values_and_gradients_match_the_reference(device, backend, dtype, tolerance, layout, monkeypatch):
    monkeypatch.setattr(cauchy, "CPU_TILE_SIZE", 40)
    torch.manual_seed(0)
    inputs = LAYOUTS[layout](lambda *shape: torch.randn(shape, dtype=dtype, device=device))
    assert_matches_reference(lambda *each: cauchy.cauchy(*each, backend), cauchy.cauchy_reference, inputs, tolerance)
