"""What any layer must get right before its scores mean anything. Each check raises AssertionError with the fault."""

import dataclasses
from collections.abc import Callable

import torch
from torch import Tensor

from lra_bench.config.schema import ModelConfig
from lra_bench.diagnostics.inspection import view_layers
from lra_bench.errors import UserError
from lra_bench.models import SequenceModel, TaskShape, build_model, probes
from lra_bench.models.build import random_stream

_LENGTH = 24
_TOLERANCE = 1e-3


class Absent(str):
    """What a check returns in place of its detail, when the layer lacks something that is optional."""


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
    _require(
        not _reads_later_steps(_model(config)), "model.bidirectional is false, yet later inputs change earlier outputs"
    )
    return "later inputs do not change earlier outputs"


def check_causality_in_training(config: ModelConfig) -> str:
    if _reads_later_steps(_model(config).train()):
        is_our_norm = not _reads_later_steps(_model(dataclasses.replace(config, norm="layer")).train())
        cause = (
            "batch norm takes its statistics over all steps. Use model.norm=layer or rms"
            if is_our_norm
            else "look for a batch norm, or another statistic over time, in the layer"
        )
        raise AssertionError(f"in training mode, later inputs change earlier outputs: {cause}")
    return "nor do they in training mode"


def check_both_directions(config: ModelConfig) -> str:
    if not _reads_later_steps(_model(config)):
        return Absent("model.bidirectional is true, but later inputs do not change earlier outputs")
    return "later inputs change earlier outputs, as model.bidirectional says"


def check_stepping(config: ModelConfig) -> str:
    model, inputs = _model(config), _inputs(2, _LENGTH)
    try:
        state = model.initial_state(len(inputs))
    except UserError as reason:
        return Absent(reason)
    for position in range(_LENGTH):
        outputs, state = model.step(inputs[:, position], state)
        is_same = _distance(outputs, model(inputs[:, : position + 1])) < _TOLERANCE
        _require(is_same, f"`step` and `forward` differ at position {position}")
    return "`step` gives what `forward` does at every position"


def check_sampling_rate(config: ModelConfig) -> str:
    model, inputs = _model(config), _inputs(2, _LENGTH)
    expected = model.features(inputs)
    try:
        with model.sampled_at(0.5):
            rescaled = model.features(inputs)
    except UserError as reason:
        return Absent(reason)
    _require(not torch.equal(rescaled, expected), "`set_sampling_rate` changes no output")
    _require(_distance(model.features(inputs), expected) < _TOLERANCE, "`set_sampling_rate(1)` does not restore Δ")
    return "another rate changes the outputs, and a rate of 1 restores them"


def check_modes(config: ModelConfig) -> str:
    try:
        views = view_layers(_model(config))
    except UserError as reason:
        return Absent(reason)
    return f"`inspect` gets {len(views[0].responses)} responses a layer"


def checks_for(config: ModelConfig) -> dict[str, Callable[[ModelConfig], str]]:
    checks = {"shapes": check_shapes, "padding": check_padding, "gradients": check_gradients}
    if config.bidirectional:
        checks["both directions"] = check_both_directions
    else:
        checks |= {"causality": check_causality, "causality in training": check_causality_in_training}
        checks["stepping"] = check_stepping
    return checks | {"sampling rate": check_sampling_rate, "modes": check_modes}


@torch.no_grad()
def _reads_later_steps(model: SequenceModel) -> bool:
    def features(inputs: Tensor) -> Tensor:
        with random_stream(0):  # The same dropout at each call.
            return model.features(inputs)

    return probes.reads_later_steps(features, _inputs(2, _LENGTH))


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
