"""What is timed: one forward and backward pass of a part of a model, ours or an outside one."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lra_bench.catalog import BACKBONES
from lra_bench.config.backbones import declared, is_read
from lra_bench.config.resolve import Resolver
from lra_bench.config.schema import ModelConfig
from lra_bench.config.settings import parse_overrides
from lra_bench.config.yaml_file import parse_yaml
from lra_bench.errors import UserError
from lra_bench.imports import import_object, is_import_path
from lra_bench.layers.protocols import Convolution
from lra_bench.models import TaskShape, build_model
from lra_bench.models.block import Adapter
from lra_bench.models.build import build_block, build_layer
from lra_bench.models.named_blocks import HalfGLUBlock, S4Block
from lra_bench.ops import native, triton, using
from lra_bench.ops.layout import from_channels
from lra_bench.ops.precision import DTYPES

PARTS = ("kernel", "block", "step")
_CLASSES = 10
_LABEL = "label="

Work = Callable[[], None]


@dataclass(frozen=True)
class Setup:
    batch: int
    width: int
    state: int
    layers: int
    precision: str
    device: str
    compiled: bool = False
    tf32: bool = False

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device, self.dtype, enabled=self.precision != "32")

    def placed(self, module: nn.Module) -> nn.Module:
        if self.compiled:
            module.compile(dynamic=False)
        return module.to(self.device)


class OwnContender:
    """`dplr,backend=keops`: a model or a declared class, and `model.` settings. `ops=` stands for `trainer.ops`."""

    def __init__(self, name: str, options: list[str], setup: Setup) -> None:
        model = f"model.backbone={name}" if _is_class(name) else f"model={name}"
        sizes = f"model.d_model={setup.width}", f"model.n_layers={setup.layers}", "model.pool=mean"
        settings = parse_overrides(["task=delay", model, *sizes, *(_section(each) + each for each in options)])
        resolver = Resolver()
        if is_read("model.d_state", resolver.resolve(settings).model):
            settings = {"model.d_state": setup.state} | settings
        config = resolver.resolve(settings)
        self._config: ModelConfig = config.model
        self.ops = config.trainer.ops

    def kernel(self, length: int) -> tuple[nn.Module, Callable[[], Any]] | None:
        layer = build_layer(self._config, length)
        if not isinstance(layer, Convolution):
            return None
        kernel = layer.get_submodule("kernel")
        return kernel, lambda: kernel(length)

    def block(self, length: int) -> nn.Module:
        return build_block(self._config, build_layer(self._config, length))

    def model(self, length: int) -> nn.Module:
        return build_model(self._config, TaskShape(length, _CLASSES, channels=1), seed=0)


class OutsideContender:
    """`package.module:Layer,key=value`: `Layer(width, key=value)`, where `{length}` stands for the length.

    The block is the module alone. The model adds only a residual sum and torch's batch norm to each.
    `kernel_at=attribute.path` names the submodule that gives its kernel, if it has one.
    """

    def __init__(self, path: str, options: list[str], setup: Setup) -> None:
        if any("=" not in option for option in options):
            raise UserError(f"Write the options of {path} as KEY=VALUE, between commas.")
        self._path, self._setup, self.ops = path, setup, "auto"
        self._options = dict(option.split("=", 1) for option in options)
        self._kernel_at = self._options.pop("kernel_at", None)
        import_object(path)

    def kernel(self, length: int) -> tuple[nn.Module, Callable[[], Any]] | None:
        if self._kernel_at is None:
            return None
        kernel = attrgetter(self._kernel_at)(self.block(length).module)
        takes_l = "L" in inspect.signature(kernel.forward).parameters
        return kernel, lambda: kernel(L=length) if takes_l else kernel(length)

    def block(self, length: int) -> Adapter:
        texts = {key: text.replace("{length}", str(length)) for key, text in self._options.items()}
        options = {key: parse_yaml(text, key) for key, text in texts.items()}
        return Adapter(import_object(self._path)(self._setup.width, **options))

    def model(self, length: int) -> nn.Module:
        return _OutsideModel([self.block(length) for _ in range(self._setup.layers)], self._setup.width)


Contender = OwnContender | OutsideContender


class _OutsideModel(nn.Module):
    def __init__(self, blocks: list[Adapter], width: int) -> None:
        super().__init__()
        self.encoder, self.head = nn.Linear(1, width), nn.Linear(width, _CLASSES)
        self.blocks = nn.ModuleList(blocks)
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in blocks)

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.encoder(inputs)
        for block, norm in zip(self.blocks, self.norms, strict=True):
            hidden = norm((hidden + block(hidden)).flatten(0, 1)).view(hidden.shape)
        return self.head(hidden.mean(1))


def label_of(description: str) -> str:
    """`label=TEXT` among a contender's options names it in tables and plots."""
    labels = (part.removeprefix(_LABEL) for part in description.split(",") if part.startswith(_LABEL))
    return next(labels, description)


