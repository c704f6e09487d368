"""Check each implementation in an operation's table against its reference in float64."""

from typing import Any

import torch
from torch import Tensor

from lra_bench.ops.backends import keops_failure
from lra_bench.ops.table import Implementation, Op, using


def example_on(op: Op, device: torch.device) -> tuple[Any, ...]:
    generator = torch.Generator().manual_seed(0)
    with using("torch"):
        arguments = op.example(lambda *shape: torch.randn(shape, generator=generator))
    return tuple(each.to(device) if isinstance(each, Tensor) else each for each in arguments)


def runs_on(op: Op, implementation: Implementation, device: torch.device) -> bool:
    if implementation.name == "keops" and keops_failure(device):
        return False
    return implementation.accepts(*example_on(op, device))


def worst_error(op: Op, implementation: Implementation, arguments: tuple[Any, ...]) -> float:
    """The largest relative L2 error, of the result and of each argument's gradient."""
    ours = [each.detach().requires_grad_() if isinstance(each, Tensor) else each for each in arguments]
    exact = [_widened(each) for each in arguments]
    actual, expected = implementation.run(*ours), op.reference(*exact)
    actual = actual[0] if isinstance(actual, tuple) else actual
    grad = torch.randn(expected.shape, dtype=expected.dtype, generator=torch.Generator().manual_seed(1))
    results = [
        (result, *torch.autograd.grad(result, _tensors(inputs), grad.to(result), materialize_grads=True))
        for result, inputs in ((actual, ours), (expected, exact))
    ]
    errors = [
        (one.detach().cpu() - other.detach()).norm() / other.detach().norm()
        for one, other in zip(*results, strict=True)
    ]
    return float(torch.stack(errors).max())


def _widened(argument: Any) -> Any:
    if not isinstance(argument, Tensor):
        return torch.float64 if isinstance(argument, torch.dtype) else argument
    return argument.detach().to("cpu", torch.promote_types(argument.dtype, torch.float64)).requires_grad_()


def _tensors(arguments: list[Any]) -> list[Tensor]:
    return [each for each in arguments if isinstance(each, Tensor)]
