import pytest
import torch
import torch.nn.functional as F

from lra_bench.ops.linear import linear
from lra_bench.ops.table import recording


def laid_out(values, layout):
    if layout == "by channel":
        return values.permute(2, 0, 1).contiguous().permute(1, 2, 0)
    return torch.cat([values, values], -1)[..., : values.shape[-1]] if layout == "sliced" else values


@pytest.mark.parametrize("length", [1, 43, 128, 333])
@pytest.mark.parametrize("layout", ["by position", "by channel", "sliced"])
@pytest.mark.parametrize("by_channel", [False, True])
def test_any_layout_and_length_matches_float64(length, layout, by_channel):
    torch.manual_seed(length)
    inputs, grad = (laid_out(torch.randn(3, length, width), layout) for width in (64, 96))
    arguments = [inputs, torch.randn(96, 64), torch.randn(96)][: 2 + length % 2]
    ours, theirs = ([each.detach().to(dtype).requires_grad_() for each in arguments] for dtype in (torch.float, float))
    with recording() as ran:
        output = linear(*ours, by_channel=by_channel)
    expected = F.linear(*theirs)
    assert ran == {"linear": {"c++"}}
    assert (output.permute(2, 0, 1) if by_channel else output).is_contiguous()
    grads, expected_grads = (
        torch.autograd.grad(output, ours, grad),
        torch.autograd.grad(expected, theirs, grad.double()),
    )
    for actual, wanted in zip([output, *grads], [expected, *expected_grads], strict=True):
        assert (actual - wanted).abs().max() < 1e-5 * wanted.abs().max()


def test_autocast_keeps_its_precision():
    with torch.autocast("cpu", torch.bfloat16):
        assert linear(torch.randn(2, 5, 32), torch.randn(32, 32)).dtype == torch.bfloat16
