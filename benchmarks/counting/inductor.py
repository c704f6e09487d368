"""Compiled forms: Inductor schedules each graph as it would for an H100, and its kernels' reads and writes count."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor import compile_fx, config, debug, decomposition, graph, scheduler
from torch._inductor.codegen.simd_kernel_features import DisableReduction, EnableReduction
from torch._inductor.codegen.triton import TritonScheduling
from torch._inductor.fx_passes.post_grad import post_grad_passes
from torch._inductor.runtime.hints import DeviceProperties
from torch._inductor.virtualized import V
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from benchmarks.counting.eager import Note

_GPU = torch.device("cuda", 0)
_CACHED_SHARE = 64  # A buffer this much smaller than the loop over it, such as a bias, stays in cache.
_H100 = SimpleNamespace(
    name="H100",
    major=9,
    minor=0,
    multi_processor_count=132,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    warp_size=32,
    total_memory=80 * 2**30,
    L2_cache_size=50 * 2**20,
)


def counting_backend(note: Note) -> Any:
    """A backend for `torch.compile` that notes each pass's kernels as it runs."""

    def compile_pass(module: fx.GraphModule, examples: list[Any]) -> Callable[..., Any]:
        kernels = _scheduled(module, examples)

        def run(*inputs: Any) -> Any:
            for kernel in kernels:
                note(*kernel)
            with _disable_current_modes():
                return module(*inputs)

        return make_boxed_func(run)

    return aot_autograd(
        fw_compiler=compile_pass,
        bw_compiler=compile_pass,
        # Folding constants would take any result on the meta device for one that is not needed.
        partition_fn=config.patch(joint_graph_constant_folding=False)(compile_fx.partition_fn),
        decompositions=decomposition.select_decomp_table(),
    )


def _scheduled(module: fx.GraphModule, examples: list[Any]) -> list[tuple[str, int]]:
    """The name and bytes of each kernel, with the sizes that vary left symbolic, as in a run."""
    mode = next(each.fake_mode for each in examples if isinstance(each, Tensor))
    with _as_on_an_h100(), mode, V.set_fake_mode(mode):
        inputs = tree_map_only(Tensor, _on_gpu, examples)
        module = fx.GraphModule(module, copy.deepcopy(module.graph))
        for node in module.graph.nodes:
            if "device" in node.kwargs:
                node.update_kwarg("device", _GPU)
            node.meta["val"] = tree_map_only(Tensor, _on_gpu, node.meta.get("val"))
        post_grad_passes(module, is_inference=False)
        lowering = graph.GraphLowering(module, inputs, shape_env=mode.shape_env)
        with V.set_graph_handler(lowering), debug.DebugContext():
            lowering.run(*inputs)
            nodes = scheduler.Scheduler(lowering.operations).nodes
            launched = [node for node in nodes if not isinstance(node, scheduler.NopKernelSchedulerNode)]
            return [(_name(node), _moved(node)) for node in launched]


def _moved(node: Any) -> int:
    """The bytes that a kernel loads and stores. Inductor's own count takes each buffer once, however it is read."""
    each_once = int(node.get_read_write_buffers_sizes())
    if node.is_extern() or node.is_foreach():
        return each_once
    parts, hint = node.get_nodes(), V.graph.sizevars.optimization_hint
    rows, columns = max(parts, key=lambda part: part.is_reduction()).group[1]
    schedule = TritonScheduling(node.scheduler).generate_node_schedule(parts, rows, columns)
    loaded = 0
    for is_marker, loop in itertools.groupby(schedule, lambda step: step in (DisableReduction, EnableReduction)):
        loads, at_hand = {}, set()
        for part in () if is_marker else loop:
            steps = math.prod(map(hint, part.group[1]))
            for read in part.read_writes.reads:
                if read.name not in at_hand:
                    size, item = hint(V.graph.get_numel(read.name)), V.graph.get_dtype(read.name).itemsize
                    is_once = part._body.subblocks or size * _CACHED_SHARE < steps  # Masked, or small
                    loads[read.name, read.normalize().index] = item * (min(size, steps) if is_once else steps)
            at_hand |= part.get_buffer_names()
        loaded += sum(loads.values())
    names = {part.get_name() for part in parts}
    kept = [output for output in node.get_outputs() if any(user.get_name() not in names for user in output.users)]
    stored = sum(hint(output.node.get_numel()) * output.node.get_dtype().itemsize for output in kept)
    return max(each_once, loaded + stored)


def _name(node: Any) -> str:
    return "compiled product" if node.is_extern() else "compiled reduction" if node.is_reduction() else "compiled"


def _on_gpu(tensor: Tensor) -> Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=_GPU)


@contextmanager
def _as_on_an_h100() -> Iterator[None]:
    properties = DeviceProperties("cuda", 0, 132, 90, 9, 65536, 2048, 1024, 32)
    with ExitStack() as stack:
        stack.enter_context(patch.object(DeviceProperties, "create", lambda device: properties))
        stack.enter_context(patch.object(torch.cuda, "get_device_properties", lambda device=None: _H100))
        stack.enter_context(patch.object(torch.cuda, "get_device_capability", lambda device=None: (9, 0)))
        stack.enter_context(patch.object(scheduler, "has_triton", lambda: True))
        yield
