"""Torch's own operations: each one that is not a view is a launch, and moves all its operands and results."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch._library.custom_ops import OPDEFS
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

Note = Callable[[str, int], None]  # Takes a launch's name and bytes.

_FREE = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view")
_FIRST_IS_NOT_READ = ("copy_", "fill_", "zero_", "new_zeros", "new_ones", "new_full", "zeros_like", "ones_like")


class EagerLaunches(TorchDispatchMode):
    def __init__(self, note: Note) -> None:
        super().__init__()
        self.note = note

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, operation.overloadpacket.__name__
        if operation.namespace == "lra_bench":
            with self:  # Count what a custom operation does inside.
                return OPDEFS[operation.name()]._init_fn(*args, **kwargs)
        result = operation(*args, **kwargs)
        if not operation.is_view and name not in _FREE:
            operands = [args[1:] if name in _FIRST_IS_NOT_READ else args, kwargs | {"out": None}]
            self.note(name, sum(each.nbytes for each in tree_leaves([operands, result]) if isinstance(each, Tensor)))
        return result
