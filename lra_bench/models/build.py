"""Build a model from its settings."""

import inspect
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import nn

from lra_bench.config.schema import ModelConfig
from lra_bench.errors import UserError
from lra_bench.imports import import_object
from lra_bench.models.baselines import BASELINE_LAYERS
from lra_bench.models.block import Adapter, Block
from lra_bench.models.model import SequenceModel, TaskShape
from lra_bench.models.norms import NORMS
from lra_bench.ssm import DenseKernel, DiagonalKernel, DPLRKernel, SSMLayer
from lra_bench.ssm.kernel import Kernel

KERNELS: dict[str, type[Kernel]] = {"dense": DenseKernel, "dplr": DPLRKernel, "diagonal": DiagonalKernel}
_SHARED_STREAM = 1
_LAYER_STREAM = 2
_PROBE_LENGTH = 256  # A whole number of chunks, for a layer that works in them.


def build_model(config: ModelConfig, shape: TaskShape, seed: int) -> SequenceModel:
    """Each layer has a random stream of its own, so one seed gives every backbone the same other weights."""
    layers = []
    for index in range(config.n_layers):
        with random_stream(seed, _LAYER_STREAM, index):
            layers.append(build_layer(config, shape.max_length))
    with random_stream(seed, _SHARED_STREAM):
        blocks = [build_block(config, layer) for layer in layers]
        final_norm = NORMS[config.norm](config.d_model) if config.prenorm else None
        return SequenceModel(shape, config.d_model, blocks, final_norm, config.pool)


def build_block(config: ModelConfig, layer: nn.Module) -> nn.Module:
    """A layer with `is_block = True` brings its own norm and residual sum."""
    if getattr(layer, "is_block", False):
        return Adapter(layer)
    return Block(layer, config.d_model, config.norm, config.prenorm, config.dropout)


def build_layer(config: ModelConfig, max_length: int) -> nn.Module:
    if config.backbone not in KERNELS:
        return _build_other_layer(config, max_length)
    skip_stream = torch.Generator().manual_seed(int(torch.randint(2**62, ())))
    kernel = KERNELS[config.backbone](
        config.d_model,
        config.d_state,
        max_length,
        init=config.init,
        discretization=config.discretization,
        backend=config.backend,
        directions=1 + config.bidirectional,
        n_ssm=config.n_ssm,
        dt_min=config.dt_min,
        dt_max=config.dt_max,
        real_scale=config.real_scale,
        imag_scale=config.imag_scale,
        clip_b=config.clip_b,
        train_a=config.train_a,
        train_b=config.train_b,
        train_dt=config.train_dt,
    )
    return SSMLayer(kernel, taps=config.taps, generator=skip_stream)


def check_plugins(config: ModelConfig) -> None:
    """Build one short layer and call it, so that a user's layer or initialization fails before any run starts."""
    with random_stream(0), torch.no_grad():
        layer = build_layer(config, _PROBE_LENGTH)
        if config.backbone in KERNELS:
            return
        inputs = torch.randn(2, _PROBE_LENGTH, config.d_model)
        try:
            shape = tuple(Adapter(layer)(inputs).shape)
        except Exception as error:
            shape = f"{type(error).__name__}: {error}"  # type: ignore[assignment]
    if shape != inputs.shape:
        raise UserError(
            f"model.backbone={config.backbone} must map (batch, length, width) to the same shape. "
            f"For {tuple(inputs.shape)} it gave {shape}."
        )


def _build_other_layer(config: ModelConfig, max_length: int) -> nn.Module:
    """Call `Layer(d_model, ...)` with the settings that its signature names, and with `layer_args`."""
    layer_class = BASELINE_LAYERS.get(config.backbone) or import_object(config.backbone)
    offered = {name: getattr(config, name) for name in ("bidirectional", "norm", "prenorm", "dropout", "taps")}
    offered["max_length"] = max_length
    try:
        named = {name: offered[name] for name in offered.keys() & inspect.signature(layer_class).parameters}
        layer = layer_class(config.d_model, **named | config.layer_args)
    except Exception as error:
        raise UserError(
            f"model.backbone={config.backbone} cannot be built as Layer(d_model, **model.layer_args). "
            f"{type(error).__name__}: {error}"
        ) from error
    if not isinstance(layer, nn.Module):
        raise UserError(f"model.backbone={config.backbone} must give a torch.nn.Module, not {type(layer).__name__}.")
    return layer


@contextmanager
def random_stream(*key: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the global streams, which any module's constructor may draw from, and put them back afterwards."""
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    gpus = [device] if device and device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus), ExitStack() as stack:
        if gpus:
            torch.cuda.manual_seed(seed)
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(random.setstate, random.getstate())
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        yield