def parse_contender(description: str, setup: Setup) -> Contender:
    name, *options = description.split(",")
    options = [option for option in options if not option.startswith(_LABEL)]
    is_outside = _is_class(name) and declared(name) is None
    return (OutsideContender if is_outside else OwnContender)(name, options, setup)


def bundled_contenders(device: str) -> list[str]:
    """Every backbone and backend, and on a GPU the other operations. The default is first, as the yardstick."""
    contenders = []
    for entry in sorted(BACKBONES.values(), key=lambda entry: entry.name != ModelConfig.backbone):
        options = [f"backend={backend}" for backend in entry.offered("backend")[1:]]
        if entry.is_kernel and device == "cuda":
            options += ["ops=chunked", "ops=fused"]
        contenders += [entry.name, *(f"{entry.name},{option}" for option in options)]
    return contenders


def _is_class(name: str) -> bool:
    return is_import_path(name) and not name.endswith((".yaml", ".yml"))


def _section(option: str) -> str:
    return "trainer." if option.startswith("ops=") else "model."


def prepare_work(contender: Contender, part: str, length: int, setup: Setup) -> Work | None:
    """None if the contender has no such part."""
    device = torch.device(setup.device)
    if contender.ops == "fused" and (failure := native.failure() if device.type == "cpu" else triton.failure(device)):
        raise UserError(f"ops=fused cannot run: {failure}")
    work = _work(contender, part, length, setup)
    return using(contender.ops)(work) if work else None


def _work(contender: Contender, part: str, length: int, setup: Setup) -> Work | None:
    if part == "step":
        return _training_step(setup.placed(contender.model(length)), length, setup)
    if part == "kernel":
        if (found := contender.kernel(length)) is None:
            return None
        return _both_passes(found[1], list(setup.placed(found[0]).parameters()))
    block = setup.placed(contender.block(length))
    inputs = _activations(block, length, setup).requires_grad_()
    return _both_passes(setup.autocast()(lambda: block(inputs)), [inputs, *block.parameters()])


def _activations(block: nn.Module, length: int, setup: Setup) -> Tensor:
    """(batch, length, width), laid out as they are between two such blocks."""
    values = from_channels(torch.randn(setup.width, setup.batch, length, device=setup.device))
    return values if isinstance(block, S4Block | HalfGLUBlock) else values.contiguous()


def _both_passes(forward: Callable[[], Any], leaves: list[Any]) -> Work:
    trainable = [leaf for leaf in leaves if leaf.requires_grad]
    output_grads: list[Tensor] = []

    def work() -> None:
        output = forward()
        output = output[0] if isinstance(output, tuple) else output
        if not output_grads:
            output_grads.append(torch.randn_like(output))
        torch.autograd.grad(output, trainable, output_grads, allow_unused=True)

    return work


def _training_step(model: nn.Module, length: int, setup: Setup) -> Work:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    inputs = torch.randn(setup.batch, length, 1, device=setup.device)
    targets = torch.randint(_CLASSES, (setup.batch,), device=setup.device)

    def work() -> None:
        with setup.autocast():
            loss = F.cross_entropy(model(inputs), targets)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return work
