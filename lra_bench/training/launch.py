"""Bring a run's ranks together: the tasks that srun started, or processes started here."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from pytorch_lightning.plugins.environments import SLURMEnvironment

from lra_bench.config.schema import TrainerConfig
from lra_bench.errors import UserError
from lra_bench.training.ranks import Ranks, joined, wants_cuda

_MEETING_TIMEOUT = timedelta(minutes=10)
_EXIT_SECONDS = 10


@contextmanager
def srun_ranks(config: TrainerConfig) -> Iterator[Ranks]:
    """The tasks of this srun step, or this process alone."""
    # An interactive shell inherits its allocation's task count, but nobody else runs its commands.
    tasks = 1 if "SLURM_PTY_PORT" in os.environ else int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
    if tasks == 1:
        if config.nodes > 1:
            raise UserError(
                f"trainer.nodes={config.nodes} needs one srun task for each device on each node. Set "
                f"trainer.nodes=1, or use srun --nodes={config.nodes} --ntasks-per-node={config.devices}."
            )
        yield Ranks()
        return
    if tasks != config.devices * config.nodes:
        raise UserError(
            f"srun started {tasks} tasks, but trainer.devices × trainer.nodes is "
            f"{config.devices * config.nodes}. Start one task for each device."
        )
    rank = int(os.environ["SLURM_PROCID"])
    store = dist.TCPStore(*_meeting_point(), tasks, is_master=rank == 0, timeout=_MEETING_TIMEOUT)
    with joined(Ranks(rank, tasks, int(os.environ["SLURM_LOCALID"]), store), config) as ranks:
        yield ranks


def _meeting_point() -> tuple[str, int]:
    environment = os.environ
    host = environment.get("MASTER_ADDR") or (
        "127.0.0.1"
        if environment["SLURM_STEP_NUM_NODES"] == "1"
        else SLURMEnvironment.resolve_root_node_address(environment["SLURM_STEP_NODELIST"])
    )
    # Jobs and steps that share a node need ports of their own, below those that the kernel hands out.
    port = 15000 + (int(environment["SLURM_JOB_ID"]) + 1009 * int(environment["SLURM_STEP_ID"])) % 15000
    return host, int(environment.get("MASTER_PORT", port))


@contextmanager
def local_ranks(config: TrainerConfig, work: Callable[[Ranks], object]) -> Iterator[Ranks]:
    """Become rank 0 of `config.devices`. Each other rank is a new process that calls the picklable `work`."""
    if wants_cuda(config) and config.devices > torch.cuda.device_count():
        raise UserError(f"trainer.devices={config.devices} needs as many GPUs; torch sees {torch.cuda.device_count()}.")
    with ExitStack() as stack:
        meeting_file = str(Path(stack.enter_context(tempfile.TemporaryDirectory()), "ranks"))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(max(1, torch.get_num_threads() // config.devices))
        others = [
            stack.enter_context(_process(pickle.dumps((config, work, meeting_file, rank))))
            for rank in range(1, config.devices)
        ]
        if not all(process.stdout and process.stdout.readline() for process in others):
            raise RuntimeError("A rank ended before it could join the others.")
        yield stack.enter_context(_joined_locally(config, meeting_file, rank=0))


@contextmanager
def _joined_locally(config: TrainerConfig, meeting_file: str, rank: int) -> Iterator[Ranks]:
    store = dist.FileStore(meeting_file, config.devices)
    with joined(Ranks(rank, config.devices, rank, store), config) as ranks:
        yield ranks


@contextmanager
def _process(orders: bytes) -> Iterator[subprocess.Popen[bytes]]:
    inherited = {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env=os.environ | inherited,
        start_new_session=True,  # Ctrl-C reaches rank 0 alone, which tells the others.
    ) as process:
        assert process.stdin
        process.stdin.write(orders)
        try:
            yield process
        finally:
            process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_SECONDS)
            process.kill()


def _serve() -> None:
    config, work, meeting_file, rank = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_first_rank, daemon=True).start()
    print("ready", flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Nobody reads the pipe from here on.
    with _joined_locally(config, meeting_file, rank) as ranks:
        work(ranks)


def _exit_with_first_rank() -> None:
    """Rank 0 holds the other end of standard input, which closes when it is done or killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    _serve()
