"""What any layer must get right before its scores mean anything. Each check raises AssertionError with the fault."""

import dataclasses

import torch
from torch import Tensor

from lra_bench.config.schema import ModelConfig
from lra_bench.models import SequenceModel, TaskShape, build_model

_LENGTH = 24
_TOLERANCE = 1e-3


def check_shapes(config: ModelConfig) -> str:
    model = _model(config)
    for batch, length in ((1, 1), (3, 7), (2, _LENGTH)):
        shape, expected = tuple(model.features(_inputs(batch, length)).shape), (batch, length, config.d_model)
        _require(shape == expected, f"it maps {expected} to {shape}")
    return "(batch, length, width) is kept at lengths 1, odd and even"


def check_padding(config: ModelConfig) -> str:
    model, inputs, lengths = _model(config), _inputs(3, _LENGTH), torch.tensor([_LENGTH, 9, 1])
    alone = torch.cat([model(row[None, :length]) for row, length in zip(inputs, lengths, strict=True)])
    _require(
        _distance(model(inputs, lengths), alone) < _TOLERANCE,
        "an example's output changes with the padding or the other examples in its batch. "
        "Take `mask` in forward, and leave padded positions out",
    )
    return "an example scores the same alone and in a padded batch"


def check_gradients(config: ModelConfig) -> str:
    model, inputs = _model(config).double(), _inputs(2, _LENGTH).double().requires_grad_()
    for tensor in filter(torch.is_complex, [*model.parameters(), *model.buffers()]):
        tensor.data = tensor.data.to(torch.complex128)  # `double` passes over these.
    model(inputs).square().sum().backward()
    trainable = {name: each for name, each in model.named_parameters() if each.requires_grad}
    missing = [name for name, each in trainable.items() if each.grad is None or not each.grad.isfinite().all()]
    _require(not missing, f"no finite gradient reaches {', '.join(missing)}")
    # Fresh leaves, so that gradcheck can nudge the parameters as well as the inputs.
    leaves = [each.detach().clone().requires_grad_() for each in (inputs, *trainable.values())]
    is_right = torch.autograd.gradcheck(
        lambda x, *values: torch.func.functional_call(model, dict(zip(trainable, values, strict=True)), (x,)),
        leaves,
        fast_mode=True,
        raise_exception=False,
        check_undefined_grad=False,
    )
    _require(is_right, "its gradients differ from finite differences")
    return "every parameter gets a gradient, and they match finite differences"


def check_causality(config: ModelConfig) -> str:
    model, inputs = _model(config), _inputs(2, _LENGTH)
    changed = torch.cat([inputs[:, :10], -inputs[:, 10:]], 1)
    leak = _distance(model.features(changed)[:, :10], model.features(inputs)[:, :10])
    _require(leak < _TOLERANCE, "model.bidirectional is false, yet later inputs change earlier outputs")
    return "later inputs do not change earlier outputs"


def _model(config: ModelConfig) -> SequenceModel:
    shallow = dataclasses.replace(config, n_layers=min(config.n_layers, 2), pool="mean")
    return build_model(shallow, TaskShape(_LENGTH, n_outputs=4, channels=2), seed=0).eval()


def _inputs(batch: int, length: int) -> Tensor:
    return torch.randn(batch, length, 2, generator=torch.Generator().manual_seed(0))


def _distance(actual: Tensor, expected: Tensor) -> float:
    return float(((actual - expected).norm() / expected.norm()).detach())


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)
