"""The processes that train one run together, and what they tell each other.

These messages travel between CPUs, so none of them waits for a GPU.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from lra_bench.config.schema import TrainerConfig
from lra_bench.errors import UserError

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    store: dist.Store | None = None

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def sum(self, values: Sequence[float]) -> list[float]:
        if self.size == 1:
            return list(values)
        totals = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(totals)
        return totals.tolist()

    def wait_for_all(self) -> None:
        self.sum([0])

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, on every rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def on_first(self, action: Callable[[], Value]) -> Value:
        """Run `action` on rank 0. Every rank gets its result, or raises its UserError."""
        if self.size == 1:
            return action()
        message: list[Any] = [None]
        if self.is_first:
            try:
                message = [action()]
            except UserError as error:
                message = [error]
        dist.broadcast_object_list(message)
        if isinstance(message[0], UserError):
            raise message[0]
        return message[0]

    def first_failure(self, own: str) -> str:
        """The failure that came first on any rank: the others only see their connection close."""
        if self.store is not None:
            with suppress(dist.DistError):  # The store ends with rank 0.
                return self.store.compare_set("failure", "", own).decode()
        return own


@contextmanager
def joined(ranks: Ranks, config: TrainerConfig) -> Iterator[Ranks]:
    """Meet the other ranks in torch's default process group."""
    backend = "cpu:gloo,cuda:nccl" if wants_cuda(config) and torch.cuda.is_available() else "gloo"
    dist.init_process_group(backend, store=ranks.store, rank=ranks.rank, world_size=ranks.size)
    try:
        yield ranks
    finally:
        dist.destroy_process_group()


def wants_cuda(config: TrainerConfig) -> bool:
    return config.accelerator == "cuda" or (config.accelerator == "auto" and torch.cuda.is_available())


def choose_device(config: TrainerConfig, local_rank: int = 0) -> torch.device:
    if not wants_cuda(config):
        if config.precision == "16":
            raise UserError("trainer.precision=16 needs a GPU. On a CPU, use trainer.precision=bf16.")
        return torch.device("cpu")
    visible = torch.cuda.device_count()
    if not visible:
        raise UserError("trainer.accelerator=cuda needs a GPU, and torch sees none. Use trainer.accelerator=cpu.")
    # Slurm's --gpus-per-task shows each task its own GPU alone.
    device = torch.device("cuda", local_rank % visible)
    torch.cuda.set_device(device)
    return device
